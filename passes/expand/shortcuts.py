"""Rewrites that save a CPU instructions by looking at more than one op."""

from __future__ import annotations

import numpy as np
from xdsl.ir import Operation

from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.types import F32
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.expand import exponential
from stepwell.passes.expand.floats import FORMATS, as_float, signed, unsigned
from stepwell.passes.schedule.domain import Domain


def shortcut(target: Capabilities, op: Operation, operands: list[Value]) -> Value | None:
    """What replaces an op of a kernel, given the replacements of its operands."""
    if type(op) is alu.add.op_type:
        return _multiply_add(op, operands)
    if type(op) is alu.exp.op_type and _is_below_peak(op):
        return exponential.exp_of_negative(target, operands[0])
    if isinstance(op, kernel.ReduceOp) and operands[0].dtype == F32 and _is_extreme_of_row(op):
        return _extreme_by_bits(op, operands[0])
    return None


def _multiply_add(op: Operation, operands: list[Value]) -> Value | None:
    """a * b + c -> fma(a, b, c),  which a GPU's compiler does by itself, but no Wasm engine."""
    if operands[0].dtype != F32:
        return None
    for original, product, other in zip(op.operands, operands, operands[::-1], strict=True):
        is_product = type(original.owner) is alu.mul.op_type and alu.is_op(product, alu.mul)
        if is_product and original.has_one_use() and product.type.size >= other.type.size:
            return alu.fma(*product.operands, other)
    return None


def _is_below_peak(op: Operation) -> bool:
    """Whether an op's operand is x - max(x), which is never positive."""
    if type(difference := op.operands[0].owner) is not alu.sub.op_type:
        return False
    x, peak = difference.operands[0], difference.operands[1].owner
    return isinstance(peak, kernel.ReduceOp) and peak.kind.data == "max" and peak.x is x


def _is_extreme_of_row(op: kernel.ReduceOp) -> bool:
    """Down columns, and beside a product, there are no registers for a second accumulator."""
    if op.kind.data not in ("max", "min") or not isinstance(
        parent := op.parent_op(), kernel.KernelOp
    ):
        return False
    domain = Domain(parent)
    return not domain.products and domain.by_contiguity()[0] in op.axes.data


def _extreme_by_bits(op: kernel.ReduceOp, x: Value) -> Value:
    """The exact `max` or `min` of floats, as two integer reductions of three instructions in all.

    Take `max`. As signed integers, the greatest bits are right if any float is positive. As
    unsigned ones, the least are right if none is. A negative NaN would lose in both, so an offset
    wraps those round to the bottom first. `min` is the same with the signedness exchanged.
    """
    first, second = (signed, unsigned) if op.kind.data == "max" else (unsigned, signed)
    nans = 2 ** FORMATS[x.dtype].fraction - 1
    top = emit(kernel.ReduceOp, first(x), **op.params | {"kind": "max"})
    bottom = emit(kernel.ReduceOp, second(x) + nans, **op.params | {"kind": "min"})
    has_none = top < np.iinfo(top.dtype).min + 2**31
    has_nan = bottom < np.iinfo(bottom.dtype).min + nans
    return as_float(alu.select(has_none | has_nan, first(bottom - nans), top))
