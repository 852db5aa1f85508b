"""Stepwell from Python, on the device that `STEPWELL_DEVICE` names."""

from __future__ import annotations

import statistics
from functools import partial

import stepwell
from benchmarks.workers.protocol import Job, Measurement, Way, serve
from benchmarks.workers.traced import way_of
from benchmarks.workloads import Workload
from stepwell.backends.gpu.device import GpuDevice, Span


def prepare(job: Job, workload: Workload) -> Way:
    way = way_of(stepwell, workload)
    way.details = partial(details, job, way)
    return way


def details(job: Job, way: Way) -> Measurement:
    [device] = stepwell.devices()
    if not isinstance(device, GpuDevice):
        return {}

    def spans(each_launch: bool) -> list[Span]:
        with device.timed(each_launch=each_launch) as timed:
            way.call()
        return timed

    totals = [sum(span.seconds for span in spans(False)) for _ in range(job["bursts"])]
    found: Measurement = {"kernel_seconds": statistics.median(totals), "device": device.device_kind}
    if job["kernels"]:
        runs = zip(*(spans(True) for _ in range(3)), strict=True)
        found["launches"] = [min(launch) for launch in runs]
    return found


if __name__ == "__main__":
    serve(lambda job, workload: {"jit": partial(prepare, job, workload)})
