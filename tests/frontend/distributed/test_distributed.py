"""Jobs of several processes on this machine."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples"


def run(processes, *arguments, device="wasm"):
    """Without `processes`, plain Python."""
    launcher = [Path(sysconfig.get_path("scripts"), "mpiexec"), "-n", str(processes)]
    settings = {"STEPWELL_DEVICE": device, "STEPWELL_THREADS": "1", "MPIEXEC_TIMEOUT": "280"}
    command = [*(launcher if processes else []), sys.executable, *arguments]
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, "timeout": 240}
    return subprocess.run(command, env=os.environ | settings, **options)


@pytest.mark.parametrize(
    ("processes", "platform"), [(2, "wasm"), pytest.param(3, "webgpu", marks=pytest.mark.slow)]
)
def test_values_and_gradients_are_those_of_one_process(processes, platform):
    result = run(processes, HERE / "on_each_rank.py", device=platform)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("example", ["data_parallel.py", "pipeline.py"])
def test_training_follows_the_losses_of_one_process(example):
    results = [run(processes, EXAMPLES / example) for processes in (None, 2)]
    assert [result.returncode for result in results] == [0, 0], results
    alone, together = (np.float64(re.findall(r"loss (\S+)", r.stdout)) for r in results)
    assert len(alone) == 40
    assert alone[-1] < alone[0] / 3
    np.testing.assert_allclose(together, alone, rtol=1e-4)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("d.all_reduce(x)", "1 / 0", "ZeroDivisionError"),
        (
            "sw.jit(d.all_reduce)(x)",
            "sys.exit()",
            r"all_reduce of \(float32\[3\]\), but rank 1 has",
        ),
        slow("d.receive(x, 1)", "sys.exit(3)", "rank 1 has exited"),
        slow("d.all_reduce(x)", "os.kill(os.getpid(), 9)", "Killed"),
        slow("d.all_reduce(x)", "d.all_reduce(x[:2])", r"\[[23]\]\), but rank . is at .*\[[23]\]"),
        slow("d.send(x, 1)", "d.receive(x.astype(int), 0)", r"int32.*but rank 0 is at .*float32"),
        slow("d.send(np.ones(10**6), 1)", "pass", "rank 1 never received 1 of rank 0's"),
        slow("d.send(x, 2)", "pass", "there is no rank 2"),
        slow("pass", "sw.grad(lambda w: d.receive(w, 0))(1.0)", "pass the parameters as `after`"),
        slow(
            "sw.grad(lambda w: [d.send(w, 1), w][1])(1.0); d.receive(1.0, 1)",
            "sw.grad(lambda w: d.receive(w, 0, after=w))(1.0)",
            "rank 1 is at the message of the gradient of",
        ),
    ],
)
def test_a_failure_ends_the_job(first, second, message):
    script = f"""
import os, sys, numpy as np, stepwell as sw, stepwell.distributed as d
x = np.ones(3, np.float32)
if d.rank() == 0: {first}
else: {second}
"""
    result = run(2, "-c", script)
    assert result.returncode != 0
    assert re.search(message, result.stdout + result.stderr), result


@pytest.mark.slow
def test_a_failure_before_mpi_starts_ends_the_job():
    script = """
import os, stepwell.distributed as d
assert os.environ["PMI_RANK"] == "0"
d.all_reduce(1.0)
"""
    result = run(2, "-c", script)
    assert result.returncode != 0
    assert "AssertionError" in result.stderr
