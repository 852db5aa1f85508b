"""f16 and bf16 held in f32: rounding to them, and their 16 bits, which are held in a u32."""

from __future__ import annotations

from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.types import BF16, F32, I32, DType
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.expand.floats import (
    as_float,
    is_nan,
    magnitude,
    signed,
    signed_like,
    unsigned,
)

# As the bits of an f32: where f16's normal numbers begin, and the change of bias.
_F16_NORMAL, _REBIAS = (exponent + 127 << 23 for exponent in (-14, -15))
_F16_OVERFLOW = 65520.0
"""The least number that rounds to infinity."""
_INFINITY, _QUIET = 0x7F800000, 0x00400000


def _carried(bits: Value, dropped: int) -> Value:
    """Bits that, once the lowest `dropped` are cut off, are rounded to nearest, ties to even."""
    return bits + (1 << dropped - 1) - 1 + (bits >> dropped & 1)


def _bf16_carried(x: Value) -> Value:
    return alu.select(is_nan(x), _INFINITY | _QUIET, _carried(unsigned(x), 16))


def _narrowed(low: Value, high: Value, dtype: DType) -> Value:
    return emit(kernel.NarrowOp, low, high, format="bf16" if dtype == BF16 else "f16")


def rounded(target: Capabilities, x: Value, dtype: DType) -> Value:
    """The nearest number of type `dtype`."""
    if "narrow" in target.instructions:
        zero = alu.constant_like(0, x)
        if dtype == BF16:
            return as_float(_narrowed(zero, x, dtype))
        return decode(target, _narrowed(x, zero, dtype), dtype)
    if dtype == BF16:
        return as_float(_bf16_carried(x) & -1 << 16)
    # In units of its last digit, an f16 is an integer. Drivers fold the shorter `x + c - c` away.
    unit = alu.max_(signed(x) & _INFINITY, _F16_NORMAL) - (10 << 23)
    digits = alu.round_(x * as_float((254 << 23) - unit))
    return digits * as_float(alu.select(abs(x) < _F16_OVERFLOW, unit, _INFINITY))


def unrounded(x: Value, dtype: DType) -> Value:
    """What an instruction rounded to give `x`, or else `x`."""
    is_decoded = alu.is_op(x, alu.bitcast) if dtype == BF16 else isinstance(x.op, kernel.WidenOp)
    word = x.operands[0] if is_decoded else x
    if isinstance(word.op, kernel.NarrowOp) and kernel.HALVES[word.op.format.data] == dtype:
        return word.operands[dtype == BF16]
    return x


def undecoded(x: Value, dtype: DType) -> Value | None:
    """The bits that `x` was decoded from, if that is evident."""
    if dtype != BF16:
        return x.operands[0] if isinstance(x.op, kernel.WidenOp) else None
    shifted = x.operands[0] if alu.is_op(x, alu.bitcast) else x
    is_decoded = alu.is_op(shifted, alu.shl) and shifted.operands[1].constant == 16
    return unsigned(shifted.operands[0]) if is_decoded else None


def encode(target: Capabilities, x: Value, dtype: DType, *, is_rounded: bool) -> Value:
    """The 16 bits of `x`, rounded to `dtype`."""
    if "narrow" in target.instructions and (not is_rounded or unrounded(x, dtype) is not x):
        return _narrowed(unrounded(x, dtype), alu.constant_like(0, x), dtype)
    if dtype == BF16:
        return (unsigned(x) if is_rounded else _bf16_carried(x)) >> 16
    size = magnitude(x)
    normal = size - _REBIAS if is_rounded else _carried(size - _REBIAS, 13)
    # The last digit of a float between 1/2 and 1 is worth as much as that of a denormal f16.
    denormal = signed(abs(x) + 0.5) & 0x7FF
    bits = alu.select(size < _F16_NORMAL, denormal, alu.min_(normal >> 13, 0x7C00))
    bits = alu.select(is_nan(x), size >> 13 & 0x7FFF if is_rounded else 0x7E00, bits)
    return unsigned(bits) | unsigned(x) >> 16 & 0x8000


def decode(target: Capabilities, bits: Value, dtype: DType) -> Value:
    """The number whose bits are the lowest 16 of `bits`."""
    if dtype == BF16:
        return as_float(bits << 16)
    if "narrow" in target.instructions:
        return emit(kernel.WidenOp, bits)
    size = signed(bits) & 0x7FFF
    normal = alu.select(size < 0x7C00, (size << 13) + _REBIAS, size << 13 | _INFINITY)
    denormal = signed(alu.convert(size, dtype=F32) * 2.0**-24)
    return signed_like(as_float(alu.select(size < 0x400, denormal, normal)), as_float(bits << 16))


def narrowed_to_odd(x: Value) -> Value:
    """An f64 as an f32 whose last bit is set if it is inexact, so that it may be rounded again."""
    nearest = alu.convert(x, dtype=F32)
    error = abs(alu.convert(nearest, dtype=x.dtype)) - abs(x)
    bits = signed(nearest) - alu.convert(error > 0, dtype=I32)
    return as_float(bits | alu.convert(abs(error) > 0, dtype=I32))
