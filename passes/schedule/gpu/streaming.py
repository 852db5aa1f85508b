"""Schedules for a GPU's work that is bound by memory."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepwell.dialects.kernel.schedule import Factors, Schedule
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain
from stepwell.passes.schedule.gpu.blocks import can_hold
from stepwell.passes.sizes import ceil_div, power_above, power_below

_THREADS = 256
_ROW_REGISTERS = 32
"""The most elements of a row that a thread holds."""


def propose(domain: Domain, target: Capabilities) -> Iterator[Schedule]:
    if not domain.extents:
        yield Schedule()
        return
    plan = _Plan(domain, target)
    limit = min(_THREADS, target.max_threads)
    if not domain.reduced:
        share = plan.results // target.processors
        # Where alignment forbids vectors, several loads must still be under way at once.
        held = 4 // plan.axes[plan.inner].vector if share > 16 * limit else 1
        yield plan.elementwise(min(limit, max(power_below(share), 64)), max(held, 1))
        yield from (plan.elementwise(limit, n) for n in (1, 2, 4, 8) if n != held)
        return
    first = plan.along_rows() if plan.inner in domain.reduced else plan.down_columns()
    yield plan.reducing(*first)
    for threads in (256, 512, 128, 1024):
        for team in (2**n for n in range(threads.bit_length())):
            is_near = max(team / first[0], first[0] / team) <= 4 and (team, threads) != first
            if is_near and threads <= target.max_threads and team < 2 * plan.length:
                yield plan.reducing(team, threads)


class _Plan:
    def __init__(self, domain: Domain, target: Capabilities) -> None:
        self.domain, self.target, self.minor = domain, target, domain.by_contiguity()
        self.inner = self.minor[0]
        self.axes = [Factors()] * len(domain.extents)
        self.axes[self.inner] = Factors(vector=widest_vector(domain, self.inner))
        share_operands(domain, self.axes, self.inner)
        self.parallel = [axis for axis in self.minor if axis in domain.parallel]
        self.groups = {op.axes.data for op in domain.reductions}
        self.itemsize = max(domain.accesses, key=lambda x: domain.size(x.axes)).itemsize
        """That of the largest array."""
        self.results = self.tiles(self.parallel)
        self.length = max(map(self.tiles, self.groups), default=1)

    def tiles(self, among: Sequence[int]) -> int:
        return math.prod(ceil_div(self.domain.extents[a], self.axes[a].tile) for a in among)

    def elementwise(self, threads: int, registers: int = 1) -> Schedule:
        domain, axes, inner, parallel = self.domain, self.axes.copy(), self.inner, self.parallel
        if (across := _transposed_axis(domain, inner)) is not None:
            axes[across] = Factors(register=4)
            threads //= spread(domain, axes, [inner], 32 // axes[inner].vector)
            parallel = [across, *(axis for axis in parallel if axis not in (inner, across))]
        elif registers <= self.tiles([inner]):
            axes[inner] = replace(axes[inner], register=registers)
        spread(domain, axes, parallel, threads)
        return Schedule(tuple(axes), minor=tuple(self.minor))

    def shortage(self, threads: int) -> int:
        """How many threads each result needs, for each processor to have this many."""
        return power_above(ceil_div(threads * self.target.processors, self.results))

    def along_rows(self) -> tuple[int, int]:
        """The threads that share a result, and those of a block."""
        held = _ROW_REGISTERS // 2 // min(self.axes[self.inner].vector, 4)
        busy = min(power_above(self.length), max(self.shortage(2 * _THREADS), 8))
        team = max(power_above(ceil_div(self.length, held)), busy)
        most = _THREADS if self.length <= 2 * held * _THREADS else self.target.max_threads
        team = min(team, most, self.target.max_threads)
        return team, max(min(_THREADS, self.target.max_threads) // 2, team)

    def down_columns(self) -> tuple[int, int]:
        threads, shortage = min(_THREADS, self.target.max_threads), self.shortage(8 * _THREADS)
        vector = self.axes[self.inner].vector
        beside = 32 if self.results >= 48 * self.target.processors else 32 // vector
        if self.domain.products and vector > 1 and beside < 32:
            # Whole lines of the cache, unless sectors are needed to occupy half the processors.
            line = 128 // (vector * self.itemsize)
            beside = max(min(line, power_below(2 * self.results // self.target.processors)), 2)
        elif shortage > 4 * threads and vector > 1:
            beside, is_long = beside // 2, self.length >= 2 * threads
            threads = min(threads << is_long, self.target.max_threads)
        beside = min(beside, power_above(self.tiles([self.inner])))
        # A thread does a short sum alone, since it has all the loads under way at once.
        return min(shortage, threads // beside, power_below(self.length // 4)), threads

    def reducing(self, team: int, threads: int) -> Schedule:
        domain, axes = self.domain, self.axes.copy()
        for group in self.groups:
            ordered = [axis for axis in self.minor if axis in group]
            spread(domain, axes, ordered, team)
            _loop_or_hold(domain, axes, ordered[0], len(group) == 1)
        spread(domain, axes, self.parallel, threads // team)
        # The end of an array that a row-wise kernel has just been through is still in the cache.
        is_backwards = self.inner in domain.parallel
        waves = ceil_div(self.results * team, threads * self.target.processors)
        resident = 2 if waves <= 2 and threads <= 512 else 0
        if len(domain.reduced) == 1 and domain.products:
            (axis,) = domain.reduced
            steps = ceil_div(domain.extents[axis], axes[axis].tile)
            nbytes = steps * self.axes[self.inner].vector * self.itemsize
            if axes[axis].peel and can_hold(nbytes, waves * threads):
                has_passes = len(domain.reductions) > len(domain.products)
                held = Factors(register=steps, lane=axes[axis].lane, vector=axes[axis].vector)
                axes[axis] = held if has_passes else replace(axes[axis], unroll=steps)
                resident = 2 if can_hold(nbytes, 2 * threads) else waves
        minor = self.minor
        if len(self.groups) > 1:
            # Reductions along different axes share a team only if no other axis comes between.
            first = min(map(minor.index, domain.reduced))
            minor = minor[:first] + sorted(minor[first:], key=domain.parallel.__contains__)
        return Schedule(tuple(axes), minor=tuple(minor), resident=resident, backwards=is_backwards)


def widest_vector(domain: Domain, axis: int) -> int:
    """The widest vector that the largest accesses along an axis allow."""
    largest = max(domain.size(access.axes) for access in domain.accesses)
    large = [x for x in domain.accesses if domain.size(x.axes) == largest and axis in x.axes]
    is_narrow = all(x.itemsize < 4 for x in large) and domain.widest(axis) <= 4 and largest >= 2**16
    for width in (8, 4, 2):
        fits = domain.extents[axis] % width == 0 and (
            is_narrow or width * domain.widest(axis) <= 16
        )
        if fits and any(x.is_contiguous(axis, width, aligned=True) for x in large):
            return width if axis not in domain.colliding else 1
    return 1


def share_operands(domain: Domain, axes: list[Factors], inner: int) -> None:
    """Gives each thread several results of a product, so that it loads less for each."""
    for product in domain.products[:1]:
        sides = [axis for axis in (product.row, product.column) if axis is not None]
        if len(sides) == 2 and (short := min(sides, key=domain.extents.__getitem__)) != inner:
            axes[short] = Factors(register=min(domain.extents[short], 4))


def _transposed_axis(domain: Domain, inner: int) -> int | None:
    largest = max(domain.size(access.axes) for access in domain.accesses)
    for access in domain.accesses:
        if domain.size(access.axes) == largest and abs(access.stride(inner) or 0) > 4:
            return next((axis for axis in access.axes if access.stride(axis) == 1), None)
    return None


def spread(domain: Domain, axes: list[Factors], among: Sequence[int], threads: int) -> int:
    """Deals out up to `threads` threads, to the first axes first. Returns how many it dealt."""
    dealt = 1
    for axis in among:
        steps = ceil_div(domain.extents[axis], axes[axis].tile)
        lanes = min(power_above(steps), threads // dealt)
        # Fewer lanes that divide the axis beat more that idle, if other axes can take the rest.
        if axis != among[-1] and 32 <= steps & -steps < lanes:
            lanes = steps & -steps
        axes[axis] = replace(axes[axis], lane=lanes)
        dealt *= lanes
    return dealt


def _loop_or_hold(domain: Domain, axes: list[Factors], axis: int, is_alone: bool) -> None:
    """Keeps a short row in registers for all its passes, and unrolls the loop over a long one."""
    steps = ceil_div(domain.extents[axis], axes[axis].tile)
    earlier = domain.cone(x for op in domain.reductions for x in op.operands)
    has_passes = not set(earlier).isdisjoint(domain.reductions) or any(
        access.is_store and axis in access.axes for access in domain.accesses
    )
    loads = sum(axis in access.axes for access in domain.accesses)
    held, lanes = steps * axes[axis].vector, max(factors.vector for factors in axes)
    if (
        is_alone
        and has_passes
        and held <= _ROW_REGISTERS
        and steps * lanes * loads <= 6 * _ROW_REGISTERS
    ):
        axes[axis] = replace(axes[axis], register=steps)
    else:
        unroll = 8 if len(domain.arithmetic) < 16 and loads < 4 else 2 if loads > 6 else 4
        axes[axis] = replace(axes[axis], unroll=min(steps, unroll), peel=True)
