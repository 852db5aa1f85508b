from functools import cache

import pytest

from stepwell.backends.devices import get_device
from stepwell.backends.webgpu.capabilities import WEB_LIMITS

VARIANTS = {"cuda": ["cuda"], "webgpu": ["webgpu", "webgpu-paged"]}


def pytest_generate_tests(metafunc):
    if "gpu" in metafunc.fixturenames:
        devices = metafunc.config.getoption("devices").split(",")
        variants = [variant for device in devices for variant in VARIANTS.get(device, [])]
        metafunc.parametrize("gpu", variants, indirect=True)


@cache
def paged():
    from stepwell.backends.webgpu.runtime import WebGpuDevice

    return WebGpuDevice({**WEB_LIMITS, "max-storage-buffer-binding-size": 1024})


@pytest.fixture
def gpu(request):
    """Each GPU among `--devices`. `webgpu-paged` has the web's limits, but tiny bindings."""
    return paged() if request.param == "webgpu-paged" else get_device(request.param)


@pytest.fixture
def browser_device(chromium_complaints):
    """A WebGPU device whose `complaints()` are Chromium's about all that it has compiled."""
    from stepwell.backends.web.programs import browser_source
    from stepwell.backends.webgpu.runtime import WebGpuDevice

    class Recording(WebGpuDevice):
        def load_kernels(self, kernels):
            self.shaders.extend(kernels)
            return super().load_kernels(kernels)

        def complaints(self):
            return chromium_complaints(dict(enumerate(map(browser_source, self.shaders))))

    device = Recording()
    device.shaders = []
    return device
