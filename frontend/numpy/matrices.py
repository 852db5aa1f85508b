"""Diagonals and triangles. They select elements, so an infinity elsewhere never leaks in."""

from __future__ import annotations

from typing import Any

import numpy as np

from stepwell.dialects import tensor
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.numpy.creation import arange, asarray, iota, zeros_like
from stepwell.frontend.numpy.reductions import sum
from stepwell.frontend.numpy.shapes import moveaxis, refuse_out
from stepwell.frontend.numpy.ufuncs import where
from stepwell.frontend.promotion import convert, promote_numeric
from stepwell.frontend.specs import as_shape

# fmt: off
__all__ = [
    "diag", "diag_indices", "diag_indices_from", "diagflat", "diagonal", "trace", "tri", "tril",
    "tril_indices", "triu", "triu_indices", "vander",
]
# fmt: on


def _require_matrices(name: str, x: Array) -> None:
    if x.ndim < 2:
        raise ValueError(f"{name}: expected at least two axes, got shape {x.shape}")


@operation
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The elements `[i, i + offset]` of two axes, along a new last axis."""
    _require_matrices("diagonal", a)
    x = moveaxis(a, (axis1, axis2), (-2, -1))
    *batch, rows, columns = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(rows - row, columns - column), 0)
    start, step = row * columns + column, columns + 1
    return x.reshape(*batch, rows * columns)[..., start : start + length * step : step]


@operation
def trace(
    a: Array,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike = None,
    out: None = None,
) -> Array:
    """The sum along a diagonal."""
    refuse_out("trace", out)
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@operation
def diagflat(v: Array, k: int = 0) -> Array:
    """A square matrix with the flattened `v` on the diagonal that lies `k` above the main one."""
    shape = (v.size + abs(k),) * 2
    row = bind(tensor.pad_axis, v.ravel(), fill=0, axis=0, low=max(k, 0), high=max(-k, 0))
    return where(iota(shape, 1) - iota(shape, 0) == k, row, zeros_like(row))


@operation
def diag(v: Array, k: int = 0) -> Array:
    """The diagonal of a matrix, or the matrix that has a vector as its diagonal."""
    if v.ndim not in (1, 2):
        raise ValueError(f"diag: expected a vector or a matrix, got shape {v.shape}")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """The index of the main diagonal of an array with `ndim` axes of size `n`."""
    if n < 0 or ndim < 0:
        raise ValueError(f"diag_indices: n and ndim cannot be negative, got {n} and {ndim}")
    return (arange(n),) * ndim


def diag_indices_from(arr: Any) -> tuple[Array, ...]:
    """The index of the main diagonal of an array whose axes have one size."""
    if arr.ndim < 2 or len(set(arr.shape)) > 1:
        raise ValueError(f"diag_indices_from: expected axes of one size, got shape {arr.shape}")
    return diag_indices(arr.shape[0], arr.ndim)


@operation
def tri(N: int, M: int | None = None, k: Array | int = 0, dtype: DTypeLike = None) -> Array:
    """Ones on and below the diagonal that lies `k` above the main one, and zeros elsewhere."""
    shape = as_shape([N, N if M is None else M])
    return convert(iota(shape, 1) <= iota(shape, 0) + k, canonical(dtype))


@operation
def tril(m: Array, k: Array | int = 0) -> Array:
    """Zeroes what is above the diagonal that lies `k` above the main one."""
    _require_matrices("tril", m)
    return where(tri(*m.shape[-2:], k, bool), m, zeros_like(m))


@operation
def triu(m: Array, k: Array | int = 0) -> Array:
    """Zeroes what is below the diagonal that lies `k` above the main one."""
    _require_matrices("triu", m)
    return where(tri(*m.shape[-2:], k - 1, bool), zeros_like(m), m)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and the columns of the elements that `tril` keeps."""
    return tuple(map(asarray, np.tril_indices(n, k, m)))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and the columns of the elements that `triu` keeps."""
    return tuple(map(asarray, np.triu_indices(n, k, m)))


@operation
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    """A row for each element, with its powers from `N - 1` down to 0."""
    (x,) = promote_numeric(x)
    if x.ndim != 1 or (N is not None and N < 0):
        raise ValueError(f"vander: expected a vector and a count, got shape {x.shape} and {N}")
    powers = iota((x.size if N is None else N,), 0, x.dtype)
    return x[:, None] ** (powers if increasing else powers[::-1])
