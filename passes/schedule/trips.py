"""Keeping a thread's loops within the target's `max_trips`, where a driver may end them unasked."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu, kernel
from stepwell.dialects.errors import describe_location
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import LIMIT, Apply, Expr, Var
from stepwell.dialects.kernel.schedule import Schedule, ScheduleParam
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain
from stepwell.passes.sizes import ceil_div

_MOST_DOUBLINGS = 6
"""Each one doubles a loop's code. This many take attention over the largest array of keys."""
_SPARE = 1 / 128
"""The trips left for what is added later: the kernels of a merged launch, and atomics' retries."""


def fitting(op: kernel.KernelOp, target: Capabilities) -> Iterator[Schedule]:
    """The target's proposals that fit or, if none does, one that is unrolled until it fits."""
    domain, most = Domain(op), target.max_trips * (1 - _SPARE)
    tried: dict[Schedule, int] = {}
    for schedule in target.propose_schedules(domain, target):
        tried[schedule] = _trips(op, domain, schedule, target)
        if tried[schedule] <= most:
            yield schedule
    if min(tried.values()) <= most:
        return
    # The step of a stage is tied to its copy, and to the room in shared memory.
    nearest = min(tried, key=lambda schedule: (bool(schedule.stages), tried[schedule]))
    for schedule in _unrolled(domain, nearest):
        tried[schedule] = _trips(op, domain, schedule, target)
        if tried[schedule] <= most:
            yield schedule
            return
    raise _refusal(op, min(tried.values()), target)


def check(op: kernel.KernelOp, target: Capabilities) -> None:
    """Refuses a kernel whose own schedule does not fit."""
    if (count := _trips(op, Domain(op), op.schedule.data, target)) > target.max_trips:
        raise _refusal(op, count, target)


def _refusal(op: kernel.KernelOp, count: int, target: Capabilities) -> MemoryError:
    return MemoryError(
        f"{describe_location(op)}: a thread of the kernel `{op.symbol.data}` would loop {count:,} "
        f"times, but the limit on {target.name} is {target.max_trips:,}\n"
        "  hint: reduce the long axis in parts, or use another device"
    )


def _unrolled(domain: Domain, schedule: Schedule) -> Iterator[Schedule]:
    """The schedule with ever longer steps, each time in the loop that has the most."""
    axes = list(schedule.axes)
    for _ in range(_MOST_DOUBLINGS if domain.reduced and not schedule.stages else 0):
        axis = max(domain.reduced, key=lambda axis: domain.extents[axis] / axes[axis].step)
        axes[axis] = replace(axes[axis], unroll=2 * axes[axis].unroll)
        yield replace(schedule, axes=tuple(axes))


def _trips(op: kernel.KernelOp, domain: Domain, schedule: Schedule, target: Capabilities) -> int:
    """A bound for a thread's trips. Where it matters, those of the tiled kernel are counted."""
    if (bound := rough_bound(domain, schedule)) <= target.max_trips // 2:
        return bound
    from stepwell.passes.tiling import Tile  # Tiling imports this package.

    op = op.clone()
    op.schedule = ScheduleParam(schedule)
    Tile(target).transform(op)
    return trips(op)


def rough_bound(domain: Domain, schedule: Schedule) -> int:
    """Each reduction, and the stores, may be a pass over the block's whole share. Each step of a
    pass may fill the stages, and leaving short loops may take twice as many trips as their work."""
    axes = schedule.axes
    steps = [ceil_div(n, x.step) for n, x in zip(domain.extents, axes, strict=True)]
    for axis in domain.parallel:
        steps[axis] = min(steps[axis], axes[axis].serial)
    fills = [math.prod(axes[a].step // x.copy[a].tile for a in x.order) for x in schedule.stages]
    passes = len(domain.reductions) + 1
    return 3 * passes * math.prod(steps) * (1 + sum(n for n in fills if n > 1))


def trips(op: kernel.KernelOp) -> int:
    """The most that a thread of a tiled kernel takes. Leaving a loop is a trip too."""
    known: dict[SSAValue, Expr] = {}

    def variable(value: SSAValue, low: int = -LIMIT, high: int = LIMIT - 1) -> Expr:
        if isinstance(value.owner, alu.ConstantOp):
            return Expr(int(value.owner.number))
        if isinstance(value.owner, kernel.BlockIdOp):
            low, high = 0, op.grid.data - 1
        return known.setdefault(value, indices.of(Var(len(known), low, high)))

    def inside(outer: Operation) -> int:
        return sum(taken(inner) for x in outer.regions for block in x.blocks for inner in block.ops)

    def taken(loop: Operation) -> int:
        if not isinstance(loop, scf.ForOp):
            return inside(loop)
        start, stop = (kernel.expression(x, variable) for x in (loop.lb, loop.ub))
        variable(loop.body.block.args[0], start.low, stop.high - 1)
        return max(_longest(start, stop), 0) * (inside(loop) + 1) + 1

    return inside(op)


def _longest(start: Expr, stop: Expr) -> int:
    """A block's part of an axis ends at `min(start + n, end)`, and so has at most `n` steps."""
    longest = (stop - start).high
    for atom, _ in stop.terms:
        if isinstance(atom, Apply) and atom.operator == "min" and stop == Expr(0, ((atom, 1),)):
            return min(longest, _longest(start, atom.inner))
    return longest
