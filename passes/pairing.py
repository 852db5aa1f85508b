"""Products of small integers, two in each word, for targets that multiply such pairs at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.replay import functions, known, replace_op
from stepwell.dialects.types import I32, U32, category, type_of
from stepwell.passes import contractions
from stepwell.passes.base import TargetPass
from stepwell.passes.decompose.reductions import is_direct

_SHORTEST = 16
"""With a shorter side, packing takes longer than pairs save."""


@dataclass(frozen=True)
class PairFactors(TargetPass):
    """Halves the length of integer products whose factors are known to fit in 16 bits."""

    name = "pair-factors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op) if "multiply_pairs" in self.target.instructions else ():
            paired = cache(_paired)  # Products that share a factor share its words too.
            for dot in [inner for inner in function.walk() if isinstance(inner, tensor.DotOp)]:
                if _should_pair(dot):
                    replace_op(dot, partial(_pair, dot, paired))


def _should_pair(op: tensor.DotOp) -> bool:
    if type_of(op.lhs).dtype not in (I32, U32):
        return False
    if op.precision.data == tensor.PAIRS or not is_direct(op):
        return False
    problem = contractions.problem(op)
    return min(*problem.sides, *problem.lengths) >= _SHORTEST and all(
        _magnitude(x) < 2**15 and not contractions.repeats(x) for x in op.operands
    )


def _magnitude(value: SSAValue, depth: int = 8) -> int:
    """A bound on the absolute value of a word's elements, read as signed."""
    op = value.owner
    if isinstance(op, alu.ConstantOp):
        return abs(int(op.number))
    if type(op) is alu.convert.op_type:
        source = type_of(op.operands[0]).dtype
        if category(source) in "iu" and source.itemsize < 4:
            return int(np.iinfo(source).max - min(np.iinfo(source).min, 0))
    if depth and isinstance(op, tensor.ViewOp):
        return _magnitude(op.x, depth - 1)
    if depth and isinstance(op, alu.AluOp) and op.ROW in (alu.add, alu.sub, alu.neg):
        return sum(_magnitude(x, depth - 1) for x in op.operands)
    return 2**31


def _pair(op: tensor.DotOp, paired: Callable[[SSAValue, int], Value], *operands: Value) -> Value:
    axes = op.lhs_contract.data, op.rhs_contract.data
    along = max(range(len(axes[0])), key=lambda i: operands[0].shape[axes[0][i]])
    words = [paired(x.ssa, own[along]) for x, own in zip(operands, axes, strict=True)]
    total = emit(tensor.DotOp, *words, **op.params | {"precision": tensor.PAIRS, "dtype": I32})
    return alu.bitcast(total, dtype=operands[0].dtype)


def _paired(value: SSAValue, axis: int) -> Value:
    """Each element of an axis's first half with its match in the second, which keeps the layout."""
    x = known(value)
    x = tensor.pad_axis(alu.bitcast(x, dtype=I32), 0, axis, 0, x.shape[axis] % 2)
    half = x.shape[axis] // 2
    low, high = (tensor.slice_axis(x, axis, start, start + half) for start in (0, half))
    return low & 0xFFFF | high << 16
