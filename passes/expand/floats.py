"""The bits of f32 and f64, and the small tools from which the float expansions are built.

Tests on bits are right on every target. Float comparisons are not: a GPU driver may assume that
there is no NaN, and that float arithmetic obeys the laws of the reals.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepwell.dialects import alu
from stepwell.dialects.builder import Operand, Value
from stepwell.dialects.types import F32, F64, I32, I64, DType
from stepwell.passes.capabilities import Capabilities


class Format(NamedTuple):
    integer: DType
    """The signed type of the same width."""
    width: int
    fraction: int
    """How many bits lie below the exponent."""
    bias: int

    @property
    def sign(self) -> int:
        return -1 << self.width - 1

    @property
    def infinity(self) -> int:
        return 2 * self.bias + 1 << self.fraction


FORMATS = {F32: Format(I32, 32, 23, 127), F64: Format(I64, 64, 52, 1023)}


def unsigned(x: Value) -> Value:
    """The bits of a float or an integer, as an unsigned integer."""
    return _reinterpreted(x, np.dtype(f"u{x.dtype.itemsize}"))


def signed(x: Value) -> Value:
    """The bits of a float or an integer, as a signed integer."""
    return _reinterpreted(x, np.dtype(f"i{x.dtype.itemsize}"))


def as_float(bits: Value) -> Value:
    return _reinterpreted(bits, np.dtype(f"f{bits.dtype.itemsize}"))


def _reinterpreted(x: Value, dtype: DType) -> Value:
    return alu.bitcast(x.operands[0] if alu.is_op(x, alu.bitcast) else x, dtype=dtype)


def magnitude(x: Value) -> Value:
    """The bits of |x|. They are ordered as the floats are, with NaN above infinity."""
    return signed(x) & ~FORMATS[x.dtype].sign


def sign_bit(x: Value) -> Value:
    return signed(x) & FORMATS[x.dtype].sign


def flipped(x: Value, sign: Value) -> Value:
    """`x`, negated where `sign` is the sign bit rather than zero."""
    return as_float(signed(x) ^ sign)


def signed_like(y: Value, x: Value) -> Value:
    """Gives `y`, which is zero or already has the sign of `x`, that sign."""
    return as_float(signed(y) | sign_bit(x))


def is_nan(x: Value) -> Value:
    return magnitude(x) > FORMATS[x.dtype].infinity


def is_number(x: Value) -> Value:
    return magnitude(x) <= FORMATS[x.dtype].infinity


def is_finite(x: Value) -> Value:
    return magnitude(x) < FORMATS[x.dtype].infinity


def at_least(x: Value, low: float) -> Value:
    """One instruction. NaN passes where comparisons are native; see `keeping_nan`."""
    return alu.select(x < low, low, x)


def at_most(x: Value, high: float) -> Value:
    return alu.select(x > high, high, x)


def keeping_nan(target: Capabilities, x: Value, y: Value) -> Value:
    """`y`, a function of `x` that gives NaN for NaN as long as the comparisons in it are exact."""
    return y if target.native("lt", x.dtype) else alu.select(is_nan(x), x, y)


def opaque(target: Capabilities, x: Value) -> Value:
    """`x`, rounded, with its origin hidden from a driver that would rearrange the arithmetic.

    No driver may remove the integer minimum, which does change one NaN into another.
    """
    return x if target.native("add", x.dtype) else as_float(alu.min_(unsigned(x), -2))


def opaque_constant(number: Value, beside: Value) -> Value:
    """A constant that a driver cannot see. It changes only where `beside` is NaN."""
    return as_float(unsigned(number) ^ alu.max_(unsigned(beside), -2) & 1)


def head(x: Value) -> Value:
    """The upper half of the digits of `x`. A head times a head, or times the rest, is exact."""
    return as_float(signed(x) & -1 << FORMATS[x.dtype].fraction // 2 + 1)


def split(high: float, low: float, digits: int) -> tuple[float, float]:
    """The number `high + low` as a multiple of 2^-`digits`, and what is left."""
    first = math.ldexp(round(math.ldexp(high, digits)), -digits)
    return first, (high - first) + low


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """By Horner's rule. The constant term comes first."""
    total: Operand = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = alu.fma(total, x, coefficient)
    assert isinstance(total, Value)
    return total
