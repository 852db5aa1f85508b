"""Which factors the bulk copy engine can fetch: those that are a window on a matrix in memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import BlockArgument, SSAValue

from stepwell.dialects import kernel
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import Expr, Var
from stepwell.dialects.kernel.schedule import Schedule, Stage
from stepwell.passes.schedule.domain import Domain, Factor


class Window(NamedTuple):
    """The operands and parameters of a `copy_box`, in the variables of `Access.address`."""

    buffer: SSAValue
    origin: Expr
    coordinates: tuple[Expr, ...]
    extents: tuple[int, ...]
    stride: int


def staged_window(domain: Domain, schedule: Schedule, stage: Stage) -> Window | None:
    sides = (side for each in domain.products for side in (each.lhs, each.rhs))
    side = next((side for side in sides if side.position == stage.value), None)
    *outer, rows, columns = stage.order
    if side is None or any(schedule.axes[axis].step > 1 for axis in outer):
        return None
    return window(domain, side, {axis: schedule.axes[axis].step for axis in (rows, columns)})


def window(domain: Domain, side: Factor, steps: Mapping[int, int]) -> Window | None:
    """`steps` has the size of a tile along the axis of its rows, and then that of its columns."""
    if not side.is_plain or len(side.loads) != 1:
        return None
    (load,), (rows, columns) = side.loads, steps
    own = {axis: Var(axis, 0, domain.extents[axis] - 1) for axis in steps}
    spans = {axis: (indices.of(own[axis]), domain.extents[axis]) for axis in steps}
    for condition in kernel.conjuncts(load.op.mask) if load.op.mask else ():
        # Padding leaves a test `last - coordinate >= 0`, which the matrix's edge can stand for.
        test = domain.expr(condition)
        along = [axis for axis in steps if own[axis] in test.variables]
        if not isinstance(condition.owner, kernel.TestOp) or len(along) != 1:
            return None
        (axis,), coordinate = along, test.offset - test
        old, extent = spans[axis]
        if coordinate == old:
            spans[axis] = old, min(extent, test.offset + 1)
        elif (old, extent) == (indices.of(own[axis]), domain.extents[axis]) and (
            extent % steps[axis] == 0 and own[axis] not in (coordinate - old).variables
        ):
            spans[axis] = coordinate, test.offset + 1
        else:
            return None
    (row, height), (column, width) = spans.values()
    stride, unit = load.stride(rows) or 0, kernel.BOX_ALIGNMENT // load.itemsize
    origin = load.address - row * stride - column
    aligned = (origin, column - indices.of(own[columns]), Expr(stride))
    sources = (x.source for each in (origin, row, column) for x in each.variables if x.source)
    fits = (
        origin.variables.isdisjoint(own.values())
        and all(x.is_multiple_of(unit) for x in aligned)
        and all(isinstance(source, BlockArgument) for source in sources)
        and min(origin.low, row.low, column.low) >= 0
        and min(stride, height, width) > 0
        and steps[rows] <= kernel.TALLEST_BOX
    )
    return Window(load.op.buffer, origin, (row, column), (height, width), stride) if fits else None
