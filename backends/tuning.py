"""The tuner: it times the schedules that a target proposes for a kernel, and keeps the quickest."""

from __future__ import annotations

import itertools
import math
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell.backends import cache
from stepwell.backends.device import Buffer, Device, Executable
from stepwell.backends.progress import progress
from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value, emit_all
from stepwell.dialects.context import to_text
from stepwell.dialects.kernel.product import PlainProduct, ProductParam
from stepwell.dialects.kernel.schedule import Schedule, ScheduleParam
from stepwell.dialects.params import Name
from stepwell.dialects.replay import trace
from stepwell.dialects.types import Kind, type_of
from stepwell.passes import driver
from stepwell.passes.schedule import ChooseSchedules, trips
from stepwell.passes.schedule.domain import Domain

if TYPE_CHECKING:
    from stepwell.backends.compilation import CompilingDevice

CANDIDATES = 12
MARGIN = 0.97
"""A later proposal must beat an earlier one by more than noise does."""
_LAUNCHES, _TRIALS = 8, 3
_LEAST_WORK = 2**14


def with_tuner(passes: list[ModulePass], device: CompilingDevice[Any]) -> list[ModulePass]:
    """A pipeline in which measurements choose the schedules."""
    at = next(i for i, step in enumerate(passes) if isinstance(step, ChooseSchedules))
    return [*passes[:at], _Tune(device, passes[at:]), *passes[at:]]


@dataclass(frozen=True)
class _Tune(ModulePass):
    name = "tune"
    device: CompilingDevice[Any]
    later: list[ModulePass]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = [inner for inner in op.ops if isinstance(inner, kernel.KernelOp)]
        with progress(f"Tuning for {self.device.platform}", len(kernels)) as begin:
            for each in kernels:
                begin(each.symbol.data)
                if Domain(each).work >= _LEAST_WORK:
                    each.schedule = ScheduleParam(self._best(each))

    def _best(self, op: kernel.KernelOp) -> Schedule:
        op, target = op.clone(), self.device.target
        op.symbol = Name("candidate")
        op.product = ProductParam(PlainProduct())  # Or a library might be timed in its place.
        key = cache.key("schedule", repr(self.device), str(target.processors), to_text(op))
        proposals = list(itertools.islice(trips.fitting(op, target), CANDIDATES))
        best: Schedule | None = cache.get(key) if proposals[1:] else proposals[0]
        if best is not None:
            return best
        least = math.inf
        types = [type for type in map(type_of, op.body.block.args) if type.kind is Kind.BUFFER]
        buffers = [self.device.upload(np.zeros(type.shape, type.dtype)) for type in types]
        for schedule in proposals:
            if (seconds := measure(self._program(op, schedule), buffers, self.device)) < least:
                best, least = schedule, seconds * MARGIN
        assert best is not None
        cache.put(key, best)
        return best

    def _program(self, op: kernel.KernelOp, schedule: Schedule) -> Executable:
        op, types = op.clone(), [*map(type_of, op.body.block.args)]
        op.schedule = ScheduleParam(schedule)

        def launches(*buffers: Value) -> list[Value]:
            given = iter(buffers)
            arguments = [
                next(given) if t.kind is Kind.BUFFER else alu.constant(0, t) for t in types
            ]
            for _ in range(_LAUNCHES):
                emit_all(kernel.LaunchOp, arguments, symbol=op.symbol.data)
            return []

        module = ModuleOp(
            [op, trace("main", [t for t in types if t.kind is Kind.BUFFER], launches)]
        )
        driver.run(module, self.later)
        return self.device.load(self.device.build(module))


def measure(program: Executable, buffers: list[Buffer], device: Device) -> float:
    """The seconds that the quickest of a few runs takes."""
    times = []
    for _ in range(_TRIALS + 1):
        start = time.perf_counter()
        program(buffers)
        device.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)
