"""Exact 64-bit integer arithmetic on pairs of u32 words."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.types import BOOL, F32, F64, I32, U32, DType, Shape, category
from stepwell.passes.legalise.pairs import Pair

ONES, TOP = 0xFFFFFFFF, 0x80000000


def _word(x: Value) -> Value:
    return alu.convert(x, dtype=U32)


def _signed(word: Value) -> Value:
    return alu.bitcast(word, dtype=I32)


def _sign_fill(word: Value) -> Value:
    return _word(_signed(word) >> 31)


class Words(Pair):
    """The low word and the high word. Operators treat them as an unsigned number."""

    def __add__(self, other: Words) -> Words:
        low = self.first + other.first
        return Words(low, self.second + other.second + _word(low < self.first))

    def __sub__(self, other: Words) -> Words:
        borrow = _word(self.first < other.first)
        return Words(self.first - other.first, self.second - other.second - borrow)

    def __neg__(self) -> Words:
        return self.like(0, 0) - self

    def __mul__(self, other: Words) -> Words:
        (a, b), (c, d) = self, other
        return Words(a * c, _high_product(a, c) + a * d + b * c)

    def __lt__(self, other: Words) -> Value:
        tied = alu.eq(self.second, other.second)
        return (self.second < other.second) | (tied & (self.first < other.first))

    # A word shifted by 32 or more is empty, and that includes the counts below that wrap around.
    def __lshift__(self, n: Value) -> Words:
        low, high = self
        return Words(low << n, (high << n) | (low >> (32 - n)) | (low << (n - 32)))

    def __rshift__(self, n: Value) -> Words:
        low, high = self
        return Words((low >> n) | (high << (32 - n)) | (high >> (n - 32)), high >> n)

    @property
    def negative(self) -> Value:
        return _signed(self.second) < 0

    def negated_if(self, condition: Value) -> Words:
        return (-self).where(condition, self)


def _high_product(x: Value, y: Value) -> Value:
    """The upper word of a product of words, from their 16-bit halves."""
    x0, x1, y0, y1 = x & 0xFFFF, x >> 16, y & 0xFFFF, y >> 16
    middle = x1 * y0 + ((x0 * y0) >> 16)
    return x1 * y1 + (middle >> 16) + ((x0 * y1 + (middle & 0xFFFF)) >> 16)


def _divide_by_word(x: Words, divisor: Value) -> Value:
    """A quotient that fits in a word, as two 16-bit digits, by Knuth's algorithm D."""
    shift = alu.clz(divisor)
    divisor <<= shift
    low, rest = x << shift
    upper, lower = divisor >> 16, divisor & 0xFFFF
    quotient = alu.constant_like(0, divisor)
    for incoming in (low >> 16, low & 0xFFFF):
        digit = rest / upper
        for _ in range(2):  # The estimate is at most two too high.
            left = rest - digit * upper
            digit -= _word((left <= 0xFFFF) & (digit * lower > ((left << 16) | incoming)))
        rest = ((rest << 16) | incoming) - digit * divisor
        quotient = (quotient << 16) | digit
    return quotient


def _divide_unsigned(x: Words, y: Words) -> Words:
    """A wide divisor is cut to its leading 32 bits, which gives the quotient or one more."""
    narrow, shift = alu.eq(y.second, 0), alu.clz(y.second)
    halved = x >> alu.constant_like(1, shift)
    dividend = Words(x.first, x.second % y.first).where(narrow, halved)
    word = _divide_by_word(dividend, alu.select(narrow, y.first, (y << shift).second))
    below = alu.max_(word >> (31 - shift), 1) - 1
    wide = below + _word(~(x - x.like(below, 0) * y < y))
    return Words(word, x.second / y.first).where(narrow, x.like(wide, 0))


def _divide(x: Words, y: Words, signed: bool) -> Words:
    if signed:
        quotient = _divide_unsigned(x.negated_if(x.negative), y.negated_if(y.negative))
        quotient = quotient.negated_if(x.negative ^ y.negative)
    else:
        quotient = _divide_unsigned(x, y)
    return x.like(ONES, ONES).where(y.equals(y.like(0, 0)), quotient)


def _less(x: Words, y: Words, signed: bool) -> Value:
    return Words(x.first, x.second ^ TOP) < Words(y.first, y.second ^ TOP) if signed else x < y


def _count(n: Words) -> Value:
    return alu.select(alu.eq(n.second, 0), n.first, 64)


def _shift_right(x: Words, n: Words, signed: bool) -> Words:
    """A negative number is complemented, shifted, and complemented again."""
    flip = partial(alu.xor, _sign_fill(x.second) if signed else 0)
    return (x.map(flip) >> _count(n)).map(flip)


def _sign(x: Words, signed: bool) -> Words:
    one = x.like(_word(alu.ne(x.first | x.second, 0)), 0)
    return x.like(ONES, ONES).where(x.negative, one) if signed else one


def _leading_zeros(x: Words) -> Value:
    return alu.clz(x.second) + alu.select(alu.eq(x.second, 0), alu.clz(x.first), 0)


ROWS: dict[alu.Row, Callable[..., Words | Value]] = {
    alu.neg: lambda x, signed: -x,
    alu.abs_: lambda x, signed: x.negated_if(x.negative) if signed else x,
    alu.sign: _sign,
    alu.add: lambda x, y, signed: x + y,
    alu.sub: lambda x, y, signed: x - y,
    alu.mul: lambda x, y, signed: x * y,
    alu.div: _divide,
    alu.rem: lambda x, y, signed: x - _divide(x, y, signed) * y,
    alu.max_: lambda x, y, signed: y.where(_less(x, y, signed), x),
    alu.min_: lambda x, y, signed: x.where(_less(x, y, signed), y),
    alu.not_: lambda x, signed: x.map(alu.not_),
    alu.and_: lambda x, y, signed: x.map(alu.and_, y),
    alu.or_: lambda x, y, signed: x.map(alu.or_, y),
    alu.xor: lambda x, y, signed: x.map(alu.xor, y),
    alu.shl: lambda x, n, signed: x << _count(n),
    alu.shr: _shift_right,
    alu.popcount: lambda x, signed: x.like(alu.popcount(x.first) + alu.popcount(x.second), 0),
    alu.clz: lambda x, signed: x.like(_leading_zeros(x), 0),
    alu.lt: _less,
    alu.le: lambda x, y, signed: ~_less(y, x, signed),
}
"""Each takes the row's operands, and whether they are signed."""


def from_number(x: Value, signed: bool) -> Words:
    """`alu.convert` from a boolean, a narrower integer or a float."""
    if category(x.dtype) != "f":
        low = _word(x)
        return Words(low, _sign_fill(low) if category(x.dtype) == "i" else low & 0)
    x = x if x.dtype == F64 else alu.convert(x, dtype=F32)
    size = abs(x) if signed else x
    high = _word(size * 2.0**-32)
    words = Words(_word(size - alu.convert(high, dtype=x.dtype) * 2.0**32), high)
    if not signed:
        return words.like(ONES, ONES).where(x >= 2.0**64, words)
    limit = words.like(0, TOP).where(x < 0, words.like(ONES, TOP - 1))
    return limit.where(size >= 2.0**63, words.negated_if(x < 0))


def to_number(x: Words, signed: bool, dtype: DType) -> Value:
    """`alu.convert` to a boolean, a narrower integer or a float."""
    if dtype == BOOL:
        return alu.ne(x.first | x.second, 0)
    if category(dtype) != "f":
        return alu.convert(x.first, dtype=dtype)
    if dtype == F64:
        high = alu.convert(_signed(x.second) if signed else x.second, dtype=F64)
        return high * 2.0**32 + alu.convert(x.first, dtype=F64)
    size = x.negated_if(x.negative) if signed else x
    shift = alu.clz(size.second)
    rest, leading = size << shift
    # One sticky bit stands for all that were cut off, so that the only rounding is right.
    rounded = alu.convert(leading | _word(alu.ne(rest, 0)), dtype=F32)
    result = rounded * alu.bitcast((127 + 32 - shift) << 23, dtype=F32)
    return alu.convert(alu.select(x.negative, -result, result) if signed else result, dtype=dtype)


def total(x: Words, axes: Shape) -> Words:
    """Low words are summed in fields so narrow that no sum overflows, which keeps every carry."""
    count = math.prod(x.first.shape[axis] for axis in axes)
    width = 32 - (count - 1).bit_length()
    high = tensor.reduce(x.second, "add", axes)
    result = Words(alu.constant_like(0, high), high)
    for offset in range(0, 32, width):
        field = tensor.reduce((x.first >> offset) & ((1 << width) - 1), "add", axes)
        result += result.like(field, 0) << alu.constant_like(offset, high)
    return result


def extreme(x: Words, signed: bool, kind: str, axes: Shape) -> Words:
    """The largest or smallest high word, and the best of the low words that go with it."""
    high = _word(tensor.reduce(_signed(x.second) if signed else x.second, kind, axes))
    best = tensor.broadcast(high, x.second.shape, tensor.free_axes(x.second.rank, axes))
    candidates = alu.select(alu.eq(x.second, best), x.first, alu.identity(kind, U32))
    return Words(tensor.reduce(candidates, kind, axes), high)
