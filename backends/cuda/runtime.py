"""The `cuda` device: the first visible GPU, in the primary context that other libraries share."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from stepwell.backends import plan
from stepwell.backends.cuda.batch import Batch, Function
from stepwell.backends.cuda.capabilities import OLDEST, for_arch
from stepwell.backends.cuda.compiler import compile_kernels, supported_architectures
from stepwell.backends.cuda.driver import call, cu
from stepwell.backends.cuda.printer import Source, print_kernel
from stepwell.backends.device import DeviceUnavailableError
from stepwell.backends.gpu.device import Action, Bytes, Command, GpuDevice, Stopwatch
from stepwell.backends.gpu.pool import Block
from stepwell.dialects.types import Type

COPIED_BYTES = 1 << 20
"""An upload up to this size is copied on the host first. A larger one is waited for."""

_UNTIMED = nullcontext()


class Compiled(NamedTuple):
    source: Source
    cubin: bytes
    """Shared with the other kernels of its batch."""


class CudaDevice(GpuDevice[Compiled]):
    platform = "cuda"

    def __init__(self) -> None:
        try:
            call(cu.cuInit, 0)
            gpu = call(cu.cuDeviceGet, self.id)
            self.context = call(cu.cuDevicePrimaryCtxRetain, gpu)
            architectures = supported_architectures()
        except (RuntimeError, MemoryError) as error:
            raise DeviceUnavailableError(
                "the cuda device needs an NVIDIA GPU with its driver, and NVRTC "
                f"(pip install 'stepwell[cuda]'): {error}"
            ) from error

        def attribute(name: str) -> int:
            key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(call(cu.cuDeviceGetAttribute, key, gpu))

        self.device_kind = call(cu.cuDeviceGetName, 256, gpu).partition(b"\0")[0].decode()
        version = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        if version < OLDEST or version not in architectures:
            raise DeviceUnavailableError(
                f"{self.device_kind} is sm_{version}, but NVRTC compiles for {architectures}"
            )
        if (release := call(cu.cuDriverGetVersion)) < 13000:
            raise DeviceUnavailableError(
                f"the cuda device needs a driver for CUDA 13 (580 or later), not {release // 1000}"
            )
        self.arch = "sm_90a" if version == 90 else f"sm_{version}"
        self.overlaps_launches = version >= 90
        """Whether graphs use programmatic dependent launch."""
        self.activate()
        self.stream = call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.dead_graphs: list[tuple[Any, Any]] = []
        """The collector may run in the middle of any call, so it only lists what to destroy."""
        self._modules: dict[bytes, Any] = {}
        self._functions: dict[str, Function] = {}
        super().__init__(
            dataclasses.replace(
                for_arch(self.arch),
                processors=attribute("MULTIPROCESSOR_COUNT"),
                shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            )
        )

    def activate(self) -> None:
        """Makes the context this thread's."""
        call(cu.cuCtxSetCurrent, self.context)

    def synchronize(self) -> None:
        self.activate()
        call(cu.cuStreamSynchronize, self.stream)

    def array_interface(self, buffer: Block, type: Type) -> dict[str, Any]:
        """A buffer's `__cuda_array_interface__`, which is valid while the buffer lives."""
        return {
            "version": 3,
            "shape": type.shape,
            "typestr": type.dtype.str,
            "data": (buffer.handle if type.size else 0, False),
            "stream": int(self.stream),
        }

    def create_memory(self, nbytes: int) -> int:
        self.activate()
        return int(call(cu.cuMemAlloc, nbytes))

    def destroy_memories(self, handles: list[int]) -> None:
        self.synchronize()
        for handle in handles:
            call(cu.cuMemFree, handle)

    def write(self, handle: int, offset: int, data: Bytes) -> None:
        # The driver is done with pageable memory when it returns, but the caller's may be pinned.
        is_small = data.size <= COPIED_BYTES
        data = data.copy() if is_small else data
        self.activate()
        call(cu.cuMemcpyHtoDAsync, handle + offset, data.ctypes.data, data.size, self.stream)
        if not is_small:
            self.synchronize()

    def read(self, handle: int, offset: int, into: Bytes) -> None:
        self.activate()
        call(cu.cuMemcpyDtoHAsync, into.ctypes.data, handle + offset, into.size, self.stream)
        call(cu.cuStreamSynchronize, self.stream)

    def build_kernels(self, module: ModuleOp) -> list[Compiled]:
        sources = [print_kernel(op) for op in plan.kernels(module)]
        return list(map(Compiled, sources, compile_kernels(sources, self.arch)))

    def load_kernels(self, kernels: list[Compiled]) -> Callable[[list[Command]], Action]:
        with self.lock:
            self.activate()
            while self.dead_graphs:
                executable, template = self.dead_graphs.pop()
                call(cu.cuGraphExecDestroy, executable)
                call(cu.cuGraphDestroy, template)
            return partial(Batch, self, [self._function(*kernel) for kernel in kernels])

    def lap(self, name: str) -> AbstractContextManager[None]:
        """Times the work given inside, if a timing is in progress."""
        return _UNTIMED if self.stopwatch is None else self._lap(name, self.stopwatch)

    @contextmanager
    def _lap(self, name: str, stopwatch: Stopwatch) -> Iterator[None]:
        start, stop = (call(cu.cuEventCreate, 0) for _ in range(2))

        def seconds() -> float:
            call(cu.cuEventSynchronize, stop)
            milliseconds: float = call(cu.cuEventElapsedTime, start, stop)
            call(cu.cuEventDestroy, start)
            call(cu.cuEventDestroy, stop)
            return milliseconds / 1000

        call(cu.cuEventRecord, start, self.stream)
        yield
        call(cu.cuEventRecord, stop, self.stream)
        stopwatch.laps.append((name, seconds))

    def _function(self, source: Source, cubin: bytes) -> Function:
        if source.text not in self._functions:
            if cubin not in self._modules:
                self._modules[cubin] = call(cu.cuModuleLoadData, cubin)
            handle = call(cu.cuModuleGetFunction, self._modules[cubin], source.name.encode())
            if source.dynamic_shared_bytes:
                limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                call(cu.cuFuncSetAttribute, handle, limit, source.dynamic_shared_bytes)
            self._functions[source.text] = Function(handle, source)
        return self._functions[source.text]
