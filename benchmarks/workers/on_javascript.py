"""Writes a workload out as files, and hands it to a script of benchmarks/js in Node or Chromium."""

from __future__ import annotations

import itertools
import json
import os
import sys
from pathlib import Path
from typing import Any

from benchmarks import data, programs
from benchmarks.data import Tree
from benchmarks.workers.protocol import Job, read_job, serve
from benchmarks.workloads import Workload

SCRIPTS = Path(__file__).parents[1] / "js"


def write_inputs(folder: Path, arrays: Tree) -> Tree:
    numbers = itertools.count()

    def write(array: Any) -> dict[str, Any]:
        array.tofile(folder / (name := f"input{next(numbers)}.bin"))
        return {"file": name, "shape": array.shape, "dtype": array.dtype.name}

    return data.map_tree(write, arrays)


def write_export(folder: Path, device: str, workload: Workload, arrays: Tree) -> None:
    import stepwell
    from benchmarks.workers.traced import function_of
    from stepwell import web

    state, *examples = arrays if workload.has_state else [None, *arrays]
    run = web.Function(function_of(stepwell, workload), *examples, updates_state=workload.has_state)
    web.export(folder, functions={"run": run}, state=state, devices=[device], record=False)


def write_models(folder: Path, workload: Workload, arrays: Tree) -> list[str]:
    """Weights are part of a model, so that they are packed once and never copied in."""
    from benchmarks.workers.onnx_programs import WAYS, Graph

    if workload.program == "onnx":
        (folder / "model.onnx").symlink_to(workload.options["path"])
        return ["model"]
    fed = len(arrays) if workload.program == "attention" else 1
    ways = WAYS.get(workload.program, [])
    for program in ways:
        g = Graph()
        inputs = [*map(g.input, arrays[:fed]), *map(g.constant, arrays[fed:])]
        model = g.finish(program(g, *inputs, **workload.options))
        (folder / f"{program.__name__}.onnx").write_bytes(model)
    return [program.__name__ for program in ways]


def in_chromium(folder: Path, task: Job) -> None:
    from stepwell.frontend.web.browser import blank_page, chromium

    (folder / "js").symlink_to(SCRIPTS)
    with chromium() as browser, blank_page(browser, folder) as page:
        page.evaluate(
            """async (task) => {
                const { prepare } = await import("./js/protocol.js");
                const read = async (name) => (await fetch(name)).arrayBuffer();
                globalThis.measure = await prepare({ ...task, read, url: location.href });
            }""",
            {**task, "engine": f"Chromium {browser.version}"},
        )
        print("ready", flush=True)
        sys.stdin.readline()
        print(page.evaluate("() => measure()"), flush=True)


def main() -> None:
    job, workload = read_job()
    if workload.is_narrow:  # Dawn offers no f16 on NVIDIA's cards.
        return serve(lambda *_: {})
    folder, arrays = Path(job["folder"]), workload.arrays()
    task = {
        **job,
        "program": workload.program,
        "options": workload.options,
        "has_state": workload.has_state,
        "inputs": write_inputs(folder, arrays),
        "sampling": {"count": data.SAMPLES, "stride": data.SAMPLE_STRIDE},
        "constants": {name: x for name, x in vars(programs).items() if type(x) is float},
    }
    if job["script"] == "stepwell":
        write_export(folder / "export", job["device"], workload, arrays)
    if job["script"] == "onnxruntime":
        task["models"] = write_models(folder, workload, arrays)
    if job["host"] == "chromium":
        in_chromium(folder, task)
    else:
        (path := folder / "task.json").write_text(json.dumps(task))
        os.execvp("node", ["node", SCRIPTS / "node.js", path])


if __name__ == "__main__":
    main()
