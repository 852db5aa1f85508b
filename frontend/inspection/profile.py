"""What the profiler has measured, as a table and as a trace."""

from __future__ import annotations

import gzip
import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from stepwell.frontend.inspection.lines import Line

MOST_EVENTS = 500_000
"""How many launches a trace holds. The table counts them all."""
ROWS = 30


@dataclass(eq=False)
class KernelProfile:
    name: str
    device: str
    lines: Sequence[Line] = ()
    """Of all the places in its function that launch it."""
    bytes: int = 0
    """Read and written by one launch."""
    flops: int = 0
    """Of one launch."""
    launches: int = 0
    seconds: float = 0.0
    """Of all the launches together."""


class _Event(NamedTuple):
    kernel: KernelProfile
    start: float
    seconds: float


class Profile:
    """The kernels that ran while the profiler was on. Printing it gives a table."""

    def __init__(self) -> None:
        self.path: Path | None = None
        """Where the trace was saved."""
        self._kernels: dict[KernelProfile, KernelProfile] = {}
        self._events: list[_Event] = []
        self._origin = time.perf_counter()
        self._lock = threading.RLock()

    def add(self, kernel: KernelProfile, start: float, seconds: float) -> None:
        """Counts a launch, in a copy of `kernel`. `start` is by `perf_counter`."""
        with self._lock:
            total = self._kernels.get(kernel) or self._kernels.setdefault(kernel, replace(kernel))
            total.launches += 1
            total.seconds += seconds
            if len(self._events) < MOST_EVENTS:
                self._events.append(_Event(total, start - self._origin, seconds))

    @property
    def kernels(self) -> list[KernelProfile]:
        """Those that took longest come first."""
        return sorted(self._kernels.values(), key=lambda kernel: -kernel.seconds)

    def table(self, rows: int = ROWS) -> Table:
        kernels = self.kernels
        total, launches = sum(k.seconds for k in kernels), sum(k.launches for k in kernels)
        numbers = ("runs", "ms", "%", "bytes", "FLOPs", "GB/s", "GFLOP/s")
        caption = f"{launches} launches of {len(kernels)} kernels took {1e3 * total:.3f} ms"
        if rest := kernels[rows:]:
            caption += f"; the {len(rest)} not shown, {1e3 * sum(k.seconds for k in rest):.3f} ms"
        table = Table(
            Column("kernel", overflow="fold"),
            *(Column(name, justify="right", no_wrap=True) for name in numbers),
            Column("source", overflow="fold"),
            box=box.SIMPLE_HEAD,
            caption=caption,
            collapse_padding=True,
            pad_edge=False,
            show_edge=False,
        )
        for kernel in kernels[:rows]:
            amounts, billions = (kernel.bytes, kernel.flops), 1e9 * kernel.seconds / kernel.launches
            table.add_row(
                Text(kernel.name),
                str(kernel.launches),
                f"{1e3 * kernel.seconds:.3f}",
                f"{100 * kernel.seconds / total:.1f}" if total else "",
                *map(_abbreviated, amounts),
                *(f"{x / billions:.1f}" if x and billions else "" for x in amounts),
                Text(" ".join(_by_file(kernel.lines))),
            )
        return table

    def __rich__(self) -> Table:
        return self.table()

    def __str__(self) -> str:
        console = Console(color_system=None, force_jupyter=False)
        console.width = max(console.width, 100)
        with console.capture() as captured:
            console.print(self)
        return "\n".join(map(str.rstrip, captured.get().splitlines()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the launches in the Trace Event format, compressed if the name ends in `.gz`."""
        self.path = Path(path)
        opener = gzip.open if self.path.suffix == ".gz" else open
        with self._lock, opener(path, "wt", encoding="utf-8") as file:
            file.write('{"displayTimeUnit": "ns", "traceEvents": [')
            for number, event in enumerate(self._trace_events()):
                file.write(f"{',' if number else ''}\n{json.dumps(event)}")
            file.write("\n]}\n")

    def _trace_events(self) -> Iterator[dict[str, Any]]:
        devices = list(dict.fromkeys(kernel.device for kernel in self._kernels))
        tracks = {device: {"pid": n, "tid": n} for n, device in enumerate(devices, 1)}
        for device, track in tracks.items():
            yield {"ph": "M", "name": "process_name", "args": {"name": device}, **track}
            yield {"ph": "M", "name": "thread_name", "args": {"name": "kernels"}, **track}
        details = {
            k: {"bytes": k.bytes, "flops": k.flops, "source": " ".join(map(str, k.lines))}
            for k in self._kernels.values()
        }
        free = dict.fromkeys(devices, 0)
        for kernel, start, seconds in self._events:
            # Slices on one track may not overlap, even by a rounding.
            begin, length = max(round(1e9 * start), free[kernel.device]), round(1e9 * seconds)
            free[kernel.device] = begin + length + 1
            span = {"ts": begin / 1e3, "dur": length / 1e3, **tracks[kernel.device]}
            yield {"ph": "X", "name": kernel.name, "args": details[kernel], **span}


def _abbreviated(count: float) -> str:
    for prefix in ("", "k", "M", "G", "T"):
        if count < 999.5:
            return f"{count:.3g}{prefix}" if count else ""
        count /= 1000
    return f"{count:.3g}P"


def _by_file(lines: Sequence[Line]) -> Iterator[str]:
    """Such as `model.py:3,7`."""
    for file, group in groupby(lines, lambda line: line.file):
        yield f"{Path(file).name}:{','.join(str(line.number) for line in group)}"
