"""Getting through `os.fork`, after which a child has only the thread that called it."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable


def in_child(action: Callable[[], object]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=action)


def lock(before: Callable[[], object] = lambda: None) -> threading.RLock:
    """A lock that a fork waits for, so that no child finds it held by a thread that is gone.

    `before` is called once a fork has the lock. A fork takes the newest lock first.
    """
    new = threading.RLock()
    if sys.platform != "win32":
        os.register_at_fork(before=before)
        os.register_at_fork(
            before=new.acquire, after_in_parent=new.release, after_in_child=new.release
        )
    return new
