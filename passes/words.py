"""Several small integers in a word: what `pair-factors` and `quad-factors` have in common."""

from __future__ import annotations

from functools import reduce

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.types import I32, U32, category, type_of
from stepwell.passes import contractions
from stepwell.passes.decompose.reductions import is_direct

_SHORTEST = 16
"""With a shorter side, packing takes longer than it saves."""


def small_products(function: FuncOp) -> list[tensor.DotOp]:
    """The products that are worth packing, and whose factors are known to fit in 16 bits."""
    return [op for op in function.walk() if isinstance(op, tensor.DotOp) and _is_small(op)]


def _is_small(op: tensor.DotOp) -> bool:
    if type_of(op.lhs).dtype not in (I32, U32):
        return False
    if op.precision.data in tensor.PACKED or not is_direct(op):
        return False
    problem = contractions.problem(op)
    return (
        min(*problem.sides, *problem.lengths) >= _SHORTEST
        and all(low >= -(2**15) and high < 2**15 for low, high in map(bounds, op.operands))
        and not any(map(contractions.repeats, op.operands))
    )


def bounds(value: SSAValue, depth: int = 8) -> tuple[int, int]:
    """The least and the greatest integer for which an element of a tensor of words may stand."""
    op = value.owner
    if isinstance(op, alu.ConstantOp):
        return int(op.number), int(op.number)
    if type(op) is alu.convert.op_type:
        source = type_of(op.operands[0]).dtype
        if category(source) in "iu" and source.itemsize < 4:
            return int(np.iinfo(source).min), int(np.iinfo(source).max)
    if depth and isinstance(op, tensor.ViewOp):
        return bounds(op.x, depth - 1)
    if depth and isinstance(op, alu.AluOp) and op.ROW in (alu.add, alu.sub, alu.neg):
        *terms, (low, high) = (bounds(x, depth - 1) for x in op.operands)
        lows, highs = zip(*terms, (low, high) if op.ROW is alu.add else (-high, -low), strict=True)
        return sum(lows), sum(highs)
    return -(2**31), 2**31 - 1


def packed_axes(op: tensor.DotOp) -> tuple[int, int]:
    """The longest contracted axis of each side."""
    pairs = zip(op.lhs_contract.data, op.rhs_contract.data, strict=True)
    return max(pairs, key=lambda axes: type_of(op.lhs).shape[axes[0]])


def pack(x: Value, axis: int, count: int) -> Value:
    """Cuts an axis into `count` equal parts, and gives each word an element of every part.

    Neighbours stay neighbours, so vectors can run along whichever axis they could before.
    """
    x = tensor.pad_axis(x, 0, axis, 0, -x.shape[axis] % count)
    length, bits = x.shape[axis] // count, 32 // count
    *lower, top = (tensor.slice_axis(x, axis, i * length, (i + 1) * length) for i in range(count))
    fields = [*(part & (1 << bits) - 1 for part in lower), top]
    return reduce(alu.or_, (field << i * bits if i else field for i, field in enumerate(fields)))


def product(op: tensor.DotOp, lhs: Value, rhs: Value, precision: str) -> Value:
    """A contraction like `op`, of words."""
    return emit(tensor.DotOp, lhs, rhs, **op.params | {"precision": precision, "dtype": I32})
