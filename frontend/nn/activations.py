"""Elementwise activation functions."""

from __future__ import annotations

import math

from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.dtypes import accumulator
from stepwell.frontend.numpy import where
from stepwell.frontend.promotion import as_axis, promote_inexact

# fmt: off
__all__ = [
    "celu", "elu", "gelu", "glu", "hard_sigmoid", "hard_silu", "hard_swish", "hard_tanh",
    "identity", "leaky_relu", "log1mexp", "log_sigmoid", "mish", "relu", "relu6", "selu", "sigmoid",
    "silu", "soft_sign", "softplus", "sparse_plus", "sparse_sigmoid", "squareplus", "swish", "tanh",
]
# fmt: on

tanh = jnp.tanh


def identity(x: Array) -> Array:
    """`x` itself, as an array."""
    return jnp.asarray(x)


@operation
def relu(x: Array) -> Array:
    """`max(x, 0)`. Its derivative at zero is zero, and NaN stays NaN."""
    return where(x <= 0, 0, x)


@operation
def relu6(x: Array) -> Array:
    """`x`, limited to [0, 6]. Its derivative on both bounds is zero."""
    return where(x >= 6, 6.0, relu(x))


@operation
def leaky_relu(x: Array, negative_slope: Array | float = 0.01) -> Array:
    """`x`, with its negative elements scaled by `negative_slope`."""
    return where(x >= 0, x, negative_slope * x)


@operation
def elu(x: Array, alpha: Array | float = 1.0) -> Array:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    # The inner choice keeps an overflow in the unused branch out of the derivative.
    return where(x > 0, x, alpha * jnp.expm1(where(x > 0, 0.0, x)))


@operation
def celu(x: Array, alpha: Array | float = 1.0) -> Array:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    return where(x > 0, x, alpha * jnp.expm1(where(x > 0, 0.0, x) / alpha))


@operation
def selu(x: Array) -> Array:
    """`elu`, scaled so that it keeps a standard normal's mean and variance."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@operation
def gelu(x: Array, approximate: bool = True) -> Array:
    """`x` times the normal distribution function of `x`, or its usual approximation by `tanh`."""
    (x,) = promote_inexact(x)
    if (wide := accumulator(x.dtype)) != x.dtype:
        # Rounding each step to 16 bits would cost more than the function.
        return gelu(x.astype(wide), approximate).astype(x.dtype)
    if not approximate:
        return 0.5 * x * lax.erfc(x * -math.sqrt(0.5))
    # (1 + tanh(u)) / 2 is sigmoid(2u), which costs less and does not cancel in the left tail.
    slope = math.sqrt(8 / math.pi)
    return x * sigmoid(x * (slope + 0.044715 * slope * (x * x)))


@operation
def sigmoid(x: Array) -> Array:
    """`1 / (1 + exp(-x))`."""
    return lax.logistic(*promote_inexact(x))


@operation
def silu(x: Array) -> Array:
    """`x * sigmoid(x)`."""
    return x * sigmoid(x)


@operation
def glu(x: Array, axis: int = -1) -> Array:
    """The first half of `x` along `axis`, gated by the sigmoid of the second."""
    size = x.shape[as_axis(axis, x.ndim)]
    if size % 2:
        raise ValueError(f"glu: axis {axis} of shape {x.shape} cannot be halved")
    values, gates = lax.split(x, [size // 2] * 2, axis)
    return values * sigmoid(gates)


@operation
def softplus(x: Array) -> Array:
    """`log(1 + exp(x))`, without overflow."""
    # Both choices take one side at zero, so every derivative is right there too.
    return where(x > 0, x, 0) + jnp.log1p(jnp.exp(where(x > 0, -x, x)))


@operation
def log_sigmoid(x: Array) -> Array:
    """The logarithm of `sigmoid`, which stays finite where that underflows."""
    return -softplus(-x)


@operation
def log1mexp(x: Array) -> Array:
    """`log(1 - exp(-x))`, accurate for small and for large positive `x`."""
    is_small = x < math.log(2)
    large = jnp.log1p(-jnp.exp(-where(is_small, 1, x)))
    return where(is_small, jnp.log(-jnp.expm1(-x)), large)


@operation
def mish(x: Array) -> Array:
    """`x * tanh(softplus(x))`."""
    return x * tanh(softplus(x))


@operation
def soft_sign(x: Array) -> Array:
    """`x / (1 + |x|)`."""
    return x / (abs(x) + 1)


@operation
def squareplus(x: Array, b: Array | float = 4) -> Array:
    """`(x + sqrt(x ** 2 + b)) / 2`."""
    return (x + jnp.sqrt(x * x + b)) / 2


@operation
def sparse_plus(x: Array) -> Array:
    """`relu`, with a parabola between -1 and 1."""
    return where(x <= -1, 0.0, where(x >= 1, x, jnp.square(x + 1.0) / 4))


@operation
def sparse_sigmoid(x: Array) -> Array:
    """The derivative of `sparse_plus`: a ramp from 0 to 1 between -1 and 1."""
    return 0.5 * jnp.clip(x + 1.0, 0.0, 2.0)


@operation
def hard_tanh(x: Array) -> Array:
    """`x`, limited to [-1, 1]."""
    return where(x > 1, 1, where(x < -1, -1, x))


@operation
def hard_sigmoid(x: Array) -> Array:
    """A ramp from 0 to 1 between -3 and 3."""
    return relu6(x + 3.0) / 6.0


@operation
def hard_silu(x: Array) -> Array:
    """`x * hard_sigmoid(x)`."""
    return x * hard_sigmoid(x)


swish, hard_swish = silu, hard_silu
