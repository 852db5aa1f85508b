"""How long Stepwell takes to import and to compile, beside JAX on the CPU.

    python -m benchmarks.compile_time [--repeats 3] [--small] [--profile]

Each measurement has a new process, and each cell is the least of the repeats. The program is a
GPT-2 124M training step with Adam. It is compiled from shapes alone, so no weights take memory.
"""

from __future__ import annotations

import argparse
import cProfile
import importlib
import json
import os
import pstats
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent
LAYERS = 12
SIZES = {"heads": 12, "depth": 64, "words": 50257, "batch": 1, "length": 256}
SMALL_SIZES = {"heads": 2, "depth": 4, "words": 11, "batch": 1, "length": 8}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The most memory that the process has held."""


def step(library: str, layers: int, small: bool) -> Callable[[], Any]:
    """A function that traces the training step, once the imports are done."""
    from benchmarks import data, workloads
    from benchmarks.workers.traced import function_of

    m = importlib.import_module(library)
    workload = workloads.gpt_adam(layers, **(SMALL_SIZES if small else SIZES))

    def shape_of(leaf: Any) -> Any:
        dtype = "int32" if isinstance(leaf, data.Integers) else "float32"
        return m.ShapeDtypeStruct(leaf.shape, dtype)

    shapes, function = data.map_tree(shape_of, workload.inputs), function_of(m, workload)
    importlib.import_module(f"{library}.numpy")
    m.devices()
    return lambda: function.lower(*shapes)


def work(task: str, library: str, layers: int, small: bool) -> Callable[[], Any]:
    match task:
        case "import":
            return lambda: importlib.import_module(library)
        case "import numpy":
            return lambda: importlib.import_module(f"{library}.numpy")
        case "first result":
            return lambda: float(importlib.import_module(f"{library}.numpy").sin(1.0))
        case "trace":
            return step(library, layers, small)
    trace = step(library, layers, small)
    return lambda: trace().compile()


def measure_here(job: list[Any]) -> None:
    action = work(*job)
    start, cpu_start = time.perf_counter(), time.process_time()
    action()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(json.dumps(Cost(seconds, cpu_seconds, peak / 1e6)))


def table(repeats: int, small: bool, folder: str) -> None:
    # Both libraries are imported from bytecode, as they are once installed.
    settings = {name: x for name, x in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    settings |= {"STEPWELL_DEVICE": "wasm", "JAX_PLATFORMS": "cpu", "STEPWELL_VERIFY": "0"}
    settings |= {"STEPWELL_CACHE_DIR": folder, "PYTHONPYCACHEPREFIX": folder}

    def run(*job: Any, cached: bool = False) -> Cost:
        command = [sys.executable, "-m", "benchmarks.compile_time", "--job", json.dumps(job)]
        environment = settings | {"STEPWELL_CACHE_BYTES": "" if cached else "0"}
        return Cost(*json.loads(subprocess.check_output(command, env=environment, cwd=ROOT)))

    def measure(task: str, library: str, layers: int, *, cached: bool = False) -> Cost:
        runs = [run(task, library, layers, small, cached=cached) for _ in range(repeats + cached)]
        return Cost(*map(min, zip(*runs[cached:], strict=True)))

    def row(title: str, ours: Cost, theirs: Cost) -> None:
        cells = (f"{a:.3g} / {b:.3g} = {a / b:.2f}" for a, b in zip(ours, theirs, strict=True))
        print(f"| {title} | {' | '.join(cells)} |", flush=True)

    def compare(title: str, task: str, layers: int = 0) -> list[Cost]:
        costs = [measure(task, library, layers) for library in ("stepwell", "jax")]
        row(title, *costs)
        return costs

    for library in ("stepwell", "jax"):
        run("compile", library, 1, True)
    layers = 1 if small else LAYERS
    print("| Stepwell / JAX | seconds | CPU seconds | peak MB |\n|---|---|---|---|")
    compare("`import stepwell`", "import")
    compare("`import stepwell.numpy`", "import numpy")
    compare("that, and a first result", "first result")
    compare("trace the step", "trace", layers)
    ours, theirs = compare("trace and compile the step", "compile", layers)
    row("the same, from a warm cache", measure("compile", "stepwell", layers, cached=True), theirs)
    row("Stepwell, ten times the layers / as is", measure("compile", "stepwell", 10 * layers), ours)


def profile(small: bool) -> None:
    os.environ.update(STEPWELL_DEVICE="wasm", STEPWELL_CACHE_BYTES="0")
    action = work("compile", "stepwell", 1 if small else LAYERS, small)
    with cProfile.Profile() as profiler:
        action()
    statistics = pstats.Stats(profiler)
    statistics.sort_stats("cumulative").print_stats("stepwell", 60)
    statistics.sort_stats("tottime").print_stats(20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--small", action="store_true", help="a miniature, to try the machinery")
    parser.add_argument("--profile", action="store_true", help="show where compiling spends time")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        measure_here(arguments.job)
    elif arguments.profile:
        profile(arguments.small)
    else:
        with tempfile.TemporaryDirectory() as folder:
            table(arguments.repeats, arguments.small, folder)


if __name__ == "__main__":
    main()
