"""What is raised when a program cannot be differentiated as asked."""

from __future__ import annotations

from stepwell.dialects.errors import OpError


class DerivativeError(OpError, ValueError):
    """Transforms run after tracing, so the message itself names the line that made the op."""
