"""Schedules for a CPU with sixteen 128-bit registers: one thread a block, vectors and loops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from stepwell.dialects import kernel
from stepwell.dialects.kernel.schedule import Factors, Schedule, Stage
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain, Factor, Product, axes_of
from stepwell.passes.schedule.sizes import ceil_div, even_share, round_up

LANES = 4
_CHUNK_WORK = 2**16
"""The least work, in scalar instructions, that is worth handing to another thread."""
_PANEL_BYTES = 2**18
"""Packed columns of a product's right side stay in the second-level cache."""
_ROW_BYTES = 2**16


def choose(domain: Domain, target: Capabilities) -> Schedule:
    if domain.products:
        return _product(domain, target)
    return _streaming(domain, target)


def _streaming(domain: Domain, target: Capabilities) -> Schedule:
    """Elementwise work and reductions: vectors along the axis that memory runs along."""
    axes = [Factors()] * len(domain.extents)
    free = [axis for axis in domain.by_contiguity() if axis not in domain.colliding]
    minor = [axis for axis in free if domain.extents[axis] >= LANES] or free
    order = [axis for axis in domain.parallel if axis not in minor[:1]]
    order += [axis for axis in minor[:1] if axis in domain.parallel]
    if minor:
        inner, extent = minor[0], domain.extents[minor[0]]
        lanes = _lanes(domain, inner)
        costly = len(domain.arithmetic) > 24 + 24 * len(domain.reductions)
        registers = 1 if len(domain.arithmetic) > 200 else 2 if costly else 4
        if domain.reduced and inner in domain.parallel:
            registers = max(8 // len(domain.reductions) // (1 + costly), 1)
        registers = min(registers, ceil_div(extent, lanes))
        axes[inner] = Factors(register=registers, vector=lanes, peel=True)
    blocked = _transposed_axis(domain, minor[0]) if minor and not domain.reduced else None
    if blocked is not None:
        # Walk a strip that is a cache line wide, so that both sides use their lines whole.
        order.remove(blocked)
        order.append(blocked)
    axes = _chunk(domain, target, axes, order, serial=domain.colliding)
    stages = _kept_rows(domain, axes)
    return Schedule(tuple(axes), tuple(order), tuple(minor), stages=stages)


def _lanes(domain: Domain, axis: int) -> int:
    return LANES if domain.widest <= 4 and domain.extents[axis] >= LANES else 1


def _transposed_axis(domain: Domain, inner: int) -> int | None:
    """The axis along which a large load runs that strides through memory along `inner`."""
    for access in domain.accesses:
        if inner in access.axes and abs(access.stride(inner) or 0) >= 64:
            along = [axis for axis in access.axes if access.stride(axis) == 1]
            if along and along[0] not in domain.colliding:
                return along[0]
    return None


def _chunk(
    domain: Domain,
    target: Capabilities,
    axes: Sequence[Factors],
    order: Sequence[int],
    serial: set[int] | frozenset[int] = frozenset(),
) -> list[Factors]:
    """Divides the outer loops into a few chunks for each processor, and keeps the rest serial."""
    axes, wanted = list(axes), _chunks(domain, target)
    for axis in order:
        steps = ceil_div(domain.extents[axis], axes[axis].step)
        parts = 1 if axis in serial else min(wanted, steps)
        axes[axis] = replace(axes[axis], serial=ceil_div(steps, parts))
        wanted = ceil_div(wanted, parts)
    return axes


def _chunks(domain: Domain, target: Capabilities) -> int:
    return max(min(domain.work // _CHUNK_WORK, 4 * target.processors), 1)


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
            copy = tuple(replace(factors, serial=1) for factors in axes)
            return (Stage(domain.positions[op], copy, axes_of(value), span=(row,)),)
    return ()


def _product(domain: Domain, target: Capabilities) -> Schedule:
    product = domain.products[0]
    left, right, row, column = product.lhs, product.rhs, product.row, product.column
    if _should_transpose(domain, product):
        left, right, row, column = right, left, column, row
    rows = 1 if row is None else domain.extents[row]
    depths = {p.depth for p in domain.products}
    along_depth = left.is_contiguous(product.depth) and right.is_contiguous(product.depth)
    if column is None or domain.extents[column] < LANES or (rows < 16 and along_depth):
        if along_depth or (column is None and row is None):
            return _inner_products(domain, target)
        return _streaming(domain, target)

    axes = [Factors()] * len(domain.extents)
    tall, wide = _register_tile(rows, ceil_div(domain.extents[column], LANES), domain, target)
    axes[column] = Factors(register=wide, vector=_lanes(domain, column))
    if row is not None:
        axes[row] = Factors(register=tall)
    for depth in depths:
        axes[depth] = Factors(unroll=min(target.unroll, domain.extents[depth]), peel=True)

    batch = [axis for axis in domain.parallel if axis not in (row, column)]
    order = batch + [axis for axis in (row, column) if axis is not None]
    panel = 4 * axes[column].tile * sum(round_up(domain.extents[d], 16) for d in depths)
    panel *= len(domain.products) // len(depths)
    if row is None or rows <= tall or 2 * panel > target.shared_bytes:
        axes[column] = replace(axes[column], peel=True)
        return Schedule(
            tuple(_chunk(domain, target, axes, order)), tuple(order), (column,), "outer"
        )

    panels, strips = ceil_div(domain.extents[column], axes[column].tile), ceil_div(rows, tall)
    chunks = ceil_div(_chunks(domain, target), domain.size(batch))
    kept = even_share(panels, min(_PANEL_BYTES // panel, max(panels // chunks, 4)))
    parts = min(ceil_div(chunks, ceil_div(panels, kept)), ceil_div(rows, 64))
    axes[column] = replace(axes[column], serial=kept)
    axes[row] = replace(axes[row], serial=ceil_div(strips, parts))
    stages = []
    for each in domain.products:
        sides = (each.lhs, each.rhs) if row in each.lhs.axes else (each.rhs, each.lhs)
        if _should_pack_strip(sides[0], each.depth, kept):
            stages.append(_packed(sides[0], axes, row, each.depth, (each.depth,)))
        stages.append(_packed(sides[1], axes, column, each.depth, (column, each.depth)))
    unique = tuple({stage.value: stage for stage in stages}.values())
    return Schedule(tuple(axes), tuple(order), (column,), "outer", unique)


def _should_transpose(domain: Domain, product: Product) -> bool:
    """Whether vectors should run along the rows of a product, and not along its columns."""
    row, column = product.row, product.column
    if row is None or column is None:
        return column is None
    if min(domain.extents[row], domain.extents[column]) < LANES:
        return domain.extents[row] > domain.extents[column]
    outer = [access for access in domain.accesses if {row, column} <= set(access.axes)]
    ranking = domain.by_contiguity(outer)
    return ranking.index(row) < ranking.index(column)


def _register_tile(
    rows: int, vectors: int, domain: Domain, target: Capabilities
) -> tuple[int, int]:
    """The rows, and the vectors in each, that are accumulated in registers."""
    budget = max(target.accumulators // len(domain.products), 1)
    if vectors == 1:
        return even_share(rows, min(budget, 8)), 1
    tall = even_share(rows, max(budget // 2, 1))
    return tall, even_share(vectors, min(budget // tall, 8 if tall == 1 else 3))


def _should_pack_strip(side: Factor, depth: int, reuse: int) -> bool:
    """Whether a product's left side is too costly or too scattered to be read in place."""
    strides = [load.stride(depth) for load in side.loads]
    is_scattered = any(stride is None or abs(stride) >= 64 for stride in strides)
    return reuse > 1 and (side.cost > 0 or is_scattered)


def _packed(
    side: Factor, axes: Sequence[Factors], across: int, depth: int, span: tuple[int, ...]
) -> Stage:
    """Lays a side out so that the inner loop reads it in order."""
    copy = [Factors()] * len(axes)
    tile = axes[across].tile
    if axes[across].vector > 1 or (tile % LANES == 0 and side.is_contiguous(across)):
        copy[across] = Factors(register=tile // LANES, vector=LANES)
    else:
        copy[across] = Factors(register=tile)
    order = (*(axis for axis in side.axes if axis not in (across, depth)), depth, across)
    minor = (depth, across) if side.is_contiguous(depth) else (across, depth)
    return Stage(side.position, tuple(copy), order, minor, span)


def _inner_products(domain: Domain, target: Capabilities) -> Schedule:
    """Both sides run along the contracted axis, so vectors do too."""
    product, axes = domain.products[0], [Factors()] * len(domain.extents)
    budget = max(8 // len(domain.products), 1)
    sides = [axis for axis in (product.row, product.column) if axis is not None]
    for axis in sorted(sides, key=domain.extents.__getitem__):
        registers = even_share(domain.extents[axis], min(budget, 4))
        axes[axis], budget = Factors(register=registers), budget // registers
    depths = [op.axes.data[-1] for op in domain.reductions if isinstance(op, kernel.ContractOp)]
    for depth in depths:
        lanes = _lanes(domain, depth)
        registers = min(budget, 4, ceil_div(domain.extents[depth], lanes))
        axes[depth] = Factors(register=registers, vector=lanes, peel=True)
    order = sorted(domain.parallel, key=lambda axis: (axis in sides, -domain.extents[axis]))
    return Schedule(tuple(_chunk(domain, target, axes, order)), tuple(order), tuple(depths))
