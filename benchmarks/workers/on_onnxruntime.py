"""onnxruntime-webgpu, which has no device timer that Python can read.

An op's time is the slope between models that repeat it, whose inputs are on the device already and
whose result is cut to one element.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import onnxruntime

from benchmarks import data
from benchmarks.workers.onnx_programs import WAYS, Graph
from benchmarks.workers.protocol import Job, Measurement, Way, serve, warm_calls
from benchmarks.workloads import Workload

FEW, MANY = 2, 22


def way_of(model: bytes) -> Way:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession(
        model,
        options,
        providers=["WebGpuExecutionProvider"],
        disabled_optimizers=["ConstantFolding", "CommonSubexpressionElimination"],
    )
    session.disable_fallback()
    sample = partial(data.sample, pick=lambda array, at: array.ravel()[at].tolist())
    return Way(partial(session.run, None, {}), lambda _: None, sample)


def prepare(job: Job, workload: Workload, program: Callable[..., str]) -> Way:
    arrays = workload.arrays()
    program = partial(program, **workload.options)
    g = Graph()
    [result] = way_of(g.finish(program(g, *map(g.constant, arrays)))).call()

    def repeated(count: int) -> Way:
        g = Graph()
        x, *others = map(g.constant, arrays)
        for _ in range(count):
            y = program(g, x, *others)
            # In a chain, buffers are reused. Where the shapes allow none, the ops stand alone.
            x = y if result.shape == arrays[0].shape else x
        corner = (g.constant([end] * result.ndim) for end in (0, 1))
        way = way_of(g.finish(g("Slice", y, *corner)))
        way.call()
        return way

    few, many = repeated(FEW), repeated(MANY)

    def slope() -> Measurement:
        seconds = (warm_calls(many, job) - warm_calls(few, job)) / (MANY - FEW)
        if seconds <= 0:
            return {"failure": "the longer chain took no longer"}
        return {"seconds": seconds, "kernel_seconds": seconds, "first_seconds": None}

    return Way(few.call, few.wait, lambda _: few.sample([result]), details=slope)


def ways(job: Job, workload: Workload) -> dict[str, Any]:
    programs = [] if workload.is_narrow else WAYS.get(workload.program, [])
    return {program.__name__: partial(prepare, job, workload, program) for program in programs}


if __name__ == "__main__":
    serve(ways)
