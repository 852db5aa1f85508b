"""Op parameters: plain Python values wrapped as xDSL attributes, with one syntax for all.

value ::= integer | `true` | `false` | name | string | `[` value, ... `]` | `{` name=value ... `}`
"""

from __future__ import annotations

import dataclasses
import typing
from typing import Any, ClassVar, TypeVar

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

T = TypeVar("T")


def print_value(printer: Printer, value: Any) -> None:
    """Prints a parameter. A dataclass leaves out the fields that have their default."""
    if isinstance(value, str):
        printer.print_identifier_or_string_literal(value)
    elif isinstance(value, tuple):
        with printer.in_square_brackets():
            printer.print_list(value, lambda item: print_value(printer, item))
    elif dataclasses.is_dataclass(value):

        def print_field(name: str) -> None:
            printer.print_string(f"{name}=")
            print_value(printer, getattr(value, name))

        names = [f.name for f in dataclasses.fields(value) if getattr(value, f.name) != f.default]
        with printer.in_braces():
            printer.print_list(names, print_field, " ")
    else:
        printer.print_string(str(value).lower())


def parse_value(parser: AttrParser, annotation: Any) -> Any:
    """Parses a parameter whose Python type is `annotation`."""
    if annotation is bool:
        return parser.parse_boolean()
    if annotation is int:
        return parser.parse_integer(allow_boolean=False)
    if annotation is str:
        return parser.parse_identifier_or_str_literal()
    if typing.get_origin(annotation) is tuple:
        item = typing.get_args(annotation)[0]
        square = parser.Delimiter.SQUARE
        return tuple(parser.parse_comma_separated_list(square, lambda: parse_value(parser, item)))
    annotations = typing.get_type_hints(annotation)
    fields = {}
    with parser.in_braces():
        while name := parser.parse_optional_keyword_in(annotations):
            parser.parse_punctuation("=")
            fields[name] = parse_value(parser, annotations[name])
    for field in dataclasses.fields(annotation):
        if field.name not in fields and field.default is dataclasses.MISSING:
            parser.raise_error(f"expected a value for `{field.name}`")
    return annotation(**fields)


class Param(Data[T]):
    """A hashable Python value of type `HOLDS`. Ops print it bare, as `name=value`."""

    HOLDS: ClassVar[Any]

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> T:
        return typing.cast(T, parse_value(parser, cls.HOLDS))

    def print_bare(self, printer: Printer) -> None:
        print_value(printer, self.data)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> T:
        with parser.in_angle_brackets():
            return cls.parse_bare(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            self.print_bare(printer)


@irdl_attr_definition
class Int(Param[int]):
    name = "tensor.int"
    HOLDS = int


@irdl_attr_definition
class Ints(Param[tuple[int, ...]]):
    name = "tensor.ints"
    HOLDS = tuple[int, ...]


@irdl_attr_definition
class Flag(Param[bool]):
    name = "tensor.flag"
    HOLDS = bool


@irdl_attr_definition
class Name(Param[str]):
    name = "tensor.name"
    HOLDS = str


@irdl_attr_definition
class Blob(Param[bytes]):
    """Little-endian element bytes. xDSL's dense attributes lose infinities and signed zeros."""

    name = "tensor.blob"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> bytes:
        start = parser.pos
        try:
            return bytes.fromhex(parser.parse_str_literal().removeprefix("0x"))
        except ValueError:
            parser.raise_error("expected a string of hexadecimal bytes", start)

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(f'"0x{self.data.hex().upper()}"')
