"""Schedules for a GPU that a CPU emulates, as in a virtual machine or under a blocked driver.

Its threads are already the lanes of the CPU's vectors. A barrier turns each of them into a
coroutine, which is slow both to compile and to run. So threads work alone, in short code.
"""

from __future__ import annotations

from collections.abc import Iterator

from stepwell.dialects.kernel.schedule import Factors, Schedule
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule import gpu
from stepwell.passes.schedule.domain import Domain
from stepwell.passes.schedule.gpu import attention, streaming

_THREADS = 32
_HEAVY = 2**22
"""The work from which a larger tile soon wins back the time that it takes to compile."""


def propose(domain: Domain, target: Capabilities) -> Iterator[Schedule]:
    if domain.extents:
        yield _alone(domain)
    yield from gpu.propose(domain, target)


def _alone(domain: Domain) -> Schedule:
    """Each thread has results of its own, and loops over all that goes into them."""
    minor, is_attention = domain.by_contiguity(), domain.stream is not None
    axes, inner, is_heavy = [Factors()] * len(minor), minor[0], domain.work >= _HEAVY
    if is_attention:
        for axis, factors in attention.whole_heads(domain).items():
            axes[axis] = factors
    elif is_heavy or domain.products:
        axes[inner] = Factors(vector=streaming.widest_vector(domain, inner))
        if is_heavy:
            streaming.share_operands(domain, axes, inner)
    streaming.spread(domain, axes, [axis for axis in minor if axis in domain.parallel], _THREADS)
    return Schedule(tuple(axes), minor=tuple(minor), online=is_attention)
