"""One object for each value, so that comparing and hashing go by identity."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

RECENT = 1024

_lock = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def interned(make: Callable[..., T]) -> Callable[..., T]:
    """Equal arguments give the same object. It is forgotten when it is neither used nor recent."""
    living = WeakValueDictionary[tuple[Any, ...], Any]()

    @lru_cache(RECENT)
    @wraps(make)
    def find(*arguments: Any) -> T:
        with _lock:
            found: T = living.setdefault(arguments, make(*arguments))
        return found

    return find
