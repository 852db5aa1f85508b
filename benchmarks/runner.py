"""Runs the contenders on the rows: prepared side by side, then timed one at a time."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.contenders import OURS, Contender
from benchmarks.data import Samples, relative_error
from benchmarks.workers.protocol import Job, Measurement
from benchmarks.workloads import TOLERANCES, Row, Workload

HERE = Path(__file__).parent
REFERENCES = HERE.parent / "build" / "benchmarks" / "references"

_CACHES = (
    "STEPWELL_CACHE_DIR",
    "XDG_CACHE_HOME",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "__GL_SHADER_DISK_CACHE_PATH",
)


@dataclass(frozen=True)
class Settings:
    small: bool
    jobs: int
    """How many workers prepare at once."""
    timeout: float
    """The seconds that a worker has to prepare, and again to measure."""
    job: Job
    """What every worker is told."""


class Worker:
    """One contender on one row, in a process of its own with empty caches."""

    def __init__(self, contender: Contender, workload: Path, settings: Settings) -> None:
        self.contender, self.workload, self.settings = contender, workload, settings
        self.folder = Path(tempfile.mkdtemp(dir=workload.parent))
        self.process: subprocess.Popen[str] | None = None
        self.timed_out = False

    def prepare(self) -> None:
        job = self.folder / "job.json"
        paths = {"workload": str(self.workload), "folder": str(self.folder)}
        job.write_text(json.dumps({**self.settings.job, **self.contender.settings, **paths}))
        caches = dict.fromkeys(_CACHES, str(self.folder))
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", f"benchmarks.workers.{self.contender.worker}", str(job)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=HERE.parent,
                env={**os.environ, **caches, **self.contender.environment},
                start_new_session=True,
            )
        self._read()

    def measure(self) -> list[Measurement]:
        assert self.process and self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), b"\n")
        line = self._read()
        self.stop()
        if line:
            return list(json.loads(line))
        log = (self.folder / "log").read_text(errors="replace")[-1500:].strip()
        ending = "timed out" if self.timed_out else f"exit status {self.process.returncode}"
        return [{"way": "", "failure": f"{log}\n{ending}"}]

    def stop(self, timed_out: bool = False) -> None:
        self.timed_out |= timed_out
        if self.process and self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def _read(self) -> str:
        assert self.process and self.process.stdout
        timer = threading.Timer(self.settings.timeout, self.stop, [True])
        timer.daemon = True
        timer.start()
        line = self.process.stdout.readline()
        timer.cancel()
        return line


def run(
    rows: Sequence[Row], contenders: Sequence[Contender], settings: Settings
) -> Iterator[dict[str, Any]]:
    """The results of each row, as they come."""
    # A wave waits for its slowest worker. The steps come last, so the last wave is the full one.
    size = max(1, settings.jobs // len(contenders))
    for stop in reversed(range(len(rows), 0, -size)):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            yield from _wave(rows[max(0, stop - size) : stop], contenders, settings, Path(folder))


def _wave(
    rows: Sequence[Row], contenders: Sequence[Contender], settings: Settings, folder: Path
) -> Iterator[dict[str, Any]]:
    workloads = {folder / f"{row.name}.pickle": row.workload(settings.small) for row in rows}
    for path, workload in workloads.items():
        path.write_bytes(pickle.dumps(workload))
    teams = [[Worker(who, path, settings) for who in contenders] for path in workloads]
    workers = [worker for team in teams for worker in team]
    pool = ThreadPoolExecutor(settings.jobs)
    try:
        references = pool.submit(_references, workloads)
        list(pool.map(Worker.prepare, workers))
        for row, workload, team, expected in zip(
            rows, workloads.values(), teams, references.result(), strict=True
        ):
            yield {
                "name": row.name,
                "group": row.group,
                "sizes": row.sizes,
                "flops": workload.flops,
                "bytes": workload.traffic * (2 if workload.is_narrow else 4),
                "results": {
                    worker.contender.label: [
                        _checked(way, expected, _tolerance(row, worker.contender))
                        for way in worker.measure()
                    ]
                    for worker in team
                },
            }
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()


def _references(workloads: dict[Path, Workload]) -> list[Samples | None]:
    """The float64 results, which are kept on disk until the code that makes them changes."""
    sources = ("data.py", "programs.py", "workers/torch_programs.py", "workers/reference.py")
    code = "".join((HERE / name).read_text() for name in sources)
    REFERENCES.mkdir(parents=True, exist_ok=True)
    files = {
        path: REFERENCES / hashlib.sha256(f"{code}{workload}".encode()).hexdigest()
        for path, workload in workloads.items()
    }
    if missing := [str(path) for pair in files.items() if not pair[1].exists() for path in pair]:
        command = [sys.executable, "-m", "benchmarks.workers.reference", *missing]
        subprocess.run(command, cwd=HERE.parent, check=False)
    return [json.loads(file.read_text()) if file.exists() else None for file in files.values()]


def _tolerance(row: Row, contender: Contender) -> float:
    """A peer's time counts even if it adds up a long sum serially."""
    return max(TOLERANCES[row.precision], 0 if contender.name == OURS else 1e-3)


def _checked(way: Measurement, expected: Samples | None, tolerance: float) -> Measurement:
    if "failure" in way:
        return way
    samples = way.pop("samples")
    if expected is None:
        return {**way, "failure": "there is no float64 result to check against"}
    error = relative_error(samples, expected)
    if error > tolerance:
        return {**way, "failure": f"wrong result: relative error {error:.2g} > {tolerance}"}
    return {**way, "error": error}
