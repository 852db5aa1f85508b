"""Ops of the `domain` and `tile` forms: coordinates, index arithmetic, reductions, contractions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import ClassVar, TypeVar

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from stepwell.dialects import alu
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import LIMIT, Expr, Var
from stepwell.dialects.kernel.layout import Layout, Layouts
from stepwell.dialects.kernel.ops import check_layouts
from stepwell.dialects.op import Op, parse_optional_operand, require
from stepwell.dialects.params import Flag, Int, Ints, Name, Param
from stepwell.dialects.tensor import checks
from stepwell.dialects.types import BOOL, I32, Kind, Shape, Type, scalar, tile

__all__ = [
    "ContractOp",
    "FormulaOp",
    "IndexOp",
    "IotaOp",
    "ReduceOp",
    "SupportOp",
    "TestOp",
    "conjuncts",
    "coordinate",
    "expression",
    "index_value",
    "test",
    "variable",
]


@irdl_op_definition
class IotaOp(Op):
    """The coordinates along one axis of a tile.

    (C1) The result is a tile of i32 that is larger than 1 along exactly one axis.
    """

    name = "kernel.iota"
    result = result_def()
    traits = traits_def(Pure())
    DERIVED: ClassVar = ("type",)

    @staticmethod
    def infer(*, type: Type) -> Type:
        valid = type is tile(type.shape, I32) and 1 < type.size == max(type.shape)
        require(valid, "(C1) {} does not run along one axis", type)
        return type


@cache
def _placeholder(position: int) -> Var:
    return Var(position, -LIMIT, LIMIT - 1)


def _parse_formula(parser: AttrParser, operands: list[SSAValue]) -> Expr:
    """formula ::= `-`? term ((`+` | `-`) term)*,  term ::= integer | atom (`*` integer)?"""

    def parse_atom() -> Expr:
        if isinstance(parser, Parser) and (operand := parse_optional_operand(parser)):
            if operand not in operands:
                operands.append(operand)
            return indices.of(_placeholder(operands.index(operand)))
        if operator := parser.parse_optional_keyword_in(("arg", *indices.OPERATORS)):
            with parser.in_parens():
                if operator == "arg":
                    return indices.of(_placeholder(parser.parse_integer(False, False)))
                inner = _parse_formula(parser, operands)
                parser.parse_punctuation(",")
                start, constant = parser.pos, parser.parse_integer(False)
            if operator in ("floordiv", "mod") and constant <= 0:
                parser.raise_error("expected a positive divisor", start)
            return indices.apply(operator, inner, constant)
        return Expr(parser.parse_integer(False, context_msg=" or a value in an index formula"))

    total = Expr()
    sign: str | None = parser.parse_optional_punctuation("-") or "+"
    while sign:
        term = parse_atom()
        if parser.parse_optional_punctuation("*"):
            term *= parser.parse_integer(False)
        total += term if sign == "+" else -term
        sign = parser.parse_optional_punctuation("+") or parser.parse_optional_punctuation("-")
    return total


@irdl_attr_definition
class Formula(Param[Expr]):
    """An index expression whose variables are numbered by operand."""

    name = "kernel.formula"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Expr:
        return _parse_formula(parser, [])

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(self.data.format(lambda var: f"arg({var.number})"))


class FormulaOp(Op):
    """An op that holds an index expression over its operands. The arithmetic does not overflow.

    (C1) The operands are scalars or tiles of i32, one for each variable.
    """

    inputs = var_operand_def()
    result = result_def()
    formula = prop_def(Formula)
    traits = traits_def(Pure())

    def over(self, operands: Sequence[Expr]) -> Expr:
        """The formula with these expressions for its operands."""
        return self.formula.data.substitute({_placeholder(i): e for i, e in enumerate(operands)})

    def print_operands(self, printer: Printer) -> Sequence[str]:
        # Terms are ordered by operand number, so list the operands to fix that order.
        names: list[str] = []
        for operand in self.inputs:
            printer.print_string(", " if names else " ")
            names.append(f"%{printer.print_ssa_value(operand)}")
        printer.print_string(f" -> ({self.formula.data.format(lambda var: names[var.number])})")
        return ("formula",)

    @classmethod
    def parse_operands(cls, parser: Parser, properties: dict[str, Attribute]) -> list[SSAValue]:
        operands = super().parse_operands(parser, properties)
        parser.parse_punctuation("->")
        with parser.in_parens():
            properties["formula"] = Formula(_parse_formula(parser, operands))
        return operands


def _formula_type(inputs: Sequence[Type], formula: Expr) -> Type:
    valid = all(t.dtype == I32 and t.kind in (Kind.SCALAR, Kind.TILE) for t in inputs)
    valid = valid and all(var.number < len(inputs) for var in formula.variables)
    require(valid, "(C1) expected an i32 operand for each variable, got {}", list(inputs))
    return alu.joined(inputs or [scalar(I32)], I32)


@irdl_op_definition
class IndexOp(FormulaOp):
    """The value of an index expression."""

    name = "kernel.index"

    @staticmethod
    def infer(*inputs: Type, formula: Expr) -> Type:
        return _formula_type(inputs, formula)


@irdl_op_definition
class TestOp(FormulaOp):
    """Whether an index expression is non-negative. Masks are conjunctions of these."""

    name = "kernel.nonnegative"

    @staticmethod
    def infer(*inputs: Type, formula: Expr) -> Type:
        return _formula_type(inputs, formula).with_dtype(BOOL)


@irdl_op_definition
class ReduceOp(Op):
    """Combines a tile's elements along `axes`, which keep size 1.

    A `running` maximum `m` promises that the sums over the same axes that use it are proportional
    to `exp(-m)`, so that they can share its loop and be rescaled as it grows.

    (C1) `axes` are distinct axes of the tile.
    (C2) `kind` is a combiner that accepts the element type.
    (C3) A layout, if given, covers the operand.
    """

    name = "kernel.reduce"
    x = operand_def()
    result = result_def()
    kind = prop_def(Name)
    axes = prop_def(Ints)
    running = prop_def(Flag, default_value=Flag(False))
    layouts = prop_def(Layouts, default_value=Layouts(()))
    traits = traits_def(Pure())

    @staticmethod
    def infer(
        x: Type, *, kind: str, axes: Shape, running: bool = False, layouts: Sequence[Layout] = ()
    ) -> Type:
        checks.distinct_axes("C1", axes, x.rank if x.kind is Kind.TILE else 0)
        checks.combiner("C2", kind, x.dtype)
        check_layouts("C3", layouts, [x])
        return x.with_shape(1 if axis in axes else size for axis, size in enumerate(x.shape))


@irdl_op_definition
class ContractOp(Op):
    """`total + sum(lhs * rhs)` along `axes`, in the element type of `total`.

    `precision` is as in `tensor.dot_general`, or `f16`. Where `total` is longer than 1 along a
    contracted axis it holds partial sums, and each product goes into any one of them.

    (C1) The factors have one element type, and broadcast against each other.
    (C2) `axes` are distinct axes of their product.
    (C3) `total` has the shape of that product, but for a divisor of its size along `axes`.
    (C4) Layouts, if given, cover the three operands.
    """

    name = "kernel.contract"
    lhs = operand_def()
    rhs = operand_def()
    total = operand_def()
    result = result_def()
    axes = prop_def(Ints)
    precision = prop_def(Name, default_value=Name("highest"))
    instruction = prop_def(Name, default_value=Name("none"))
    layouts = prop_def(Layouts, default_value=Layouts(()))
    traits = traits_def(Pure())

    @staticmethod
    def infer(
        lhs: Type, rhs: Type, total: Type, *, axes: Shape, layouts: Sequence[Layout] = (), **_: str
    ) -> Type:
        valid = lhs.dtype == rhs.dtype and lhs.kind is rhs.kind is Kind.TILE
        require(valid, "(C1) cannot multiply {} and {}", lhs, rhs)
        product = alu.joined([lhs, rhs], total.dtype)
        checks.distinct_axes("C2", axes, product.rank)
        parts = total.shape if total.rank == product.rank else [1] * product.rank
        sizes = enumerate(zip(product.shape, parts, strict=True))
        expected = product.with_shape(math.gcd(n, m) if a in axes else n for a, (n, m) in sizes)
        require(total is expected, "(C3) expected a total of {}, got {}", expected, total)
        check_layouts("C4", layouts, [lhs, rhs, total])
        return total


@irdl_op_definition
class SupportOp(Op):
    """A promise that reductions along `axis` may skip the points at which a test fails.

    (C1) The operand is boolean.
    """

    name = "kernel.support"
    test = operand_def()
    axis = prop_def(Int)

    @staticmethod
    def infer(test: Type, *, axis: int) -> Sequence[Type]:
        require(test.dtype == BOOL, "(C1) expected a test, got {}", test)
        return ()


V = TypeVar("V", Value, SSAValue)


def _definition(x: V) -> tuple[object, Sequence[V]]:
    """What makes a value, and from what, be it under construction or in finished IR."""
    if isinstance(x, Value):
        return x.op, x.operands
    return (x.owner, x.owner.operands) if isinstance(x.owner, Op) else (None, ())


def expression(x: V, leaf: Callable[[V], Expr]) -> Expr:
    """An index or a test as one expression, given one for each value that is no formula."""
    op, operands = _definition(x)
    return (
        op.over([expression(y, leaf) for y in operands]) if isinstance(op, FormulaOp) else leaf(x)
    )


def conjuncts(mask: V) -> list[V]:
    """The conditions that must all hold for a mask to."""
    op, operands = _definition(mask)
    return [x for y in operands for x in conjuncts(y)] if type(op) is alu.and_.op_type else [mask]


def variable(value: Value, low: int = -LIMIT, high: int = LIMIT - 1) -> Expr:
    """An i32 value, known to lie between two bounds, as an index expression."""
    if value.constant is not None:
        return Expr(int(value.constant))
    return indices.of(Var(value.serial, low, high, value))


def coordinate(axis: int, size: int, rank: int) -> Expr:
    """The coordinate along one axis of a tile."""
    if size == 1:
        return indices.ZERO
    shape = (1,) * axis + (size,) + (1,) * (rank - axis - 1)
    return variable(emit(IotaOp, type=tile(shape, I32)), 0, size - 1)


def _emit_formula(op_type: type[FormulaOp], expr: Expr) -> Value:
    used = sorted(expr.variables)
    formula = expr.substitute({var: indices.of(_placeholder(i)) for i, var in enumerate(used)})
    return emit(op_type, *[var.source for var in used], formula=formula)


def index_value(expr: Expr) -> Value:
    """The value of an expression over `variable`s."""
    if not expr.terms:
        return alu.constant(expr.offset, scalar(I32))
    return _emit_formula(IndexOp, expr)


def test(*conditions: Expr) -> Value:
    """Whether all these expressions over `variable`s are non-negative."""
    mask = alu.constant(True, scalar(BOOL))
    for condition in map(Expr.sign_test, conditions):
        if condition.terms:
            mask &= _emit_formula(TestOp, condition)
        elif condition.offset < 0:
            return alu.constant(False, scalar(BOOL))
    return mask
