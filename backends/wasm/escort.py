"""Calls into Wasm that leave the calling thread free.

Python handles a signal only while the main thread runs Python. So a call that may take long is made
by another thread, its *escort*, while the caller waits where Ctrl-C can reach it. The program's
callbacks are sent back, and run on the caller's thread like any other code of the user's.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from stepwell.backends import forks
from stepwell.backends.wasm import pool
from stepwell.backends.wasm.engine import Memory


class Call:
    """A call of `enter`, which holds `turn` for as long as it is in Wasm."""

    def __init__(self, enter: Callable[[], object], turn: threading.RLock, memory: Memory) -> None:
        self._enter, self._turn, self._memory = enter, turn, memory
        self._requests = SimpleQueue[int | BaseException | None]()
        """The number of each callback, and in the end an error or None."""
        self._replies = SimpleQueue[None]()
        self._switch = threading.Lock()
        self._has_turn = self._is_abandoned = False

    def wait(self, serve: Callable[[int], None]) -> None:
        """Makes the call. If a callback or a signal handler raises, the program is cut short."""
        try:
            _dispatch(self._escort)
            while isinstance(request := self._requests.get(), int):
                serve(request)
                self._replies.put(None)
        except BaseException:
            self._is_abandoned = True
            self._signal()
            self._replies.put(None)
            raise
        if request is not None:
            raise request

    def _escort(self) -> None:
        _current.call = self
        try:
            with self._turn, self._having_turn(True):
                self._enter()
        except BaseException as error:
            self._requests.put(error)
        else:
            self._requests.put(None)
        finally:
            del _current.call, self._enter

    def _call_back(self, number: int) -> None:
        """Gives up the turn meanwhile: the callback may compute, or wait for a thread that does."""
        if not self._is_abandoned:
            with self._having_turn(False):
                self._turn.release()
                self._requests.put(number)
                self._replies.get()
                self._turn.acquire()

    @contextmanager
    def _having_turn(self, has_turn: bool) -> Iterator[None]:
        self._signal(has_turn)
        try:
            yield
        finally:
            self._signal(not has_turn)

    def _signal(self, has_turn: bool | None = None) -> None:
        """All programs read one flag, so it is up only while an abandoned call has the turn."""
        with self._switch:
            had_turn = self._has_turn
            self._has_turn = had_turn if has_turn is None else has_turn
            if had_turn or self._has_turn:
                self._memory.bytes[pool.INTERRUPT] = self._has_turn and self._is_abandoned


def call_back(number: int) -> None:
    """What a program imports as `env.callback`."""
    _current.call._call_back(number)


_current = threading.local()
_idle: list[SimpleQueue[Callable[[], None]]] = []
"""The inboxes of the escorts that have nothing to do."""
forks.in_child(_idle.clear)


def _dispatch(job: Callable[[], None]) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_work, args=[inbox], name="stepwell-escort", daemon=True).start()
    inbox.put(job)


def _work(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()
        _idle.append(inbox)
