"""`make demo`, as a user runs it."""

import gzip
import re
import subprocess
import sys
from functools import cache

import numpy as np
import pytest


@pytest.fixture(scope="module")
def demo(pytestconfig, tmp_path_factory):
    """`demo(device)` is what the script printed, and the folder that it wrote."""

    @cache
    def run(device):
        out, script = tmp_path_factory.mktemp("demo"), pytestconfig.rootpath / "examples/digits.py"
        command = [sys.executable, script, "--device", device, "--out", out]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout, out

    return run


def figures(name, output):
    return [float(figure) for figure in re.findall(rf"{name} ([\d.]+)", output)]


def test_it_learns_and_shows_its_code(demo):
    output, out = demo("wasm")
    assert figures("held-out accuracy", output)[-1] >= 95
    marks = {"mlir": "tensor.dot_general", "wat": "f32x4", "wgsl": "@compute", "cu": "__global__"}
    for suffix, mark in marks.items():
        assert mark in (out / f"step.{suffix}").read_text()
    assert str(out / "digits") in output.splitlines()[-1]


@pytest.mark.parametrize(
    "patterns",
    [("wasm.js", "worker.js", "wasm.json", "*.wasm"), ("webgpu.js", "webgpu*.json", "*.wgsl")],
    ids=["wasm", "webgpu"],
)
def test_a_page_downloads_at_most_25_kb_of_code(demo, patterns):
    """A page fetches one file for each pattern."""
    model = demo("wasm")[1] / "digits" / "model"
    sizes = [
        max(len(gzip.compress(path.read_bytes())) for path in model.glob(pattern))
        for pattern in ("index.js", "runtime.js", *patterns)
    ]
    assert sum(sizes) <= 25_000


@pytest.mark.slow
def test_the_losses_are_the_same_on_every_device(demo, device):
    losses, expected = (figures("loss", demo(name)[0]) for name in (device.platform, "wasm"))
    assert len(losses) > 5
    np.testing.assert_allclose(losses, expected, atol=2e-4)
