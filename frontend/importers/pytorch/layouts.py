"""The sizes and strides that PyTorch declares for a graph's tensors, at one call's sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx import Node

from stepwell.dialects.types import Shape

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def of(x: torch.Tensor) -> Layout:
        return Layout(tuple(x.shape), x.stride(), x.storage_offset())  # type: ignore[arg-type]

    @property
    def span(self) -> int:
        """How many elements lie from the first to the last."""
        reaches = ((size - 1) * stride for size, stride in zip(*self[:2], strict=True))
        return 0 if 0 in self.shape else 1 + sum(reaches)

    @property
    def order(self) -> list[int]:
        """The axes, from the slowest to the fastest."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    def packed(self) -> Layout:
        """The layout with this order of axes, and without gaps or repeats."""
        order, strides = self.order, [0] * len(self.shape)
        for position, axis in enumerate(order):
            strides[axis] = math.prod(self.shape[inner] for inner in order[position + 1 :])
        return Layout(self.shape, tuple(strides))

    def steps_like(self, other: Layout) -> bool:
        along = zip(self.shape, self.strides, other.strides, strict=True)
        return all(size <= 1 or ours == theirs for size, ours, theirs in along)

    @property
    def is_packed(self) -> bool:
        return not self.offset and (0 in self.shape or self.steps_like(self.packed()))


def declared(node: Node) -> Any:
    """A tensor without elements, a number, or a list of those. Sizes may be symbolic."""
    return node.meta.get("val")


class Sizes:
    """The values of a graph's symbols, as its inputs show them."""

    def __init__(self, placeholders: Sequence[Node], inputs: Sequence[Any]) -> None:
        pairs: list[tuple[Any, Any]] = []
        for x, given in zip(map(declared, placeholders), inputs, strict=True):
            if isinstance(x, torch.Tensor):
                pairs += zip(_numbers(Layout.of(x)), _numbers(Layout.of(given)), strict=True)
            else:
                pairs.append((x, given))
        equations = [(x.node.expr, sympy.sympify(n)) for x, n in pairs if isinstance(x, SYMBOLIC)]
        self.values = {x: n for x, n in reversed(equations) if x.is_Symbol}
        for x, n in equations:  # A size that is known to be even is `2 * s`, with a new `s`.
            if len((rest := x.xreplace(self.values)).free_symbols) == 1:
                self.values |= sympy.solve(rest - n, dict=True)[0]

    def number(self, x: Any) -> Any:
        return x.node.pytype(x.node.expr.xreplace(self.values)) if isinstance(x, SYMBOLIC) else x

    def shape(self, sizes: Sequence[Any]) -> Shape:
        return tuple(map(self.number, sizes))

    def layout(self, x: torch.Tensor) -> Layout:
        return Layout(self.shape(x.shape), self.shape(x.stride()), self.number(x.storage_offset()))


def _numbers(layout: Layout) -> Shape:
    return (*layout.shape, *layout.strides, layout.offset)
