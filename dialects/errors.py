"""Errors that point at an op."""

from __future__ import annotations

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation
from xdsl.utils.exceptions import DiagnosticException


def describe_location(op: Operation) -> str:
    """`file:line:column`, of the op or of the nearest op around it that has one."""
    if isinstance(place := op.location, FileLineColLoc):
        return f"{place.filename.data}:{place.line.data}:{place.column.data}"
    parent = op.parent_op()
    return "<unknown>" if parent is None else describe_location(parent)


class OpError(DiagnosticException):
    """Something is wrong with one op."""

    def __init__(self, op: Operation, message: str) -> None:
        self.op, self.message = op, f"{op.name}: {message}"
        super().__init__(f"{describe_location(op)}: {self.message}")
