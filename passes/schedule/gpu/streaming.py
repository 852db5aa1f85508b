"""Schedules for a GPU's work that is bound by memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepwell.dialects.kernel.schedule import Factors, Schedule
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain
from stepwell.passes.schedule.sizes import ceil_div, power_above, power_below

_THREADS = 256
_ROW_REGISTERS = 32
"""The most elements of a row that a thread holds."""


def propose(domain: Domain, target: Capabilities) -> Iterator[Schedule]:
    yield _streaming(domain, target)


def _streaming(domain: Domain, target: Capabilities) -> Schedule:
    """Work that is bound by memory: elementwise ops, reductions, and products with a short side."""
    minor = domain.by_contiguity()
    axes = [Factors()] * len(domain.extents)
    if not minor:
        return Schedule()
    inner = minor[0]
    axes[inner] = Factors(vector=_vector(domain, inner))
    threads = min(_THREADS, target.max_threads)
    parallel = [axis for axis in minor if axis in domain.parallel]
    _share_operands(domain, axes, inner)

    def tiles(among: Sequence[int]) -> int:
        count = 1
        for axis in among:
            count *= ceil_div(domain.extents[axis], axes[axis].tile)
        return count

    if not domain.reduced:
        threads = min(threads, max(power_below(tiles(parallel) // target.processors), 64))
        across = _transposed_axis(domain, inner)
        if across is not None:
            axes[across] = Factors(register=4)
            threads //= _spread(domain, axes, [inner], 32 // axes[inner].vector)
            parallel = [across, *(axis for axis in parallel if axis not in (inner, across))]
        _spread(domain, axes, parallel, threads)
        return Schedule(tuple(axes), minor=tuple(minor))

    groups = {op.axes.data for op in domain.reductions}
    length = max(map(tiles, groups))
    # Threads go to the reduction when the results alone would leave the chip idle.
    shortage = power_above(ceil_div(8 * _THREADS * target.processors, tiles(parallel)))
    if inner in domain.reduced:
        held = _ROW_REGISTERS // 2 // axes[inner].vector
        team = max(power_above(ceil_div(length, held)), min(power_above(length), max(shortage, 8)))
        team = min(team, threads if length <= 2 * held * threads else target.max_threads)
        threads = max(threads // 2, team)
    else:
        beside = 32 // axes[inner].vector if shortage > 8 else 32
        if shortage > 4 * threads and axes[inner].vector > 1:
            beside //= 2
        team = min(
            shortage, threads // min(beside, power_above(tiles([inner]))), power_below(length)
        )
    for group in groups:
        _spread(domain, axes, [axis for axis in minor if axis in group], team)
        _loop_or_hold(domain, axes, next(axis for axis in minor if axis in group), len(group) == 1)
    _spread(domain, axes, parallel, threads // team)
    return Schedule(tuple(axes), minor=tuple(minor))


def _vector(domain: Domain, axis: int) -> int:
    """The widest vector that the largest accesses along an axis allow."""
    largest = max(domain.size(access.axes) for access in domain.accesses)
    large = [x for x in domain.accesses if domain.size(x.axes) == largest and axis in x.axes]
    for width in (4, 2):
        fits = domain.extents[axis] % width == 0 and width * domain.widest <= 16
        if fits and any(x.is_contiguous(axis, width, aligned=True) for x in large):
            return width if axis not in domain.colliding else 1
    return 1


def _share_operands(domain: Domain, axes: list[Factors], inner: int) -> None:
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


def _spread(domain: Domain, axes: list[Factors], among: Sequence[int], threads: int) -> int:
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
    has_passes = len(domain.reductions) > 1 or any(
        access.is_store and axis in access.axes for access in domain.accesses
    )
    if is_alone and has_passes and steps * axes[axis].vector <= _ROW_REGISTERS:
        axes[axis] = replace(axes[axis], register=steps)
    else:
        unroll = 8 if len(domain.arithmetic) < 16 else 2
        axes[axis] = replace(axes[axis], unroll=min(steps, unroll), peel=True)
