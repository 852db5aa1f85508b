"""Distributions over integers, and drawing from the elements of an array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepwell.dialects.types import I32, U32, DType, category
from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.promotion import (
    ShapeError,
    as_axis,
    convert,
    promote_inexact,
    require_category,
)
from stepwell.frontend.random.continuous import (
    gumbel,
    is_fine,
    sample_shape,
    uniform,
    with_random_sign,
)
from stepwell.frontend.random.keys import KeyLike, bits, sample_dtype, sampler, split
from stepwell.frontend.specs import as_shape

# fmt: off
__all__ = [
    "bernoulli", "categorical", "choice", "geometric", "permutation", "rademacher", "randint",
]
# fmt: on


@sampler
def bernoulli(
    key: Array, p: Array | float = 0.5, shape: Sequence[int] | None = None, mode: str = "low"
) -> Array:
    """True with probability `p`. The mode "high" is also right for a `p` below epsilon."""
    p = jnp.asarray(p)
    require_category("bernoulli: the probability", p, "f")
    shape = sample_shape("bernoulli", shape, p.shape)
    if not is_fine("bernoulli", mode):
        return uniform(key, shape, p.dtype) < p
    coarse, fine = uniform(key, (2, *shape), p.dtype)
    return fine * float(jnp.finfo(p.dtype).eps) < p - coarse


@sampler
def rademacher(key: Array, shape: Sequence[int] = (), dtype: DTypeLike = None) -> Array:
    """-1 or 1, with equal probability."""
    return with_random_sign(key, jnp.ones(shape, int if dtype is None else dtype))


@sampler
def geometric(
    key: Array, p: Array, shape: Sequence[int] | None = None, dtype: DTypeLike = None
) -> Array:
    """The number of trials up to the first success, if each succeeds with probability `p`."""
    (p,) = promote_inexact(p)
    u = uniform(key, sample_shape("geometric", shape, p.shape), p.dtype)
    failures = jnp.floor(jnp.log(jnp.where(u == 0, 1, u)) / jnp.log1p(-p))
    return convert(failures + 1, sample_dtype("geometric", dtype, int, "iu"))


def _saturate(x: Array, dtype: DType) -> tuple[Array, Array]:
    """The nearest integers of type `dtype`, and whether `x` lies above them all."""
    x = x if category(x.dtype) in "iu" else convert(x, canonical(int))
    own, wanted = np.iinfo(x.dtype), np.iinfo(dtype)
    low, high = (x.dtype.type(n) for n in (max(own.min, wanted.min), min(own.max, wanted.max)))
    return convert(jnp.clip(x, low, high), dtype), x > high


@sampler
def randint(
    key: Array, shape: Sequence[int], minval: Array, maxval: Array, dtype: DTypeLike = None
) -> Array:
    """Uniform integers in `[minval, maxval)`, or `minval` if there are none."""
    dtype = sample_dtype("randint", dtype, int, "iu")
    shape = sample_shape("randint", shape, minval.shape, maxval.shape)
    word = np.dtype(f"u{max(dtype.itemsize, 4)}")
    (low, _), (high, is_open) = _saturate(minval, dtype), _saturate(maxval, dtype)
    span = jnp.where(high > low, convert(high, word) - convert(low, word) + is_open, 1)

    def reduced(x: Any) -> Array:
        return jnp.where(span == 0, x, lax.rem(x, span))  # The whole range wraps to zero.

    # Two words reduced as one long number keep the bias of a remainder negligible.
    upper, lower = (reduced(bits(part, shape, word)) for part in split(key))
    half = reduced(word.type(1 << 4 * word.itemsize))
    return convert(convert(low, word) + reduced(upper * reduced(half * half) + lower), dtype)


@sampler
def categorical(
    key: Array,
    logits: Array,
    axis: int = -1,
    shape: Sequence[int] | None = None,
    replace: bool = True,
    mode: str | None = None,
) -> Array:
    """Indices along `axis`, with the probabilities `softmax(logits, axis)`.

    `shape` ends with the other axes of `logits`. Without `replace`, the draws along the axes
    before those are distinct.
    """
    along = as_axis(axis, logits.ndim)
    classes, batch = logits.shape[along], logits.shape[:along] + logits.shape[along + 1 :]
    shape = sample_shape("categorical", shape, batch)
    draws, own = shape[: len(shape) - len(batch)], shape[len(shape) - len(batch) :]
    if replace:
        noise = gumbel(key, (*draws, *own[:along], classes, *own[along:]), logits.dtype, mode)
        return jnp.argmax(logits + noise, len(draws) + along)
    if math.prod(draws) > classes:
        raise ValueError(f"categorical: cannot draw {draws} distinct ones of {classes} classes")
    scores = jnp.moveaxis(logits + gumbel(key, logits.shape, logits.dtype), along, 0)
    return lax.top_k(scores, math.prod(draws), axis=0)[1].reshape(shape)


@sampler
def _shuffled(key: Array, x: Array, axis: int) -> Array:
    # Each round sorts by 32 random bits. With n ** 3 outcomes in all, ties are rare.
    for _ in range(math.ceil(3 * math.log(max(x.size, 1), 2**32 - 1))):
        key, own = split(key)
        _, x = lax.sort_key_val(bits(own, x.shape, U32), x, axis)
    return x


def _population(name: str, x: Any) -> Array:
    """An array as it is, and an integer as the range below it."""
    if jnp.ndim(x):
        return jnp.asarray(x)
    if not jnp.issubdtype(jnp.result_type(x), jnp.integer):
        raise TypeError(f"{name}: expected an integer or an array with an axis, got {x!r}")
    return jnp.arange(int(x))


def permutation(key: KeyLike, x: Array | int, axis: int = 0, independent: bool = False) -> Array:
    """`x`, or `arange(x)`, shuffled along `axis`: all lanes alike, or each `independent`ly."""
    x = _population("permutation", x)
    along = as_axis(axis, x.ndim)
    if independent or x.ndim == 1:
        return _shuffled(key, x, along)
    return jnp.take(x, permutation(key, x.shape[along]), along)


@sampler
def _weighted(key: Array, p: Array, count: int, replace: bool, mode: str | None) -> Array:
    (p,) = promote_inexact(p)
    if not replace:
        return lax.top_k(gumbel(key, p.shape, p.dtype, mode) + jnp.log(p), count)[1]
    totals = jnp.cumsum(p)
    return convert(jnp.searchsorted(totals, totals[-1] * (1 - uniform(key, count, p.dtype))), I32)


def choice(
    key: KeyLike,
    a: Array | int,
    shape: Sequence[int] = (),
    replace: bool = True,
    p: Array | None = None,
    axis: int = 0,
    mode: str | None = None,
) -> Array:
    """Draws along `axis` of `a`, or from `arange(a)`, uniformly or with the weights `p`."""
    a, shape = _population("choice", a), as_shape(shape)
    along = as_axis(axis, a.ndim)
    size, count = a.shape[along], math.prod(shape)
    if count > size and not (replace and size):
        raise ValueError(f"choice: cannot draw {count} of {size} with replace={replace}")
    if p is None:
        indices = randint(key, count, 0, size) if replace else permutation(key, size)[:count]
    elif jnp.shape(p) == (size,):
        indices = _weighted(key, p, count, replace, mode)
    else:
        raise ShapeError(f"choice: expected {size} weights, got shape {jnp.shape(p)}")
    return jnp.take(a, indices.reshape(shape), along)
