"""The compiler as a library."""

import json
import subprocess
import sys

import pytest

from stepwell import compiler
from stepwell.compiler import alu, tensor, types


def module():
    def body(x, mask):
        return [tensor.reduce(alu.select(mask, x, -x), "add", [1])]

    return compiler.build_module([types.tensor([4, 6], t) for t in (types.F32, types.BOOL)], body)


@pytest.mark.parametrize(
    ("target", "word", "mask_bytes"),
    [("wasm", "(func", 24), ("webgpu", "@compute", 96), ("cuda", "__global__", 24)],
)
def test_the_source_the_plan_and_the_layouts_agree(target, word, mask_bytes):
    compiled = compiler.compile(module(), target)
    plan = json.loads(json.dumps(compiled.plan))
    assert word in compiled.source
    assert plan["arguments"] == [x.nbytes for x in compiled.arguments] == [96, mask_bytes]
    assert [(x.shape, x.nbytes) for x in compiled.results] == [((4,), 16)]
    assert [step["kernel"] for step in plan["steps"]] == [*range(len(compiled.kernels))]


def test_passes_run_first_and_the_module_is_kept():
    original = compiler.build_module(
        [types.tensor([5], types.F32)], lambda x: [tensor.reduce(x * x, "add", [0])]
    )
    text, gradient = compiler.to_text(original), compiler.all_passes()["grad"](wrt=(0,))
    assert compiler.compile(original, "wasm", passes=[gradient]).results[-1].shape == (5,)
    assert compiler.to_text(original) == text


def test_no_runtime_is_imported():
    script = f"""
import sys
from stepwell import compiler
for target in compiler.all_targets():
    compiler.compile(compiler.parse({compiler.to_text(module())!r}), target)
runtimes = {{"wasmtime", "wgpu", "cuda", "jax", "torch"}}
print([name for name in sys.modules if name in runtimes or name.endswith(".runtime")])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
