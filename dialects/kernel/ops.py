"""Kernels, and the ops that they use at every grain: memory access and broadcasting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, MemoryReadEffect, Pure

from stepwell.dialects import alu
from stepwell.dialects.builder import Value, emit, emit_all
from stepwell.dialects.kernel.layout import Layout, Layouts
from stepwell.dialects.kernel.product import PlainProduct, ProductParam
from stepwell.dialects.kernel.schedule import Schedule, ScheduleParam
from stepwell.dialects.op import Op, Signature, parse_operand, require
from stepwell.dialects.params import Flag, Int, Ints, Name
from stepwell.dialects.types import BOOL, F16, F32, I32, DType, Kind, Type, category, scalar

__all__ = [
    "FORMS",
    "BlockIdOp",
    "BroadcastOp",
    "EndOp",
    "KernelOp",
    "LoadOp",
    "SharedOp",
    "StoreOp",
    "SymbolOp",
    "broadcast",
    "load",
    "store",
]

FORMS = ("domain", "tile", "thread")


class SymbolOp(Op):
    """An op that is printed with the name of a kernel: its own, or the one that it runs."""

    symbol = prop_def(Name)

    def print_operands(self, printer: Printer) -> Sequence[str]:
        printer.print_string(" ")
        printer.print_symbol_name(self.symbol.data)
        super().print_operands(printer)
        return ("symbol",)

    @classmethod
    def parse_operands(cls, parser: Parser, properties: dict[str, Attribute]) -> list[SSAValue]:
        properties["symbol"] = Name(parser.parse_symbol_name().data)
        return super().parse_operands(parser, properties)


@irdl_op_definition
class KernelOp(SymbolOp):
    """Code that runs on a device. Its `form` says how far it has been lowered:

    - `domain`: straight-line code on tiles as large as the whole iteration domain.
    - `tile`: the code of one of `grid` blocks, with loops over small tiles.
    - `thread`: the code of one of a block's `threads` threads, on scalars and vectors.

    Three hints change no meaning: how many blocks should be `resident` on a processor, which
    arguments are worth having `prefetched` into the cache, and the matrix `product` that is all
    that the kernel computes.

    (C1) `form` is one of those, and `grid` and `threads` are positive.
    (C2) The arguments are buffers and i32 scalars.
    """

    name = "kernel.func"
    form = prop_def(Name)
    grid = prop_def(Int, default_value=Int(1))
    threads = prop_def(Int, default_value=Int(1))
    schedule = prop_def(ScheduleParam, default_value=ScheduleParam(Schedule()))
    resident = prop_def(Int, default_value=Int(0))
    prefetched = prop_def(Ints, default_value=Ints(()))
    product = prop_def(ProductParam, default_value=ProductParam(PlainProduct()))
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())

    @staticmethod
    def infer(
        *, form: str, grid: int, threads: int, bodies: Sequence[Signature], **_: object
    ) -> Sequence[Type]:
        require(form in FORMS, "(C1) form `{}` is not one of {}", form, FORMS)
        require(grid > 0 and threads > 0, "(C1) the grid and the thread count must be positive")
        for type in bodies[0].arguments:
            valid = type.kind is Kind.BUFFER or type is scalar(I32)
            require(valid, "(C2) a kernel cannot take {}", type)
        return ()

    @property
    def written(self) -> set[BlockArgument]:
        """The arguments that the kernel stores to."""
        arguments = self.body.block.args
        return {
            x
            for x in arguments
            if any(isinstance(u.operation, StoreOp) and u.index == 0 for u in x.uses)
        }


@irdl_op_definition
class EndOp(Op):
    """Ends a kernel."""

    name = "kernel.end"
    traits = traits_def(IsTerminator())

    @staticmethod
    def infer() -> Sequence[Type]:
        return ()


@irdl_op_definition
class BlockIdOp(Op):
    """Which block of the grid this is. The grid has one dimension."""

    name = "kernel.block_id"
    result = result_def()
    traits = traits_def(Pure())

    @staticmethod
    def infer() -> Type:
        return scalar(I32)


@irdl_op_definition
class SharedOp(Op):
    """Memory that one block's threads share, with unspecified contents, aligned for any vector.

    `swizzled` memory is arranged as warpgroup instructions read it, which changes no meaning.
    Buffers of different positive `phase`s may overlap: no thread uses one while another uses the
    other.

    (C1) The result is a buffer.
    """

    name = "kernel.shared"
    swizzled = prop_def(Flag, default_value=Flag(False))
    phase = prop_def(Int, default_value=Int(0))
    result = result_def()
    traits = traits_def(MemoryReadEffect())  # Removable when unused, but never the same as another.
    DERIVED: ClassVar = ("type",)

    @staticmethod
    def infer(*, type: Type, swizzled: bool = False, phase: int = 0) -> Type:
        require(type.kind is Kind.BUFFER, "(C1) expected a buffer, got {}", type)
        return type


@irdl_op_definition
class BroadcastOp(Op):
    """Repeats a scalar into a vector or a tile, or a tile along its axes of size 1.

    (C1) The operand is a scalar, or a tile that broadcasts to the result.
    """

    name = "kernel.broadcast"
    x = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    DERIVED: ClassVar = ("type",)

    @staticmethod
    def infer(x: Type, *, type: Type) -> Type:
        valid = x is type or (x.kind is Kind.SCALAR and type.kind in (Kind.VECTOR, Kind.TILE))
        if x.kind is type.kind is Kind.TILE and x.rank == type.rank:
            valid = all(size in (1, to) for size, to in zip(x.shape, type.shape, strict=True))
        require(valid and x.dtype == type.dtype, "(C1) cannot broadcast {} to {}", x, type)
        return type

    @staticmethod
    def fold(x: Value, *, type: Type) -> Value | None:
        if x.type is type:
            return x
        return None if x.constant is None else alu.constant(x.constant, type)


class _AccessOp(Op):
    """The syntax of loads and stores: `%buffer[%index + offset], %value if %mask`.

    Each lists all its operands itself, because IRDL puts inherited ones last.
    """

    offset = prop_def(Int, default_value=Int(0))
    FIXED_OPERANDS: ClassVar[int]

    def print_operands(self, printer: Printer) -> Sequence[str]:
        offset = f" + {self.offset.data}" if self.offset.data else ""
        separators = [" ", "[", *[", "] * (self.FIXED_OPERANDS - 2), " if "]
        for position, operand in enumerate(self.operands):
            printer.print_string(separators[position])
            printer.print_ssa_value(operand)
            printer.print_string(f"{offset}]" if position == 1 else "")
        return ("offset",)

    @classmethod
    def parse_operands(cls, parser: Parser, properties: dict[str, Attribute]) -> list[SSAValue]:
        operands = [parse_operand(parser)]
        with parser.in_square_brackets():
            operands.append(parse_operand(parser))
            if parser.parse_optional_punctuation("+"):
                properties["offset"] = Int(parser.parse_integer(allow_boolean=False))
        for _ in range(cls.FIXED_OPERANDS - 2):
            parser.parse_punctuation(",")
            operands.append(parse_operand(parser))
        if parser.parse_optional_keyword("if"):
            operands.append(parse_operand(parser))
        return operands


def _check_access(buffer: Type, index: Type, mask: Type | None, value: Type) -> None:
    valid = buffer.kind is Kind.BUFFER and index.dtype == I32 and (not mask or mask.dtype == BOOL)
    require(valid, "(C1) expected a buffer, an i32 index and a boolean mask")
    stored, held = buffer.dtype, value.dtype
    widens = {category(stored), category(held)} <= {"i", "u"} and held.itemsize > stored.itemsize
    widens |= (stored, held) == (F16, F32)
    require(held == stored or widens, "(C2) {} cannot hold {}", buffer, value)
    controls = [index, mask or index]
    if value.kind is Kind.VECTOR:
        valid = all(type.kind is Kind.SCALAR for type in controls)
    else:
        valid = alu.joined([value, *controls], held) is value
    require(valid, "(C3) the index and the mask do not fit {}", value)


@irdl_op_definition
class LoadOp(_AccessOp):
    """Reads `buffer[index + offset]`. Where the mask is false it reads nothing and gives zero.

    A vector is read from consecutive elements. An integer narrower than the result is extended,
    as its own signedness says, and an f16 is widened.

    (C1) The operands are a buffer, an i32 index and, optionally, a boolean mask.
    (C2) The value has the buffer's element type, or is a wider integer, or is an f32 for an f16.
    (C3) The index and the mask broadcast to a tile, and are scalars for any other value.
    """

    name = "kernel.load"
    buffer = operand_def()
    index = operand_def()
    mask = opt_operand_def()
    result = result_def()
    traits = traits_def(MemoryReadEffect())
    DERIVED: ClassVar = ("type",)
    FIXED_OPERANDS: ClassVar = 2

    @staticmethod
    def infer(
        buffer: Type, index: Type, mask: Type | None = None, *, type: Type, offset: int = 0
    ) -> Type:
        _check_access(buffer, index, mask, type)
        return type


@irdl_op_definition
class StoreOp(_AccessOp):
    """Writes `buffer[index + offset]` where the mask is true. A wider integer is truncated.

    An f32 that goes into a buffer of f16 must be a number that f16 has: a target may round any
    other either way.

    With a `combine` other than `set`, the value is combined with what is there, and several
    elements may go to one place; where threads can collide, that is atomic.

    An `asynchronous` store of a tile that was just loaded may last until `await_copies`.

    (C1) to (C3) are those of `load`.
    (C4) `combine` is `set` or a combiner.
    (C5) A layout, if given, covers the value.
    """

    name = "kernel.store"
    buffer = operand_def()
    index = operand_def()
    value = operand_def()
    mask = opt_operand_def()
    combine = prop_def(Name, default_value=Name("set"))
    asynchronous = prop_def(Flag, default_value=Flag(False))
    layouts = prop_def(Layouts, default_value=Layouts(()))
    FIXED_OPERANDS: ClassVar = 3

    @staticmethod
    def infer(
        buffer: Type,
        index: Type,
        value: Type,
        mask: Type | None = None,
        *,
        combine: str = "set",
        asynchronous: bool = False,
        layouts: Sequence[Layout] = (),
        offset: int = 0,
    ) -> Sequence[Type]:
        _check_access(buffer, index, mask, value)
        require(combine in ("set", *alu.COMBINERS), "(C4) cannot combine by `{}`", combine)
        check_layouts("C5", layouts, [value])
        return ()


def check_layouts(label: str, layouts: Sequence[Layout], tiles: Sequence[Type]) -> None:
    shapes = [layout.shape for layout in layouts]
    valid = not layouts or shapes == [type.shape for type in tiles]
    require(valid, "({}) layouts of shapes {} do not cover {}", label, shapes, list(tiles))


def broadcast(x: Value, type: Type) -> Value:
    """`x` in the shape of `type`."""
    return emit(BroadcastOp, x, type=type.with_dtype(x.dtype))


def _guards(mask: Value | None) -> list[Value] | None:
    """The mask as a list of operands, or None if it is never true."""
    if mask is None or mask.constant is not None:
        return [] if mask is None or mask.constant else None
    return [mask]


def load(
    buffer: Value,
    index: Value,
    mask: Value | None = None,
    *,
    type: Type | None = None,
    dtype: DType | None = None,
    offset: int = 0,
) -> Value:
    """Without a `type`, the result is as large as the index and the mask together."""
    if type is None:
        controls = [index.type] if mask is None else [index.type, mask.type]
        type = alu.joined(controls, buffer.dtype if dtype is None else dtype)
    guards = _guards(mask)
    if guards is None:
        return alu.constant(0, type)
    return emit(LoadOp, buffer, index, *guards, type=type, offset=offset)


def store(
    buffer: Value, index: Value, value: Value, mask: Value | None = None, **params: object
) -> None:
    guards = _guards(mask)
    if guards is not None:
        emit_all(StoreOp, [buffer, index, value, *guards], (), **params)
