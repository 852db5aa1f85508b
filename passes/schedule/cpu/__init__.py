"""Schedules for a CPU with sixteen 128-bit registers: one thread a block, vectors and loops."""

from __future__ import annotations

from collections.abc import Iterator

from stepwell.dialects.kernel.schedule import Schedule
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.cpu import attention, products, streaming
from stepwell.passes.schedule.domain import Domain


def propose(domain: Domain, target: Capabilities) -> Iterator[Schedule]:
    if domain.stream is not None:
        yield attention.choose(domain, domain.stream, target)
    elif domain.products:
        yield from products.propose(domain, target)
    else:
        yield from streaming.propose(domain, target)
