"""Instructions on the 16-bit halves and the bytes of words."""

from __future__ import annotations

from typing import ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from stepwell.dialects import alu
from stepwell.dialects.op import Op, require
from stepwell.dialects.params import Name
from stepwell.dialects.types import BF16, F16, F32, I32, U32, Type

__all__ = ["HALVES", "HalfOp", "MultiplyPairsOp", "MultiplyQuadsOp", "NarrowOp", "WidenOp"]

HALVES = {"f16": F16, "bf16": BF16}


@irdl_op_definition
class NarrowOp(Op):
    """Rounds two floats to `format`, and gives their bits as the halves of a word.

    (C1) The operands are of f32, and `format` is `f16` or `bf16`.
    """

    name = "kernel.narrow"
    low = operand_def()
    high = operand_def()
    result = result_def()
    format = prop_def(Name)
    traits = traits_def(Pure())

    @staticmethod
    def infer(low: Type, high: Type, *, format: str) -> Type:
        valid = low.dtype == high.dtype == F32 and format in HALVES
        require(valid, "(C1) cannot narrow {} and {} to `{}`", low, high, format)
        return alu.joined([low, high], U32)


@irdl_op_definition
class WidenOp(Op):
    """The f16 whose bits are the low half of a word, as an f32.

    (C1) The operand is of u32.
    """

    name = "kernel.widen"
    word = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    @staticmethod
    def infer(word: Type) -> Type:
        require(word.dtype == U32, "(C1) expected u32, got {}", word)
        return word.with_dtype(F32)


@irdl_op_definition
class HalfOp(Op):
    """The `row` of two numbers that f16 has, computed in f16. All three are held in f32.

    (C1) The operands are of f32, and `row` is `add`, `sub` or `mul`.
    """

    name = "kernel.half"
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    row = prop_def(Name)
    traits = traits_def(Pure())

    ROWS: ClassVar = {row.name: row for row in (alu.add, alu.sub, alu.mul)}

    @staticmethod
    def infer(lhs: Type, rhs: Type, *, row: str) -> Type:
        valid = lhs.dtype == rhs.dtype == F32 and row in HalfOp.ROWS
        require(valid, "(C1) cannot `{}` {} and {} in f16", row, lhs, rhs)
        return alu.joined([lhs, rhs], F32)


@irdl_op_definition
class MultiplyPairsOp(Op):
    """The product of two words' low halves plus that of their high halves, all signed.

    (C1) The operands are of i32.
    """

    name = "kernel.multiply_pairs"
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    @staticmethod
    def infer(lhs: Type, rhs: Type) -> Type:
        require(lhs.dtype == rhs.dtype == I32, "(C1) expected i32, got {} and {}", lhs, rhs)
        return alu.joined([lhs, rhs], I32)


@irdl_op_definition
class MultiplyQuadsOp(Op):
    """`total` plus the products of the unsigned bytes of `lhs` with the signed bytes of `rhs`.

    (C1) The operands are of i32.
    """

    name = "kernel.multiply_quads"
    lhs = operand_def()
    rhs = operand_def()
    total = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    @staticmethod
    def infer(lhs: Type, rhs: Type, total: Type) -> Type:
        valid = lhs.dtype == rhs.dtype == total.dtype == I32
        require(valid, "(C1) expected i32, got {}, {} and {}", lhs, rhs, total)
        return alu.joined([lhs, rhs, total], I32)
