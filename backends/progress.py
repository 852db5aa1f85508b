"""Showing, on a terminal, how far a long job has got."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE_SECONDS = 1.0
"""A job that is done sooner shows nothing."""


@contextmanager
def progress(title: str, steps: int) -> Iterator[Callable[[str], None]]:
    """Gives a function to call with each step's name as it starts. Its line is wiped after."""
    stream, start, numbers, width = sys.stderr, time.monotonic(), itertools.count(1), 0

    def begin(step: str) -> None:
        nonlocal width
        number, seconds = next(numbers), time.monotonic() - start
        if seconds >= PATIENCE_SECONDS and stream is not None and stream.isatty():
            line = f"{title}: {step} ({number}/{steps}, {seconds:.0f} s)"
            width = max(width, len(line))
            print(f"\r{line:{width}}", end="", file=stream, flush=True)

    try:
        yield begin
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=stream, flush=True)
