"""Softmax and the normalising layers.

ONNX's bodies for the layers find a variance as a difference of squares, which cancels badly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from stepwell.frontend import lax, nn
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import accumulator
from stepwell.frontend.importers.onnx.values import (
    Rules,
    aligned,
    element_type,
    unsupported,
)
from stepwell.frontend.linalg.norms import vector_norm
from stepwell.frontend.promotion import as_axis
from stepwell.frontend.transforms.derivatives import stop_gradient


def _across_classes(function: Callable[[Array, int], Array]) -> Callable[..., Array]:
    """Before opset 13, the classes were all the axes from `axis` on, taken as one."""

    def rule(x: Array, *, axis: int, opset: int) -> Array:
        axis = as_axis(axis, x.ndim)
        scores = x if opset >= 13 else lax.collapse(x, axis)
        return function(scores, axis).reshape(x.shape).astype(x.dtype)

    return rule


def _log_softmax(x: Array, axis: int) -> Array:
    """The peak's own 1 stays out of the sum, which keeps the digits of a result near zero."""
    x = x.astype(accumulator(x.dtype))
    shifted: Array = x - stop_gradient(x).max(axis, keepdims=True, initial=-math.inf)
    peaks = (shifted == 0).astype(x.dtype)
    rest = (jnp.exp(shifted) - peaks).sum(axis, keepdims=True)
    log_total: Array = jnp.log1p(rest + (peaks.sum(axis, keepdims=True) - 1))
    return shifted - log_total


def _hardmax(x: Array, axis: int) -> Array:
    return nn.one_hot(jnp.argmax(x, axis), x.shape[axis], dtype=x.dtype, axis=axis)


def _moments(x: Array, axes: Sequence[int]) -> tuple[Array, Array]:
    """The mean and the variance, in at least 32 bits."""
    x = x.astype(accumulator(x.dtype))
    mean = x.mean(tuple(axes), keepdims=True)
    return mean, jnp.square(x - mean).mean(tuple(axes), keepdims=True)


def _by_channel(x: Array, scale: Array, bias: Array) -> Array:
    return x * aligned(scale, 1, x.ndim) + aligned(bias, 1, x.ndim)


def layer(
    x: Array, scale: Array, bias: Array | None = None, *, axis: int, epsilon: float, stash_type: int
) -> tuple[Array, ...]:
    mean, variance = _moments(x, range(as_axis(axis, x.ndim), x.ndim))
    inverse = lax.rsqrt(variance + epsilon)
    y = ((x - mean) * inverse).astype(x.dtype) * scale
    stash = element_type(stash_type)
    return y if bias is None else y + bias, mean.astype(stash), inverse.astype(stash)


def instance(x: Array, scale: Array, bias: Array, *, epsilon: float) -> Array:
    mean, variance = _moments(x, range(2, x.ndim))
    return _by_channel((x - mean) * lax.rsqrt(variance + epsilon), scale, bias).astype(x.dtype)


def group(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float,
    opset: int,
    stash_type: int = 1,
) -> Array:
    groups = x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
    if opset < 21:  # There was a scale for each group, not for each channel.
        return instance(groups, scale, bias, epsilon=epsilon).reshape(x.shape)
    mean, variance = _moments(groups, [2])
    y = (groups - mean) * lax.rsqrt(variance + epsilon)
    return _by_channel(y.reshape(x.shape).astype(x.dtype), scale, bias)


def batch(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    momentum: float,
    outputs: int,
    opset: int,
    training_mode: int = 0,
    is_test: int = 0,
    spatial: int = 1,
) -> tuple[Array, ...]:
    """Without `spatial`, the parameters have more axes, and broadcast all the same."""
    if opset < 14 and outputs > 1:
        raise unsupported("BatchNormalization in training mode, before opset 14")
    running = mean, variance
    if training_mode:
        mean, variance = (m.reshape(-1) for m in _moments(x, [0, *range(2, x.ndim)]))
    centred = x - aligned(mean, 1, x.ndim)
    y = _by_channel(centred, scale * lax.rsqrt(variance + epsilon), bias).astype(x.dtype)
    pairs = zip(running, (mean, variance), strict=True) if training_mode else ()
    return y, *[(old * momentum + new * (1 - momentum)).astype(old.dtype) for old, new in pairs]


def mean_variance(x: Array, *, axes: Sequence[int], epsilon: float = 1e-9) -> Array:
    mean, variance = _moments(x, axes)
    return ((x - mean) / (jnp.sqrt(variance) + epsilon)).astype(x.dtype)


def lp(x: Array, *, axis: int, p: int) -> Array:
    norm = vector_norm(x.astype(accumulator(x.dtype)), axis=axis, keepdims=True, ord=p)
    return (x / jnp.where(norm == 0, 1, norm)).astype(x.dtype)


def local_response(x: Array, *, alpha: float, beta: float, bias: float, size: int) -> Array:
    window, edges = [1] * x.ndim, [(0, 0)] * x.ndim
    window[1], edges[1] = size, ((size - 1) // 2, size // 2)
    squares = jnp.square(x.astype(accumulator(x.dtype)))
    total: Array = lax.reduce_window(squares, 0, lax.add, window, None, edges)
    return (x / (bias + alpha / size * total) ** beta).astype(x.dtype)


RULES: Rules = {
    "BatchNormalization": batch,
    "GroupNormalization": group,
    "Hardmax": _across_classes(_hardmax),
    "InstanceNormalization": instance,
    "LayerNormalization": layer,
    "LogSoftmax": _across_classes(_log_softmax),
    "LpNormalization": lp,
    "LRN": local_response,
    "MeanVarianceNormalization": mean_variance,
    "Softmax": _across_classes(nn.softmax),
}
