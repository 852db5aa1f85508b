"""Attention, written out: two contractions around a softmax, which fusion makes one kernel."""

from __future__ import annotations

import functools
import math
from typing import Any

from stepwell.dialects.types import BF16, F16
from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.dtypes import accumulator
from stepwell.frontend.lax.elementwise import same_type
from stepwell.frontend.nn.normalisation import logsumexp, softmax
from stepwell.frontend.numpy.indexing import coordinates
from stepwell.frontend.promotion import ShapeError, common_shape, convert, require_category
from stepwell.frontend.transforms.derivatives import stop_gradient

__all__ = ["dot_product_attention"]

_NAME = "dot_product_attention"
_BATCH = ((0, 1), (0, 1))


def _check(query: Array, key: Array, value: Array) -> None:
    q, k = query.shape, key.shape
    fits = len(q) == len(k) in (3, 4) and k == value.shape and (q[:-3], q[-1]) == (k[:-3], k[-1])
    if not fits or q[-2] % k[-2]:
        raise ShapeError(
            f"{_NAME}: got a query of shape {q}, a key of {k} and a value of {value.shape}\n"
            "  hint: they are (batch, length, heads, features), and the key's heads must divide "
            "the query's"
        )
    require_category(_NAME, query, "f")


def _heads_first(x: Array, heads: int) -> Array:
    """`x[batch, length, head, feature]` as `[batch, heads, length, feature]`, heads repeated."""
    batch, length, own, features = x.shape
    shape = (batch, own, heads // own, length, features)
    repeated = lax.broadcast_in_dim(x.swapaxes(1, 2), shape, (0, 1, 3, 4))
    return repeated.reshape(batch, heads, length, features)


def raw_scores(q: Array, k: Array) -> Array:
    """Of `[batch, heads, length, features]`. They are wide, but their gradient need not be."""
    precision = {BF16: "bfloat16", F16: "tensorfloat32"}.get(q.dtype)
    return lax.dot_general(q, k, (((3,), (3,)), _BATCH), precision, accumulator(q.dtype))


@operation
def dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    scale: Array | float | None = None,
    is_causal: bool = False,
    query_seq_lengths: Array | None = None,
    key_value_seq_lengths: Array | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: bool = False,
) -> Any:
    """`softmax(scale * query @ key.T + bias) @ value`, for each head.

    The arrays are `[batch, length, heads, features]`, or lack the batch. Several query heads may
    share a key head. `bias` and `mask` broadcast to `[batch, heads, queries, keys]`, and a query
    attends only where `mask` is true. `scale` defaults to `1 / sqrt(features)`. A local window
    reaches `(left, right)` keys from the query's own place. With `return_residual`, each
    query's `logsumexp` is returned too. All devices have one `implementation`.
    """
    _check(query, key, value)
    query, key, value = same_type(_NAME, query, key, value)
    heads, features = query.shape[-2:]
    q, k, v = (_heads_first(x if x.ndim == 4 else x[None], heads) for x in (query, key, value))
    scores = raw_scores(q, k)
    shape, dtype = scores.shape, scores.dtype
    for role, x in (("bias", bias), ("mask", mask)):
        if x is not None and common_shape(shape, x.shape, name=f"{_NAME}: {role}") != shape:
            raise ShapeError(f"{_NAME}: a {role} of shape {x.shape} is larger than {shape}")
    scores = scores * jnp.asarray(1 / math.sqrt(features) if scale is None else scale, dtype)
    scores = scores if bias is None else scores + convert(bias, dtype)

    row, column = coordinates(shape, 2), coordinates(shape, 3)
    allowed = [column <= row] if is_causal else []
    if mask is not None:
        require_category(f"{_NAME}: the mask", mask, "b")
        allowed.append(mask)
    if (reach := local_window_size) is not None:
        left, right = (reach, reach) if isinstance(reach, int) else reach
        allowed += [row - left <= column, column <= row + right]
    for place, lengths in ((row, query_seq_lengths), (column, key_value_seq_lengths)):
        if lengths is not None:
            allowed.append(place < lengths.reshape(shape[0], 1, 1, 1))
    if allowed:
        # A finite score, so that a row with nothing to attend to is a mean and not NaN.
        lowest = -0.7 * float(jnp.finfo(dtype).max)
        scores = jnp.where(functools.reduce(jnp.logical_and, allowed), scores, lowest)

    result = lax.dot_general(convert(softmax(scores), v.dtype), v, (((3,), (2,)), _BATCH))
    if query_seq_lengths is not None:
        result = jnp.where(row < query_seq_lengths.reshape(shape[0], 1, 1, 1), result, 0)
    result = result.swapaxes(1, 2).reshape(query.shape)
    if not return_residual:
        return result
    residual = stop_gradient(logsumexp(scores, -1)).swapaxes(1, 2).reshape(query.shape[:-1])
    return result, convert(residual, v.dtype)
