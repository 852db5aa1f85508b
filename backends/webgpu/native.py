"""All that is used of wgpu below its public API, which is why its version is pinned."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

from wgpu.backends.wgpu_native import _api
from wgpu.backends.wgpu_native._ffi import ffi, lib

# A recorded dispatch is a few words in a list, and mistakes in it are reported when its encoder
# finishes. wgpu's own methods spend ten times as long on watching for errors that cannot come yet.
set_pipeline = lib.wgpuComputePassEncoderSetPipeline
set_bind_group = lib.wgpuComputePassEncoderSetBindGroup
dispatch = lib.wgpuComputePassEncoderDispatchWorkgroups
NO_OFFSETS = ffi.NULL

READ_SUBMITTED = "READ_NOSYNC"
"""The mode for mapping a buffer whose contents are submitted; `READ` would submit once more."""


def abandon() -> None:
    """Keeps a forked child from the driver, whose threads and device are still its parent's.

    Objects die without telling it, as they do when Python shuts down. And the process ends once
    Python has, since NVIDIA's own exit handler would take the device from the parent.
    """
    _api.libf = None
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)


def handle(wgpu_object: Any) -> Any:
    """What the functions above take. It is valid while the object lives."""
    return wgpu_object._internal


def submit(queue: Any, encoders: Sequence[Any]) -> int:
    """Finishes and submits these, and returns a number to `wait` for."""
    commands = [encoder.finish() for encoder in encoders]
    handles = [*map(handle, commands)]
    number: int = _api.libf.wgpuQueueSubmitForIndex(handle(queue), len(handles), handles)
    return number


def wait(gpu: Any, submission: int) -> None:
    """The public ways to wait are for all submissions, and so leave the device idle."""
    lib.wgpuDevicePoll(handle(gpu), True, [submission])


def tick_seconds(queue: Any) -> float:
    """The unit of timestamps."""
    nanoseconds: float = lib.wgpuQueueGetTimestampPeriod(handle(queue))
    return nanoseconds * 1e-9
