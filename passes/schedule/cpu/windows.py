"""What a CPU's schedules need to know of convolutions: products with sliding windows for a side."""

from __future__ import annotations

from stepwell.passes.schedule.domain import Domain, Factor, Product

_WIDEST = 8


def is_irregular(side: Factor, axis: int) -> bool:
    """Whether neighbours along an axis are found by dividing."""
    return any(load.stride(axis) is None for load in side.loads)


def width(product: Product) -> int:
    """That of a narrow window, or 0. Unrolled by it, the contracted axis needs less dividing."""
    loads = product.lhs.loads + product.rhs.loads
    least = min((period for load in loads for period in load.periods(product.depth)), default=0)
    return least if least <= _WIDEST else 0


def broadcast_axis(domain: Domain, product: Product) -> int | None:
    """The axis along which vectors had better not run, whatever the layout of the results.

    Wide windows, as in the gradient of filters, must be packed. Strided ones would be packed lane
    by lane, and it may take fewer moves to pack the filters and store the results in that way.
    """
    row, column = product.row, product.column
    if row is None or column is None:
        return None
    for side, own, other in ((product.lhs, row, column), (product.rhs, column, row)):
        places, filters, depth = (domain.extents[axis] for axis in (own, other, product.depth))
        if not width(product):
            if is_irregular(side, own) and is_irregular(side, product.depth) and filters < depth:
                return other
            continue
        is_strided = is_irregular(side, own) and not side.is_contiguous(own, 2)
        if is_strided and 2 * filters * (depth + places) < places * depth:
            return own
    return None
