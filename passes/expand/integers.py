"""Total integer arithmetic from partial instructions, and booleans from logic."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from stepwell.dialects import alu
from stepwell.dialects.builder import Value
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.expand.floats import unsigned

BOOLEAN: dict[alu.Row, Callable[..., Value]] = {
    alu.eq: lambda target, x, y: ~(x ^ y),
    alu.ne: lambda target, x, y: x ^ y,
    alu.lt: lambda target, x, y: ~x & y,
    alu.le: lambda target, x, y: ~x | y,
    alu.max_: lambda target, x, y: x | y,
    alu.min_: lambda target, x, y: x & y,
    alu.sign: lambda target, x: x,
}


def absolute(target: Capabilities, x: Value) -> Value:
    return x if x.dtype.kind == "u" else alu.max_(x, -x)


def sign(target: Capabilities, x: Value) -> Value:
    return alu.min_(x if x.dtype.kind == "u" else alu.max_(x, -1), 1)


def _safe_divisor(x: Value, y: Value) -> Value:
    """1 in place of a divisor that would trap. For `MIN / -1`, 1 also gives the right results."""
    traps = alu.eq(y, 0)
    if x.dtype.kind == "i" and y.constant in (None, -1):
        traps |= alu.eq(y, -1) & alu.eq(x, np.iinfo(x.dtype).min)
    return alu.select(traps, 1, y)


def divide(target: Capabilities, x: Value, y: Value) -> Value:
    return alu.select(alu.eq(y, 0), -1, x / _safe_divisor(x, y))


def remainder(target: Capabilities, x: Value, y: Value) -> Value:
    """A signed remainder comes from the quotient, since drivers get its sign wrong."""
    divisor = _safe_divisor(x, y)
    rest = x % divisor if x.dtype.kind == "u" else x - divisor * (x / divisor)
    return alu.select(alu.eq(y, 0), x, rest)


def _shift(row: alu.Row, x: Value, count: Value) -> Value:
    last = 8 * x.dtype.itemsize - 1
    if row is alu.shr and x.dtype.kind == "i":
        return x >> alu.bitcast(alu.min_(unsigned(count), last), dtype=x.dtype)
    return alu.select(unsigned(count) <= last, row(x, count & last), 0)


def shift_left(target: Capabilities, x: Value, count: Value) -> Value:
    return _shift(alu.shl, x, count)


def shift_right(target: Capabilities, x: Value, count: Value) -> Value:
    return _shift(alu.shr, x, count)
