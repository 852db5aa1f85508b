"""log, log1p and pow, from log((1 + s) / (1 - s)) = 2 atanh(s)."""

from __future__ import annotations

import math
from decimal import Decimal

from stepwell.dialects import alu
from stepwell.dialects.builder import Value
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.expand import coefficients
from stepwell.passes.expand.exponential import exact_digits, exp_of_sum, split_ln2
from stepwell.passes.expand.floats import (
    FORMATS,
    as_float,
    at_least,
    at_most,
    flipped,
    head,
    is_finite,
    is_nan,
    opaque,
    polynomial,
    sign_bit,
    signed,
    signed_like,
    split,
)


def _factored(x: Value) -> tuple[Value, Value]:
    """m and n such that x = m 2^n and m is between sqrt(1/2) and sqrt(2), for positive x."""
    fraction = FORMATS[x.dtype].fraction
    denormal = signed(x) < 1 << fraction
    bits = signed(alu.select(denormal, x * 2.0**fraction, x))
    n = bits - signed(alu.constant_like(math.sqrt(0.5), x)) >> fraction
    exponent = alu.convert(alu.select(denormal, n - fraction, n), dtype=x.dtype)
    return as_float(bits - (n << fraction)), exponent


def _logarithm(target: Capabilities, x: Value, correction: Value | None = None) -> Value:
    """log(x), plus a correction that is too small to add afterwards."""
    (m, n), (high, low) = _factored(x), split_ln2(x.dtype)
    f = opaque(target, m - 1)
    s = f / (m + 1)
    # 2 s = f - s f, which leaves the error of the division in a small term.
    shortfall = alu.fma(s * s, polynomial(s * s, coefficients.ATANH[x.dtype]), -f)
    small = n * low if correction is None else alu.fma(n, low, correction)
    y = alu.fma(n, high, opaque(target, f + opaque(target, alu.fma(s, shortfall, small))))
    y = alu.select(signed(x) < 0, math.nan, alu.select(is_finite(x), y, x))
    return alu.select(alu.eq(x, 0) & is_finite(x), -math.inf, y)


def log(target: Capabilities, x: Value) -> Value:
    return _logarithm(target, x)


def log1p(target: Capabilities, x: Value) -> Value:
    rounded = opaque(target, 1 + x)
    lost = x - opaque(target, rounded - 1)
    return signed_like(_logarithm(target, rounded, lost / rounded), x)


def _long_logarithm(target: Capabilities, x: Value) -> tuple[Value, Value]:
    """log(x) as a head and the rest, with as many extra digits as an exponent has bits.

    Here s = (m - c) / (m + c) for the nearest c of three, so that only 2 s needs the extra digits.
    """

    def exact(step: Value) -> Value:
        return opaque(target, step)

    (m, n), (high, low) = _factored(x), split_ln2(x.dtype)

    def constants(centre: float) -> tuple[float, ...]:
        logarithm = Decimal(centre).ln()
        rest = float(logarithm - Decimal(float(logarithm)))
        return centre, *split(float(logarithm), rest, exact_digits(x.dtype))

    centre, centre_high, centre_low = (
        alu.select(m < 0.893, below, alu.select(m > 1.118, above, alu.constant_like(middle, m)))
        for below, middle, above in zip(*map(constants, (51 / 64, 1, 1.25)), strict=True)
    )
    f, inverse = exact(m - centre), 1 / (m + centre)
    s_high, f_high = head(f * inverse), head(f)
    residue = exact(alu.fma(-s_high, f_high, exact(alu.fma(-s_high, centre + centre, f))))
    s_low = alu.fma(-s_high, exact(f - f_high), residue) * inverse
    s = s_high + s_low
    series = s * s * polynomial(s * s, coefficients.ATANH_NEAR_ZERO[x.dtype])

    large, middle = exact(alu.fma(n, high, centre_high)), s_high + s_high
    small = exact(alu.fma(s, series, alu.fma(s_low, 2, alu.fma(n, low, centre_low))))
    first = head(large + middle + small)
    return first, exact(exact(large - first) + middle) + small


def power(target: Capabilities, x: Value, y: Value) -> Value:
    format, base = FORMATS[x.dtype], abs(x)
    high, low = _long_logarithm(target, base)
    # From here on every base but 1 overflows or underflows, and the products stay finite.
    limit = 2.0 ** (format.fraction + 16)
    bounded = at_least(at_most(y, limit), -limit)
    small = alu.fma(opaque(target, bounded - head(bounded)), high, bounded * low)
    size = exp_of_sum(target, head(bounded) * high, small)

    is_zero = alu.eq(base, 0)
    extreme = alu.select(is_zero ^ (y < 0), 0, alu.constant_like(math.inf, x))
    size = alu.select(is_zero | ~is_finite(x), extreme, size)
    whole = alu.eq(alu.trunc(bounded), bounded)
    odd = whole & alu.ne(alu.trunc(bounded * 0.5), bounded * 0.5)
    result = alu.select(odd, flipped(size, sign_bit(x)), size)
    undefined = is_nan(x) | is_nan(y) | (x < 0) & is_finite(x) & ~whole
    is_one = alu.eq(signed(x), format.bias << format.fraction) | alu.eq(signed(y) << 1, 0)
    return alu.select(is_one, 1, alu.select(undefined, math.nan, result))
