"""Allocating in linear memory.

Programs ask for the same sizes over and over, so a freed block waits in a list for its own size.
Only when a request misses are the lists emptied into merged gaps, before the memory grows.
"""

from __future__ import annotations

import gc
from collections import defaultdict

from stepwell.backends import forks
from stepwell.backends.device import AllocationError
from stepwell.backends.wasm import engine, pool
from stepwell.passes.sizes import ceil_div

ALIGNMENT = 64


class Block:
    """Memory that is freed with the last reference."""

    __slots__ = ("address", "home")

    def __init__(self, address: int, home: list[int]) -> None:
        self.address, self.home = address, home

    def __del__(self) -> None:
        self.home.append(self.address)


class Heap:
    def __init__(self) -> None:
        self.memory = engine.Memory()
        self._freed = defaultdict[int, list[int]](list)
        self._gaps: dict[int, int] = {}
        """The size of the free range at each address."""
        self._top = pool.RESERVED_BYTES
        self._lock = forks.lock()

    def allocate(self, size: int) -> Block:
        size = (size + ALIGNMENT - 1) & -ALIGNMENT or ALIGNMENT
        home = self._freed[size]
        try:
            return Block(home.pop(), home)
        except IndexError:
            pass
        try:
            with self._lock:
                return Block(self._carve(size), home)
        except AllocationError:
            gc.collect()  # Dead arrays may be waiting in cycles.
        with self._lock:
            return Block(self._carve(size), home)

    def _carve(self, size: int) -> int:
        if (address := self._from_gaps(size)) is not None:
            return address
        if self._top + size > self.memory.data_len():
            self._merge()
            if (address := self._from_gaps(size)) is not None:
                return address
            self._grow(self._top + size, size)
        self._top += size
        return self._top - size

    def _from_gaps(self, size: int) -> int | None:
        fitting = ((length, start) for start, length in self._gaps.items() if length >= size)
        length, start = min(fitting, default=(0, None))
        if start is not None:
            del self._gaps[start]
            if length > size:
                self._gaps[start + size] = length - size
        return start

    def _merge(self) -> None:
        ranges = list(self._gaps.items())
        for size, home in list(self._freed.items()):
            try:
                while True:  # Other threads may be taking from the list too.
                    ranges.append((home.pop(), size))
            except IndexError:
                continue
        self._gaps, end, first = {}, 0, 0
        for start, length in sorted(ranges):
            first = first if start == end else start
            end = start + length
            self._gaps[first] = end - first
        if end == self._top:
            self._top -= self._gaps.pop(first)

    def _grow(self, end: int, asked: int) -> None:
        have, needed = self.memory.data_len() // engine.PAGE, ceil_div(end, engine.PAGE)
        if needed > engine.PAGES:
            used = self._top - sum(self._gaps.values())
            raise AllocationError(
                f"cannot allocate {asked:,} bytes: Wasm has 4 GiB, and {used:,} bytes are in use"
            )
        if needed > have:
            self.memory.grow(min(needed + max(have // 8, 64), engine.PAGES) - have)
