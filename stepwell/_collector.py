"""Keeping Python's cycle collector out of work that makes many objects and little garbage."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """What is made inside is looked at once, afterwards, and not again each time that it grows."""
    if not gc.isenabled():  # Whoever paused it, be it another thread, will start it again.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def long_lived() -> Iterator[None]:
    """For imports: what is made inside goes straight to the oldest generation."""
    with collector_paused():
        yield
        if not gc.get_freeze_count():  # What the program itself has frozen must stay so.
            gc.freeze()
            gc.unfreeze()


def release(owner: object) -> None:
    """Empties an object whose parts point back at it, so that they are freed at once."""
    vars(owner).clear()
