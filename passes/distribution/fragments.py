"""Fragments: the part of a tile that one thread holds."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from stepwell.dialects import kernel
from stepwell.dialects.builder import Value
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import Expr
from stepwell.dialects.kernel.layout import THREAD, Digit, Layout
from stepwell.dialects.types import Kind, vector

Place: TypeAlias = tuple[int, ...]
"""An element of a fragment: along each axis, its number among those that the thread holds."""


@lru_cache(1024)
def places(layout: Layout) -> list[Place]:
    """The first element of each register."""
    steps = [layout.lanes if axis == layout.vector_axis else 1 for axis in range(len(layout.axes))]
    return list(itertools.product(*map(range, itertools.repeat(0), layout.held, steps)))


def lanes_from(layout: Layout, place: Place) -> list[Place]:
    """The elements of the register that starts at `place`."""
    if (axis := layout.vector_axis) is None:
        return [place]
    return [(*place[:axis], place[axis] + i, *place[axis + 1 :]) for i in range(layout.lanes)]


@dataclass
class Fragment:
    """A register is a scalar where all its lanes are equal."""

    layout: Layout
    registers: dict[Place, Value]

    @staticmethod
    def of(layout: Layout, register: Callable[[Place], Value]) -> Fragment:
        return Fragment(layout, {place: register(place) for place in places(layout)})

    def element(self, place: Place) -> Value:
        place, axis = self._own(place), self.layout.vector_axis
        if axis is None:
            return self.registers[place]
        lane = place[axis] % self.layout.lanes
        first = (*place[:axis], place[axis] - lane, *place[axis + 1 :])
        return kernel.extract(self.registers[first], lane)

    def register(self, layout: Layout, place: Place) -> Value:
        """A register of a layout that broadcasts this one, or only packs its elements otherwise."""
        own, axis = self.layout, layout.vector_axis
        if axis is None or not own.axes or own.held[axis] == 1:
            return self.element(place)
        if axis == own.vector_axis and layout.lanes == own.lanes:
            return self.registers[self._own(place)]
        return kernel.pack([self.element(each) for each in lanes_from(layout, place)])

    def _own(self, place: Place) -> Place:
        if place in self.registers:
            return place
        return tuple(map(operator.mod, place, self.layout.held))


def widen(x: Value, lanes: int) -> Value:
    """A register with all its lanes spelt out."""
    is_whole = lanes == 1 or x.type.kind is Kind.VECTOR
    return x if is_whole else kernel.broadcast(x, vector(lanes, x.dtype))


def alike(operands: Sequence[Value]) -> Sequence[Value]:
    """Registers as all scalars, or as all vectors."""
    sizes = [x.type.size for x in operands]
    lanes = max(sizes)
    return operands if lanes == min(sizes) else [widen(x, lanes) for x in operands]


def thread_digit(thread: Expr, digit: Digit) -> Expr:
    return thread // digit.stride % digit.size


def coordinate(digits: Sequence[Digit], thread: Expr, held: Expr) -> Expr:
    """Where along an axis a thread's element number `held` lies."""
    own = [digit.size for digit in digits if digit.owner != THREAD]
    parts = iter(indices.unflatten(held, own) if math.prod(own) > 1 else ())
    index = [thread_digit(thread, d) if d.owner == THREAD else next(parts) for d in digits]
    return indices.flatten(index, [digit.size for digit in digits])
