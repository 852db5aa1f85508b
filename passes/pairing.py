"""Products of small integers, two in each word, for targets that multiply such pairs at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.replay import functions, known, replace_op
from stepwell.dialects.types import I32
from stepwell.passes import words
from stepwell.passes.base import TargetPass


@dataclass(frozen=True)
class PairFactors(TargetPass):
    """Halves the length of integer products whose factors are known to fit in 16 bits."""

    name = "pair-factors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op) if "multiply_pairs" in self.target.instructions else ():
            paired = cache(_paired)  # Products that share a factor share its words too.
            for dot in words.small_products(function):
                replace_op(dot, partial(_product, dot, paired))


def _paired(value: SSAValue, axis: int) -> Value:
    return words.pack(alu.bitcast(known(value), dtype=I32), axis, 2)


def _product(op: tensor.DotOp, paired: Callable[[SSAValue, int], Value], *factors: Value) -> Value:
    lhs, rhs = map(paired, op.operands, words.packed_axes(op))
    return alu.bitcast(words.product(op, lhs, rhs, tensor.PAIRS), dtype=factors[0].dtype)
