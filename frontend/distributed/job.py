"""The processes of an MPI job, and moving NumPy arrays between them.

Bare MPI hangs, or hands over the wrong bytes, when processes disagree about what comes next. So
each exchange starts with a label that its two sides compare, a process that exits tells the others
how far it got, and all waiting is polling, which also lets Ctrl-C through.
"""

from __future__ import annotations

import atexit
import multiprocessing
import os
import sys
import time
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepwell.backends import forks
from stepwell.dialects.types import BF16, F16, F32

Arrays: TypeAlias = Sequence[NDArray[Any]]

SENDS_IN_FLIGHT = 256
"""A process that is this many messages ahead of their receivers waits for them."""

_MESSAGE, _FAREWELL = 0, 1
_LABEL_BYTES = 256
_EAGER_SECONDS = 0.002
"""How long a wait polls before it begins to nap."""


class CommunicationError(RuntimeError):
    """The processes disagree about an exchange, or one has exited that is still needed."""


class Tally(NamedTuple):
    """What one process has done with another."""

    collectives: int = 0
    sent: int = 0
    received: int = 0


class Job:
    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            message = "stepwell.distributed needs MPI: pip install 'stepwell[mpi]'"
            raise ImportError(message) from error
        self._mpi, self._world = MPI, MPI.COMM_WORLD.Dup()
        self.rank, self.size = self._world.rank, self._world.size
        self._tallies = [Tally()] * self.size
        self._farewells: dict[int, Tally] = {}
        """The last tallies of the processes that have exited."""
        self._in_flight = deque[tuple[list[Any], int, Tally]]()
        if self.size > 1:
            sys.excepthook = partial(self._fail, sys.excepthook)

    def all_reduce(self, label: str, arrays: Arrays, results: Arrays) -> None:
        self._sum(label, arrays, results, self._world.Iallreduce)

    def reduce(self, label: str, arrays: Arrays, results: Arrays, root: int) -> None:
        self._sum(label, arrays, results, partial(self._world.Ireduce, root=root))

    def reduce_scatter(self, label: str, arrays: Arrays, results: Arrays) -> None:
        self._sum(label, arrays, results, self._world.Ireduce_scatter_block)

    def all_gather(self, label: str, arrays: Arrays, results: Arrays) -> None:
        self._collective(label, self._world.Iallgather, map(_bytes, arrays), map(_bytes, results))

    def broadcast(self, label: str, arrays: Arrays, results: Arrays, root: int) -> None:
        for array, result in zip(arrays, results, strict=True):
            result[...] = array
        self._collective(label, partial(self._world.Ibcast, root=root), map(_bytes, results))

    def send(self, label: str, arrays: Arrays, _: Arrays, peer: int) -> None:
        """Returns at once, and holds on to the arrays until they have gone."""
        parts = [_encode(label), *map(_bytes, arrays)]
        requests = [self._world.Isend(part, peer, _MESSAGE) for part in parts]
        tally = self._tallies[peer] = self._tallies[peer]._replace(
            sent=self._tallies[peer].sent + 1
        )
        self._in_flight.append((requests, peer, Tally(received=tally.sent)))
        while self._in_flight:
            requests, peer, needed = self._in_flight[0]
            if len(self._in_flight) > SENDS_IN_FLIGHT:
                self._wait("a send", requests, {peer: needed})
            elif not self._mpi.Request.Testall(requests):
                break
            self._in_flight.popleft()

    def receive(self, label: str, _: Arrays, results: Arrays, peer: int) -> None:
        tally, theirs = self._tallies[peer], _encode("")
        if peer == self.rank and tally.sent == tally.received:
            raise CommunicationError(f"rank {peer} waits for {label}, which it has not sent")
        needed = {peer: Tally(sent=tally.received + 1)}
        self._wait(label, [self._world.Irecv(theirs, peer, _MESSAGE)], needed)
        self._agree(label, peer, theirs)
        self._wait(label, [self._world.Irecv(_bytes(x), peer, _MESSAGE) for x in results], needed)
        self._tallies[peer] = tally._replace(received=tally.received + 1)

    def _sum(self, label: str, arrays: Arrays, results: Arrays, start: Callable[..., Any]) -> None:
        """MPI has no 16-bit floats, so those are added as f32."""
        terms, sums = (
            [x.astype(F32) if x.dtype in (F16, BF16) else x for x in xs] for xs in (arrays, results)
        )
        self._collective(label, start, map(np.ravel, terms), map(np.ravel, sums))
        for result, total in zip(results, sums, strict=True):
            result[...] = total

    def _collective(self, label: str, start: Callable[..., Any], *buffers: Any) -> None:
        count = self._tallies[self.rank].collectives + 1
        needed = dict.fromkeys(range(self.size), Tally(collectives=count))
        labels = np.empty((self.size, _LABEL_BYTES), np.uint8)
        self._wait(label, [self._world.Iallgather(_encode(label), labels)], needed)
        self._tallies = [tally._replace(collectives=count) for tally in self._tallies]
        for peer, theirs in enumerate(labels):
            self._agree(label, peer, theirs)
        self._wait(label, list(map(start, *buffers)), needed)

    def _agree(self, label: str, peer: int, theirs: NDArray[np.uint8]) -> None:
        if theirs.tobytes() != _encode(label).tobytes():
            other = theirs[4:].tobytes().rstrip(b"\0").decode()
            raise CommunicationError(
                f"rank {self.rank} is at {label:.{_LABEL_BYTES}}, but rank {peer} is at {other}\n"
                "  hint: all sides must make the same exchanges in the same order, and either all "
                "or none differentiate each"
            )

    def _wait(self, label: str, requests: list[Any], needed: dict[int, Tally]) -> None:
        """`needed` says how far each process has to get for the requests to complete."""
        start = time.monotonic()
        while not self._mpi.Request.Testall(requests):
            if (waited := time.monotonic() - start) < _EAGER_SECONDS:
                continue
            self._hear_farewells()
            for peer in needed.keys() & self._farewells.keys():
                if any(np.less(self._farewells[peer], needed[peer])):
                    message = f"rank {self.rank} waits for {label}, but rank {peer} has exited"
                    raise CommunicationError(message)
            time.sleep(min(waited / 50, 0.001))

    def _hear_farewells(self) -> None:
        status = self._mpi.Status()
        while message := self._world.improbe(tag=_FAREWELL, status=status):
            self._farewells[status.source] = message.recv()

    def leave(self) -> None:
        """Waits, as MPI would, for the others to finish too, and checks that nothing was lost."""
        if self._mpi.Is_finalized():
            return
        requests = [self._world.isend(t, peer, _FAREWELL) for peer, t in enumerate(self._tallies)]
        while len(self._farewells) < self.size:
            time.sleep(0.001)
            self._hear_farewells()
        for peer, theirs in self._farewells.items():
            if lost := self._tallies[peer].sent - theirs.received:
                message = f"rank {peer} never received {lost} of rank {self.rank}'s messages"
                self._fail(print, f"CommunicationError: {message}", file=sys.stderr)
        self._mpi.Request.Waitall(requests + [r for sent, _, _ in self._in_flight for r in sent])

    def _fail(self, report: Callable[..., object], *args: Any, **kwargs: Any) -> None:
        """Ends every process, once this one has said why."""
        report(*args, **kwargs)
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.1)  # `mpiexec` drops the output that it has not passed on by then.
        self._world.Abort(1)


@cache
def job() -> Job:
    """Starts MPI, which waits for the other processes to do so."""
    return Job()


@atexit.register
def _leave() -> None:
    # `mpiexec` overlooks a process that exits before it starts MPI, and the others would wait.
    is_launched = "PMI_RANK" in os.environ and multiprocessing.parent_process() is None
    if is_launched or job.cache_info().currsize:
        job().leave()


forks.in_child(partial(atexit.unregister, _leave))


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A view, if the array is contiguous."""
    return array.ravel().view(np.uint8)


def _encode(label: str) -> NDArray[np.uint8]:
    """A checksum of the whole label, and as much of it as fits."""
    text = label.encode()
    padded = (zlib.crc32(text).to_bytes(4) + text).ljust(_LABEL_BYTES, b"\0")
    return np.frombuffer(bytearray(padded), np.uint8, _LABEL_BYTES)
