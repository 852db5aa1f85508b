"""Products and diagonals, as the array API standard names them under `linalg`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.numpy import matmul, matrix_transpose, tensordot, vecdot
from stepwell.frontend.promotion import ShapeError, as_axis

# fmt: off
__all__ = [
    "cross", "diagonal", "matmul", "matrix_transpose", "multi_dot", "outer", "tensordot", "trace",
    "vecdot",
]
# fmt: on


@operation
def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The cross product of the vectors of three elements along `axis`."""
    if any(x.shape[as_axis(axis, x.ndim)] != 3 for x in (x1, x2)):
        raise ShapeError(f"cross: axis {axis} must have size 3, got {x1.shape} and {x2.shape}")
    return jnp.cross(x1, x2, axis=axis)


@operation
def outer(x1: Array, x2: Array, /) -> Array:
    """Each element of one vector times each of another."""
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ShapeError(f"outer: expected two vectors, got shapes {x1.shape} and {x2.shape}")
    return jnp.outer(x1, x2)


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """The diagonal of the last two axes that lies `offset` above the main one."""
    return jnp.diagonal(x, offset, -2, -1)


def trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike = None) -> Array:
    """The sum of a `diagonal`."""
    return jnp.trace(x, offset, -2, -1, dtype)


@operation
def multi_dot(arrays: Sequence[Array], *, precision: Any = None) -> Array:
    """The product of matrices, in the cheapest order. The first and the last may be vectors."""
    shapes = [x.shape for x in arrays]
    if len(shapes) < 2 or any(len(s) != 2 for s in shapes[1:-1]) or {*map(len, shapes)} - {1, 2}:
        raise ShapeError(f"multi_dot: expected two or more matrices, got shapes {shapes}")
    sizes = [1 if len(shapes[0]) == 1 else shapes[0][0], *(shape[-1] for shape in shapes[:-1])]
    sizes.append(1 if len(shapes[-1]) == 1 else shapes[-1][1])

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The multiplications that a run of the factors takes, and where to split it."""
        ends = sizes[start] * sizes[stop]
        splits = range(start + 1, stop)
        costs = (
            (cheapest(start, k)[0] + cheapest(k, stop)[0] + ends * sizes[k], k) for k in splits
        )
        return min(costs, default=(0, start))

    def multiply(start: int, stop: int) -> Array:
        if stop == start + 1:
            return arrays[start]
        split = cheapest(start, stop)[1]
        return matmul(multiply(start, split), multiply(split, stop), precision=precision)

    return multiply(0, len(arrays))
