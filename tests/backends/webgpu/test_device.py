import numpy as np
import pytest

import stepwell as sw
from stepwell.backends.webgpu import native, submissions
from stepwell.backends.webgpu.capabilities import WEB_LIMITS, WEBGPU, for_adapter
from stepwell.backends.webgpu.runtime import WebGpuDevice


def shape_of(target):
    names = "max_threads subgroup_size shared_bytes max_buffers max_binding_bytes"
    return [getattr(target, name) for name in names.split()]


def test_a_record_follows_the_adapter():
    assert shape_of(WEBGPU) == [256, 1, 16 << 10, 8, 128 << 20]
    limits = WEB_LIMITS | {"max-storage-buffer-binding-size": 2**31, "max-buffer-size": 2**31 - 1}
    assert for_adapter(limits).max_binding_bytes == 2**31 - 256
    assert for_adapter(limits, [], 32).subgroup_size == 1
    assert for_adapter(limits, ["subgroups"], 32).subgroup_size == 32


def test_the_limits_of_the_web_can_be_asked_for(monkeypatch):
    monkeypatch.setenv("STEPWELL_WEBGPU_LIMITS", "web")
    device = WebGpuDevice()
    assert shape_of(device.target) == shape_of(WEBGPU)
    assert {name: device.gpu.limits[name] for name in WEB_LIMITS} == WEB_LIMITS
    monkeypatch.setenv("STEPWELL_WEBGPU_LIMITS", "wbe")
    with pytest.raises(ValueError, match="must be adapter or web, got 'wbe'"):
        WebGpuDevice()


@pytest.mark.parametrize(("size", "most"), [(1, submissions.MOST_PENDING), (2**18, 9)])
def test_the_host_waits_for_all_but_its_latest_calls(monkeypatch, size, most):
    """Calls whose results are never read would otherwise queue up, each with its upload."""
    submitted, awaited, submit, wait = [], [], native.submit, native.wait
    monkeypatch.setattr(submissions, "MOST_PENDING_BYTES", 4 << 20)
    monkeypatch.setattr(native, "submit", lambda *x: submitted.append(submit(*x)) or submitted[-1])
    monkeypatch.setattr(native, "wait", lambda gpu, n: awaited.append(n) or wait(gpu, n))
    add = sw.jit(lambda total, x: total + x[0])
    with sw.default_device(WebGpuDevice()):
        total = np.int32(0)
        for n in range(50):
            total = add(total, np.full(size, n, np.int32))
        assert 1 < len(submitted[submitted.index(awaited[-1]) + 1 :]) <= most + 1
        assert total == sum(range(50))


@pytest.mark.slow
def test_an_array_larger_than_a_buffer():
    x = np.arange(WEB_LIMITS["max-buffer-size"] // 4 + 1001, dtype=np.int32)
    with sw.default_device(WebGpuDevice(WEB_LIMITS)):
        result = sw.jit(lambda x: x[::-1] + 1)(x)
    assert np.array_equal(result, x[::-1] + 1)
