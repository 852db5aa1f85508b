"""Timing Stepwell and JAX in one process, and printing rows of Markdown."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

BURST_SECONDS = 0.003


def warm_seconds(calls: Mapping[Any, Callable[[], Any]], bursts: int) -> list[float]:
    """The time of each library's call, in its fastest burst of calls with one wait at the end.

    The libraries take turns, so that a busy moment costs them alike.
    """

    def burst(library: Any, count: int) -> float:
        call, start = calls[library], time.perf_counter()
        for _ in range(count - 1):
            call()
        library.block_until_ready(call())
        return (time.perf_counter() - start) / count

    counts = dict.fromkeys(calls, 1)
    for _ in range(3):
        counts = {m: math.ceil(BURST_SECONDS / burst(m, count)) for m, count in counts.items()}
    turns = [[burst(*turn) for turn in counts.items()] for _ in range(bursts)]
    return [min(times) for times in zip(*turns, strict=True)]


def markdown_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def markdown_head(*titles: str) -> str:
    """The first column holds names, and the others figures."""
    return f"{markdown_row(*titles)}\n|---|{'--:|' * (len(titles) - 1)}"
