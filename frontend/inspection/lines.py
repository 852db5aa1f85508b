"""Ops as their authors know them: by name, by type, and by the line that made them."""

from __future__ import annotations

import linecache
from collections.abc import Iterable
from typing import NamedTuple

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu
from stepwell.dialects.types import type_of


class Line(NamedTuple):
    file: str
    number: int

    @staticmethod
    def of(op: Operation) -> Line | None:
        place = op.location
        if not isinstance(place, FileLineColLoc):
            return None
        return Line(place.filename.data, place.line.data)

    @property
    def text(self) -> str:
        """Empty if the file cannot be read."""
        return linecache.getline(self.file, self.number).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def describe_types(values: Iterable[SSAValue]) -> str:
    return ", ".join(f"{type.dtype}{list(type.shape)}" for type in map(type_of, values))


def describe(op: Operation) -> str:
    """Such as `alu.log(float32[3]) -> float32[3]`."""
    inputs = op.value.data if isinstance(op, alu.ConstantOp) else describe_types(op.operands)
    return f"{op.name}({inputs}) -> {describe_types(op.results) or '()'}"
