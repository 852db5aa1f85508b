"""Finding races: two accesses to one element, not both reads or both atomic, that nothing orders.

An access is ordered after another if one thread makes both, or if one block does with a barrier
between them. Nothing orders two blocks.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

import numpy as np

from stepwell.backends.reference.tensors import Array

_NEVER = -1


class Access(Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC = "combines into"


class Event(NamedTuple):
    """Who made an access, when, and by which op."""

    block: int
    epoch: int
    """How many barriers the block had passed."""
    thread: int
    site: int


class Events:
    """Packs events into integers that sort as the tuples do."""

    def __init__(self, blocks: int, threads: int, sites: int) -> None:
        self.thread_shift = sites.bit_length()
        self.epoch_shift = self.thread_shift + threads.bit_length()
        self.block_shift = 63 - blocks.bit_length()

    def pack(self, block: Array, epoch: Array, thread: Array, site: int) -> Array:
        when = (block << self.block_shift) | (epoch << self.epoch_shift)
        packed: Array = when | (thread << self.thread_shift) | site
        return packed

    def unpack(self, packed: int) -> Event:
        block, rest = divmod(packed, 1 << self.block_shift)
        epoch, rest = divmod(rest, 1 << self.epoch_shift)
        return Event(block, epoch, *divmod(rest, 1 << self.thread_shift))

    def concurrent(self, new: Array, old: Array) -> Array:
        difference = new ^ old
        other_block = difference >= 1 << self.block_shift
        other_thread = (difference < 1 << self.epoch_shift) & (difference >= 1 << self.thread_shift)
        unordered: Array = (other_block | other_thread) & (old != _NEVER)
        return unordered


class Race(NamedTuple):
    position: int
    """Of the access, among those just made."""
    other_access: Access
    other: Event


class History:
    """The accesses to one memory.

    For each element and kind of access it keeps two events, the least and the greatest, and forgets
    what a barrier has since ordered. If any earlier access races with a new one, one of these does:
    they are from two blocks if two took part, and otherwise from two threads of the last epoch.
    """

    def __init__(self, size: int, events: Events) -> None:
        self.size, self.events = size, events
        self.witnesses: dict[Access, Array] = {}

    def record(self, access: Access, places: Array, made: Array) -> Race | None:
        """Adds simultaneous accesses, and returns a race that one of them is in."""
        if access not in self.witnesses:
            self.witnesses[access] = np.full((2, self.size), _NEVER, np.int64)
        least, greatest = self.witnesses[access]
        old = least[places]
        difference = old ^ made
        ordered = (difference >= 1 << self.events.epoch_shift) & (
            difference < 1 << self.events.block_shift
        )
        stale = ordered | (old == _NEVER)
        least[places[stale]] = made[stale]
        np.minimum.at(least, places, made)
        np.maximum.at(greatest, places, made)

        for other_access, witnesses in self.witnesses.items():
            if other_access is access is not Access.WRITE:
                continue
            for others in witnesses[:, places]:
                if (racing := self.events.concurrent(made, others)).any():
                    position = int(racing.argmax())
                    return Race(position, other_access, self.events.unpack(int(others[position])))
        return None

    def was_written(self, places: Array) -> Array:
        if Access.WRITE not in self.witnesses:
            return np.zeros(len(places), bool)
        written: Array = self.witnesses[Access.WRITE][1, places] != _NEVER
        return written
