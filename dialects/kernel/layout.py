"""Layouts: which thread holds each element of a tile, and in which register.

A coordinate along an axis is written in mixed radix, and each digit has an owner: a digit of the
thread's number, a register, or the lane of a vector. `[r2, t16 by 8, v4]` reads: 2 registers, in
each of 16 threads whose numbers are 8 apart, each holding a vector of 4. That is 128 elements.

The accumulator of an m16n8 `mma.sync` is `[[r2, t8 by 4], [t4 by 1, v2]]`, and its m16k16 left
operand is `[[r2, t8 by 4], [r2, t4 by 1, v2]]`. Two accumulators side by side thus form one left
operand, which is what lets attention chain its two contractions in registers.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from stepwell.dialects.params import Param
from stepwell.dialects.types import Shape

REGISTER, THREAD, VECTOR = "r", "t", "v"


class Digit(NamedTuple):
    owner: str
    size: int
    stride: int = 0
    """For a thread digit: it is `thread // stride % size`."""

    def __str__(self) -> str:
        return f"{self.owner}{self.size}" + (f" by {self.stride}" if self.owner == THREAD else "")


@dataclass(frozen=True)
class Layout:
    """For each axis, its digits, most significant first. At most one, a last one, is a vector."""

    axes: tuple[tuple[Digit, ...], ...] = ()

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self.axes)

    def _extents(self, owners: str) -> Shape:
        return tuple(math.prod(d.size for d in axis if d.owner in owners) for axis in self.axes)

    @cached_property
    def shape(self) -> Shape:
        return self._extents(REGISTER + THREAD + VECTOR)

    @cached_property
    def registers(self) -> Shape:
        """How many registers a thread holds along each axis."""
        return self._extents(REGISTER)

    @cached_property
    def held(self) -> Shape:
        """How many elements a thread holds along each axis."""
        return self._extents(REGISTER + VECTOR)

    @cached_property
    def lanes(self) -> int:
        return math.prod(self._extents(VECTOR))

    @cached_property
    def vector_axis(self) -> int | None:
        return next((axis for axis, n in enumerate(self._extents(VECTOR)) if n > 1), None)

    @cached_property
    def thread_digits(self) -> list[Digit]:
        return [digit for axis in self.axes for digit in axis if digit.owner == THREAD]

    def restrict(self, shape: Shape) -> Layout:
        """The layout of a tile that has size 1 along some of this one's axes."""
        return Layout(tuple(d if n > 1 else () for d, n in zip(self.axes, shape, strict=True)))

    def __str__(self) -> str:
        axes = (f"[{', '.join(map(str, digits))}]" for digits in self.axes)
        return f"[{', '.join(axes)}]"


def _parse_layout(parser: AttrParser) -> Layout:
    def parse_digit() -> Digit:
        start, word = parser.pos, parser.parse_identifier()
        owner, size = word[0], word[1:]
        if owner not in (REGISTER, THREAD, VECTOR) or not size.isdecimal() or int(size) < 1:
            parser.raise_error("expected a digit such as `r2`, `t16 by 8` or `v4`", start)
        if owner != THREAD:
            return Digit(owner, int(size))
        parser.parse_keyword("by")
        return Digit(owner, int(size), parser.parse_integer(False, allow_negative=False))

    def parse_axis() -> tuple[Digit, ...]:
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_digit))

    return Layout(tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_axis)))


@irdl_attr_definition
class Layouts(Param[tuple[Layout, ...]]):
    """The layouts that an op gives to its tiles. There are none before tiling."""

    name = "kernel.layouts"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> tuple[Layout, ...]:
        parentheses = parser.Delimiter.PAREN
        return tuple(parser.parse_comma_separated_list(parentheses, lambda: _parse_layout(parser)))

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(f"({', '.join(map(str, self.data))})")
