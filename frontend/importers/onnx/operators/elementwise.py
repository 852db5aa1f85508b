"""Arithmetic, comparisons, casts and activations."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Literal

from stepwell.dialects.types import BOOL
from stepwell.frontend import lax, nn
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import accumulator, is_inexact
from stepwell.frontend.importers.onnx.values import (
    Rules,
    aligned,
    element_type,
    known,
    number,
    unsupported,
)


def _binary(function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    """Before opset 7, `axis` said where the second operand's axes begin among the first's."""

    def rule(a: Array, b: Array, *, broadcast: int = 0, axis: int | None = None) -> Array:
        return function(a, aligned(b, axis, a.ndim) if broadcast and axis is not None else b)

    return rule


def _variadic(function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    return lambda *xs: functools.reduce(function, xs)


def divide(a: Array, b: Array) -> Array:
    """Integers round towards zero."""
    return a / b if is_inexact(a.dtype) else lax.div(*jnp.broadcast_arrays(a, b))


def power(x: Array, y: Array) -> Array:
    exponent = known(y) if y.size == 1 else None
    if exponent is not None and is_inexact(x.dtype) and exponent.item() in range(-4, 9):
        result = lax.integer_pow(x, int(exponent.item()))
        return jnp.broadcast_to(result, jnp.broadcast_shapes(x.shape, y.shape))
    if is_inexact(x.dtype) or not is_inexact(y.dtype):
        return jnp.power(x, y).astype(x.dtype)
    # An inexact power may fall just short of a whole number, and would then be truncated.
    whole = (y == jnp.floor(y)) & (y >= 0)
    return jnp.where(
        whole, x ** y.astype(x.dtype), (x.astype(accumulator(y.dtype)) ** y).astype(x.dtype)
    )


def modulo(a: Array, b: Array, *, fmod: int) -> Array:
    if fmod:
        return jnp.fmod(a, b)
    result = jnp.mod(a, b)
    return jnp.copysign(result, b) if is_inexact(a.dtype) else result


def clip(x: Array, min: Array | float | None = None, max: Array | float | None = None) -> Array:
    x = x if min is None else jnp.maximum(x, min)
    return x if max is None else jnp.minimum(x, max)


def is_infinite(x: Array, *, detect_negative: int, detect_positive: int) -> Array:
    return (jnp.isneginf(x) & bool(detect_negative)) | (jnp.isposinf(x) & bool(detect_positive))


def shift(x: Array, y: Array, *, direction: Literal["LEFT", "RIGHT"]) -> Array:
    return x << y if direction == "LEFT" else x >> y


def prelu(x: Array, slope: Array, *, opset: int) -> Array:
    by_channel = opset < 7 and slope.ndim == 1 and x.ndim > 1
    return jnp.where(x < 0, x * (aligned(slope, 1, x.ndim) if by_channel else slope), x)


def dropout(
    x: Array,
    ratio: Array | float | None = None,
    training_mode: Array | None = None,
    *,
    opset: int,
    seed: int = 0,
    is_test: int = 0,
) -> tuple[Array, Array]:
    if training_mode is not None and number(training_mode) and (ratio is None or number(ratio)):
        raise unsupported("Dropout in training mode")
    return x, jnp.ones(x.shape, BOOL if opset >= 10 else x.dtype)


def cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    """The options concern only floats of 8 bits."""
    return x.astype(element_type(to))


def bit_cast(x: Array, *, to: int) -> Array:
    dtype = element_type(to)
    return x.astype(dtype) if BOOL in (x.dtype, dtype) else lax.bitcast_convert_type(x, dtype)


def gelu(x: Array, *, approximate: Literal["none", "tanh"]) -> Array:
    return nn.gelu(x, approximate=approximate == "tanh")


_UNARY: Rules = {
    "Abs": jnp.abs,
    "Acos": jnp.acos,
    "Acosh": jnp.acosh,
    "Asin": jnp.asin,
    "Asinh": jnp.asinh,
    "Atan": jnp.atan,
    "Atanh": jnp.atanh,
    "BitwiseNot": jnp.invert,
    "Ceil": jnp.ceil,
    "Cos": jnp.cos,
    "Cosh": jnp.cosh,
    "Erf": lax.erf,
    "Exp": jnp.exp,
    "Expm1": jnp.expm1,
    "Floor": jnp.floor,
    "HardSwish": nn.hard_swish,
    "IsNaN": jnp.isnan,
    "Log": jnp.log,
    "Log1p": jnp.log1p,
    "Mish": nn.mish,
    "Neg": jnp.negative,
    "Not": jnp.logical_not,
    "Reciprocal": jnp.reciprocal,
    "Relu": nn.relu,
    "Round": jnp.rint,
    "Sigmoid": nn.sigmoid,
    "Sign": jnp.sign,
    "Sin": jnp.sin,
    "Sinh": jnp.sinh,
    "Softplus": nn.softplus,
    "Softsign": nn.soft_sign,
    "Sqrt": jnp.sqrt,
    "Tan": jnp.tan,
    "Tanh": jnp.tanh,
}

_BINARY: Rules = {
    "Add": jnp.add,
    "And": jnp.logical_and,
    "BitwiseAnd": jnp.bitwise_and,
    "BitwiseOr": jnp.bitwise_or,
    "BitwiseXor": jnp.bitwise_xor,
    "Div": divide,
    "Equal": jnp.equal,
    "Greater": jnp.greater,
    "GreaterOrEqual": jnp.greater_equal,
    "Less": jnp.less,
    "LessOrEqual": jnp.less_equal,
    "Mul": jnp.multiply,
    "Or": jnp.logical_or,
    "Pow": power,
    "Sub": jnp.subtract,
    "Xor": jnp.logical_xor,
}

RULES: Rules = {
    **_UNARY,
    **{name: _binary(function) for name, function in _BINARY.items()},
    "BitCast": bit_cast,
    "BitShift": shift,
    "Cast": cast,
    "CastLike": lambda x, like, *, saturate=1, round_mode="up": x.astype(like.dtype),
    "Celu": lambda x, *, alpha: nn.celu(x, alpha),
    "Clip": clip,
    "Dropout": dropout,
    "Elu": lambda x, *, alpha: nn.elu(x, alpha),
    "Gelu": gelu,
    "HardSigmoid": lambda x, *, alpha, beta: clip(alpha * x + beta, 0, 1),
    "Identity": lambda x: x,
    "IsInf": is_infinite,
    "LeakyRelu": lambda x, *, alpha: nn.leaky_relu(x, alpha),
    "Max": _variadic(jnp.maximum),
    "Mean": lambda *xs: functools.reduce(jnp.add, xs) / len(xs),
    "Min": _variadic(jnp.minimum),
    "Mod": modulo,
    "PRelu": prelu,
    "Selu": lambda x, *, alpha, gamma: gamma * nn.elu(x, alpha),
    "Sum": _variadic(jnp.add),
    "ThresholdedRelu": lambda x, *, alpha: jnp.where(x > alpha, x, 0),
    "Where": lambda condition, x, y: jnp.where(condition, x, y),
}
