"""Quantised operators. Their products are summed exactly, in 32-bit integers."""

from __future__ import annotations

from typing import Any

import numpy as np

from stepwell.dialects.types import F32, I32, U8, DType
from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import accumulator, is_inexact
from stepwell.frontend.importers.onnx.operators.windows import conv, windowed, with_bias
from stepwell.frontend.importers.onnx.values import (
    Rules,
    aligned,
    element_type,
)
from stepwell.frontend.promotion import as_axis


def _spread(parameter: Array, x: Array, axis: int, block_size: int = 0) -> Array:
    """A scale or a zero point that broadcasts to `x`. It is for all of it, an axis or blocks."""
    if not block_size or parameter.size == 1:
        return aligned(parameter, axis, x.ndim)
    axis = as_axis(axis, x.ndim)
    return lax.slice_in_dim(jnp.repeat(parameter, block_size, axis), 0, x.shape[axis], axis=axis)


def _centred(x: Array, zero: Array | None, axis: int, block_size: int = 0) -> Array:
    return x.astype(I32) - (0 if zero is None else _spread(zero, x, axis, block_size).astype(I32))


def _saturated(x: Array, zero: Array | int, dtype: DType) -> Array:
    limits = np.iinfo(dtype)
    return jnp.clip(jnp.rint(x).astype(accumulator(x.dtype)) + zero, limits.min, limits.max).astype(
        dtype
    )


def quantise(
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Array:
    working = (
        element_type(precision) if precision else scale.dtype if is_inexact(scale.dtype) else F32
    )
    steps = x.astype(working) / _spread(scale, x, axis, block_size).astype(working)
    if zero is None:
        return _saturated(steps, 0, element_type(output_dtype) if output_dtype else U8)
    return _saturated(steps, _spread(zero, x, axis, block_size), zero.dtype)


def dequantise(
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    y = _centred(x, zero, axis, block_size).astype(F32) * _spread(scale, x, axis, block_size)
    return y.astype(element_type(output_dtype) if output_dtype else scale.dtype)


def quantise_dynamically(x: Array) -> tuple[Array, Array, Array]:
    low, high = jnp.min(x, initial=0), jnp.max(x, initial=0)
    scale = jnp.where(high == low, 1, (high - low) / 255)
    zero = _saturated(-low / scale, 0, U8)
    return _saturated(x / scale, zero, U8), scale, zero


def matmul_integer(
    a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Array:
    return _centred(a, a_zero, -2) @ _centred(b, b_zero, -1)


def linear_matmul(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    scale: Array,
    zero: Array,
) -> Array:
    total = matmul_integer(a, b, a_zero, b_zero).astype(F32)
    factor = (
        _spread(a_scale, total, -2).astype(F32)
        * _spread(b_scale, total, -1)
        / _spread(scale, total, -2)
    )
    return _saturated(total * factor, _spread(zero, total, -2), zero.dtype)


@windowed
def conv_integer(
    x: Array,
    filters: Array,
    x_zero: Array | None = None,
    filter_zero: Array | None = None,
    *,
    group: int,
    **window: Any,
) -> Array:
    y: Array = conv(
        _centred(x, x_zero, 1), _centred(filters, filter_zero, 0), group=group, **window
    )
    return y


@windowed
def linear_conv(
    x: Array,
    x_scale: Array,
    x_zero: Array,
    filters: Array,
    filter_scale: Array,
    filter_zero: Array,
    scale: Array,
    zero: Array,
    bias: Array | None = None,
    *,
    group: int,
    **window: Any,
) -> Array:
    total = with_bias(conv_integer(x, filters, x_zero, filter_zero, group=group, **window), bias)
    factor = _spread(x_scale * filter_scale / scale, total, 1)
    return _saturated(total.astype(F32) * factor, _spread(zero, total, 1), zero.dtype)


RULES: Rules = {
    "ConvInteger": conv_integer,
    "DequantizeLinear": dequantise,
    "DynamicQuantizeLinear": quantise_dynamically,
    "MatMulInteger": matmul_integer,
    "QLinearConv": linear_conv,
    "QLinearMatMul": linear_matmul,
    "QuantizeLinear": quantise,
}
