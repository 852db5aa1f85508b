"""exp and the functions that are built on it or that saturate like them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from stepwell.dialects import alu
from stepwell.dialects.builder import Value
from stepwell.dialects.types import F32, DType
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.expand import coefficients
from stepwell.passes.expand.floats import (
    FORMATS,
    as_float,
    at_least,
    at_most,
    head,
    keeping_nan,
    opaque,
    polynomial,
    signed,
    signed_like,
    split,
)

LN2 = math.log(2)


def exact_digits(dtype: DType) -> int:
    """A multiple of 2^-digits below 1 has an exact product with any exponent of the type."""
    format = FORMATS[dtype]
    return format.fraction - format.bias.bit_length() - 1


def split_ln2(dtype: DType) -> tuple[float, float]:
    return split(LN2, 2.3190468138462996e-17, exact_digits(dtype))


def _lowest(dtype: DType) -> float:
    """Where the power of two has become zero. The results lost below it are denormal."""
    return -FORMATS[dtype].bias * LN2


def _nearest_power(
    target: Capabilities, x: Value, sign: int = 1, *, is_bounded: bool = False
) -> tuple[Value, Value]:
    """n and 2^n, for the whole n nearest to ±x / ln 2, where ±x is at least `_lowest`.

    Adding a large number rounds to an integer, and leaves the biased exponent in the low bits.
    Unless the caller has bounded it, n stops at the greatest exponent, so that the polynomial
    overflows instead.
    """
    format = FORMATS[x.dtype]
    magic = 1.5 * 2.0**format.fraction + format.bias
    rounded = alu.fma(x, sign / LN2, magic)
    rounded = opaque(target, rounded if is_bounded else at_most(rounded, magic + format.bias))
    return rounded - magic, as_float(signed(rounded) << format.fraction)


def _reduced(
    target: Capabilities, x: Value, sign: int = 1, *, is_bounded: bool = False
) -> tuple[Value, Value]:
    """r and a power of two p, such that exp(x) = exp(r) p^sign."""
    x = at_least(x, _lowest(x.dtype)) if sign > 0 else at_most(x, -_lowest(x.dtype))
    n, scale = _nearest_power(target, x, sign, is_bounded=is_bounded)
    high, low = split_ln2(x.dtype)
    return alu.fma(n, -sign * low, opaque(target, alu.fma(n, -sign * high, x))), scale


def exp(target: Capabilities, x: Value) -> Value:
    r, scale = _reduced(target, x)
    return keeping_nan(target, x, polynomial(r, coefficients.EXP[x.dtype]) * scale)


def exp_of_negative(target: Capabilities, x: Value) -> Value:
    """A shorter `exp`, for an `x` that is known not to be positive."""
    r, scale = _reduced(target, x, is_bounded=True)
    return keeping_nan(target, x, polynomial(r, coefficients.EXP_CENTRED[x.dtype]) * scale)


def exp2(target: Capabilities, x: Value) -> Value:
    format = FORMATS[x.dtype]
    bounded = at_least(x, -format.bias)
    n, scale = _nearest_power(target, bounded * LN2)
    r = opaque(target, bounded - n) * LN2
    return keeping_nan(target, x, polynomial(r, coefficients.EXP[x.dtype]) * scale)


def exp_of_sum(target: Capabilities, large: Value, small: Value) -> Value:
    """exp(large + small), for finite terms, without the error of rounding their sum."""
    x, (high, low) = large + small, split_ln2(large.dtype)
    n, scale = _nearest_power(target, x)
    large, small = opaque(target, alu.fma(n, -high, large)), alu.fma(n, -low, small)
    r = large + small
    rest = alu.fma(r * r, polynomial(r, coefficients.EXPM1[r.dtype]), small)
    excess = large + opaque(target, rest)
    return alu.select(x < _lowest(x.dtype), 0, (opaque(target, excess) + 1) * scale)


def expm1(target: Capabilities, x: Value) -> Value:
    r, scale = _reduced(target, x)
    excess = alu.fma(r * r, polynomial(r, coefficients.EXPM1[x.dtype]), r)
    y = alu.fma(scale, excess, opaque(target, scale - 1))
    return keeping_nan(target, x, signed_like(y, x))


def logistic(target: Capabilities, x: Value) -> Value:
    """With exp(x) = e / p, this is e / (e + p). At the lower bound, p has become infinite."""
    if target.native("exp", x.dtype):
        return 1 / (1 + alu.exp(-x))
    r, power = _reduced(target, at_least(x, _lowest(x.dtype) - LN2), -1, is_bounded=True)
    e = polynomial(r, coefficients.EXP[x.dtype])
    return keeping_nan(target, x, e / (e + power))


def rsqrt(target: Capabilities, x: Value) -> Value:
    return 1 / alu.sqrt(x)


def _sigmoid(target: Capabilities, x: Value, ratio: Sequence[Sequence[float]], end: float) -> Value:
    """An odd function that rounds to 1 from `end` on, as x times a ratio of polynomials in x^2.

    Past `end` the ratio is held, so the product goes on growing, and the clamp makes it exactly 1.
    """
    square = at_most(x * x, end * end)
    y = x * polynomial(square, ratio[0]) / polynomial(square, ratio[1])
    return keeping_nan(target, x, at_least(at_most(y, 1), -1))


def tanh(target: Capabilities, x: Value) -> Value:
    if x.dtype == F32:
        return _sigmoid(target, x, coefficients.TANH_RATIO[F32], 9)
    excess = expm1(target, 2 * at_most(abs(x), 20))
    return keeping_nan(target, x, signed_like(excess / (excess + 2), x))


def _upper_tail(target: Capabilities, x: Value) -> Value:
    """erfc(x), for x that is not negative."""
    x = at_most(x, 27.5)
    t, high = x / (x + 3), head(x)
    scaled = alu.fma(t, polynomial(alu.fma(t, 2, -1), coefficients.ERFC[x.dtype]), 1)
    gaussian = exp_of_sum(target, -high * high, (high - x) * (high + x))
    return scaled / alu.fma(x, 2, 1) * gaussian


def erf(target: Capabilities, x: Value) -> Value:
    if x.dtype == F32:
        return _sigmoid(target, x, coefficients.ERF_RATIO[F32], math.sqrt(15))
    near = alu.fma(x, polynomial(x * x, coefficients.ERF[x.dtype]), x)
    far = signed_like(1 - _upper_tail(target, abs(x)), x)
    return keeping_nan(target, x, alu.select(abs(x) < 1, near, far))


def erfc(target: Capabilities, x: Value) -> Value:
    tail = _upper_tail(target, abs(x))
    return keeping_nan(target, x, alu.select(x < 0, 2 - tail, tail))
