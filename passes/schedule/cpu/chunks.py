"""Dividing work among a CPU's lanes and cores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from stepwell.dialects.kernel.schedule import Factors
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain
from stepwell.passes.sizes import ceil_div

LANES = 4
_CHUNK_WORK = 2**16
"""The least work, in scalar instructions, that is worth handing to another thread."""


def lanes_along(domain: Domain, axis: int) -> int:
    return LANES if domain.widest(axis) <= 4 and domain.extents[axis] >= LANES else 1


def chunk(
    domain: Domain,
    target: Capabilities,
    axes: Sequence[Factors],
    order: Sequence[int],
    serial: set[int] | frozenset[int] = frozenset(),
) -> list[Factors]:
    """Divides the outer loops into a few chunks for each processor, and keeps the rest serial."""
    axes, wanted = list(axes), chunk_count(domain, target)
    for axis in order:
        steps = ceil_div(domain.extents[axis], axes[axis].step)
        parts = 1 if axis in serial else min(wanted, steps)
        axes[axis] = replace(axes[axis], serial=ceil_div(steps, parts))
        wanted = ceil_div(wanted, parts)
    return axes


def chunk_count(domain: Domain, target: Capabilities) -> int:
    return max(min(domain.work // _CHUNK_WORK, 4 * target.processors), 1)
