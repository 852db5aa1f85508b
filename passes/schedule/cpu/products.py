"""Schedules for a CPU's contractions: a register tile over packed panels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from stepwell.dialects import kernel
from stepwell.dialects.kernel.schedule import Factors, Schedule, Stage
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.cpu import streaming
from stepwell.passes.schedule.cpu.chunks import LANES, chunk, chunk_count, lanes_along
from stepwell.passes.schedule.domain import Domain, Factor, Product
from stepwell.passes.schedule.sizes import ceil_div, even_share, round_up

_PANEL_BYTES = 2**18
"""Packed columns of a product's right side stay in the second-level cache."""


def choose(domain: Domain, target: Capabilities) -> Schedule:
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
        return streaming.choose(domain, target)

    axes = [Factors()] * len(domain.extents)
    tall, wide = _register_tile(rows, ceil_div(domain.extents[column], LANES), domain, target)
    axes[column] = Factors(register=wide, vector=lanes_along(domain, column))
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
        return Schedule(tuple(chunk(domain, target, axes, order)), tuple(order), (column,), "outer")

    panels, strips = ceil_div(domain.extents[column], axes[column].tile), ceil_div(rows, tall)
    chunks = ceil_div(chunk_count(domain, target), domain.size(batch))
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
        lanes = lanes_along(domain, depth)
        registers = min(budget, 4, ceil_div(domain.extents[depth], lanes))
        axes[depth] = Factors(register=registers, vector=lanes, peel=True)
    order = sorted(domain.parallel, key=lambda axis: (axis in sides, -domain.extents[axis]))
    return Schedule(tuple(chunk(domain, target, axes, order)), tuple(order), tuple(depths))
