"""The back end of `torch.compile`. PyTorch differentiates; each of its graphs is an executable.

An executable takes the memory of each tensor as it lies, and fills that of each result in the order
that PyTorch declared. A result that is a view is made by PyTorch, as eager code would make it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node

from stepwell._collector import collector_paused
from stepwell.backends.device import Device
from stepwell.dialects.types import I64, U32, tensor
from stepwell.frontend import random
from stepwell.frontend.array import Array
from stepwell.frontend.config import as_device, current_device, state, unobserved, using
from stepwell.frontend.dispatch import bind
from stepwell.frontend.execution import Cache, Program
from stepwell.frontend.importers.pytorch.graph import Graph, decompositions, stored, viewed
from stepwell.frontend.importers.pytorch.launch import Slot, launcher
from stepwell.frontend.importers.pytorch.layouts import Layout, Sizes, declared
from stepwell.frontend.importers.pytorch.rule import cast
from stepwell.frontend.importers.pytorch.tensors import OUR_DTYPES
from stepwell.frontend.numpy.exchange import strided
from stepwell.frontend.specs import spec
from stepwell.frontend.tracing import activated, trace

SPARSEST = 4
"""An input that has fewer than one in so many of the elements that it spans is packed first."""


def backend(
    module: GraphModule, example_inputs: Sequence[Any], *, options: dict[str, Any] | None = None
) -> Callable[..., Any]:
    """`torch.compile(model, backend="stepwell", options={"device": "webgpu"})`

    Without the option, tensors on a CUDA GPU stay there, and others go to the default device.
    """
    options = dict(options or {})
    name = options.pop("device", None)
    if options:
        raise ValueError(f"the stepwell back end has the option 'device', but not {[*options]}")
    tensors = [x for x in example_inputs if isinstance(x, torch.Tensor)]
    is_cuda = any(x.is_cuda for x in tensors)
    device = as_device(name or ("cuda" if is_cuda else current_device()))
    allows_tf32 = is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32"
    precision = "tf32" if allows_tf32 else state.settings.precision

    def compile_graph(module: GraphModule, example_inputs: Sequence[Any]) -> _Compiled:
        return _Compiled(Graph(module), device, precision)

    compiler = aot_autograd(
        fw_compiler=compile_graph,
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
    )
    compiled: Callable[..., Any] = compiler(module, example_inputs)
    return compiled


class _Compiled:
    """A graph, whose sizes may be symbolic. It is compiled for each call's sizes and strides."""

    def __init__(self, graph: Graph, device: Device, precision: str) -> None:
        self.graph, self.device, self.precision = graph, device, precision
        self.variants: Cache[_Specialised] = Cache(64)
        self._boxed_call = True  # Takes one list, and empties it, so that saved tensors die early.

    def __call__(self, inputs: list[Any]) -> list[Any]:
        key: Hashable = tuple(
            [(x.shape, x.stride()) if isinstance(x, torch.Tensor) else x for x in inputs]
        )
        variant = self.variants.get(key)
        if variant is None:
            settings = using(x64=True, device=self.device, precision=self.precision)
            with settings, activated(None), collector_paused():
                variant = self.variants.add(key, _Specialised(self.graph, inputs))
        outputs = variant(inputs)
        inputs.clear()
        return outputs


class _Output(NamedTuple):
    source: int
    """A position among the inputs, followed by the results and then the numbers."""
    view: Layout | None = None
    """With an offset from the start of the source."""


class _Specialised:
    def __init__(self, graph: Graph, inputs: Sequence[Any]) -> None:
        sizes = Sizes(graph.placeholders, inputs)
        given = dict(zip(graph.placeholders, inputs, strict=True))
        tensors = [x for x in graph.outputs if isinstance(x, Node) and _is_tensor(x)]
        bases = {x: _base(x, given, sizes) for x in tensors}
        wanted = list(dict.fromkeys(x for x in bases.values() if x not in given))
        positions = {node: i for i, node in enumerate([*given, *wanted])}
        self.numbers: list[Any] = []
        self.outputs = []
        for x in graph.outputs:
            if x not in bases:
                self.outputs.append(_Output(len(positions) + len(self.numbers)))
                self.numbers.append(sizes.number(declared(x)) if isinstance(x, Node) else x)
            elif bases[x] is x:
                self.outputs.append(_Output(positions[x]))
            else:
                view, base = (sizes.layout(declared(node)) for node in (x, bases[x]))
                view = view._replace(offset=view.offset - base.offset)
                self.outputs.append(_Output(positions[bases[x]], view))

        read = [x for x in graph.needed(wanted) if x in given and _is_tensor(x)]
        self.read = [positions[x] for x in read]
        arguments = [_argument(given[x]) for x in read]
        results = [_result(declared(x), sizes) for x in wanted]
        draws = itertools.count()

        def main(seed: Array, *memories: Array) -> list[Array]:
            def new_key() -> Array:
                key: Array = random.fold_in(cast(seed, U32), next(draws))
                return key

            arrays = {
                x: bind(strided, memory, shape=slot.layout.shape, strides=slot.layout.strides)
                for x, slot, memory in zip(read, arguments, memories, strict=True)
            }
            values = graph.apply(arrays, wanted, sizes, new_key)
            return [stored(x, slot.layout) for x, slot in zip(values, results, strict=True)]

        device = current_device()
        specs = [spec(type, False, device) for type in (_SEED, *(x.type for x in arguments))]
        traced = trace(main, specs, name="torch")
        specs = [*(x.spec for x in traced.captures), *specs]
        with unobserved():  # PyTorch keeps the program, and a launch needs the device's own.
            program = Program(traced.region, specs, shared=True)
        self.launch = launcher(program, traced.captures, arguments, results, next(draws) > 0)

    def __call__(self, inputs: list[Any]) -> list[Any]:
        sources = [*inputs, *self.launch([inputs[i] for i in self.read]), *self.numbers]
        return [sources[i] if view is None else _view(sources[i], view) for i, view in self.outputs]


_SEED = tensor([2], I64)


def _is_tensor(node: Node) -> bool:
    return isinstance(declared(node), torch.Tensor)


def _base(node: Node, given: dict[Node, Any], sizes: Sizes) -> Node:
    """What an output is a view of, if that lies in memory as declared; or else the output."""
    base = viewed(node)
    layout = sizes.layout(declared(base))
    is_as_declared = (
        layout.steps_like(Layout.of(given[base])) if base in given else layout.is_packed
    )
    return base if is_as_declared else node


def _view(x: torch.Tensor, view: Layout) -> torch.Tensor:
    """Detached, or autograd would forbid changing it in place."""
    return x.as_strided(view.shape, view.strides, x.storage_offset() + view.offset).detach()


def _argument(x: torch.Tensor) -> Slot:
    layout = Layout(tuple(x.shape), x.stride())
    is_repacked = layout.span > SPARSEST * math.prod(layout.shape) or x.is_conj() or x.is_neg()
    layout = layout.packed() if is_repacked else layout
    return Slot(tensor([layout.span], OUR_DTYPES[x.dtype]), layout, x.dtype, x.device, is_repacked)


def _result(x: torch.Tensor, sizes: Sizes) -> Slot:
    layout = sizes.layout(x)
    layout = layout if layout.is_packed else layout.packed()
    return Slot(tensor([layout.span], OUR_DTYPES[x.dtype]), layout, x.dtype, x.device)
