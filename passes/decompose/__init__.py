"""Rewrites the large `tensor` ops into the few that fusion and code generation know."""

from stepwell.passes.decompose.sweep import Decompose

__all__ = ["Decompose"]
