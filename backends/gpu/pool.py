"""Device memory, kept for reuse when its last reference goes.

A device runs its work in order, so memory may be handed out again while earlier work on it is
still in flight.
"""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable
from heapq import heappop, heappush

from stepwell.backends.device import AllocationError
from stepwell.passes.sizes import round_up

SLACK_BYTES = 64 << 20
"""The pool keeps twice what has ever been in use at once, and this much more."""


def size_class(nbytes: int) -> int:
    """What to allocate for `nbytes`: a multiple of 256, and beyond that at most an eighth more."""
    unit = max(256, 1 << nbytes.bit_length() >> 4)
    return round_up(max(nbytes, 1), unit)


class Block:
    """A device buffer. The `handle` is the device's own number for it: on CUDA, its address."""

    __slots__ = ("handle", "idle")

    def __init__(self, handle: int, idle: list[int]) -> None:
        self.handle = handle
        self.idle = idle

    def __del__(self, push: Callable[[list[int], int], None] = heappush) -> None:
        # Module globals may be gone when the last blocks die, so `heappush` is bound here.
        push(self.idle, self.handle)

    def __reduce__(self) -> str:
        raise TypeError("a device buffer cannot be copied or pickled")


class Pool:
    """Hands out the lowest idle handle of a size.

    The order in which blocks died then does not matter, so a loop soon sees the same few sets of
    handles again, and with them the graphs and bind groups that were made for them.
    """

    def __init__(self, create: Callable[[int], int], destroy: Callable[[list[int]], None]) -> None:
        self._create, self._destroy = create, destroy
        self._idle: defaultdict[int, list[int]] = defaultdict(list)
        self.reserved_bytes = 0
        self.peak_bytes = 0

    @property
    def used_bytes(self) -> int:
        return self.reserved_bytes - sum(size * len(idle) for size, idle in self._idle.items())

    def take(self, sizes: Iterable[int]) -> list[Block]:
        """A block for each of these size classes. Raises `MemoryError` if the device is full."""
        blocks = []
        for size in sizes:
            idle = self._idle[size]
            blocks.append(Block(heappop(idle) if idle else self._grow(size), idle))
        return blocks

    def empty(self) -> None:
        """Gives the idle blocks back to the driver."""
        handles = []
        for size, idle in self._idle.items():
            while idle:
                handles.append(idle.pop())
                self.reserved_bytes -= size
        self._destroy(handles)

    def _grow(self, size: int) -> int:
        used = self.used_bytes
        if self.reserved_bytes + size > 2 * max(self.peak_bytes, used + size) + SLACK_BYTES:
            self.empty()
        try:
            handle = self._create(size)
        except MemoryError:
            gc.collect()  # Dead arrays may be waiting in cycles.
            self.empty()
            try:
                handle = self._create(size)
            except MemoryError as error:
                message = f"cannot allocate {size:,} bytes on the device, with {used:,} in use"
                raise AllocationError(message) from error
        self.reserved_bytes += size
        self.peak_bytes = max(self.peak_bytes, used + size)
        return handle
