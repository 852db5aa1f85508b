"""A run of launches and copies, given to the driver one by one at first, and then as a graph.

A graph has its addresses built in. A batch keeps a few graphs, because a loop that does not donate
its state goes back and forth between sets of buffers, and patches the nodes whose addresses
differ, as when each step gets a new input.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stepwell.backends.cuda.driver import call, cu
from stepwell.backends.cuda.launches import Copy, Function, Launch, Routine
from stepwell.backends.gpu.device import Command

if TYPE_CHECKING:
    from stepwell.backends.cuda.runtime import CudaDevice

FEWEST_NODES = 3
"""Launching a graph costs about what two plain launches cost."""
GRAPHS_KEPT = 4
PATCHED_SHARE = 1 / 8
"""With more of its nodes out of date, a graph is left for the buffers that it was made for."""


@dataclass(eq=False)
class _Graph:
    executable: Any
    nodes: list[Any]
    values: NDArray[np.int64]
    """The arguments that its nodes have now."""


class Batch:
    """An `Action`. The arguments of all its commands lie side by side in `values`."""

    def __init__(
        self,
        device: CudaDevice,
        functions: Sequence[Function],
        routines: Mapping[int, Routine],
        commands: list[Command],
    ) -> None:
        self.device, self.functions = device, functions
        # An argument is a handle or a scalar, plus a constant. Scalars are counted from the end.
        terms: list[tuple[int, int]] = []
        starts = []
        for step, scalars in commands:
            starts.append(len(terms))
            views = step["buffers"] if step["op"] == "launch" else [step["source"], step["target"]]
            terms += [(view["memory"], view["offset"]) for view in views]
            terms += [(-1 - number, addend) for number, addend in scalars]
        starts.append(len(terms))
        used = sorted({base for base, _ in terms} | {0})
        self.pick = itemgetter(*used, 0)  # The repeat makes the result a tuple, whatever is used.
        self.bases = np.searchsorted(used, [base for base, _ in terms])
        self.addends = np.array([addend for _, addend in terms], np.int64)
        self.owners = np.repeat(np.arange(len(commands)), np.diff(starts))
        self.values = np.zeros(len(terms), np.int64)  # An i32 is the first half of its slot.
        self.filled: tuple[int, ...] = ()
        """The handles and scalars that `values` is made from."""

        def node(command: Command, values: NDArray[np.int64]) -> Any:
            step = command.step
            if step["op"] == "copy":
                return Copy(values, step["source"]["bytes"], device.context)
            function, routine = functions[step["kernel"]], routines.get(step["kernel"])
            return routine(function.source.name, values) if routine else Launch(function, values)

        self.nodes = [*map(node, commands, np.split(self.values, starts[1:-1]))]
        self.graphs: dict[tuple[int, ...], _Graph] = {}
        """By the handles and scalars that they are set up for, the last one used at the end."""
        self.has_run = False

    def __call__(self, handles: list[int], scalars: list[int]) -> None:
        device, stream, stopwatch = self.device, self.device.stream, self.device.stopwatch
        device.activate()
        state = self.pick(handles + scalars[::-1])
        each_launch = stopwatch is not None and stopwatch.each_launch
        if self.has_run and len(self.nodes) >= FEWEST_NODES and not each_launch:
            self.graphs[state] = graph = self.graphs.pop(state, None) or self.graph_for(state)
            with device.lap("batch"):
                call(cu.cuGraphLaunch, graph.executable, stream)
            return
        # Many functions run only once, and would not earn back the making of a graph.
        self.has_run = True
        if state != self.filled:
            self.fill(state)
        if stopwatch is None:
            for node in self.nodes:
                node.issue(stream)
        elif each_launch:
            for node in self.nodes:
                with device.lap(node.name):
                    node.issue(stream)
        else:
            with device.lap("batch"):
                for node in self.nodes:
                    node.issue(stream)

    def fill(self, state: tuple[int, ...]) -> None:
        np.add(np.array(state, np.int64)[self.bases], self.addends, self.values)
        self.filled = state

    def graph_for(self, state: tuple[int, ...]) -> _Graph:
        """A new graph, or one that is taken out of `graphs` and patched."""
        self.fill(state)
        stale = {
            key: set(self.owners[graph.values != self.values].tolist())
            for key, graph in self.graphs.items()
        }
        key = min(stale, key=lambda key: len(stale[key]), default=None)
        if key is None or len(stale[key]) > len(self.nodes) * PATCHED_SHARE:
            if len(self.graphs) < GRAPHS_KEPT:
                return self.instantiate()
            key = next(iter(self.graphs))
        graph = self.graphs.pop(key)
        for position in stale[key]:
            self.nodes[position].patch(graph.executable, graph.nodes[position])
        graph.values[:] = self.values
        return graph

    def instantiate(self) -> _Graph:
        template = call(cu.cuGraphCreate, 0)
        nodes = [node.add_to(template) for node in self.nodes]
        edges = [
            _edge(self.device.overlaps_launches and type(before) is type(after) is Launch)
            for before, after in pairwise(self.nodes)
        ]
        call(cu.cuGraphAddDependencies, template, nodes[:-1], nodes[1:], edges, len(edges))
        executable = call(cu.cuGraphInstantiate, template, 0)
        graph = _Graph(executable, nodes, self.values.copy())
        # Nodes are named by their handles in the template, so it lives as long as the executable.
        weakref.finalize(graph, self.device.dead_graphs.append, (executable, template))
        return graph


def _edge(overlaps: bool) -> Any:
    """With `overlaps`, a kernel starts up while the one before runs, and then waits for it."""
    edge = cu.CUgraphEdgeData()
    if overlaps:
        edge.from_port = cu.CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC
        edge.type = int(cu.CUgraphDependencyType.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC)
    return edge
