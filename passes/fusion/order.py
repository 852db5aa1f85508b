"""The order of groups: kept free of cycles while they grow, and then chosen to save memory."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from xdsl.ir import SSAValue

from stepwell.passes.fusion.groups import Group


class Order:
    """Groups, listed so that each comes after all its consumers."""

    def __init__(self) -> None:
        self.groups: list[Group] = []

    def prepend(self, group: Group) -> Group:
        """Adds a group that runs before all the others."""
        group.rank = len(self.groups)
        self.groups.append(group)
        return group

    def put_before(self, producer: Group, consumers: Collection[Group]) -> bool:
        """Makes a group run before others, unless it depends on one of them."""
        delayed = {group for group in consumers if group.rank > producer.rank}
        window = self.groups[producer.rank : max((g.rank for g in delayed), default=0) + 1]
        for group in reversed(window if delayed else []):
            if group in delayed:
                delayed |= group.consumers
        if producer in delayed:
            return False
        window.sort(key=lambda group: group not in delayed)
        for rank, group in enumerate(window if delayed else [], producer.rank):
            self.groups[rank], group.rank = group, rank
        producer.consumers.update(consumers)
        return True


def run_order(
    groups: Sequence[Group], overwrites: Callable[[Group], Iterable[SSAValue]]
) -> list[Group]:
    """The groups in the order of the traced program, as far as their dependencies allow.

    A group that could overwrite a tensor in place waits for the tensor's other readers if it can.
    """
    waiting = Counter(consumer for group in groups for consumer in group.consumers)
    readers = Counter(value for group in groups for value in _reads(group))
    ready = [(group.time, group.rank, group) for group in groups if not waiting[group]]
    heapq.heapify(ready)
    held: dict[SSAValue, list[Group]] = {}
    patient, ordered = set(groups), list[Group]()

    def release(groups: Iterable[Group]) -> None:
        for group in groups:
            heapq.heappush(ready, (group.time, group.rank, group))

    while ready or held:
        if not ready:
            released = held.pop(next(iter(held)))
            patient.difference_update(released)
            release(released)
        *_, group = heapq.heappop(ready)
        wanted = next((value for value in overwrites(group) if readers[value] > 1), None)
        if wanted is not None and group in patient:
            held.setdefault(wanted, []).append(group)
            continue
        ordered.append(group)
        for value in _reads(group):
            readers[value] -= 1
            if readers[value] == 1:
                release(held.pop(value, ()))
        waiting.subtract(group.consumers)
        release(consumer for consumer in group.consumers if not waiting[consumer])
    return ordered


def _reads(group: Group) -> set[SSAValue]:
    if group.opaque:
        return set(group.opaque.operands)
    read = group.buffers.keys() - {store.value for store in group.stores}
    return read | {group.update.x} if group.update else read
