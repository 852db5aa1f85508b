"""How long one of a GPU's threads loops. A driver may cut it short, with no error."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from stepwell.dialects.kernel.schedule import Schedule
from stepwell.passes.schedule.domain import Domain
from stepwell.passes.sizes import ceil_div


def trips(domain: Domain, schedule: Schedule) -> int:
    """A bound for all of a thread's loops together: each reduction, and the stores, may be a pass
    over the block's whole share, and each step of it may fill the stages."""
    axes = schedule.axes
    steps = [ceil_div(n, x.step) for n, x in zip(domain.extents, axes, strict=True)]
    for axis in domain.parallel:
        steps[axis] = min(steps[axis], axes[axis].serial)
    fills = [math.prod(axes[a].step // x.copy[a].tile for a in x.order) for x in schedule.stages]
    return (len(domain.reductions) + 1) * math.prod(steps) * (1 + sum(n for n in fills if n > 1))


def within(most: int, domain: Domain, schedules: Iterable[Schedule]) -> Iterator[Schedule]:
    """The schedules that take at most so many trips, or if there is none, the nearest."""
    tried: dict[Schedule, int] = {}
    for schedule in schedules:
        tried[schedule] = trips(domain, schedule)
        if tried[schedule] <= most:
            yield schedule
    if min(tried.values()) > most:
        yield min(tried, key=tried.__getitem__)
