"""Schedules for a CPU's elementwise work and reductions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepwell.dialects.kernel.schedule import Factors, Schedule, Stage
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.cpu.chunks import LANES, chunk, lanes_along
from stepwell.passes.schedule.domain import Domain, axes_of
from stepwell.passes.sizes import ceil_div

_ROW_BYTES = 2**16
_LIGHT = 20
"""Memory bounds a kernel with no more arithmetic ops than this."""


def choose(domain: Domain, target: Capabilities, registers: int = 0) -> Schedule:
    """Vectors go along the axis that memory runs along."""
    axes = [Factors()] * len(domain.extents)
    free = [axis for axis in domain.by_contiguity() if axis not in domain.colliding]
    minor = [axis for axis in free if domain.extents[axis] >= LANES] or free
    order = [axis for axis in domain.parallel if axis not in minor[:1]]
    order += [axis for axis in minor[:1] if axis in domain.parallel]
    if minor:
        inner, extent = minor[0], domain.extents[minor[0]]
        lanes, unroll = lanes_along(domain, inner), 1
        costly = len(domain.arithmetic) > 24 + 24 * len(domain.reductions)
        if domain.reduced and inner in domain.parallel:
            registers = registers or max(8 // len(domain.reductions) // (1 + costly), 1)
        elif not registers and (rows := _rows_at_once(domain, order)) > 1:
            axes[order[-1]] = Factors(register=rows, streams=rows if is_large(domain) else 1)
            registers, unroll = 4 // rows, rows // 2
        registers = registers or _registers(domain, target, inner)
        registers = min(registers, ceil_div(extent, lanes))
        axes[inner] = Factors(unroll=unroll, register=registers, vector=lanes, peel=True)
    blocked = _transposed_axis(domain, minor[0]) if minor and not domain.reduced else None
    if blocked is not None:
        # Walk a strip that is a cache line wide, so that both sides use their lines whole.
        order.remove(blocked)
        order.append(blocked)
    axes = chunk(domain, target, axes, order, serial=domain.colliding)
    stages = _kept_rows(domain, axes)
    return Schedule(tuple(axes), tuple(order), tuple(minor), stages=stages)


def _registers(domain: Domain, target: Capabilities, inner: int) -> int:
    """Enough vectors to hide latencies, and not so many that the sums or the constants spill."""
    count = len(domain.arithmetic)
    if count > 64:
        return 1 if count > 200 else 2
    is_crowded = count > _LIGHT and domain.reduced and not target.defers_arithmetic
    return 3 if is_crowded and domain.extents[inner] > 128 else 4


def is_large(domain: Domain) -> bool:
    """Whether a kernel's data is likely to come from beyond the second-level cache."""
    return max(domain.size(x.axes) * x.itemsize for x in domain.accesses) > 2**21


def _rows_at_once(domain: Domain, order: Sequence[int]) -> int:
    """Short rows hide each other's latencies, and two distant long ones come quicker than one."""
    if not domain.reduced or not order or domain.colliding or domain.extents[order[-1]] < 16:
        return 1
    if math.prod(domain.extents) < 2**14:
        return 1  # It would save less time than a page takes to fetch the longer code.
    if domain.size(domain.reduced) <= 256:
        return 4 if len(domain.arithmetic) <= 64 else 1
    whole = [x for x in domain.accesses if len(x.axes) == len(domain.extents)]
    return 2 if is_large(domain) and len(domain.arithmetic) <= _LIGHT and len(whole) <= 2 else 1


def propose(domain: Domain, target: Capabilities) -> Iterator[Schedule]:
    first = choose(domain, target)
    if len(domain.reductions) == len(domain.reduced) == 1 and first.minor[:1] == first.order[-1:]:
        axes = [replace(factors, serial=1) for factors in first.axes]
        # The blocks' totals are added serially, so there must not be too many.
        (summed,), order = domain.reduced, first.order
        axes[summed] = Factors(unroll=8, streams=1 if domain.colliding else 8, peel=True)
        for block in (n for n in (1, 2, 4) if domain.extents[summed] <= 512 * 8 * n):
            yield from in_blocks(domain, target, axes, order, order[-1:], block, "none")
    yield first
    others = (choose(domain, target, registers) for registers in (1, 2, 3, 4, 6, 8))
    yield from dict.fromkeys(other for other in others if other != first)


def in_blocks(
    domain: Domain,
    target: Capabilities,
    axes: Sequence[Factors],
    order: Sequence[int],
    spanned: Sequence[int],
    block: int,
    instruction: str,
) -> Iterator[Schedule]:
    """A sum down long columns takes a few rows at a time, and keeps its totals in the cache."""
    (op,), column, axes = domain.reductions, order[-1], list(axes)
    if domain.extents[column] < 256 or domain.size([column, *op.axes.data]) < 2**16:
        return
    if column not in axes_of(op.result) or domain.size(op.axes.data) < 32:
        return
    for axis in spanned:
        axes[axis] = replace(axes[axis], serial=ceil_div(domain.extents[axis], axes[axis].step))
    # Pieces of a row are long, for the hardware's prefetcher, and enough for the cores.
    others = domain.size(order) // domain.size(spanned)
    most = min(domain.size(spanned) // 1024, domain.extents[column] // 128)
    pieces = min(ceil_div(target.processors, others), most)
    pieces = max(pieces, ceil_div(4 * domain.size(spanned), 2 * _ROW_BYTES))
    serial = ceil_div(axes[column].serial, pieces)
    axes[column] = replace(axes[column], serial=serial, peel=True)
    copy = tuple(replace(factors, serial=1) for factors in axes)
    minor = (*spanned[:-1], column)
    stage = Stage(
        domain.positions[op], copy, axes_of(op.result), minor, tuple(spanned[::-1]), block
    )
    stage = replace(stage, order=tuple(sorted(stage.order, key=lambda axis: axis == column)))
    yield Schedule(tuple(axes), tuple(order), (column,), instruction, (stage,))


def _transposed_axis(domain: Domain, inner: int) -> int | None:
    """The axis along which a large load runs that strides through memory along `inner`."""
    for access in domain.accesses:
        if inner in access.axes and abs(access.stride(inner) or 0) >= 64:
            along = [axis for axis in access.axes if access.stride(axis) == 1]
            if along and along[0] not in domain.colliding:
                return along[0]
    return None


def _kept_rows(domain: Domain, axes: Sequence[Factors]) -> tuple[Stage, ...]:
    """Keeps the rows of a costly value that several passes over a row would each compute."""
    if len(domain.reduced) != 1:
        return ()
    (row,) = domain.reduced
    if domain.extents[row] <= axes[row].step:
        return ()
    stores = [access.op.operands[2] for access in domain.accesses if access.is_store]
    passes = [[op.operands[0]] for op in domain.reductions] + [stores]
    cones = [set(domain.cone(values)) for values in passes]
    for op in reversed(domain.arithmetic):
        value = op.results[0]
        is_shared = op in cones[-1] and any(op in cone for cone in cones[:-1])
        if is_shared and row in axes_of(value):
            tile = [axes[a].tile if a != row else domain.extents[row] for a in axes_of(value)]
            cost = sum(row in axes_of(x.results[0]) for x in domain.cone([value]))
            if cost < 12 or 4 * math.prod(tile) > _ROW_BYTES:
                return ()
            copy = tuple(replace(factors, serial=1, unroll=1) for factors in axes)
            return (Stage(domain.positions[op], copy, axes_of(value), span=(row,)),)
    return ()
