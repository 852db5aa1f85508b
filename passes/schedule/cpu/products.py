"""Schedules for a CPU's contractions: how the sums lie in registers, and what feeds them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from stepwell.dialects import kernel, tensor
from stepwell.dialects.kernel.schedule import Factors, Schedule
from stepwell.dialects.types import category, type_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.cpu import panels, streaming, windows
from stepwell.passes.schedule.cpu.chunks import LANES, chunk, lanes_along
from stepwell.passes.schedule.domain import Domain, Product
from stepwell.passes.sizes import ceil_div, even_share

FEW_ROWS = 32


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
        unroll = windows.width(each) or min(target.unroll, domain.extents[each.depth])
        axes[each.depth] = Factors(unroll=unroll, peel=True)
    order = [axis for axis in domain.parallel if axis not in (row, column)]
    order += [axis for axis in (row, column) if axis is not None]

    product = domain.products[0]
    right, _ = product.sides(column)
    if rows <= FEW_ROWS and len(domain.products) == 1 and right.is_contiguous(column):
        yield from _by_rows(domain, target, axes, order, product)
    packing: list[Schedule] = []
    if row is not None and rows > tall:
        packing += panels.propose(domain, target, axes, order, row, column)
    axes[column] = replace(axes[column], peel=True)
    in_place = Schedule(tuple(chunk(domain, target, axes, order)), tuple(order), (column,), "outer")
    is_near = 4 * domain.size([column, product.depth]) <= panels.FIRST_LEVEL_BYTES
    is_ready = right.is_contiguous(column) and not windows.width(product)
    is_ready &= all(x.lhs.cost == x.rhs.cost == 0 for x in domain.products)
    yield from [in_place, *packing] if is_near and is_ready else [*packing, in_place]


def _by_rows(
    domain: Domain, target: Capabilities, axes: list[Factors], order: list[int], product: Product
) -> Iterator[Schedule]:
    """With few rows, memory bounds the time: the right side is read in order, and not packed."""
    column, axes = order[-1], axes.copy()
    rows = [axis for axis in (product.row, product.column) if axis not in (None, column)]
    spanned = [axis for axis in order if axis in (column, *rows)]
    in_streams = [
        (Factors(unroll=n, streams=n, peel=True), 1)
        for n in ((4, 8) if domain.size(rows) <= 4 else (8, 4))
    ]
    # Rows that are a multiple of a page apart share a set of the cache, which holds only so many.
    lengths = (16, 8) if domain.extents[column] % 1024 else (8, 16)
    in_order = [(axes[product.depth], max(n // axes[product.depth].unroll, 1)) for n in lengths]
    # Arithmetic bounds several strips, so their sums stay in registers for longer.
    for factors, block in in_streams + in_order if domain.size(rows) <= 8 else in_order:
        axes[product.depth] = factors
        yield from streaming.in_blocks(domain, target, axes, order, spanned, block, "outer")


def _should_transpose(domain: Domain, product: Product) -> bool:
    """Whether vectors should run along the rows of a product, and not along its columns."""
    row, column = product.row, product.column
    if row is None or column is None:
        return column is None
    if min(domain.extents[row], domain.extents[column]) < LANES:
        return domain.extents[row] > domain.extents[column]
    if (broadcast := windows.broadcast_axis(domain, product)) is not None:
        return broadcast == column
    outer = [access for access in domain.accesses if {row, column} <= set(access.axes)]
    ranking = domain.by_contiguity(outer)
    return ranking.index(row) < ranking.index(column)


def _register_tile(
    rows: int, vectors: int, domain: Domain, target: Capabilities
) -> tuple[int, int]:
    """The rows, and the vectors in each, that are accumulated in registers."""
    # Without a fused multiply-add, each product passes through a register of its own.
    op = domain.products[0].op
    is_fused = category(type_of(op.result).dtype) == "f" or op.precision.data == tensor.QUADS
    budget = target.accumulators if is_fused else min(target.accumulators, 10)
    if vectors == 1:
        return even_share(rows, min(budget, 8)), 1
    tall = even_share(rows, max(budget // 2, 1))
    # A row of the right side stays in registers too, unless each of its vectors has one use.
    widest = 8 if tall == 1 else 3 if tall < 4 else 2
    return tall, even_share(vectors, min(budget // tall, widest))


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
    largest = max(domain.accesses, key=lambda access: domain.size(access.axes))
    order = sorted(domain.parallel, key=lambda axis: -abs(largest.stride(axis) or 0))
    return Schedule(tuple(chunk(domain, target, axes, order)), tuple(order), tuple(depths))
