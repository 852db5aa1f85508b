"""The part of a pipeline that the bulk copy engine fetches. Each slot has a signal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from stepwell.dialects import kernel
from stepwell.dialects.builder import Value, emit, emit_all
from stepwell.dialects.kernel.index import Expr
from stepwell.dialects.kernel.schedule import Stage
from stepwell.dialects.types import U64, buffer
from stepwell.passes.schedule.gpu.windows import staged_window
from stepwell.passes.tiling.bindings import Bindings

if TYPE_CHECKING:
    from stepwell.passes.tiling.tiler import Tiler


class Boxes:
    def __init__(self, tiler: Tiler, memories: Mapping[Stage, Value], first: Expr) -> None:
        """`first` is the step that the pipeline starts with."""
        self.tiler, self.memories, self.first = tiler, memories, first
        self.windows = {x: staged_window(tiler.domain, tiler.schedule, x) for x in memories}
        self.depth = min(stage.depth for stage in memories)
        self.signals = emit(kernel.SharedOp, type=buffer(self.depth, U64))
        emit_all(kernel.ArmOp, [self.signals], boxes=sum(len(self._columns(x)) for x in memories))

    def start(self, step: Expr, bound: Bindings) -> None:
        tiler, signal = self.tiler, kernel.index_value(step % self.depth)

        def at(expr: Expr) -> Value:
            known = {
                var: kernel.variable(tiler.value(var.source, {}))
                if var.source
                else tiler.step_of(var.number, bound).origin
                for var in expr.variables
            }
            return kernel.index_value(expr.substitute(known))

        for stage, memory in self.memories.items():
            window = self.windows[stage]
            assert window is not None
            (row, column), height = window.coordinates, tiler.schedule.axes[stage.order[-2]].step
            slot = step % stage.depth * (memory.type.size // stage.depth)
            for offset in self._columns(stage):
                operands = [
                    *(memory, kernel.index_value(slot + offset * height)),
                    *(tiler.value(window.buffer, {}), at(window.origin)),
                    *(self.signals, signal, at(row), at(column + offset)),
                ]
                matrix = {"extents": window.extents, "stride": window.stride}
                emit_all(kernel.CopyBoxOp, operands, (), height=height, **matrix)

    def wait(self, step: Expr) -> None:
        numbers = step % self.depth, (step - self.first) // self.depth
        emit_all(kernel.AwaitBoxesOp, [self.signals, *map(kernel.index_value, numbers)])

    def _columns(self, stage: Stage) -> range:
        """Where each box of a tile starts."""
        width = kernel.SWIZZLE_BYTES // self.memories[stage].dtype.itemsize
        return range(0, self.tiler.schedule.axes[stage.order[-1]].step, width)
