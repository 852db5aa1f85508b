"""Checked calls of CUDA's driver API."""

from __future__ import annotations

from typing import Any

from stepwell.backends.device import DeviceUnavailableError

try:
    from cuda.bindings import driver as cu
except ImportError as error:
    raise DeviceUnavailableError(
        "the cuda device needs NVIDIA's Python packages: pip install 'stepwell[cuda]'"
    ) from error

__all__ = ["CudaError", "call", "cu"]


class CudaError(RuntimeError):
    """The driver refused a call. The failure of a kernel shows in a later one."""


def call(function: Any, *arguments: Any) -> Any:
    """The first result of a driver function, if it has any."""
    results = function(*arguments)
    if status := results[0]:
        kind = MemoryError if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY else CudaError
        raise kind(f"{function.__name__} failed with {status.name}")
    return results[1] if len(results) > 1 else None
