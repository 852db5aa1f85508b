"""Attention over `x[batch, length, features]`, and the transformer block around it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from stepwell.frontend import lax, nn, random
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.layers.dense import Linear
from stepwell.frontend.layers.module import Dropout, Module
from stepwell.frontend.layers.normalisation import LayerNorm
from stepwell.frontend.promotion import ShapeError
from stepwell.frontend.random.keys import KeyLike

__all__ = ["KVCache", "MultiHeadAttention", "TransformerBlock", "rotary"]


@operation
def rotary(x: Array, positions: Array, base: float = 10000.0) -> Array:
    """Rotary positions for `x[..., length, heads, features]`, given `positions[..., length]`.

    Features `i` and `i + features / 2` turn together, by `base ** (-2 i / features)` a position.
    """
    half, odd = divmod(x.shape[-1], 2)
    if odd:
        raise ShapeError(f"rotary: the features of shape {x.shape} do not make pairs")
    angles = positions[..., None, None] * jnp.asarray([base ** (-i / half) for i in range(half)])
    (a, b), cos, sin = lax.split(x, [half, half], -1), jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(x.dtype)


class KVCache(NamedTuple):
    """The keys and values of earlier positions, as `[batch, capacity, heads, features]`."""

    keys: Array
    values: Array

    def write(self, keys: Array, values: Array, position: Array | int) -> KVCache:
        """Stores entries from `position` on: in place, if the cache is donated or a loop's carry.

        Entries that do not fit are an error, or NaN if that is known only at run time.
        """
        capacity, count = self.keys.shape[1], keys.shape[1]
        if keys.shape != (len(self.keys), count, *self.keys.shape[2:]):
            raise ShapeError(f"a cache of shape {self.keys.shape} cannot hold shape {keys.shape}")
        fits = (position >= 0) & (position <= capacity - count)
        if count > capacity or not (isinstance(fits, Array) or fits):
            raise ValueError(f"a cache of {capacity} has no room for {count} more at {position}")
        return KVCache._make(
            lax.dynamic_update_slice_in_dim(
                old, jnp.where(fits, new, math.nan).astype(old.dtype), position, 1
            )
            for old, new in zip(self, (keys, values), strict=True)
        )


class MultiHeadAttention(Module):
    """Self-attention, or attention to a `context` with `context_features`.

    With fewer `kv_heads` than `heads`, several queries share each key and value. A `rotary_base`
    turns on rotary positions.
    """

    def __init__(
        self,
        features: int,
        heads: int,
        *,
        key: KeyLike,
        kv_heads: int | None = None,
        context_features: int | None = None,
        causal: bool = False,
        rotary_base: float | None = None,
        bias: bool = True,
        dtype: DTypeLike = None,
    ) -> None:
        self.heads, self.kv_heads, self.size = heads, kv_heads or heads, features // heads
        self.causal, self.rotary_base = causal, rotary_base
        if features % heads or heads % self.kv_heads:
            raise ValueError(
                f"MultiHeadAttention: each of {self.kv_heads} key heads, {heads} heads and "
                f"{features} features must divide the next"
            )
        own, shared = (
            (features, features),
            (context_features or features, self.kv_heads * self.size),
        )
        self.query, self.key, self.value, self.output = (
            Linear(*shape, key=part, bias=bias, dtype=dtype)
            for shape, part in zip((own, shared, shared, own), random.split(key, 4), strict=True)
        )

    def empty_cache(self, batch: int, capacity: int, dtype: DTypeLike = None) -> KVCache:
        """Room for `capacity` positions of each of `batch` sequences."""
        shape = (batch, capacity, self.kv_heads, self.size)
        return KVCache(jnp.zeros(shape, dtype), jnp.zeros(shape, dtype))

    def __call__(
        self,
        x: Array,
        context: Array | None = None,
        *,
        mask: Array | None = None,
        cache: KVCache | None = None,
        position: Array | int = 0,
    ) -> Any:
        """Attends where `mask`, which broadcasts to `[batch, heads, queries, keys]`, is true.

        `x` starts at `position`. With a `cache` of the positions before that, the keys are all of
        its places, and the result is a pair of the output and the updated cache.
        """
        if x.ndim != 3:
            raise ShapeError(f"attention: expected (batch, length, features), got shape {x.shape}")
        source = x if context is None else context
        q = self.query(x).reshape(*x.shape[:2], self.heads, self.size)
        shape = (*source.shape[:2], self.kv_heads, self.size)
        k, v = self.key(source).reshape(shape), self.value(source).reshape(shape)
        if (base := self.rotary_base) is not None:
            q, k = (rotary(part, position + jnp.arange(part.shape[1]), base) for part in (q, k))
        if cache is not None:
            last = jnp.arange(q.shape[1])[:, None] if self.causal else k.shape[1] - 1
            cache = cache.write(k, v, position)
            k, v = (part.astype(q.dtype) for part in cache)
            visible = jnp.arange(k.shape[1]) <= position + last
            mask = visible if mask is None else visible & mask
        y = nn.dot_product_attention(q, k, v, mask=mask, is_causal=self.causal and cache is None)
        y = self.output(y.reshape(x.shape))
        return y if cache is None else (y, cache)


class TransformerBlock(Module):
    """Self-attention and then a perceptron, each of normalised inputs and added to its input.

    `hidden` defaults to four times `features`. Other options are `MultiHeadAttention`'s.
    """

    def __init__(
        self,
        features: int,
        heads: int,
        *,
        key: KeyLike,
        hidden: int | None = None,
        activation: Callable[[Array], Array] = nn.gelu,
        norm: Callable[..., Module] = LayerNorm,
        dropout: float = 0.0,
        dtype: DTypeLike = None,
        **options: Any,
    ) -> None:
        keys, hidden = random.split(key, 3), hidden or 4 * features
        self.attention_norm, self.mlp_norm = (
            norm(features, dtype=dtype),
            norm(features, dtype=dtype),
        )
        self.attention = MultiHeadAttention(features, heads, key=keys[0], dtype=dtype, **options)
        self.up = Linear(features, hidden, key=keys[1], dtype=dtype)
        self.down = Linear(hidden, features, key=keys[2], dtype=dtype)
        self.activation, self.dropout = activation, Dropout(dropout)

    def __call__(self, x: Array, *, key: KeyLike | None = None, **options: Any) -> Any:
        """Takes attention's `mask`, `cache` and `position`. A `key` turns dropout on."""
        keys = (None, None) if key is None else random.split(key)
        attended = self.attention(self.attention_norm(x), **options)
        y, cache = (attended, None) if options.get("cache") is None else attended
        x = x + self.dropout(y, keys[0])
        x = x + self.dropout(self.down(self.activation(self.up(self.mlp_norm(x)))), keys[1])
        return x if cache is None else (x, cache)

    def train(self, x: Any, key: KeyLike | None = None) -> tuple[Any, Self]:
        return self(x, key=self.dropout.require(key)), self
