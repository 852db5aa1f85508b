"""Peak memory of a call on the CPU: what our plan reserves, beside what XLA reports.

Both count arguments, results and temporaries, and a donated argument once. Nothing is run.
"""

from __future__ import annotations

from collections.abc import Sequence

import jax

from benchmarks.report import grid
from benchmarks.workers.on_stepwell import lowered
from benchmarks.workers.traced import lower_abstractly
from benchmarks.workloads import Row, Workload
from stepwell.backends import plan


def ours(workload: Workload) -> int:
    module = lowered(workload)
    artifact = plan.flatten(module, plan.kernels(module))
    memories = [*artifact.plan["arguments"], *artifact.plan["allocations"]]
    return sum(memories) + sum(map(len, artifact.constants))


def xla(workload: Workload) -> int:
    with jax.default_device("cpu"):
        sizes = lower_abstractly(jax, workload).compile().memory_analysis()
    results = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return int(sizes.argument_size_in_bytes + results + sizes.temp_size_in_bytes)


def markdown(rows: Sequence[Row], small: bool) -> str:
    cells = [["row", "stepwell", "XLA", "ratio"]]
    for row in rows:
        sizes = [measure(row.workload(small)) for measure in (ours, xla)]
        ratio = f"{sizes[1] / sizes[0]:.2f}x"
        cells.append([row.name, *(f"{size / 2**20:.1f} MiB" for size in sizes), ratio])
    return f"**Peak memory on Wasm, and XLA's on the CPU**\n\n{grid(cells)}\n"
