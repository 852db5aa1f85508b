"""Fusion groups: an iteration domain, and the elements of each tensor that a point needs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self, TypeAlias

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import tensor
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import LIMIT, Apply, Expr, Var
from stepwell.dialects.types import Shape, type_of

Index: TypeAlias = tuple[Expr, ...]

memoised = lru_cache(512)
"""For functions of a group's expressions, which recur in every layer of a model. That is sound
since their variables are equal only if their ranges are, and refer to nothing."""


class Axis(Var):
    """An axis of a domain. A group's other variables are its unknowns."""

    def __new__(cls, number: int, low: int, high: int) -> Self:
        return tuple.__new__(cls, ("", number, high))


@dataclass(eq=False, slots=True)
class Use:
    """A group's need for `value[index]` wherever all of `guards` are non-negative."""

    group: Group
    value: SSAValue
    index: Index
    guards: tuple[Expr, ...] = ()
    is_factor: bool = False
    """Whether it feeds a contraction, which reads each element many times."""
    operands: list[Use] | None = None
    """What the group computes the element from; None if the group loads it."""
    choices: list[tuple[Expr, ...]] = field(default_factory=list)
    """For padding and concatenation: the conditions under which each operand is the result."""
    reduced: Expr | None = None
    """For a reduction or a contraction: the position among the elements that it combines."""
    twin: Use | None = None
    """An equal use that stands for this one."""

    @property
    def position(self) -> Expr:
        return self.group.resolve(flatten(self.index, type_of(self.value).shape))


@dataclass(frozen=True, eq=False)
class _Splits:
    """Each axis that has been split, in terms of the present ones."""

    parts: dict[Var, Expr]


_UNSPLIT = _Splits({})


@dataclass(eq=False)
class Group:
    """The ops of one kernel, or (with `opaque`) one op that the host program runs itself.

    The domain starts as a single axis over the elements of a result. Axes are split when an
    index calls for it, and each reduction adds an axis or claims some that exist.
    """

    opaque: Operation | None = None
    axes: list[Var] = field(default_factory=list)
    inner: set[Var] = field(default_factory=set)
    """The axes that one block covers whole: above all, those that are reduced."""
    stream: Expr | None = None
    """In attention, the position along the scores that are summed over."""
    stores: list[Use] = field(default_factory=list)
    reductions: list[Use] = field(default_factory=list)
    contractions: list[Use] = field(default_factory=list)
    scatter: Use | None = None
    """The store that is a scatter. Its index runs over the updates."""
    buffers: dict[SSAValue, int] = field(default_factory=dict)
    """The bindings taken by each tensor that the group stores, loads, or has yet to decide on."""
    size: int = 0
    """How many ops it computes."""
    consumers: set[Group] = field(default_factory=set)
    rank: int = 0
    """Its place in an order in which every group precedes its producers."""
    time: int = 0
    """Where in the traced program its main work stood."""
    unknowns: dict[Var, Use] = field(default_factory=dict)
    """What gives each of the variables that are known only at run time."""
    _splits: _Splits = _UNSPLIT
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    @property
    def parallel(self) -> set[Var]:
        return set(self.axes) - self.inner

    @property
    def update(self) -> tensor.ScatterOp | None:
        op = self.scatter.value.owner if self.scatter else None
        return op if isinstance(op, tensor.ScatterOp) else None

    def signature(self) -> object:
        """The domain, in a form that is equal for two groups that were built alike."""
        axes = tuple((axis, axis in self.inner) for axis in self.axes)
        products = tuple(use.index for use in self.contractions)
        return axes, tuple(self._splits.parts.items()), self.stream, products

    def new_axis(self, extent: int, *, is_inner: bool = False) -> Expr:
        if extent == 1:
            return indices.ZERO
        expr = _axis(next(self._numbers), extent)
        self.axes += expr.variables
        if is_inner:
            self.inner |= expr.variables
        return expr

    def new_index(self, shape: Shape) -> Index:
        return unflatten(self.new_axis(math.prod(shape)), shape)

    def unknown(self, source: Use) -> Expr:
        """The i32 that `source` gives at run time."""
        var = Var(next(self._numbers), -LIMIT, LIMIT - 1)
        self.unknowns[var] = source
        return indices.of(var)

    def resolve(self, expr: Expr) -> Expr:
        """An expression in terms of the present axes."""
        return expr if self._splits is _UNSPLIT else _resolved(expr, self._splits)

    def resolve_all(self, exprs: Index) -> Index:
        return exprs if self._splits is _UNSPLIT else tuple(map(self.resolve, exprs))

    def refine(self, exprs: Iterable[Expr], *, smallest: int = 2) -> list[Expr]:
        """Splits axes until these expressions divide none. No minor axis is below `smallest`."""
        exprs = [self.resolve(expr) for expr in exprs]
        while cut := next((c for e in exprs for c in _cuts(e) if c[1] >= smallest), None):
            self._split(*cut)
            exprs = [self.resolve(expr) for expr in exprs]
        return exprs

    def _split(self, axis: Var, minor: int) -> None:
        halves = [Axis(next(self._numbers), 0, n - 1) for n in (extent(axis) // minor, minor)]
        place = self.axes.index(axis)
        self.axes[place : place + 1] = halves
        if axis in self.inner:
            self.inner = self.inner - {axis} | set(halves)
        self._splits = _split(self._splits, axis, *halves)

    def spanned(self, exprs: Iterable[Expr]) -> set[Var]:
        """The axes along which any of these expressions varies."""
        axes: set[Var] = set()
        for expr in exprs:
            axes |= self.resolve(expr).variables
        for var in axes.intersection(self.unknowns) if self.unknowns else ():
            axes = axes - {var} | self.spanned(self.unknowns[var].index)
        return axes

    def flat(self, axes: Iterable[Var]) -> Expr:
        """The row-major position along some of the axes."""
        ordered = sorted(axes, key=self.axes.index)
        return indices.flatten([*map(indices.of, ordered)], [*map(extent, ordered)])


flatten, unflatten = memoised(indices.flatten), memoised(indices.unflatten)


@memoised
def _axis(number: int, extent: int) -> Expr:
    return indices.of(Axis(number, 0, extent - 1))


@memoised
def _split(splits: _Splits, axis: Var, major: Var, minor: Var) -> _Splits:
    split = {axis: indices.of(major) * extent(minor) + indices.of(minor)}
    return _Splits({old: new.substitute(split) for old, new in splits.parts.items()} | split)


@memoised
def _resolved(expr: Expr, splits: _Splits) -> Expr:
    return expr.substitute(splits.parts)


def extent(axis: Var) -> int:
    return axis.high + 1


def volume(axes: Iterable[Var]) -> int:
    return math.prod(map(extent, axes))


def _cuts(expr: Expr) -> Iterator[tuple[Var, int]]:
    """Each axis that the expression divides evenly, with the divisor."""
    for atom, _ in expr.terms:
        if not isinstance(atom, Apply):
            continue
        yield from _cuts(atom.inner)
        for var, weight in atom.inner.terms if atom.operator in ("floordiv", "mod") else ():
            minor, rest = divmod(atom.constant, abs(weight))
            if (
                isinstance(var, Axis)
                and not rest
                and 1 < minor <= var.high
                and extent(var) % minor == 0
            ):
                yield var, minor


@memoised
def is_injective(position: Expr) -> bool:
    """Whether an expression is linear in the axes, and gives each point a value of its own."""
    reach = 0
    for atom, weight in sorted(position.terms, key=lambda term: abs(term[1])):
        if not isinstance(atom, Axis) or abs(weight) <= reach:
            return False
        reach += abs(weight) * atom.high
    return True


def distinct(uses: Sequence[Use]) -> list[Use]:
    """One of each set of equal uses. The others become its twins."""
    if len(uses) < 2:
        return list(uses)
    firsts: dict[object, Use] = {}
    for use in uses:
        key = (use.group, *use.group.resolve_all(use.index + use.guards))
        first = firsts.setdefault(key, use)
        if first is not use:
            use.twin = first
            first.is_factor |= use.is_factor
    return list(firsts.values())
