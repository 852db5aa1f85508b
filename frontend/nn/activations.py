"""Elementwise activation functions."""

from __future__ import annotations

from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.numpy import where

__all__ = ["relu"]


@operation
def relu(x: Array) -> Array:
    """`max(x, 0)`. Its derivative at zero is zero, and NaN stays NaN."""
    return where(x <= 0, 0, x)
