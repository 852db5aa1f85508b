"""JAX, with XLA's attention and, where it applies, cuDNN's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import jax

from benchmarks.workers.protocol import Job, Way, serve
from benchmarks.workers.traced import way_of
from benchmarks.workloads import Workload


def ways(job: Job, workload: Workload) -> dict[str, Callable[[], Way]]:
    if workload.program == "onnx":
        return {}
    jax.config.update("jax_platforms", job["platform"])
    found = {"jit": partial(way_of, jax, workload)}
    attends = workload.program in ("attention", "gpt_decode")
    if attends and workload.precision == "bf16" and job["platform"] == "cuda":
        found["jit, cuDNN"] = partial(way_of, jax, workload, implementation="cudnn")
    return found


if __name__ == "__main__":
    serve(ways)
