import functools
import sys

import pytest

import stepwell as sw


@functools.cache
def _as_in_a_browser():
    from stepwell.backends.webgpu.capabilities import WEB_LIMITS
    from stepwell.backends.webgpu.runtime import WebGpuDevice

    return WebGpuDevice(WEB_LIMITS)


@pytest.fixture
def device(request):
    """Each device in turn, with WebGPU held to the web's default limits."""
    with sw.default_device(_as_in_a_browser() if request.param == "webgpu" else request.param):
        yield sw.devices()[0]


@pytest.fixture
def wasm():
    with sw.default_device("wasm"):
        yield


@pytest.fixture
def command(wasm, monkeypatch, capsys):
    """`command(example, *arguments)` runs an example on Wasm, and returns what it prints."""

    def run(example, *arguments):
        monkeypatch.setattr(sys, "argv", [example.__file__, *map(str, arguments)])
        example.main()
        return capsys.readouterr().out

    return run
