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
from stepwell.frontend.numpy.shapes import moveaxis, refuse_out, squeeze, stack, transpose
from stepwell.frontend.promotion import ShapeError, as_axes, common_shape, convert, promote

# fmt: off
__all__ = [
    "cross", "dot", "inner", "kron", "matmul", "matvec", "outer", "tensordot", "vdot", "vecdot",
    "vecmat",
]
# fmt: on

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

    # Axes are named by their place in the result.
    summed, rows, columns = -1, len(batch), len(batch) + 1

    # An axis along which an operand broadcasts is dropped from it, and so is free in the other.
    def without_broadcasting(x: Array, matrix: list[int]) -> tuple[Array, list[int]]:
        first = len(batch) - len(x.shape[:-2])
        dropped = [i for i, size in enumerate(x.shape[:-2]) if size != batch[first + i]]
        kept = [first + i for i in range(x.ndim - 2) if i not in dropped]
        return squeeze(x, dropped), kept + (matrix if x.ndim > 1 else [summed])

    a, left = without_broadcasting(a, [rows, summed])
    b, right = without_broadcasting(b, [summed, columns])
    shared = [name for name in left if name in right and name != summed]
    numbers = [
        ([left.index(name) for name in names], [right.index(name) for name in names])
        for names in ([summed], shared)
    ]
    product = dot_general(a, b, numbers, precision, preferred_element_type)
    order = shared + [name for name in left + right if name not in (*shared, summed)]
    return transpose(product, sorted(range(len(order)), key=order.__getitem__))


@operation
def dot(
    a: Array, b: Array, *, precision: Any = None, preferred_element_type: DTypeLike = None
) -> Array:
    """Sums over the last axis of `a` and the last but one of `b`. A scalar just multiplies."""
    contract = [(axis,) for axis in _inner_axes("dot", a, b)] if a.ndim and b.ndim else [(), ()]
    return dot_general(a, b, (contract, ((), ())), precision, preferred_element_type)


@operation
def tensordot(
    a: Array,
    b: Array,
    axes: Any = 2,
    *,
    precision: Any = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """Sums over pairs of axes. A number `n` pairs the last `n` of `a` with the first of `b`."""
    if not isinstance(axes, Sequence):
        if not 0 <= axes <= min(a.ndim, b.ndim):
            raise ShapeError(f"tensordot: cannot sum over {axes} axes of {a.shape} and {b.shape}")
        axes = range(-axes, 0), range(axes)
    return dot_general(a, b, (axes, ((), ())), precision, preferred_element_type)


@operation
def inner(
    a: Array, b: Array, *, precision: Any = None, preferred_element_type: DTypeLike = None
) -> Array:
    """Sums over the last axis of both. A scalar just multiplies."""
    axes = (-1, -1) if a.ndim and b.ndim else ((), ())
    return dot_general(a, b, (axes, ((), ())), precision, preferred_element_type)


@operation
def outer(a: Array, b: Array, out: None = None) -> Array:
    """The matrix of products of each element of `a` with each element of `b`."""
    refuse_out("outer", out)
    return a.reshape(a.size, 1) * b.reshape(1, b.size)


@operation
def vdot(
    a: Array, b: Array, *, precision: Any = None, preferred_element_type: DTypeLike = None
) -> Array:
    """The dot product of the flattened arrays, with `a` conjugated."""
    a, b = a.ravel().conj(), b.ravel()
    return dot(a, b, precision=precision, preferred_element_type=preferred_element_type)


@operation
def vecdot(
    x1: Array,
    x2: Array,
    /,
    *,
    axis: int = -1,
    precision: Any = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """Dot products along one axis, with `x1` conjugated. The other axes broadcast."""
    row, column = moveaxis(x1.conj(), axis, -1)[..., None, :], moveaxis(x2, axis, -1)[..., None]
    product = matmul(
        row, column, precision=precision, preferred_element_type=preferred_element_type
    )
    return squeeze(product, (-2, -1))


@operation
def matvec(x1: Array, x2: Array, /) -> Array:
    """Matrices times vectors. The leading axes broadcast."""
    return squeeze(matmul(x1, x2[..., None]), -1)


@operation
def vecmat(x1: Array, x2: Array, /) -> Array:
    """Conjugated vectors times matrices. The leading axes broadcast."""
    return squeeze(matmul(x1.conj()[..., None, :], x2), -2)


@operation
def kron(a: Array, b: Array) -> Array:
    """The Kronecker product: a copy of `b` for each element of `a`, scaled by that element."""
    rank = max(a.ndim, b.ndim)
    outside, inside = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([size for n in outside for size in (n, 1)])
    b = b.reshape([size for n in inside for size in (1, n)])
    return (a * b).reshape([m * n for m, n in zip(outside, inside, strict=True)])


@operation
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """The cross product. Two components stand for three, and two such vectors give only `z`."""
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = list(moveaxis(a, axisa, 0)), list(moveaxis(b, axisb, 0))
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError(f"cross: vectors have 2 or 3 components, got {len(u)} and {len(v)}")
    z = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return z
    uz, vz = (*u, 0)[2], (*v, 0)[2]
    return stack([u[1] * vz - uz * v[1], uz * v[0] - u[0] * vz, z], axisc)
