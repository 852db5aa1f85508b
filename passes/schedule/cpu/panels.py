"""Packing a product's sides on a CPU, so that its inner loop reads them in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepwell.dialects.kernel.schedule import Factors, Schedule, Stage
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.cpu import windows
from stepwell.passes.schedule.cpu.chunks import LANES, chunk_count
from stepwell.passes.schedule.domain import Domain, Factor, Product
from stepwell.passes.sizes import ceil_div, even_share, round_up

FIRST_LEVEL_BYTES = 2**15
PANEL_BYTES = 2**18
"""Packed columns of a product's right side stay in the second-level cache."""


def propose(
    domain: Domain,
    target: Capabilities,
    axes: list[Factors],
    order: list[int],
    row: int,
    column: int,
) -> Iterator[Schedule]:
    """A block packs a few panels of columns, and takes many strips of rows across them."""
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
    for each in domain.products:
        is_long = 4 * axes[column].tile * extents[each.depth] > FIRST_LEVEL_BYTES
        if is_long and is_packed(each.sides(column)[0], axes[column], column, each.depth):
            # The first strip waits for memory, which delivers several streams faster than one.
            axes[each.depth] = Factors(unroll=max(target.unroll, 4), streams=4, peel=True)
    for is_usual in (True, False):
        stages = {}
        for each in domain.products:
            left, right = each.sides(row)
            if (kept > 1 and _is_awkward(left, each, row)) == is_usual:
                stages[left.position] = packed(left, axes, row, each.depth, (each.depth,))
            if not is_packed(right, axes[column], column, each.depth):
                span = column, each.depth
                stages[right.position] = packed(right, axes, column, each.depth, span)
        yield Schedule(tuple(axes), tuple(order), (column,), "outer", tuple(stages.values()))


def is_packed(side: Factor, factors: Factors, across: int, depth: int) -> bool:
    """Whether memory already has a side in panels of one tile's width."""
    is_dense = all(load.stride(depth) == factors.tile for load in side.loads)
    return is_dense and side.cost == 0 and side.is_contiguous(across, factors.tile)


def _is_awkward(side: Factor, product: Product, row: int) -> bool:
    """Whether a product's left side is too costly or too scattered to be read in place.

    Windows that overlap would share their loads, which then outstay the registers.
    """
    strides = [load.stride(product.depth) for load in side.loads]
    is_sliding = windows.width(product) and not side.is_contiguous(row, 2)
    is_near = is_sliding or side.is_contiguous(product.depth, 16)
    return side.cost > 0 or any(not is_near if x is None else abs(x) >= 64 for x in strides)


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
    if windows.is_irregular(side, depth):
        copy[depth] = Factors(register=axes[depth].unroll)
    # Where neighbours across are found by dividing, that is done once, outside the inner loop.
    is_irregular = windows.is_irregular(side, across)
    minor = (depth, across) if side.is_contiguous(depth) or is_irregular else (across, depth)
    return Stage(side.position, tuple(copy), order, minor, span)
