"""What all Python workers share: the conversation with the runner, and the clock.

A worker is given the path of a job, in JSON. It prepares every way it has of running the workload,
prints a line, and waits for a line: by then the machine is quiet. It then prints a line with a
list of measurements, one for each way. Workers in JavaScript do the same.
"""

from __future__ import annotations

import json
import math
import os
import pickle
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from benchmarks.data import Samples, Tree
from benchmarks.workloads import Workload

Job: TypeAlias = dict[str, Any]
Measurement: TypeAlias = dict[str, Any]


@dataclass
class Way:
    """One way of running a workload, whose inputs are on the device."""

    call: Callable[[], Tree]
    wait: Callable[[Tree], object]
    """Returns once a call's result is computed."""
    sample: Callable[[Tree], Samples]
    settle: Callable[[], Callable[[], Tree]] | None = None
    """Makes a faster `call`, after the first."""
    details: Callable[[], Measurement] = dict
    """Adds to what the clock measured, or replaces it."""


def read_job() -> tuple[Job, Workload]:
    job = json.loads(Path(sys.argv[1]).read_text())
    return job, pickle.loads(Path(job["workload"]).read_bytes())


def serve(ways: Callable[[Job, Workload], dict[str, Callable[[], Way]]]) -> None:
    # Libraries print too, so the conversation moves to a descriptor of its own.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    job, workload = read_job()
    prepared = []
    measurements: list[Measurement] = []
    for name, make in ways(job, workload).items():
        with _reporting(name, measurements):
            way = make()
            prepared.append((way, {"way": name, **_first_call(way)}))
    print("ready", file=channel, flush=True)
    sys.stdin.readline()
    for way, first in prepared:
        with _reporting(first["way"], measurements):
            measurements.append({**first, "seconds": warm_calls(way, job), **way.details()})
    print(json.dumps(measurements), file=channel, flush=True)


@contextmanager
def _reporting(way: str, measurements: list[Measurement]) -> Iterator[None]:
    """One way's failure leaves the others to be measured."""
    try:
        yield
    except Exception:
        measurements.append({"way": way, "failure": traceback.format_exc(-4)})


def _first_call(way: Way) -> Measurement:
    start = time.perf_counter()
    way.wait(result := way.call())
    seconds = time.perf_counter() - start
    samples = way.sample(result)
    if way.settle:
        del result
        start = time.perf_counter()
        way.call = way.settle()
        seconds += time.perf_counter() - start
    return {"first_seconds": seconds, "samples": samples}


def warm_calls(way: Way, job: Job) -> float:
    """The median, over bursts of calls with one wait at the end, of the time for a call."""

    def burst(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls - 1):
            way.call()
        way.wait(way.call())
        return (time.perf_counter() - start) / calls

    calls, warm = 1, time.perf_counter() + job["warm_seconds"]
    while time.perf_counter() < warm:
        calls = math.ceil(job["burst_seconds"] / burst(calls))
    return statistics.median(burst(calls) for _ in range(job["bursts"]))
