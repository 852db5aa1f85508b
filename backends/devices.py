"""Finding devices by name. A device is opened, and its runtime imported, on first use."""

from __future__ import annotations

import os
import pkgutil
from functools import cache

from stepwell.backends import forks
from stepwell.backends.device import Device, DeviceUnavailableError

_RUNTIMES = {
    "cuda": "stepwell.backends.cuda.runtime:CudaDevice",
    "webgpu": "stepwell.backends.webgpu.runtime:WebGpuDevice",
    "wasm": "stepwell.backends.wasm.runtime:WasmDevice",
    "reference": "stepwell.backends.reference.runtime:ReferenceDevice",
    "cuda-interpreted": "stepwell.backends.reference.interpreted:InterpretedDevice",
}
PLATFORMS = tuple(_RUNTIMES)

_opened: dict[str, Device] = {}
_lock = forks.lock()


def get_device(platform: str) -> Device:
    """The device of this name. Raises `DeviceUnavailableError` if the machine lacks it."""
    if platform not in _RUNTIMES:
        raise ValueError(f"unknown device {platform!r}; the devices are {', '.join(PLATFORMS)}")
    with _lock:
        if platform not in _opened:
            _opened[platform] = pkgutil.resolve_name(_RUNTIMES[platform])()
        return _opened[platform]


@cache
def preferred_device() -> Device:
    """`STEPWELL_DEVICE` if it is set; else CUDA, else WebGPU on a hardware adapter, else Wasm."""
    if name := os.environ.get("STEPWELL_DEVICE"):
        return get_device(name)
    for platform in ("cuda", "webgpu"):
        try:
            device = get_device(platform)
        except DeviceUnavailableError:
            continue
        if not device.is_emulated:
            return device
    return get_device("wasm")
