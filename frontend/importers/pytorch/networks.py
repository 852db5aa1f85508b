"""Rules for products, convolutions, pooling, normalisation and attention.

An op that PyTorch calls the backward of another is Stepwell's own derivative of that one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from stepwell.dialects import tensor
from stepwell.dialects.types import F32, I32, U32, Shape, category
from stepwell.frontend import lax, nn, random
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind
from stepwell.frontend.dtypes import accumulator
from stepwell.frontend.importers.pytorch.rule import Call, Rule, cast, plain
from stepwell.frontend.nn.attention import raw_scores
from stepwell.frontend.numpy.indexing import coordinates
from stepwell.frontend.transforms.derivatives import vjp


def _product(x: Array, y: Array) -> Array:
    return jnp.matmul(x, y, preferred_element_type=accumulator(x.dtype))


def _addmm(call: Call, bias: Array, x: Array, y: Array, *, beta: Any = 1, alpha: Any = 1) -> Array:
    product = _product(x, y) if alpha == 1 else _product(x, y) * call.widen(alpha)
    if beta == 0:
        return product
    return product + (call.widen(bias) if beta == 1 else call.widen(bias) * call.widen(beta))


def _each(values: int | Sequence[int], rank: int) -> Shape:
    """One value stands for the same along each axis."""
    several = (values,) if isinstance(values, int) else tuple(values)
    return several * rank if len(several) == 1 else several


def _convolve(x: Array, filters: Array, *options: Any) -> Array:
    stride, padding, dilation, transposed, output_padding, groups = options
    rank = x.ndim - 2
    stride, padding, dilation = (_each(values, rank) for values in (stride, padding, dilation))
    spread = None
    edges = [(amount, amount) for amount in padding]
    if transposed:
        grouped = filters.reshape(groups, -1, *filters.shape[1:]).swapaxes(1, 2)
        filters = jnp.flip(grouped.reshape(-1, *grouped.shape[2:]), range(2, x.ndim))
        along = zip(filters.shape[2:], dilation, padding, _each(output_padding, rank), strict=True)
        edges = [((size - 1) * d - p, (size - 1) * d - p + more) for size, d, p, more in along]
        stride, spread = (1,) * rank, stride
    return lax.conv_general_dilated(x, filters, stride, edges, spread, dilation, None, groups)


def _convolution(x: Array, filters: Array, bias: Array | None, *options: Any) -> Array:
    y = _convolve(x, filters, *options)
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def _convolution_backward(dy: Array, x: Array, filters: Array, bias_sizes: Any, *rest: Any) -> Any:
    *options, _wanted = rest
    _, pull_back = vjp(lambda x, filters: _convolve(x, filters, *options), x, filters)
    return *pull_back(dy), dy.sum((0, *range(2, dy.ndim)))


class _Pooling:
    """Windows over the last axes of `before`, as many as make the shape `after`."""

    def __init__(
        self,
        rank: int,
        before: Shape,
        after: Shape,
        kernel_size: Any,
        stride: Any = (),
        padding: Any = 0,
        dilation: Any = 1,
    ) -> None:
        ones, self.rank = (1,) * (len(before) - rank), rank
        self.sizes = ones + _each(kernel_size, rank)
        self.strides = ones + _each(stride or kernel_size, rank)
        self.dilations = ones + _each(dilation, rank)
        self.low = (0,) * len(ones) + _each(padding, rank)
        along = zip(before, after, self.sizes, self.strides, self.dilations, self.low, strict=True)
        self.edges = [(p, (m - 1) * s + (k - 1) * d + 1 - n - p) for n, m, k, s, d, p in along]

    def reduce(self, x: Array, initial: Any, combine: Any) -> Array:
        window = self.sizes, self.strides, self.edges, None, self.dilations
        pooled: Array = lax.reduce_window(x, initial, combine, *window)
        return pooled

    def windows(self, x: Array, fill: Any) -> Array:
        """Each window along one new last axis."""
        padded = lax.pad(x, cast(fill, x.dtype), [(*edge, 0) for edge in self.edges])
        sizes, strides, dilations = self.sizes, self.strides, self.dilations
        windows = bind(tensor.windows, padded, sizes=sizes, strides=strides, dilations=dilations)
        return windows.reshape(*windows.shape[: x.ndim], math.prod(self.sizes))


def _max_pool(rank: int, call: Call, x: Array, *options: Any) -> tuple[Array, Array]:
    pooling = _Pooling(rank, x.shape, call.shape, *options[:4])
    lowest = -math.inf if category(x.dtype) == "f" else jnp.iinfo(x.dtype).min
    largest, plane = pooling.reduce(x, lowest, lax.max), x.shape[-rank:]
    places = jnp.broadcast_to(lax.iota(I32, math.prod(plane)).reshape(plane), x.shape)
    values, nowhere = pooling.windows(x, lowest), math.prod(plane)
    is_largest = (values == largest[..., None]) | (values != values)
    return largest, jnp.where(is_largest, pooling.windows(places, nowhere), nowhere).min(-1)


def _max_pool_backward(rank: int, call: Call, dy: Array, x: Array, *options: Any) -> Array:
    planes = math.prod(x.shape[:-rank]), math.prod(x.shape[-rank:])
    places = cast(options[-1], I32).reshape(planes[0], math.prod(dy.shape[-rank:]))
    dx = jnp.zeros(planes, x.dtype).at[coordinates(places.shape, 0), places]
    return dx.add(dy.reshape(places.shape)).reshape(x.shape)


def _average_pool(
    rank: int,
    call: Call,
    x: Array,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    pooling = _Pooling(rank, x.shape, call.shape, kernel_size, stride, padding)
    total, count = pooling.reduce(call.widen(x), 0, lax.add), call.widen(divisor_override or 1)
    for axis in () if divisor_override else range(x.ndim - rank, x.ndim):
        margin = pooling.low[axis] * count_include_pad
        start = coordinates(call.shape, axis) * pooling.strides[axis] - pooling.low[axis]
        stop = jnp.minimum(start + pooling.sizes[axis], x.shape[axis] + margin)
        count *= call.widen(stop - jnp.maximum(start, -margin))
    return call.cast(lax.div(total, jnp.broadcast_to(count, total.shape)))


def _adaptive_average_pool(rank: int, call: Call, x: Array, output_size: Any = None) -> Array:
    x = call.widen(x)
    for axis in range(x.ndim - rank, x.ndim):
        n, m = x.shape[axis], call.shape[axis]
        if m and n % m == 0:
            x = x.reshape(*x.shape[:axis], m, n // m, *x.shape[axis + 1 :]).mean(axis + 1)
            continue
        start, stop = lax.iota(I32, m) * n // m, (lax.iota(I32, m) * n + n + m - 1) // m
        places = start[:, None] + lax.iota(I32, n // max(m, 1) + 2)
        is_inside = (places < stop[:, None]).reshape(places.shape + (1,) * (x.ndim - axis - 1))
        x = jnp.take(x, places, axis, mode="clip").mean(axis + 1, where=is_inside)
    return call.cast(x)


def _replication_pad(call: Call, x: Array, amounts: Sequence[int]) -> Array:
    for axis, low in zip(range(-1, -x.ndim, -1), amounts[::2], strict=False):
        places = jnp.maximum(lax.iota(I32, call.shape[axis]) - low, 0)
        x = jnp.take(x, places, axis, mode="clip")
    return x


def _backward_of(forward: Rule) -> Rule:
    def rule(call: Call, dy: Array, x: Array, *options: Any) -> Any:
        return vjp(lambda x: forward(call._replace(shape=dy.shape), x, *options), x)[1](dy)[0]

    return rule


def _layer_norm(
    call: Call, x: Array, shape: Sequence[int], weight: Any, bias: Any, eps: float
) -> tuple[Array, ...]:
    x, axes = call.widen(x), range(x.ndim - len(shape), x.ndim)
    mean = x.mean(axes, keepdims=True)
    scale = lax.rsqrt(jnp.square(x - mean).mean(axes, keepdims=True) + eps)
    y = (x - mean) * scale if weight is None else (x - mean) * scale * call.widen(weight)
    return y if bias is None else y + call.widen(bias), mean, scale


def _softmax(function: Callable[..., Array]) -> Rule:
    return lambda call, x, dim, half_to_float: function(call.widen(x), dim if x.ndim else None)


def _attend(
    note: Array,
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    **unused: Any,
) -> Array:
    key, value = (jnp.repeat(x, query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = raw_scores(query, key) * (query.shape[-1] ** -0.5 if scale is None else scale)
    is_seen = coordinates(scores.shape, 3) <= coordinates(scores.shape, 2) if is_causal else None
    if bias is not None:
        # A query that may attend to nothing gets zeros, and passes no gradient back.
        is_blind = jnp.all(bias + jnp.zeros(scores.shape) == -math.inf, -1, where=is_seen)[
            ..., None
        ]
        scores += jnp.where(is_blind, 0, cast(bias, scores.dtype))
    weights = nn.softmax(scores if is_seen is None else jnp.where(is_seen, scores, -math.inf))
    if dropout_p:
        seed = lax.bitcast_convert_type(cast(note, F32).ravel()[0], U32)
        is_kept = random.uniform(random.key(seed), weights.shape, F32) >= dropout_p
        weights = jnp.where(is_kept, weights / (1 - dropout_p), 0)
    result = cast(_product(cast(weights, value.dtype), value), value.dtype)
    return result if bias is None else jnp.where(is_blind, 0, result)


def _attention_operands(named: dict[str, Any]) -> list[Any]:
    bias = named.get("attn_bias", named.get("attn_mask"))
    return [named.pop("query"), named.pop("key"), named.pop("value"), bias]


def _attention(call: Call, **named: Any) -> tuple[Array, Array]:
    """The second result is private to the op and its backward. Here it is the dropout's seed."""
    note = random.uniform(call.new_key(), (), F32) if named["dropout_p"] else cast(math.nan, F32)
    return _attend(note, *_attention_operands(named), **named), note


def _attention_backward(call: Call, logsumexp: Array, **named: Any) -> Any:
    operands = _attention_operands(named)
    _, pull_back = vjp(functools.partial(_attend, logsumexp, **named), *operands)
    return pull_back(named.get("grad_out", named.get("grad_out_")))


ATTENTIONS: dict[str, Rule] = {
    f"_scaled_dot_product_{kernel}{suffix}": rule
    for kernel in (
        "flash_attention",
        "flash_attention_for_cpu",
        "efficient_attention",
        "cudnn_attention",
    )
    for suffix, rule in (("", _attention), ("_backward", _attention_backward))
}
"""These take all their arguments by name, since each kernel has its own order."""

_POOLS: dict[str, Rule] = {
    "max_pool{}d_with_indices": _max_pool,
    "avg_pool{}d": _average_pool,
    "_adaptive_avg_pool{}d": _adaptive_average_pool,
}


def _pools(rank: int) -> dict[str, Rule]:
    rules = {name.format(rank): functools.partial(rule, rank) for name, rule in _POOLS.items()}
    backwards = {f"{name}_backward": _backward_of(rule) for name, rule in rules.items()}
    backwards[f"max_pool{rank}d_with_indices_backward"] = functools.partial(
        _max_pool_backward, rank
    )
    return {**rules, **backwards}


RULES: dict[str, Rule] = {
    **dict.fromkeys(("mm", "bmm"), plain(lambda x, y, out_dtype=None: _product(x, y))),
    "addmm.default": _addmm,
    "baddbmm.default": _addmm,
    "convolution": plain(_convolution),
    "convolution_backward": plain(_convolution_backward),
    "native_layer_norm": _layer_norm,
    "_softmax": _softmax(nn.softmax),
    "_log_softmax": _softmax(nn.log_softmax),
    **{f"replication_pad{n}d_backward": _backward_of(_replication_pad) for n in (1, 2, 3)},
    **_pools(2),
    **_pools(3),
    **ATTENTIONS,
}
