"""Where arrays live: listing devices, and moving pytrees to and from them."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from stepwell.backends.device import Device
from stepwell.frontend import tree
from stepwell.frontend.array import Array, DeviceArray, spec_of, upload
from stepwell.frontend.config import as_device, current_device, state
from stepwell.frontend.specs import host_array
from stepwell.frontend.tracing import activated


def devices(backend: str | None = None) -> list[Device]:
    """The device named `backend`, or else the default one, in a list."""
    return [current_device() if backend is None else as_device(backend)]


def default_backend() -> str:
    return current_device().platform


def device_put(x: Any, device: Device | str | None = None) -> Any:
    """Copies a pytree's leaves to a device, and commits them to it if it is named.

    Work on a committed array runs on its device. A traced function runs on one device as a whole,
    so inside it this changes nothing.
    """
    target = None if device is None else as_device(device)

    def put(leaf: Any) -> Array:
        if state.trace is not None:
            return state.trace.lift(leaf)
        spec = spec_of(leaf)
        if isinstance(leaf, DeviceArray) and (
            target is None or (spec.committed and spec.device is target)
        ):
            return leaf
        return upload(host_array(leaf, spec.type.dtype), spec.weak, target)

    return tree.map(put, x)


def device_get(x: Any) -> Any:
    """A pytree with each array copied to a NumPy array."""
    return tree.map(lambda leaf: np.asarray(leaf) if isinstance(leaf, Array) else leaf, x)


def block_until_ready(x: Any) -> Any:
    """Waits until all the arrays in a pytree are computed, and returns it."""
    for device in {leaf.device for leaf in tree.leaves(x) if isinstance(leaf, DeviceArray)}:
        device.synchronize()
    return x


def ensure_compile_time_eval() -> AbstractContextManager[None]:
    """Inside, operations on known arrays run at once even though a function is being traced."""
    return activated(None)
