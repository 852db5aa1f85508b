"""Float operations that have one right answer, which NaN, infinities or signed zeros may upset."""

from __future__ import annotations

import math

import numpy as np

from stepwell.dialects import alu
from stepwell.dialects.builder import Value
from stepwell.dialects.types import BOOL, DType, category
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.expand.floats import (
    as_float,
    is_finite,
    is_number,
    magnitude,
    opaque,
    opaque_constant,
    signed,
    signed_like,
    unsigned,
)


def compare(row: alu.Row, target: Capabilities, x: Value, y: Value) -> Value:
    """`eq`, `ne`, `lt` or `le`, on any target."""
    if target.native(row.name, x.dtype):
        return row(x, y)
    if row is alu.ne:
        return ~compare(alu.eq, target, x, y)
    if x is y and row is not alu.lt:
        return is_number(x)
    return row(x, y) & is_number(x) & is_number(y)


def arithmetic(row: alu.Row, target: Capabilities, x: Value, y: Value) -> Value:
    """`add`, `sub`, `mul` or `div`, for a driver that folds x - x, x * 0.0 and (a + b) - b.

    Only operands that invite such algebra are hidden, so ordinary arithmetic costs nothing more.
    """
    if x is y and row is alu.sub:
        return alu.select(is_finite(x), 0.0, alu.constant_like(math.nan, x))
    if x is y and row is alu.div:
        ordinary = is_finite(x) & (magnitude(x) > 0)
        return alu.select(ordinary, 1.0, alu.constant_like(math.nan, x))
    family = (alu.add, alu.sub) if row in (alu.add, alu.sub) else (alu.mul, alu.div)
    if x is not y and _terms(x, family) & _terms(y, family):
        x, y = (opaque(target, v) if _is_compound(v, family) else v for v in (x, y))
    return row(*hiding_zeros(x, y))


def hiding_zeros(x: Value, y: Value) -> list[Value]:
    """The operands of a sum or a product, such that a driver cannot see that either is zero."""
    return [opaque_constant(a, b) if _may_fold_to_zero(a) else a for a, b in [(x, y), (y, x)]]


def _may_fold_to_zero(x: Value) -> bool:
    """A driver may work out a condition, such as `x < x`, and so come to see a constant."""
    if alu.is_op(x, alu.select):
        return any(arm.constant == 0 for arm in x.operands[1:])
    return bool(x.constant == 0)


def divide(target: Capabilities, x: Value, y: Value) -> Value:
    """A GPU may multiply by a reciprocal, which is flushed to zero for a divisor above 2^126."""
    if target.native("div", x.dtype):
        return x / y
    if x is y or (y.constant is not None and not 2.0**126 < abs(y.constant) < math.inf):
        return arithmetic(alu.div, target, x, y)
    scale = alu.select(
        magnitude(y) > signed(alu.constant_like(2.0**126, y)), 0.25, alu.constant_like(1, y)
    )
    return opaque(target, arithmetic(alu.div, target, x, opaque(target, y * scale))) * scale


def _is_compound(x: Value, family: tuple[alu.Row, ...]) -> bool:
    return any(alu.is_op(x, row) for row in (alu.neg, *family)) or _is_scaled(x)


def _is_scaled(x: Value) -> bool:
    """A driver turns x - x * 0.5 into x * 0.5, which differs for -0.0 and for infinities."""
    return alu.is_op(x, alu.mul) and any(operand.constant is not None for operand in x.operands)


def _terms(x: Value, family: tuple[alu.Row, ...], depth: int = 3) -> set[Value | None]:
    """What a sum or a product is made of. Any two constants can be merged, so all are None."""
    terms = {x if x.constant is None else None}
    if depth and _is_compound(x, family):
        is_factor = alu.add in family and _is_scaled(x)
        parts = (operand for operand in x.operands if not is_factor or operand.constant is None)
        terms.update(*(_terms(part, family, depth - 1) for part in parts))
    return terms


def extreme(row: alu.Row, target: Capabilities, x: Value, y: Value) -> Value:
    """`max` or `min`: NaN wins, and 0.0 is above -0.0."""

    def pick(kept: Value, other: Value, test: alu.Row = alu.lt) -> Value:
        low, high = (kept, other) if row is alu.max_ else (other, kept)
        return alu.select(compare(test, target, low, high), other, kept)

    if x.constant is not None:
        x, y = y, x
    if y.constant is not None:
        if math.isnan(y.constant):
            return y
        if y.constant == alu.identity(row.name, y.dtype):
            return x
        wins_ties = y.constant == 0 and np.signbit(y.constant) == (row is alu.min_)
        return pick(x, y, alu.le if wins_ties else alu.lt)
    if not target.native("lt", x.dtype):
        return _extreme_of_bits(row, x, y)
    # The two orders disagree only on NaN, which survives an `or`, and on zeros of opposite signs.
    first, second = signed(pick(x, y)), signed(pick(y, x))
    either = as_float(first | second)
    return either if row is alu.min_ else either - as_float(first ^ second)


def _extreme_of_bits(row: alu.Row, x: Value, y: Value) -> Value:
    """Take `max`. As signed integers, the greater bits are right if either float is positive. As
    unsigned ones, the lesser are right if neither is, and the greater if it is a negative NaN.
    `min` is the same with the signedness exchanged."""
    first, second = (signed, unsigned) if row is alu.max_ else (unsigned, signed)
    top, other = alu.max_(first(x), first(y)), alu.max_(second(x), second(y))
    has_winning_sign = signed(top) >= 0 if row is alu.max_ else signed(top) < 0
    ordered = alu.select(has_winning_sign, second(top), alu.min_(second(x), second(y)))
    losing_infinity = second(alu.constant_like(alu.identity(row.name, x.dtype), x))
    return as_float(alu.select(other > losing_infinity, other, ordered))


def sign(target: Capabilities, x: Value) -> Value:
    nonzero = compare(alu.lt, target, alu.constant_like(0, x), abs(x))
    return alu.select(nonzero, signed_like(alu.constant_like(1, x), x), x)


def convert(target: Capabilities, x: Value, dtype: DType) -> Value:
    """Booleans are compared and selected, and floats saturate, with NaN as zero."""
    if x.dtype == BOOL:
        return alu.select(x, 1, alu.constant_like(0, x, dtype))
    if dtype == BOOL:
        return compare(alu.ne, target, x, alu.constant_like(0, x))
    y = alu.convert(x, dtype=dtype)
    if target.native("convert", x.dtype) or category(dtype) == "f":
        return y
    limits = np.iinfo(dtype)
    y = alu.select(x >= limits.max + 1, limits.max, alu.select(x <= limits.min, limits.min, y))
    return alu.select(is_number(x), y, 0)
