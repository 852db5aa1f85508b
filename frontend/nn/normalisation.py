"""Turning scores into probabilities, data into standard scores, and classes into indicators."""

from __future__ import annotations

import math
from typing import Any

from stepwell.dialects import tensor
from stepwell.dialects.types import I32, category
from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.numpy.indexing import coordinates
from stepwell.frontend.promotion import Axes, as_axis, broadcast, convert, promote_inexact
from stepwell.frontend.specs import as_shape

__all__ = ["log_softmax", "logmeanexp", "logsumexp", "one_hot", "softmax", "standardize"]


def _masked(x: Array, where: Array | None) -> Array:
    """Scores as floats, with those that are left out at -inf, whatever they were."""
    (x,) = promote_inexact(x)
    return x if where is None else jnp.where(where, x, -math.inf)


def _peak(x: Array, axis: Axes) -> Array:
    """The shift that keeps `exp` in range. It cancels, so it needs no derivative."""
    scores = bind(tensor.stop_gradient, x.real)
    return jnp.max(scores, axis, keepdims=True, initial=None if x.size else -math.inf)


@operation
def softmax(x: Array, axis: Axes = -1, where: Array | None = None) -> Array:
    """`exp(x)`, scaled to sum to one along `axis`. Elements outside `where` are zero."""
    x = _masked(x, where)
    weights = jnp.exp(x - _peak(x, axis))
    result = weights * (1 / jnp.sum(weights, axis, keepdims=True))
    return result if where is None else jnp.where(where, result, 0)


@operation
def log_softmax(x: Array, axis: Axes = -1, where: Array | None = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    x = _masked(x, where)
    shifted = x - _peak(x, axis)
    result = shifted - jnp.log(jnp.sum(jnp.exp(shifted), axis, keepdims=True))
    return result if where is None else jnp.where(where, result, -math.inf)


@operation
def logsumexp(
    a: Array,
    axis: Axes = None,
    b: Array | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: Array | None = None,
) -> Any:
    """`log(sum(b * exp(a)))`, without overflow. With `return_sign`: `log|sum|`, and its sign."""
    a = _masked(a, where)
    if b is not None:
        a, b = broadcast(*promote_inexact(a, b), name="logsumexp")
        a = _masked(a, b != 0)
    peak = _peak(a, axis)
    peak = jnp.where(jnp.isfinite(peak), peak, 0)
    terms = jnp.exp(a - peak)
    total = jnp.sum(terms if b is None else b * terms, axis, keepdims=keepdims, where=where)
    result = jnp.log(abs(total) if return_sign else total) + peak.reshape(total.shape)
    return (result, jnp.sign(total)) if return_sign else result


@operation
def logmeanexp(
    x: Array, axis: Axes = None, where: Array | None = None, keepdims: bool = False
) -> Array:
    """`log(mean(exp(x)))`, without overflow."""
    total: Array = logsumexp(x, axis, keepdims=keepdims, where=where)
    count = jnp.sum(jnp.ones(x.shape, int), axis, keepdims=keepdims, where=where)
    return total - convert(jnp.log(count), total.dtype)


@operation
def standardize(
    x: Array,
    axis: Axes = -1,
    mean: Array | None = None,
    variance: Array | None = None,
    epsilon: Array | float = 1e-5,
    where: Array | None = None,
    *,
    algorithm: str = "fast",
) -> Array:
    """`(x - mean) / sqrt(variance + epsilon)`, by default with the moments along `axis`.

    Both algorithms centre `x` before they square it, which costs little in a fused kernel. They
    differ only in that "fast" takes a given `mean` to be the true one.
    """
    if algorithm not in ("fast", "stable"):
        raise ValueError(f"standardize: algorithm must be fast or stable, got {algorithm!r}")

    def average(terms: Array) -> Array:
        return jnp.mean(terms, axis, keepdims=True, where=where)

    if variance is None and mean is not None and algorithm == "fast":
        variance = jnp.maximum(average(x * x) - mean * mean, 0)
    centred = x - (average(x) if mean is None else mean)
    variance = average(centred * centred) if variance is None else variance
    return centred * lax.rsqrt(variance + epsilon)


@operation
def one_hot(x: Array, num_classes: int, *, dtype: DTypeLike = None, axis: int = -1) -> Array:
    """A new axis that is one at index `x`, and all zeros if `x` is out of range."""
    along = as_axis(axis, x.ndim + 1)
    x = jnp.expand_dims(
        convert(x, I32) if category(x.dtype) != "f" and x.itemsize < 4 else x, along
    )
    classes = coordinates(as_shape([num_classes] * x.ndim), along)
    return convert(x == classes, canonical(dtype))
