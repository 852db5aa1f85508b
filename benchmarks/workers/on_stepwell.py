"""Stepwell from Python, on the device that `STEPWELL_DEVICE` names."""

from __future__ import annotations

import statistics
from functools import partial

from xdsl.dialects.builtin import ModuleOp

import stepwell
from benchmarks.workers.protocol import Job, Measurement, Way, serve
from benchmarks.workers.traced import lower_abstractly, way_of
from benchmarks.workloads import Workload
from stepwell.backends.gpu.device import GpuDevice, Span
from stepwell.backends.wasm.capabilities import WASM
from stepwell.dialects.kernel import LaunchOp
from stepwell.passes.pipelines import lower


def lowered(workload: Workload) -> ModuleOp:
    """The kernels and the host program, for Wasm."""
    module = lower_abstractly(stepwell, workload).compiler_ir()
    lower(module, WASM)
    return module


def prepare(job: Job, workload: Workload) -> Way:
    way = way_of(stepwell, workload)
    way.details = partial(details, job, workload, way)
    return way


def details(job: Job, workload: Workload, way: Way) -> Measurement:
    [device] = stepwell.devices()
    found: Measurement = {"device": device.device_kind}
    if not isinstance(device, GpuDevice):
        if job["kernels"]:
            ops = lowered(workload).walk()
            found["launch_count"] = sum(isinstance(op, LaunchOp) for op in ops)
        return found

    def spans(each_launch: bool) -> list[Span]:
        with device.timed(each_launch=each_launch) as timed:
            way.call()
        return timed

    totals = [sum(span.seconds for span in spans(False)) for _ in range(job["bursts"])]
    found["kernel_seconds"] = statistics.median(totals)
    if job["kernels"]:
        launches = [min(runs) for runs in zip(*(spans(True) for _ in range(3)), strict=True)]
        found |= {"launches": launches, "launch_count": len(launches)}
    return found


if __name__ == "__main__":
    serve(lambda job, workload: {"jit": partial(prepare, job, workload)})
