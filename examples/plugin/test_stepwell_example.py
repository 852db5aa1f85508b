"""Install the package, and then run pytest here."""

import re

import numpy as np
import pytest
from stepwell_example import NormsInF32, rms_norm

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import compiler, opt
from stepwell.compiler import types

X = np.random.default_rng(0).normal(size=(2, 3, 8)).astype(np.float32)
TEXT = """
func.func @main(%x: tensor<4x8xf16>) -> tensor<4x8xf16> {
  %0 = example.rms_norm %x axis=1 : tensor<4x8xf16>
  func.return %0 : tensor<4x8xf16>
}"""


@pytest.fixture
def run_opt(tmp_path, capsys):
    def run(text, *options):
        (tmp_path / "f.mlir").write_text(text)
        opt.main([str(tmp_path / "f.mlir"), *options])
        return "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("device", ["wasm", "reference"])
def test_the_composite_runs_under_every_transform(device):
    def results(norm):
        gradient = sw.grad(lambda x: jnp.sin(norm(x)).sum())
        return norm(X[0]), sw.jit(sw.vmap(norm))(X), sw.jit(sw.vmap(gradient))(X)

    with sw.default_device(device):
        ours = results(lambda x: compiler.bind(rms_norm, x, axis=1))
        plain = results(lambda x: x / jnp.sqrt(jnp.mean(x * x, 1, keepdims=True) + 1e-6))
    for x, y in zip(ours, plain, strict=True):
        np.testing.assert_allclose(x, y, atol=1e-5)


def test_the_composite_is_parsed_and_verified(run_opt):
    assert "example.rms_norm %x axis=1" in run_opt(TEXT)
    assert "(C1)" in run_opt(TEXT.replace("axis=1", "axis=2"))


def test_the_pass_is_found_by_name(run_opt):
    assert "axis=1 : tensor<4x8xf32>" in run_opt(TEXT, "-p", "norms-in-f32")
    assert compiler.all_passes()["norms-in-f32"] is NormsInF32


def test_the_target_has_a_pipeline_and_a_printer(run_opt):
    assert run_opt(TEXT, "-p", "norms-in-f32,lower-to-dot", "-t", "dot").startswith("digraph {")


def test_kernels_are_split_to_fit_the_target():
    module = compiler.build_module([types.tensor([64], types.F32)] * 6, lambda *xs: [sum(xs)])
    counts = re.findall(r"(\d+) buffers", compiler.compile(module, "tiny").source)
    assert len(counts) > 1
    assert max(map(int, counts)) <= 4
