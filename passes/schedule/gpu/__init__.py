"""Schedules for a GPU: neighbouring threads read neighbouring memory, and blocks fill the chip."""

from __future__ import annotations

from collections.abc import Iterator

from stepwell.dialects.kernel.schedule import Schedule
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain
from stepwell.passes.schedule.gpu import attention, products, streaming


def propose(domain: Domain, target: Capabilities) -> Iterator[Schedule]:
    if domain.stream is not None:
        yield from attention.propose(domain, domain.stream, target)
        return
    if domain.products:
        yield from products.propose(domain, target)
    yield from streaming.propose(domain, target)
