"""Sums of products: `matmul`, `dot`, and the general contraction beneath them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from stepwell.dialects import tensor
from stepwell.dialects.types import BOOL, I32, category
from stepwell.frontend import dtypes
from stepwell.frontend.array import Array
from stepwell.frontend.config import as_precision
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.numpy.shapes import squeeze, transpose
from stepwell.frontend.promotion import ShapeError, as_axes, common_shape, convert, promote

__all__ = ["dot", "matmul"]

AxisPairs: TypeAlias = tuple[Sequence[int], Sequence[int]]


@operation
def dot_general(
    lhs: Array,
    rhs: Array,
    dimension_numbers: tuple[AxisPairs, AxisPairs],
    precision: Any = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """Sums products over `((lhs_contract, rhs_contract), (lhs_batch, rhs_batch))`.

    The result has the batch axes, then the other axes of `lhs`, then those of `rhs`.
    """
    contract, batch = ((as_axes(a, lhs.ndim), as_axes(b, rhs.ndim)) for a, b in dimension_numbers)
    for left, right in (contract, batch):
        if [lhs.shape[axis] for axis in left] != [rhs.shape[axis] for axis in right]:
            raise ShapeError(
                f"dot_general: axes {left} of shape {lhs.shape} do not match "
                f"axes {right} of shape {rhs.shape}"
            )
    lhs, rhs = promote(lhs, rhs)
    weak = lhs.weak_type and preferred_element_type is None
    dtype = lhs.dtype if preferred_element_type is None else canonical(preferred_element_type)
    if category(dtype) != category(lhs.dtype) or dtype == BOOL:
        common = dtypes.join((dtype, False), (lhs.dtype, False))[0]
        lhs, rhs = (convert(x, I32 if common == BOOL else common) for x in (lhs, rhs))
    product = bind(
        tensor.dot_general,
        lhs,
        rhs,
        contract=contract,
        batch=batch,
        precision=as_precision(precision),
        dtype=dtype if category(dtype) == category(lhs.dtype) else lhs.dtype,
    )
    return convert(product, dtype, weak)


def _inner_axes(name: str, a: Array, b: Array) -> tuple[int, int]:
    """The axes that a matrix product sums over: the columns of `a` and the rows of `b`."""
    left, right = a.ndim - 1, max(b.ndim - 2, 0)
    if a.shape[left] != b.shape[right]:
        raise ShapeError(
            f"{name}: cannot multiply shapes {a.shape} and {b.shape}\n"
            f"  a has {a.shape[left]} columns but b has {b.shape[right]} rows"
            + "\n  hint: the last axes match; did you mean a @ b.T?"
            * (a.shape[-1] == b.shape[-1])
        )
    return left, right


@operation
def matmul(
    a: Array, b: Array, *, precision: Any = None, preferred_element_type: DTypeLike = None
) -> Array:
    """The matrix product over the last two axes. The others broadcast."""
    if not a.ndim or not b.ndim:
        raise ValueError(f"matmul: got shapes {a.shape} and {b.shape}\n  hint: scale with `*`")
    _inner_axes("matmul", a, b)
    batch = common_shape(a.shape[:-2], b.shape[:-2], name="matmul")

    # An axis along which an operand broadcasts is dropped from it, and so is free in the other.
    # Axes are named by their place in the result.
    def without_broadcasting(x: Array, matrix: list[int]) -> tuple[Array, list[int]]:
        first = len(batch) - len(x.shape[:-2])
        dropped = [i for i, size in enumerate(x.shape[:-2]) if size != batch[first + i]]
        kept = [first + i for i in range(x.ndim - 2) if i not in dropped]
        return squeeze(x, dropped), kept + (matrix if x.ndim > 1 else [inner])

    inner, rows, columns = -1, len(batch), len(batch) + 1
    a, left = without_broadcasting(a, [rows, inner])
    b, right = without_broadcasting(b, [inner, columns])
    shared = [name for name in left if name in right and name != inner]
    numbers = [
        ([left.index(name) for name in names], [right.index(name) for name in names])
        for names in ([inner], shared)
    ]
    product = dot_general(a, b, numbers, precision, preferred_element_type)
    order = shared + [name for name in left + right if name not in (*shared, inner)]
    return transpose(product, sorted(range(len(order)), key=order.__getitem__))


@operation
def dot(
    a: Array, b: Array, *, precision: Any = None, preferred_element_type: DTypeLike = None
) -> Array:
    """Sums over the last axis of `a` and the last but one of `b`. A scalar just multiplies."""
    contract = [(axis,) for axis in _inner_axes("dot", a, b)] if a.ndim and b.ndim else [(), ()]
    return dot_general(a, b, (contract, ((), ())), precision, preferred_element_type)
