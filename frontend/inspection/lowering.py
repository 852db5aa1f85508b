"""Lowering a module while keeping track of the ops that each launch stands for.

Calls with the same structure share a kernel, so a kernel's own locations tell of only one of them.
Here each call is located at its number instead, and the later passes carry that to its launch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from xdsl.dialects.builtin import FusedLoc, ModuleOp, NameLoc, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from stepwell.backends import plan
from stepwell.backends.device import Device
from stepwell.dialects import alu, kernel, tensor
from stepwell.dialects.kernel.schedule import Schedule
from stepwell.dialects.replay import entry
from stepwell.dialects.types import category, type_of
from stepwell.frontend.inspection.lines import Line
from stepwell.passes import driver
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.fusion import Fuse
from stepwell.passes.fusion.reasons import Reason
from stepwell.passes.pipelines import lowering
from stepwell.passes.schedule import ChooseSchedules


class Work(NamedTuple):
    """What one launch has to do, however it is scheduled."""

    bytes: int
    flops: int


@dataclass(eq=False)
class Group:
    """The ops that one call of a kernel computes."""

    call: Operation
    ops: Sequence[Operation]
    stored: Mapping[SSAValue, Reason]
    work: Work = field(init=False)
    schedule: Schedule = field(init=False)
    """Kept here, since a merged kernel has none of its own."""

    @property
    def lines(self) -> set[Line]:
        """A constant or a view is shared among lines, so it counts only where it is all."""
        working = [x for x in self.ops if not isinstance(x, alu.ConstantOp | tensor.ViewOp)]
        return {line for op in working or self.ops if (line := Line.of(op))}


@dataclass
class Kernel:
    op: kernel.KernelOp
    launches: list[list[Group]]
    """The groups of each place that launches it. A merged launch has several."""

    @property
    def work(self) -> Work:
        works = [group.work for group in self.launches[0]]
        return Work(sum(work.bytes for work in works), sum(work.flops for work in works))

    @property
    def lines(self) -> list[Line]:
        return sorted({x for groups in self.launches for group in groups for x in group.lines})


class Lowering:
    """Lowers a module in place. `dump` sees it after each pass."""

    def __init__(
        self,
        module: ModuleOp,
        target: Capabilities,
        dump: Callable[[str, ModuleOp], None] = lambda step, module: None,
    ) -> None:
        self.groups: list[Group] = []
        self.graph: list[tuple[Operation, int]] = []
        """The ops of the host program just after fusion, each with its depth of nesting."""
        groups = self.groups

        class ObservedFuse(Fuse):
            def observe(
                self, call: Operation, ops: Sequence[Operation], stored: Mapping[SSAValue, Reason]
            ) -> None:
                groups.append(Group(call, ops, stored))

        def after(step: str, module: ModuleOp) -> None:
            if step == Fuse.name:
                self._note_groups(module)
            elif step == ChooseSchedules.name:
                for scheduled in self._kernels(module):
                    for group in chain.from_iterable(scheduled.launches):
                        group.schedule = scheduled.op.schedule.data
            dump(step, module)

        passes = [ObservedFuse(target) if type(x) is Fuse else x for x in lowering(target)]
        self.timings = driver.run(module, passes, dump=after)
        self.kernels = self._kernels(module)
        """In the order that a plan numbers them."""

    def _kernels(self, module: ModuleOp) -> list[Kernel]:
        kernels = {op.symbol.data: Kernel(op, []) for op in plan.kernels(module)}
        for op in entry(module).walk():
            if isinstance(op, kernel.LaunchOp):
                kernels[op.symbol.data].launches.append(self.groups_at(op.location))
        return list(kernels.values())

    def groups_at(self, location: Attribute) -> list[Group]:
        """The groups for whose sake an op of the host program is there."""
        if isinstance(location, FusedLoc):
            return [group for part in location.locations for group in self.groups_at(part)]  # type: ignore[attr-defined]
        return [self.groups[int(location.desc.data)]] if isinstance(location, NameLoc) else []

    def _note_groups(self, module: ModuleOp) -> None:
        works = {op.symbol.data: _work(op) for op in plan.kernels(module)}
        for number, group in enumerate(self.groups):
            assert isinstance(group.call, kernel.CallOp)
            group.work = works[group.call.symbol.data]
            group.call.location = NameLoc(StringAttr(str(number)), group.call.location)
        depths: dict[Operation | None, int] = {entry(module): -1}
        for op in list(entry(module).walk())[1:]:
            depths[op] = depths[op.parent_op()] + 1
            self.graph.append((op, depths[op]))


def _work(op: kernel.KernelOp) -> Work:
    """Of a kernel in `domain` form. An element is moved at most once in each direction."""
    moved: dict[tuple[SSAValue, str], int] = {}
    flops = 0
    for inner in op.body.ops:
        if isinstance(inner, kernel.LoadOp | kernel.StoreOp):
            value = inner.result if isinstance(inner, kernel.LoadOp) else inner.value
            memory, key = type_of(inner.buffer), (inner.buffer, inner.name)
            touched = moved.get(key, 0) + type_of(value).size * memory.dtype.itemsize
            moved[key] = min(touched, memory.nbytes)
        elif inner.results and category(type_of(inner.results[0]).dtype) == "f":
            flops += _flops(inner)
    return Work(sum(moved.values()), flops)


def _flops(op: Operation) -> int:
    match op:
        case kernel.ContractOp():
            lhs, rhs = type_of(op.lhs), type_of(op.rhs)
            return 2 * alu.joined([lhs, rhs], lhs.dtype).size
        case kernel.ReduceOp():
            return type_of(op.operands[0]).size
        case alu.AluOp() if not op.ROW.is_cast and op.ROW is not alu.select:
            return type_of(op.results[0]).size
    return 0


def target_of(device: Device) -> Capabilities:
    """The record that a device compiles for."""
    target = vars(device).get("target")
    if not isinstance(target, Capabilities):
        raise ValueError(
            f"the {device.platform} device makes no kernels\n"
            "  hint: choose wasm, webgpu or cuda, or cuda-interpreted where there is no GPU"
        )
    return target
