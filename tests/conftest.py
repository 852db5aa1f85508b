"""Fixtures for the whole suite. A test that takes `device` runs once on each of `--devices`."""

import os
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import stepwell as sw
from stepwell.backends.device import DeviceUnavailableError


def pytest_configure(config):
    os.environ.setdefault("STEPWELL_VERIFY", "1")
    # Tests patch the compiler, so they run without the disk cache, and never see the user's.
    scratch = tempfile.TemporaryDirectory(prefix="stepwell-cache-")
    config.add_cleanup(scratch.cleanup)
    os.environ.update(STEPWELL_CACHE_DIR=scratch.name, STEPWELL_CACHE_BYTES="0")
    if folder := config.getoption("record_wgsl"):
        _record_wgsl(Path(folder).resolve())


def _record_wgsl(folder):
    """Saves each shader that a WebGPU device loads, for a slow test to give to Chromium."""
    from stepwell.backends.web.programs import browser_source
    from stepwell.backends.webgpu.runtime import WebGpuDevice

    load_kernels = WebGpuDevice.load_kernels

    def recording(device, kernels):
        for shader in kernels:
            source = browser_source(shader).encode()
            (folder / f"{shader['name'][:80]}-{zlib.crc32(source):08x}.wgsl").write_bytes(source)
        return load_kernels(device, kernels)

    folder.mkdir(parents=True, exist_ok=True)
    WebGpuDevice.load_kernels = recording


def pytest_addoption(parser):
    parser.addoption("--record-wgsl", metavar="DIR", help="where to save the shaders that are run")
    parser.addoption(
        "--devices",
        default="wasm,webgpu",
        help="where tests run: any of wasm, webgpu, cuda, cuda-interpreted and reference",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    """Skips a test whose fixtures need a device that the machine lacks. CI refuses such skips."""
    try:
        return (yield)
    except DeviceUnavailableError as error:
        pytest.skip(str(error))


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        slow = [name for mark in metafunc.definition.iter_markers("slow_on") for name in mark.args]
        names = metafunc.config.getoption("devices").split(",")
        marked = [pytest.param(name, marks=[pytest.mark.slow] * (name in slow)) for name in names]
        metafunc.parametrize("device", marked, indirect=True)


@pytest.fixture
def device(request):
    """Each device in turn, as the default one."""
    with sw.default_device(request.param):
        yield sw.devices()[0]


@pytest.fixture
def reference():
    """The NumPy interpreter as the default device, for tests of the front end alone."""
    with sw.default_device("reference"):
        yield sw.devices()[0]


_COMPILE = """async (sources) => {
  const adapter = await navigator.gpu.requestAdapter();
  const gpu = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
  gpu.pushErrorScope("validation");
  const verdicts = sources.map(async ([name, source]) => {
    // SwiftShader has no f16, so it checks all else with f32 in its place.
    const code = source.replace("enable f16", "alias f16=f32");
    const { messages } = await gpu.createShaderModule({ code }).getCompilationInfo();
    const errors = messages.filter(({ type }) => type === "error");
    return errors.map(({ linePos, message }) => `${name}, column ${linePos}: ${message}`);
  });
  return (await Promise.all(verdicts)).flat();
}"""


@pytest.fixture
def chromium_complaints(tmp_path):
    """`chromium_complaints(sources)` lists the errors that Chromium finds in shaders, by name."""
    from stepwell.frontend.web.browser import blank_page, chromium

    def complaints(sources):
        named = [[*pair] for pair in sources.items()]
        batches = (named[start : start + 200] for start in range(0, len(named), 200))
        return [error for batch in batches for error in page.evaluate(_COMPILE, batch)]

    with chromium() as browser, blank_page(browser, tmp_path) as page:
        yield complaints


def _assert_same(actual, expected, *, rtol=1e-4, atol=1e-6):
    """Two pytrees agree: in shapes and types, in integers exactly, and in floats closely."""
    import jax

    ours, theirs = sw.tree.leaves(actual), jax.tree.leaves(expected)
    assert len(ours) == len(theirs)
    for x, y in zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        if x.dtype.kind in "biu":
            np.testing.assert_array_equal(x, y)
        else:
            wide = np.result_type(np.complex64 if x.dtype.kind == "c" else np.float32, np.float64)
            np.testing.assert_allclose(x.astype(wide), y.astype(wide), rtol=rtol, atol=atol)


@pytest.fixture
def assert_same():
    """`assert_same(actual, expected, rtol=, atol=)` compares two pytrees of arrays."""
    return _assert_same


@pytest.fixture
def like_jax():
    """`like_jax(program, *args)` compares `program(stepwell, *args)` with `program(jax, *args)`.

    The program is jitted on both sides, or runs op by op on Stepwell's with `jit=False`.
    """
    import jax

    def check(program, *args, jit=True, **tolerances):
        expected = jax.jit(lambda *xs: program(jax, *xs))(*args)
        ours = lambda *xs: program(sw, *xs)  # noqa: E731
        actual = sw.jit(ours)(*args) if jit else ours(*sw.device_put(args))
        _assert_same(actual, expected, **tolerances)

    return check
