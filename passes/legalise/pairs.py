"""What both kinds of pair have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from stepwell.dialects import alu
from stepwell.dialects.builder import Operand, Value


@dataclass(frozen=True, eq=False)
class Pair:
    """A tensor as two of half its width, in the order in which they lie in memory."""

    first: Value
    second: Value

    def __iter__(self) -> Iterator[Value]:
        return iter((self.first, self.second))

    def map(self, function: Callable[..., Value], *others: Self) -> Self:
        """Applies `function` to the first halves, and to the second."""
        return type(self)(*map(function, self, *others))

    def where(self, condition: Value, otherwise: Self) -> Self:
        return self.map(lambda x, y: alu.select(condition, x, y), otherwise)

    def like(self, first: Operand, second: Operand) -> Self:
        """A pair of this kind and shape, of values or numbers."""
        halves = (first, second)
        return type(self)(
            *(x if isinstance(x, Value) else alu.constant_like(x, self.first) for x in halves)
        )

    def equals(self, other: Self) -> Value:
        return alu.eq(self.first, other.first) & alu.eq(self.second, other.second)
