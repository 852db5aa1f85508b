"""Schedules for a CPU's contractions: a register tile over packed panels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepwell.dialects import kernel
from stepwell.dialects.kernel.schedule import Factors, Schedule, Stage
from stepwell.dialects.types import category, type_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.cpu import streaming
from stepwell.passes.schedule.cpu.chunks import LANES, chunk, chunk_count, lanes_along
from stepwell.passes.schedule.domain import Domain, Factor, Product
from stepwell.passes.schedule.sizes import ceil_div, even_share, round_up

_CACHE_BYTES = 2**24
_FEW_ROWS = 32
_LONGEST_PERIOD = 8
PANEL_BYTES = 2**18
"""Packed columns of a product's right side stay in the second-level cache."""


def propose(domain: Domain, target: Capabilities) -> Iterator[Schedule]:
    product = domain.products[0]
    sides = [product.row, product.column]
    sides = sides[::-1] if _should_transpose(domain, product) else sides
    rows, columns = (1 if axis is None else domain.extents[axis] for axis in sides)
    along_depth = all(x.is_contiguous(product.depth) for x in (product.lhs, product.rhs))
    if along_depth and (columns < LANES or rows < 16):
        yield _inner_products(domain, target)
    for row, column in (sides, sides[::-1]):
        if column is not None and domain.extents[column] >= LANES:
            yield from _outer_products(domain, target, row, column)
    yield (
        _inner_products(domain, target)
        if sides == [None, None]
        else streaming.choose(domain, target)
    )


def _outer_products(
    domain: Domain, target: Capabilities, row: int | None, column: int
) -> Iterator[Schedule]:
    """Vectors run along the columns."""
    rows = 1 if row is None else domain.extents[row]
    axes = [Factors()] * len(domain.extents)
    tall, wide = _register_tile(rows, ceil_div(domain.extents[column], LANES), domain, target)
    axes[column] = Factors(register=wide, vector=lanes_along(domain, column))
    if row is not None:
        # A last, short strip gets code of its own if its idle rows would cost much.
        idle = -rows % tall * domain.work // rows
        axes[row] = Factors(register=tall, peel=idle > max(domain.work // 64, 2**18))
    for each in domain.products:
        unroll = _period(each) or min(target.unroll, domain.extents[each.depth])
        axes[each.depth] = Factors(unroll=unroll, peel=True)
    order = [axis for axis in domain.parallel if axis not in (row, column)]
    order += [axis for axis in (row, column) if axis is not None]

    product = domain.products[0]
    right = product.lhs if column in product.lhs.axes else product.rhs
    if rows <= _FEW_ROWS and len(domain.products) == 1 and right.is_contiguous(column):
        yield from _by_rows(domain, target, axes, order, product)
    if row is not None and rows > tall:
        yield from _on_panels(domain, target, axes, order, row, column)
    axes[column] = replace(axes[column], peel=True)
    yield Schedule(tuple(chunk(domain, target, axes, order)), tuple(order), (column,), "outer")


def _by_rows(
    domain: Domain, target: Capabilities, axes: list[Factors], order: list[int], product: Product
) -> Iterator[Schedule]:
    """With few rows, memory bounds the time: the right side is read in order, and not packed."""
    column, axes = order[-1], axes.copy()
    rows = [axis for axis in (product.row, product.column) if axis not in (None, column)]
    spanned = [axis for axis in order if axis in (column, *rows)]
    is_far = 4 * domain.size({*order, product.depth} - {*rows}) > _CACHE_BYTES
    in_streams = [
        (Factors(unroll=n, streams=n, peel=True), 1)
        for n in ((4, 8) if is_far and domain.size(rows) <= 4 else (8, 4))
    ]
    # Arithmetic bounds several strips, so their sums stay in registers for longer.
    # Rows that are a multiple of a page apart share a set of the cache, which holds only so many.
    lengths = (16, 8) if domain.extents[column] % 1024 else (8, 16)
    in_order = [(axes[product.depth], max(n // axes[product.depth].unroll, 1)) for n in lengths]
    for factors, block in in_streams + in_order if domain.size(rows) <= 8 else in_order:
        axes[product.depth] = factors
        yield from streaming.in_blocks(domain, target, axes, order, spanned, block, "outer")


def _on_panels(
    domain: Domain,
    target: Capabilities,
    axes: list[Factors],
    order: list[int],
    row: int,
    column: int,
) -> Iterator[Schedule]:
    axes, extents = axes.copy(), domain.extents
    panel = 4 * axes[column].tile * sum(round_up(extents[p.depth], 16) for p in domain.products)
    if 2 * panel > target.shared_bytes:
        return
    panels, strips = (ceil_div(extents[axis], axes[axis].tile) for axis in (column, row))
    chunks = ceil_div(chunk_count(domain, target), domain.size(order[:-2]))
    kept = even_share(panels, min(PANEL_BYTES // panel, max(panels // chunks, 8)))
    parts = min(ceil_div(chunks, ceil_div(panels, kept)), ceil_div(extents[row], 128))
    axes[column] = replace(axes[column], serial=kept)
    axes[row] = replace(axes[row], serial=ceil_div(strips, parts))
    for is_usual in (True, False):
        stages = {}
        for each in domain.products:
            left, right = (each.lhs, each.rhs) if row in each.lhs.axes else (each.rhs, each.lhs)
            if (kept > 1 and _is_awkward(left, each)) == is_usual:
                stages[left.position] = packed(left, axes, row, each.depth, (each.depth,))
            stages[right.position] = packed(right, axes, column, each.depth, (column, each.depth))
        yield Schedule(tuple(axes), tuple(order), (column,), "outer", tuple(stages.values()))


def _should_transpose(domain: Domain, product: Product) -> bool:
    """Whether vectors should run along the rows of a product, and not along its columns."""
    row, column = product.row, product.column
    if row is None or column is None:
        return column is None
    if min(domain.extents[row], domain.extents[column]) < LANES:
        return domain.extents[row] > domain.extents[column]
    for side, own, other in ((product.lhs, row, column), (product.rhs, column, row)):
        if _period(product) and not side.is_contiguous(own) and _is_windows(side, own):
            # Strided windows are packed lane by lane. It may take fewer moves to pack the filters
            # so, and to store the results so.
            many, few, depth = (domain.extents[axis] for axis in (own, other, product.depth))
            if 2 * few * (depth + many) < many * depth:
                return other == row
    outer = [access for access in domain.accesses if {row, column} <= set(access.axes)]
    ranking = domain.by_contiguity(outer)
    return ranking.index(row) < ranking.index(column)


def _is_windows(side: Factor, axis: int) -> bool:
    return any(load.stride(axis) is None for load in side.loads)


def _period(product: Product) -> int:
    """A convolution's window width, or 0. Unrolled by that, its addresses need less dividing."""
    loads = product.lhs.loads + product.rhs.loads
    widths = [width for load in loads for width in load.periods(product.depth)]
    return min(widths) if widths and min(widths) <= _LONGEST_PERIOD else 0


def _register_tile(
    rows: int, vectors: int, domain: Domain, target: Capabilities
) -> tuple[int, int]:
    """The rows, and the vectors in each, that are accumulated in registers."""
    # Without a fused multiply-add, each product passes through a register of its own.
    is_fused = category(type_of(domain.products[0].op.result).dtype) == "f"
    budget = target.accumulators if is_fused else min(target.accumulators, 10)
    budget = max(budget // len(domain.products), 1)
    if vectors == 1:
        return even_share(rows, min(budget, 8)), 1
    tall = even_share(rows, max(budget // 2, 1))
    return tall, even_share(vectors, min(budget // tall, 8 if tall == 1 else 3))


def _is_awkward(side: Factor, product: Product) -> bool:
    """Whether a product's left side is too costly or too scattered to be read in place."""
    strides = [load.stride(product.depth) for load in side.loads]
    is_scattered = any(not _period(product) if x is None else abs(x) >= 64 for x in strides)
    return side.cost > 0 or is_scattered


def packed(
    side: Factor, axes: Sequence[Factors], across: int, depth: int, span: tuple[int, ...]
) -> Stage:
    """Lays a side out so that the inner loop reads it in order."""
    copy = [Factors()] * len(axes)
    tile = axes[across].tile
    if axes[across].vector > 1:
        copy[across] = Factors(register=tile // LANES, vector=LANES)
    else:
        copy[across] = Factors(register=tile)
    order = (*(axis for axis in side.axes if axis not in (across, depth)), depth, across)
    # Where neighbours across are found by dividing, that is done once, outside the inner loop.
    is_irregular = _is_windows(side, across)
    if _is_windows(side, depth):
        copy[depth] = Factors(register=axes[depth].unroll)
    minor = (depth, across) if side.is_contiguous(depth) or is_irregular else (across, depth)
    return Stage(side.position, tuple(copy), order, minor, span)


def _inner_products(domain: Domain, target: Capabilities) -> Schedule:
    """Both sides run along the contracted axis, so vectors do too."""
    product, axes = domain.products[0], [Factors()] * len(domain.extents)
    budget = max(8 // len(domain.products), 1)
    sides = [axis for axis in (product.row, product.column) if axis is not None]
    for axis in sorted(sides, key=domain.extents.__getitem__):
        registers = even_share(domain.extents[axis], min(budget, 4))
        streams = registers if streaming.is_large(domain) else 1
        axes[axis], budget = Factors(register=registers, streams=streams), budget // registers
    depths = [op.axes.data[-1] for op in domain.reductions if isinstance(op, kernel.ContractOp)]
    for depth in depths:
        lanes = lanes_along(domain, depth)
        registers = min(budget, 4, ceil_div(domain.extents[depth], lanes))
        axes[depth] = Factors(register=registers, vector=lanes, peel=True)
    order = sorted(domain.parallel, key=lambda axis: (axis in sides, -domain.extents[axis]))
    return Schedule(tuple(chunk(domain, target, axes, order)), tuple(order), tuple(depths))
