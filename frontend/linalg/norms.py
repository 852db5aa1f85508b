"""Norms of vectors and of matrices."""

from __future__ import annotations

import math

from stepwell.frontend import dtypes
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.linalg.factors import svdvals
from stepwell.frontend.linalg.matrices import squared_size
from stepwell.frontend.promotion import Axes, as_axes, convert, promote_inexact

__all__ = ["matrix_norm", "norm", "vector_norm"]


def _vector_norm(x: Array, axis: Axes, ord: float) -> Array:
    if ord == 2:
        return jnp.sqrt(jnp.sum(squared_size(x), axis))
    if ord == 1:
        return jnp.sum(abs(x), axis)
    if ord == 0:
        return jnp.sum(x != 0, axis, x.real.dtype)
    if math.isinf(ord):
        return jnp.max(abs(x), axis, initial=0) if ord > 0 else jnp.min(abs(x), axis)
    return jnp.sum(abs(x) ** float(ord), axis) ** (1 / ord)


@operation
def vector_norm(
    x: Array, /, *, axis: Axes = None, keepdims: bool = False, ord: float | str | None = 2
) -> Array:
    """`sum(|x| ** ord) ** (1 / ord)` along `axis`, or its limit. Order 0 counts the non-zeros."""
    if isinstance(ord, str):
        raise ValueError(f"vector_norm: the order must be a number, such as jnp.inf; got {ord!r}")
    (x,) = promote_inexact(x)
    result = _vector_norm(convert(x, dtypes.accumulator(x.dtype)), axis, 2 if ord is None else ord)
    result = convert(result, x.real.dtype)
    return jnp.expand_dims(result, as_axes(axis, x.ndim)) if keepdims else result


@operation
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | str | None = "fro") -> Array:
    """A norm over the last two axes: "fro"benius, "nuc"lear, or the one that order `ord` induces.

    That is the largest column sum for 1, singular value for 2, and row sum for infinity. The
    negative orders give the smallest instead.
    """
    if x.ndim < 2:
        raise ValueError(f"matrix_norm: expected matrices of shape (..., m, n), got {x.shape}")
    if ord is None or ord in ("fro", "f"):
        result = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        result = jnp.sum(svdvals(x), -1)
    elif not isinstance(ord, str) and abs(ord) in (1, 2, math.inf):
        sizes = svdvals(x) if abs(ord) == 2 else vector_norm(x, axis=-1 - (abs(ord) == 1), ord=1)
        result = jnp.max(sizes, -1, initial=0) if ord > 0 else jnp.min(sizes, -1)
    else:
        raise ValueError(f'matrix_norm: the orders are "fro", "nuc", ±1, ±2 and ±inf; got {ord!r}')
    return result[..., None, None] if keepdims else result


@operation
def norm(
    x: Array, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Array:
    """`vector_norm` along one axis, or `matrix_norm` along two. By default, the length of all."""
    axes = as_axes(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm: expected one axis or two, got axes {axes} of shape {x.shape}")
    result = matrix_norm(jnp.moveaxis(x, axes, (-2, -1)), ord=ord)
    return jnp.expand_dims(result, axes) if keepdims else result
