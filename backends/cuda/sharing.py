"""Sharing memory with other libraries in the same context, which work on streams of their own.

Two things are ordered, both without stopping the host: whoever receives memory waits for the work
that fills it, and memory is reused only after all the work that was given while it was shared.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from stepwell.backends.cuda import dlpack
from stepwell.backends.cuda.driver import call, cu
from stepwell.backends.device import Buffer, SharedBuffer
from stepwell.backends.gpu.pool import Block, size_class
from stepwell.dialects.types import Shape, Type

if TYPE_CHECKING:
    from stepwell.backends.cuda.runtime import CudaDevice

_DEFAULT_STREAM, _NO_STREAM = 1, -1


class Borrowed(NamedTuple):
    """Another library's array."""

    buffer: Buffer
    type: Type
    strides: Shape | None = None
    """If given, `buffer` is flat: element `i` is at `first + i · strides` of its `length`."""
    first: int = 0
    length: int = 0


class Sharing:
    ALIGNMENT = 16
    """The widest access that a kernel makes."""

    def __init__(self, device: CudaDevice) -> None:
        self.device = device
        self.dlpack_device = dlpack.CUDA, device.id
        self._event = _new_event()
        self._released: deque[object] = deque()
        """The owners of shared buffers that have died. The collector may add one at any time."""
        self._returning: deque[tuple[Any, list[object]]] = deque()
        """Other libraries' capsules, each lot with the event after which it may be dropped."""

    def lend(self, buffer: Buffer, type: Type, stream: int | None) -> tuple[SharedBuffer, Any]:
        """The buffer, marked as shared, and a capsule of it for a consumer on `stream`."""
        if not isinstance(buffer, SharedBuffer):
            buffer = SharedBuffer(buffer.handle, buffer, self._released.append)
        with self.device.lock:
            self.collect()
            if stream != _NO_STREAM:
                self._order(self.device.stream, stream or _DEFAULT_STREAM)
        return buffer, dlpack.pack(buffer.handle, type, self.device.id, buffer)

    def borrow(self, x: Any) -> Borrowed:
        """The memory of an array on this GPU. It is copied only if it is not aligned."""
        if (place := x.__dlpack_device__()[1]) != self.device.id:
            raise ValueError(
                f"the array is on GPU {place}, but Stepwell uses the first visible one"
            )
        self.collect()
        capsule = x.__dlpack__(stream=int(self.device.stream))
        address, type, strides = dlpack.unpack(capsule)
        first, length = 0, type.size
        if strides is not None:
            reaches = [(n - 1) * stride for n, stride in zip(type.shape, strides, strict=True)]
            first, length = -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + 1
        start = address - first * type.dtype.itemsize
        shared = SharedBuffer(start, capsule, self._released.append)
        is_aligned = start % self.ALIGNMENT == 0
        buffer = shared if is_aligned else self._copy(start, length * type.dtype.itemsize)
        return Borrowed(buffer, type, strides, first, length)

    def run(
        self, executable: Any, arguments: list[int], results: Sequence[int], stream: int
    ) -> None:
        """Runs an executable on aligned addresses, as if it were work on the caller's `stream`."""
        with self.device.lock:
            self._order(stream, self.device.stream)
            executable.run_at(arguments, results)
            self._order(self.device.stream, stream)

    def collect(self) -> None:
        """Gives back the memory that is no longer shared, as far as the device is done with it."""
        if not self._released and not self._returning:
            return
        with self.device.lock:
            self.device.activate()
            if owners := [self._released.popleft() for _ in range(len(self._released))]:
                event = _new_event()
                call(cu.cuCtxRecordEvent, self.device.context, event)
                if any(isinstance(owner, Block) for owner in owners):
                    call(cu.cuStreamWaitEvent, self.device.stream, event, 0)
                self._returning.append((event, [x for x in owners if not isinstance(x, Block)]))
            while self._returning and _has_happened(self._returning[0][0]):
                call(cu.cuEventDestroy, self._returning.popleft()[0])

    def _order(self, earlier: Any, later: Any) -> None:
        self.device.activate()
        call(cu.cuEventRecord, self._event, earlier)
        call(cu.cuStreamWaitEvent, later, self._event, 0)

    def _copy(self, address: int, nbytes: int) -> Block:
        with self.device.lock:
            [block] = self.device.pool.take([size_class(nbytes)])
            self.device.activate()
            call(cu.cuMemcpyDtoDAsync, block.handle, address, nbytes, self.device.stream)
        return block


def _new_event() -> Any:
    return call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)


def _has_happened(event: Any) -> bool:
    if cu.cuEventQuery(event)[0] == cu.CUresult.CUDA_ERROR_NOT_READY:
        return False
    call(cu.cuEventSynchronize, event)  # Raises if the query met an error.
    return True
