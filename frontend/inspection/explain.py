"""One page that shows a compilation: passes, fusion groups, kernels and memory.

The page holds its data as compressed JSON, and page.js draws only what is looked at.
"""

from __future__ import annotations

import base64
import gzip
import html
import json
import os
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from stepwell._collector import collector_paused
from stepwell.backends.cuda import printer as cuda
from stepwell.backends.device import Device
from stepwell.backends.wasm.kernels import KernelPrinter
from stepwell.backends.webgpu import printer as wgsl
from stepwell.dialects import kernel, limits, tensor
from stepwell.dialects.context import to_text
from stepwell.dialects.op import yielded
from stepwell.dialects.replay import entry, functions
from stepwell.dialects.types import type_of
from stepwell.frontend.inspection.lines import Line, describe, describe_types
from stepwell.frontend.inspection.lowering import Kernel, Lowering, target_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.fusion.partition import storage
from stepwell.passes.memory import lifetimes

Json: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Explanation:
    data: Json = field(repr=False)
    """All that the page shows."""

    @property
    def html(self) -> str:
        """A page that needs no other file, and no network."""
        folder = files(__name__.rpartition(".")[0])
        packed = gzip.compress(json.dumps(self.data).encode(), compresslevel=6, mtime=0)
        return Template((folder / "page.html").read_text("utf-8")).substitute(
            title=html.escape(self.data["name"]),
            data=base64.b64encode(packed).decode(),
            script=(folder / "page.js").read_text("utf-8"),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self.html.encode(errors="replace"))


def explain(module: ModuleOp, device: Device, name: str) -> Explanation:
    """Lowers a module, which is used up, as the device would."""
    limits.check(module)
    with collector_paused():
        return Explanation({"name": name, **_Explainer(module, target_of(device)).data})


class _Numbering(dict[Any, int]):
    """Numbers things as they are first seen, so that the page holds each once."""

    def __missing__(self, key: Any) -> int:
        return self.setdefault(key, len(self))


class _Explainer:
    def __init__(self, module: ModuleOp, target: Capabilities) -> None:
        self.target, self.texts, self.lines = target, _Numbering(), _Numbering()
        self.stages: list[Json] = []
        self.snapshot("traced", module)
        self.lowering = lowering = Lowering(module, target, self.snapshot)
        for stage, timing in zip(self.stages[1:], lowering.timings, strict=True):
            stage["seconds"] = timing.seconds
        shown = kernel.CallOp | tensor.RegionOp | tensor.CallbackOp
        graph = [(op, depth) for op, depth in lowering.graph if isinstance(op, shown)]
        self.nodes: dict[object, int] = {op: number for number, (op, _) in enumerate(graph)}
        self.groups = {group.call: group for group in lowering.groups}
        self.data: Json = {
            "target": target.name,
            "stages": self.stages,
            "nodes": [self.node(op, depth) for op, depth in graph],
            "kernels": [*map(self.kernel, lowering.kernels)],
            "memory": self.memory(module),
            "texts": list(self.texts),
            "lines": [[line.file, line.number, line.text] for line in self.lines],
        }

    def snapshot(self, step: str, module: ModuleOp) -> None:
        named = [(op.sym_name.data, op) for op in functions(module)]
        kernels = [(op.symbol.data, op) for op in module.ops if isinstance(op, kernel.KernelOp)]
        parts = [[name, self.texts[to_text(op)]] for name, op in [*named, *kernels]]
        self.stages.append({"name": step, "parts": parts})

    def line(self, op: Operation) -> int | None:
        return None if (line := Line.of(op)) is None else self.lines[line]

    def node(self, op: Operation, depth: int) -> Json:
        group = self.groups.get(op)
        makers = dict.fromkeys(storage(x).owner for x in op.operands)
        node = {"depth": depth, "inputs": [self.nodes[x] for x in makers if x in self.nodes]}
        node["types"] = describe_types(op.results)
        if group is None:
            lines = [] if (line := self.line(op)) is None else [line]
            return {**node, "name": op.name, "ops": [], "stored": [], "lines": lines}
        assert isinstance(op, kernel.CallOp)
        stored = [
            (x.owner, why) for x, why in group.stored.items() if isinstance(x.owner, Operation)
        ]
        return {
            **node,
            **group.work._asdict(),
            "name": op.symbol.data,
            "ops": [[describe(x), self.line(x)] for x in dict.fromkeys(group.ops)],
            "stored": [[describe(x), self.line(x), why.name, why.value] for x, why in stored],
            "lines": [self.lines[line] for line in sorted(group.lines)],
        }

    def kernel(self, lowered: Kernel) -> Json:
        op = lowered.op
        return {
            **lowered.work._asdict(),
            "name": op.symbol.data,
            "grid": op.grid.data,
            "threads": op.threads.data,
            "schedules": [[self.nodes[x.call], asdict(x.schedule)] for x in lowered.launches[0]],
            "source": self.texts[_source(op, self.target)],
            "launches": len(lowered.launches),
            "nodes": sorted({self.nodes[x.call] for launch in lowered.launches for x in launch}),
            "lines": [self.lines[line] for line in lowered.lines],
        }

    def memory(self, module: ModuleOp) -> Json:
        main = entry(module)
        buffers, arenas = [], defaultdict[int, int](int)
        for alloc, (first, last) in lifetimes(main.body).items():
            size, arena, offset = type_of(alloc.result).nbytes, alloc.arena.data, alloc.offset.data
            arenas[arena] = max(arenas[arena], offset + size)
            place = {"arena": arena, "offset": offset, "bytes": size, "first": first, "last": last}
            makers = [self.nodes[x.call] for x in self.lowering.groups_at(alloc.location)]
            buffers.append({**place, "node": next(iter(makers), None)})
        constants = [op.result for op in main.walk() if isinstance(op, kernel.DataOp)]
        results = set(yielded(main.body)) - set(main.args)
        sums = {"arguments": main.args, "new results": results, "constants": constants}
        totals = {name: sum(type_of(x).nbytes for x in xs) for name, xs in sums.items()}
        return {
            "buffers": buffers,
            "arenas": [*map(list, sorted(arenas.items()))],
            "totals": totals,
        }


def _source(op: kernel.KernelOp, target: Capabilities) -> str:
    if target.name == "cuda":
        return cuda.print_kernel(op).text
    if target.name == "webgpu":
        return wgsl.print_kernel(op, target.max_binding_bytes)["source"]
    return KernelPrinter(op, relaxed=True).print(f"${op.symbol.data}")
