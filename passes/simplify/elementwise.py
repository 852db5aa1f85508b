"""Elementwise ops move ahead of views, and a few become cheaper ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from stepwell.dialects import alu, tensor
from stepwell.dialects.alu import Row, is_op
from stepwell.dialects.builder import Value, emit, existing
from stepwell.dialects.types import BF16, F32, F64, DType, category
from stepwell.passes.simplify.rules import Again
from stepwell.passes.simplify.views import core, is_repeated, spread, varying_axes


def before_broadcast(again: Again, row: Row, *xs: Value, **params: Any) -> Value | None:
    """f(broadcast(x), ...) -> broadcast(f(x, ...)), so that a row's statistics stay per row."""
    if not all(map(is_repeated, xs)):
        return None
    shape, axes = xs[0].shape, sorted({axis for x in xs for axis in varying_axes(x)})
    if all(shape[axis] == 1 for axis in tensor.free_axes(len(shape), axes)):
        return None
    return spread(again, again(row(*[core(again, x, axes) for x in xs], **params)), shape, axes)


def before_rearranging(again: Again, row: Row, *xs: Value, **params: Any) -> Value | None:
    """f(view(x), view(y)) -> view(f(x, y)), for one transpose or reshape of equal shapes."""
    views = [x for x in xs if not is_repeated(x) or varying_axes(x)]
    if not views or not isinstance(op := views[0].op, tensor.TransposeOp | tensor.ReshapeOp):
        return None
    shape = views[0].operands[0].shape
    for x in views[1:]:
        if type(x.op) is not type(op) or x.op.params != op.params or x.operands[0].shape != shape:
            return None
    inner = [
        x.operands[0] if x in views else spread(again, core(again, x, ()), shape, ()) for x in xs
    ]
    return again(emit(type(op), again(row(*inner, **params)), **op.params))


def divide_by_power_of_two(again: Again, row: Row, x: Value, y: Value) -> Value | None:
    """x / c -> x * (1 / c)

    Sound when c = ±2^k and both it and 1/c are normal: both sides then round the same real number.
    """
    if y.constant is None or category(y.dtype) != "f":
        return None
    fraction, exponent = math.frexp(float(y.constant))
    smallest_normal = np.finfo(F32 if y.dtype == BF16 else y.dtype).minexp
    if abs(fraction) != 0.5 or abs(exponent - 1) > -smallest_normal:
        return None
    return again(x * (1 / float(y.constant)))


def small_power(again: Again, row: Row, x: Value, y: Value) -> Value | None:
    """pow(x, n) -> x * ... * x, for n from -1 to 4, where that is as accurate as `pow` is."""
    if y.constant is None or category(y.dtype) != "f":
        return None
    match float(y.constant):
        case -1:
            return again(1 / x)
        case 0:
            return alu.constant_like(1, x)
        case 1:
            return x
        case 2:
            return again(x * x)
        case 3 if x.dtype in (F32, F64):
            return again(again(x * x) * x)
        case 4 if x.dtype in (F32, F64):
            square = again(x * x)
            return again(square * square)
    return None


def commuted(again: Again, row: Row, x: Value, y: Value) -> Value | None:
    """f(x, y) -> f(y, x), when that exists already, as it does in the gradient of a square."""
    return existing(row.op_type, y, x)


def involution(again: Again, row: Row, x: Value) -> Value | None:
    """f(f(x)) -> x"""
    return x.operands[0] if is_op(x, row) else None


def add_negation(again: Again, row: Row, x: Value, y: Value) -> Value | None:
    """x + -y -> x - y,  x - -y -> x + y"""
    if not is_op(y, alu.neg):
        return None
    return again((alu.sub if row is alu.add else alu.add)(x, y.operands[0]))


def select_on_negation(again: Again, row: Row, c: Value, x: Value, y: Value) -> Value | None:
    """select(not c, x, y) -> select(c, y, x)"""
    return again(row(c.operands[0], y, x)) if is_op(c, alu.not_) else None


def part_of_complex(again: Again, row: Row, z: Value) -> Value | None:
    """real(complex(x, y)) -> x,  imag(complex(x, y)) -> y"""
    return z.operands[row is alu.imag] if is_op(z, alu.complex_) else None


def _holds(wide: DType, narrow: DType) -> bool:
    """Whether `wide` has every value of `narrow`, and converts each as `narrow` does."""
    if BF16 in (wide, narrow):
        return narrow == BF16 and wide in (F32, F64)
    alike = narrow.kind in ("b", wide.kind) or (narrow.kind, wide.kind) == ("u", "i")
    return alike and np.can_cast(narrow, wide) and (narrow.kind, wide.kind) != ("b", "c")


def convert_twice(again: Again, row: Row, x: Value, *, dtype: DType) -> Value | None:
    """convert(convert(x)) -> convert(x), when the first loses nothing."""
    if is_op(x, row) and _holds(x.dtype, x.operands[0].dtype):
        return again(row(x.operands[0], dtype=dtype))
    return None
