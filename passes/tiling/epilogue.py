"""Storing a block's results in a layout of their own, by way of shared memory.

Partial sums meet there too, and what follows a contraction is a loop and not one copy a register.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING

from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value, emit, emit_all
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import ZERO, Expr
from stepwell.dialects.types import buffer
from stepwell.passes.tiling import bindings
from stepwell.passes.tiling.bindings import Binding, Bindings, State

if TYPE_CHECKING:
    from stepwell.passes.tiling.tiler import Tiler


def redistribute(tiler: Tiler, bound: Bindings, body: Callable[[Bindings], State]) -> State:
    """Runs `body` on the epilogue's tiles, with the results of the contractions known."""
    epilogue, domain = tiler.schedule.epilogue, tiler.domain
    divisions, _ = bindings.divide(domain.extents, epilogue.axes, epilogue.minor, [domain.parallel])
    order = sorted(domain.parallel, key=lambda axis: -divisions[axis].preference)
    shape = [bound[axis].size for axis in order]
    shape[-1] += epilogue.padding

    def address(own: Bindings, part: Expr) -> Value:
        index = [own[axis].coordinate(tiler.rank) - bound[axis].origin for axis in order]
        return kernel.index_value(indices.flatten(index, shape) + part * math.prod(shape))

    sums = {op: tiler.value(op.result, bound) for op in domain.reductions}
    emit_all(kernel.BarrierOp, [])
    memories = {}
    for op, total in sums.items():
        own = tiler.reductions.accumulator(op, bound)
        (depth,) = op.axes.data
        type = buffer(total.shape[depth] * math.prod(shape), total.dtype)
        memories[op] = emit(kernel.SharedOp, type=type, phase=2)
        part = kernel.coordinate(depth, total.shape[depth], tiler.rank)
        kernel.store(memories[op], address(bound, part), total, layouts=(tiler.layout(own, own),))
    emit_all(kernel.BarrierOp, [])

    def nest(axes: Sequence[int], own: Bindings) -> State:
        if not axes:
            for op, memory in memories.items():
                parts = range(memory.type.size // math.prod(shape))
                loads = (kernel.load(memory, address(own, Expr(part))) for part in parts)
                tiler.remember(op.result, own, reduce(alu.add, loads))
            return body(own)
        axis, division = axes[0], divisions[axes[0]]

        def step(binding: Binding, _: State) -> State:
            return nest(axes[1:], {**own, axis: binding})

        steps = Expr(bound[axis].size // division.factors.step)
        return bindings.walk(division, ZERO, steps, (), step, bound[axis].origin)

    return nest(order, {})
