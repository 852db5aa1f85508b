"""What is raised when a program cannot be differentiated as asked."""

from __future__ import annotations

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation
from xdsl.utils.exceptions import DiagnosticException


class DerivativeError(DiagnosticException, ValueError):
    """Transforms run after tracing, so the message itself names the line that made the op."""

    def __init__(self, op: Operation, message: str) -> None:
        if isinstance(op.location, FileLineColLoc):
            message += f"\n  at {op.location.filename.data}:{op.location.line.data}"
        super().__init__(message)
