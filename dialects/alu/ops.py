"""The ops of `alu`: a constant, and one op for each row of the table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, ClassVar, TypeAlias

import numpy as np
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from stepwell.dialects.alu.literal import Literal, read, spell
from stepwell.dialects.builder import Number, Operand, Value, emit_op
from stepwell.dialects.op import Op, require
from stepwell.dialects.types import BOOL, DType, Kind, Type, category, scalar, tile, type_of

__all__ = ["AluOp", "ConstantOp", "Row", "constant", "constant_like", "is_op", "joined"]


@irdl_op_definition
class ConstantOp(Op):
    """A value whose elements are all the same number.

    (C1) The number is a value of the result's element type.
    (C2) The result is not a buffer.
    """

    name = "alu.constant"
    value = prop_def(Literal)
    result = result_def()
    traits = traits_def(Pure())
    DERIVED: ClassVar = ("type",)

    @staticmethod
    def infer(*, value: str, type: Type) -> Type:
        read(value, type.dtype)
        require(type.kind is not Kind.BUFFER, "(C2) a constant cannot be a buffer")
        return type

    @property
    def number(self) -> Any:
        """The number, as a NumPy scalar."""
        return read(self.value.data, type_of(self.result).dtype)

    def print_operands(self, printer: Printer) -> Sequence[str]:
        printer.print_string(f" {self.value.data}")
        return ("value",)

    @classmethod
    def parse_operands(cls, parser: Parser, properties: dict[str, Attribute]) -> list[SSAValue]:
        properties["value"] = Literal(Literal.parse_bare(parser))
        return []


def constant(number: Number, type: Type) -> Value:
    """A value of `type` with every element equal to `number`."""
    return emit_op(ConstantOp, (), (), {"value": spell(number, type.dtype), "type": type})[0]


def constant_like(number: Number, like: Value, dtype: DType | None = None) -> Value:
    """A constant that can stand beside `like` in an elementwise op."""
    type = like.type if dtype is None else like.type.with_dtype(dtype)
    return constant(number, scalar(type.dtype) if type.kind is Kind.TILE else type)


def joined(types: Sequence[Type], dtype: DType) -> Type:
    """The type of an elementwise result. Only tiles broadcast: with scalars, and along size 1."""
    first = types[0]
    if all(t.shape == first.shape and t.kind is first.kind for t in types):
        require(first.kind is not Kind.BUFFER, "(C2) operands cannot be buffers")
        return first.with_dtype(dtype)
    shapes = [t.shape for t in types if t.kind is not Kind.SCALAR]
    require(
        all(t.kind in (Kind.TILE, Kind.SCALAR) for t in types)
        and len({len(shape) for shape in shapes}) == 1
        and all(len({*sizes} - {1}) <= 1 for sizes in zip(*shapes, strict=True)),
        "(C2) operands must have the same shape, got {}",
        types,
    )
    return tile(map(max, zip(*shapes, strict=True)), dtype)


Partial: TypeAlias = Callable[..., Value] | None
"""`partial(t, y, *xs)`: what an operand's tangent `t` adds to the tangent of the result `y`."""


@dataclass(frozen=True, eq=False)
class Row:
    """All that the compiler knows about one elementwise op. Calling a row builds the op."""

    name: str
    accepts: str
    """The categories of element type that it takes (see `types.category`)."""
    meaning: Callable[..., Any]
    """The NumPy function that defines it. A cast also receives the target `dtype`."""
    partials: tuple[Partial, ...]
    """One for each operand; None where the derivative is zero."""
    returns: Callable[[DType], DType] = lambda dtype: dtype
    identities: Callable[..., Value | None] | None = field(default=None, kw_only=True)
    """Returns an operand when the result is exactly that operand."""
    conditions: int = field(default=0, kw_only=True)
    """How many leading operands are booleans, whatever the others are."""
    is_cast: bool = field(default=False, kw_only=True)

    def __call__(self, *operands: Operand, **params: Any) -> Value:
        """Python numbers among the operands take the type of the others."""
        values = [x for x in operands if isinstance(x, Value)]
        if len(values) < len(operands):
            like = next((x for x in operands[self.conditions :] if isinstance(x, Value)), None)
            assert like is not None, f"alu.{self.name} needs an operand that has a type"
            values = [x if isinstance(x, Value) else constant_like(x, like) for x in operands]
        return emit_op(self.op_type, values, (), params)[0]

    def evaluate(self, *arrays: Any, dtype: DType) -> Any:
        """The result, of element type `dtype`, for NumPy operands."""
        with np.errstate(all="ignore"):
            result = self.meaning(*arrays, dtype) if self.is_cast else self.meaning(*arrays)
            return np.asarray(result).astype(dtype, copy=False)

    def infer(self, *types: Type, dtype: DType | None = None) -> Type:
        arity = len(self.partials)
        require(len(types) == arity, "(C1) expected {} operands, got {}", arity, len(types))
        element = types[-1].dtype
        expected = [BOOL] * self.conditions + [element] * (arity - self.conditions)
        require([t.dtype for t in types] == expected, "(C3) element types disagree: {}", types)
        require(category(element) in self.accepts, "(C4) not defined on {}", element)
        if self.name == "bitcast":
            fits = (
                dtype is not None and dtype.itemsize == element.itemsize and dtype.kind not in "bc"
            )
            require(fits, "(C5) cannot reinterpret {} as {}", element, dtype)
        return joined(types, self.returns(element) if dtype is None else dtype)

    def fold(self, *operands: Value, dtype: DType | None = None) -> Value | None:
        if operands[-1].constant is not None and all(x.constant is not None for x in operands):
            type = self.infer(*[x.type for x in operands], dtype=dtype)
            number = self.evaluate(*[np.asarray(x.constant) for x in operands], dtype=type.dtype)
            # A literal does not keep the payload of a NaN.
            if self.name != "bitcast" or number == number:
                return constant(number[()], type)
        if self.is_cast and dtype == operands[0].dtype:
            return operands[0]
        same = self.identities(*operands) if self.identities else None
        if same is not None and same.type is self.op_type.infer(
            *[x.type for x in operands], dtype=dtype
        ):
            return same
        return None

    @cached_property
    def op_type(self) -> type[AluOp]:
        infer = staticmethod(lru_cache(256)(self.infer))
        members = {"name": f"alu.{self.name}", "ROW": self, "infer": infer, "fold": self.fold}
        return type(self.name, (AluOp,), {**members, "DERIVED": ("dtype",) * self.is_cast})


@irdl_op_definition
class AluOp(Op):
    """Applies a row of the table to each element.

    (C1) There are as many operands as the row has.
    (C2) The operands have the same shape, except that tiles broadcast.
    (C3) Conditions are booleans, and the other operands have one element type.
    (C4) The row accepts that element type.
    (C5) A bitcast is between integers or floats of the same width.
    """

    name = "alu.row"
    inputs = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())
    ROW: ClassVar[Row]


def is_op(value: Value, row: Row) -> bool:
    """Whether `value` is a result of `row`."""
    return type(value.op) is row.op_type
