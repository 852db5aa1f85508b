"""The `cuda` device: the first visible GPU, in the primary context that other libraries share."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from stepwell.backends import plan
from stepwell.backends.cuda.batch import Batch
from stepwell.backends.cuda.capabilities import OLDEST, for_arch
from stepwell.backends.cuda.compiler import compile_kernels, release, supported_architectures
from stepwell.backends.cuda.driver import call, cu
from stepwell.backends.cuda.launches import Function, Module
from stepwell.backends.cuda.printer import Source, print_kernel
from stepwell.backends.cuda.sharing import Sharing
from stepwell.backends.cuda.substitutes import Problem, Substitutes, problem_of
from stepwell.backends.device import DeviceUnavailableError
from stepwell.backends.gpu.device import Action, Bytes, Command, GpuDevice, Stopwatch

COPIED_BYTES = 1 << 20
"""An upload up to this size is copied on the host first. A larger one is waited for."""

_UNTIMED = nullcontext()


class Compiled(NamedTuple):
    source: Source
    cubin: bytes
    """Shared with the other kernels of its batch."""
    problem: Problem | None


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
        if (driver := call(cu.cuDriverGetVersion)) < 13000:
            raise DeviceUnavailableError(
                f"the cuda device needs a driver for CUDA 13 (580 or later), not {driver // 1000}"
            )
        self.arch = "sm_90a" if version == 90 else f"sm_{version}"
        self.overlaps_launches = version >= 90
        """Whether graphs use programmatic dependent launch."""
        self.activate()
        self.stream = call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.sharing = Sharing(self)
        self.substitutes = Substitutes(self)
        self.dead_graphs: list[tuple[Any, Any]] = []
        """The collector may run in the middle of any call, so it only lists what to destroy."""
        self._dead_modules: list[Any] = []
        self._modules = weakref.WeakValueDictionary[bytes, Module]()
        self._functions = weakref.WeakValueDictionary[str, Function]()
        super().__init__(
            dataclasses.replace(
                for_arch(self.arch),
                processors=attribute("MULTIPROCESSOR_COUNT"),
                shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            ),
            f"{self.arch} {release()}",
        )

    def activate(self) -> None:
        """Makes the context this thread's."""
        call(cu.cuCtxSetCurrent, self.context)

    def synchronize(self) -> None:
        with self.lock:
            self.activate()
            call(cu.cuStreamSynchronize, self.stream)
        self.sharing.collect()

    def create_memory(self, nbytes: int) -> int:
        self.activate()
        self.sharing.collect()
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
        self.synchronize()

    def build_kernels(self, module: ModuleOp) -> list[Compiled]:
        sources = [print_kernel(op) for op in plan.kernels(module)]
        problems = map(problem_of, plan.kernels(module))
        return list(map(Compiled, sources, compile_kernels(sources, self.arch), problems))

    def load_kernels(self, kernels: list[Compiled]) -> Callable[[list[Command]], Action]:
        with self.lock:
            self.activate()
            while self.dead_graphs:
                executable, template = self.dead_graphs.pop()
                call(cu.cuGraphExecDestroy, executable)
                call(cu.cuGraphDestroy, template)
            dead = [self._dead_modules.pop() for _ in range(len(self._dead_modules))]
            if dead:
                self.synchronize()  # Their last launches may still be running.
            for handle in dead:
                call(cu.cuModuleUnload, handle)
            functions = [self._function(kernel.source, kernel.cubin) for kernel in kernels]
            routines = self.substitutes.choose(functions, [kernel.problem for kernel in kernels])
            return partial(Batch, self, functions, routines)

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
        if (function := self._functions.get(source.text)) is not None:
            return function
        if (module := self._modules.get(cubin)) is None:
            self._modules[cubin] = module = Module(call(cu.cuModuleLoadData, cubin))
            weakref.finalize(module, self._dead_modules.append, module.handle)
        handle = call(cu.cuModuleGetFunction, module.handle, source.name.encode())
        if source.dynamic_shared_bytes:
            limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call(cu.cuFuncSetAttribute, handle, limit, source.dynamic_shared_bytes)
        self._functions[source.text] = function = Function(handle, source, module)
        return function
