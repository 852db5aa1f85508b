"""A C++ program calls the launcher of an emitted `.cu` file."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import compiler, lax
from stepwell.backends.devices import get_device

HOST = Path(__file__).parent / "host"
X = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
MAIN = """
#include <stdio.h>
extern "C" const size_t stepwell_main_workspace_bytes;
extern "C" cudaError_t stepwell_main(const void*, void*, void*, cudaStream_t);
int main() {
  static float host[64 * 64];
  void *x, *y, *workspace;
  return fread(host, sizeof host, 1, stdin) != 1
      || cudaMalloc(&x, sizeof host) || cudaMalloc(&y, sizeof host)
      || cudaMalloc(&workspace, stepwell_main_workspace_bytes)
      || cudaMemcpyAsync(x, host, sizeof host, cudaMemcpyHostToDevice, 0)
      || stepwell_main(x, y, workspace, 0)
      || cudaMemcpyAsync(host, y, sizeof host, cudaMemcpyDeviceToHost, 0)
      || cudaStreamSynchronize(0) || fwrite(host, sizeof host, 1, stdout) != 1;
}"""


def function(x):
    """Has a constant, both kinds of loop, and a branch."""
    x = lax.fori_loop(0, 3, lambda i, y: jnp.tanh(y @ x / 8) + i, x + np.arange(64) % 5)
    x = lax.while_loop(lambda y: abs(y).sum() > 500, lambda y: y.T / 2, x)
    return lax.cond(x.sum() > 0, lambda: sw.nn.softmax(x), lambda: -x)


def on_tensor_cores(x):
    """Adds products that are exact, and large enough for the bulk copy engine."""
    signs = jnp.tile(jnp.sign(x).astype(jnp.bfloat16), (16, 16))
    return function(x) + lax.fori_loop(0, 2, lambda _, y: jnp.sign(y @ y), signs)[:64, :64] * 4


def compiled(function, arch):
    return compiler.compile(sw.jit(function).lower(X).compiler_ir(), "cuda", arch=arch)


def check(function, program):
    output = subprocess.check_output([program], input=X.tobytes())
    np.testing.assert_allclose(np.frombuffer(output, "f4").reshape(X.shape), function(X), rtol=1e-4)


def nvcc(folder, arch):
    from cuda.pathfinder import find_nvidia_binary_utility

    if (path := find_nvidia_binary_utility("nvcc")) is None:
        pytest.skip("needs nvcc (pip install nvidia-cuda-nvcc)")
    (folder / "function.cu").write_text(compiled(on_tensor_cores, arch).source)
    (folder / "main.cpp").write_text("#include <cuda_runtime.h>" + MAIN)
    code = f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}"
    command = [path, code, f"-L{Path(path).parents[1] / 'lib'}", "function.cu", "main.cpp"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "a.out"


def test_the_launcher_follows_the_plan_on_a_stand_in_for_the_runtime(reference, tmp_path):
    unit = compiled(function, "sm_75")  # Later ones need inline PTX.
    parts = [(HOST / "device.h").read_text(), (HOST / "runtime.h").read_text(), unit.source]
    names = [kernel.name for kernel in unit.kernels]
    parts += [f"ENTRY({name}, 1)" for name in names]
    cases = "".join(f"kernel == (void*){name} ? &entry_{name} : " for name in names)
    parts += [f"Entry* entry_of(const void* kernel) {{ return {cases}nullptr; }}", MAIN]
    (tmp_path / "all.cpp").write_text("\n".join(["#include <stdio.h>", *parts]))
    subprocess.run(["c++", "-w", "-std=c++17", "all.cpp"], cwd=tmp_path, check=True)
    check(function, tmp_path / "a.out")


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_nvcc_builds_the_file_and_links_a_caller(arch, reference, tmp_path):
    assert b"stepwell_main" in nvcc(tmp_path, arch).read_bytes()
    assert ("maps[1]" in (tmp_path / "function.cu").read_text()) == (arch == "sm_90a")


@pytest.fixture
def native_arch():
    return get_device("cuda").arch


@pytest.mark.slow
def test_the_program_that_nvcc_builds_runs_on_a_gpu(native_arch, reference, tmp_path):
    check(on_tensor_cores, nvcc(tmp_path, native_arch))


def test_a_function_that_calls_back_has_no_launcher(reference):
    module = sw.jit(lambda x: sw.pure_callback(np.sin, x, x)).lower(X).compiler_ir()
    assert "has no launcher, because it calls back" in compiler.compile(module, "cuda").source
