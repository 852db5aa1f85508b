"""What the tables of rules share.

A rule is keyed by an op's name, with its overload if that matters. It takes a `Call`, and then the
op's arguments except those that only say what the result is, such as `dtype` and `device`. Its
results are converted to the types that PyTorch declared.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stepwell.dialects.types import DType, Shape
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import accumulator
from stepwell.frontend.promotion import convert
from stepwell.frontend.tracing import from_host

Rule: TypeAlias = Callable[..., Any]


class Call(NamedTuple):
    shape: Shape
    """That of the first result."""
    dtype: DType
    new_key: Callable[[], Array]
    """Gives a fresh key for random numbers."""

    def cast(self, x: Any) -> Array:
        """An array or a number in the result's type."""
        return cast(x, self.dtype)

    def widen(self, x: Any) -> Array:
        """An array or a number in the type that PyTorch computes the result in."""
        return cast(x, accumulator(self.dtype))


def cast(x: Any, dtype: DType) -> Array:
    """Integers wrap, be they arrays or numbers."""
    if isinstance(x, Array):
        return convert(x, dtype)
    with np.errstate(over="ignore"):
        return from_host(np.asarray(x).astype(dtype))


def plain(function: Callable[..., Any]) -> Rule:
    """The rule for an op whose arguments are those of `function`."""
    return lambda call, *arguments, **options: function(*arguments, **options)
