"""Bindings, which say what part of an axis some code handles, and the loops that make them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from stepwell.dialects import kernel, loops
from stepwell.dialects.builder import Value, current_depth
from stepwell.dialects.kernel.index import ZERO, Expr
from stepwell.dialects.kernel.layout import REGISTER, THREAD, VECTOR, Digit, Layout
from stepwell.dialects.kernel.schedule import Factors, Schedule
from stepwell.passes.schedule.domain import Domain, axes_of
from stepwell.passes.sizes import ceil_div

State: TypeAlias = Sequence[Value]


@dataclass(frozen=True)
class Division:
    """An axis, and how a schedule divides it."""

    axis: int
    extent: int
    factors: Factors
    digits: tuple[Digit, ...]
    preference: int
    """Of two axes that both have vectors, the lower keeps them."""

    @property
    def steps(self) -> int:
        return ceil_div(self.extent, self.factors.step)

    def element(self, coordinate: Expr) -> Expr:
        """The element that the loops visit at a coordinate. Only `streams` makes the two differ."""
        step, full = self.factors.step, self.extent // self.factors.step
        if self.factors.streams == 1 or not full:
            return coordinate
        piece, last = step // self.factors.streams, full * step - 1
        x, beyond = coordinate.at_most(last), (coordinate - last).at_least(0)
        return (x % step // piece * full + x // step) * piece + x % piece + beyond

    def threads_only(self) -> Division:
        """A tile of one element for each of the threads along the axis."""
        factors = Factors(subgroup=self.factors.subgroup, lane=self.factors.lane)
        digits = tuple(digit for digit in self.digits if digit.owner == THREAD)
        return replace(self, factors=factors, digits=digits)


@dataclass(frozen=True, eq=False)
class Binding:
    """One tile of an axis, which starts at `origin`."""

    division: Division
    origin: Expr
    depth: int
    """That of the outermost scope in which the origin is known."""
    within: Binding | None = field(default=None, repr=False)
    """For one of the tiles that a step unrolls: the binding of the first."""

    @property
    def step(self) -> Binding:
        return self.within or self

    @property
    def size(self) -> int:
        return self.division.factors.tile

    def coordinate(self, rank: int) -> Expr:
        return self.origin + kernel.coordinate(self.division.axis, self.size, rank)

    def slack(self, rank: int) -> Expr:
        """Non-negative for the coordinates that lie inside the axis."""
        return self.division.extent - 1 - self.coordinate(rank)


Bindings: TypeAlias = Mapping[int, Binding]
Body: TypeAlias = Callable[[Bindings, State], State]


def divide(
    extents: Sequence[int],
    axes: Sequence[Factors],
    minor: Sequence[int],
    together: Collection[Collection[int]],
) -> tuple[list[Division], int]:
    """Numbers the threads along each axis, and counts them.

    Two axes can share threads unless some value varies along both, as the sets in `together` do.
    """
    order = list(dict.fromkeys([*minor, *reversed(range(len(extents)))]))
    spans: list[tuple[int, int]] = []

    def claim(axis: int, size: int) -> Digit:
        beside = {other for group in together if axis in group for other in group} | {axis}
        stride = max((end for other, end in spans if other in beside), default=1)
        if size > 1:
            spans.append((axis, stride * size))
        return Digit(THREAD, size, stride)

    lanes = {axis: claim(axis, axes[axis].lane) for axis in order}
    subgroups = {axis: claim(axis, axes[axis].subgroup) for axis in order}
    divisions = []
    for axis, (extent, factors) in enumerate(zip(extents, axes, strict=True)):
        registers, vector = Digit(REGISTER, factors.register), Digit(VECTOR, factors.vector)
        digits = tuple(d for d in (subgroups[axis], registers, lanes[axis], vector) if d.size > 1)
        divisions.append(Division(axis, extent, factors, digits, order.index(axis)))
    return divisions, max((end for _, end in spans), default=1)


def divide_domain(domain: Domain, schedule: Schedule) -> tuple[list[Division], int]:
    """As `divide`, for a whole kernel."""
    if schedule.instruction in ("mma", "wgmma"):
        rows = [axis for axis, factors in enumerate(schedule.axes) if factors.lane == 8]
        together = {(axis, *rows) for axis in range(len(domain.extents))}
    else:
        together = {axes_of(value) for op in domain.ops for value in op.results}
        together |= {(*product.lhs.axes, *product.rhs.axes) for product in domain.products}
        together = {(*axes, *domain.parallel) for axes in together}
    return divide(domain.extents, schedule.axes, schedule.minor, together)


def layout(divisions: Iterable[Division], rank: int) -> Layout:
    """The layout of a tile that varies along these axes."""
    axes: list[tuple[Digit, ...]] = [()] * rank
    has_vector = False
    for division in sorted(divisions, key=lambda division: division.preference):
        digits = division.digits
        if division.factors.vector > 1 and has_vector:
            digits = (*digits[:-1], Digit(REGISTER, division.factors.vector))
        has_vector |= division.factors.vector > 1
        axes[division.axis] = digits
    return Layout(tuple(axes))


def as_matrix_factor(layout: Layout, contracted: Collection[int]) -> Layout:
    """A matrix instruction wants the columns of its right factor held as it holds rows."""
    axes = [
        (*digits[:-2], Digit(THREAD, 8, 4)) if digits and digits[-1].size == 2 else digits
        for digits in layout.axes
    ]
    for axis in contracted:
        axes[axis] = (*layout.axes[axis][:-1], Digit(VECTOR, 2))
    return Layout(tuple(axes))


def walk(
    division: Division,
    start: Expr,
    stop: Expr,
    state: State,
    body: Callable[[Binding, State], State],
    base: Expr = ZERO,
    depth: int | None = None,
) -> State:
    """Runs `body` for the steps from `start` to `stop`, counted from the coordinate `base`."""
    step = division.factors.step
    full = division.extent // step
    if division.factors.peel and base == ZERO and stop.high > full > 0:
        state = _loop(division, start, stop.at_most(full), state, body, base, depth)
        start, depth = Expr(full), None
    return _loop(division, start, stop, state, body, base, depth)


def _loop(
    division: Division,
    start: Expr,
    stop: Expr,
    state: State,
    body: Callable[[Binding, State], State],
    base: Expr,
    depth: int | None,
) -> State:
    step = division.factors.step
    if stop - start == Expr(1):
        depth = current_depth() if depth is None else depth
        return body(Binding(division, base + start * step, depth), state)

    def iteration(counter: Value, *state: Value) -> State:
        origin = base + kernel.variable(counter, start.low, stop.high - 1) * step
        return body(Binding(division, origin, current_depth()), state)

    return loops.for_(kernel.index_value(start), kernel.index_value(stop), state, iteration)


def unrolled(step: Binding) -> list[Binding]:
    """The tiles of one step, but for those that lie wholly past the end."""
    division = step.division
    origins = (step.origin + i * step.size for i in range(1, division.factors.unroll))
    later = [origin for origin in origins if origin.low < division.extent]
    return [step, *(replace(step, origin=origin, within=step) for origin in later)]
