"""The `webgpu` device: the fastest adapter that wgpu finds.

`STEPWELL_WEBGPU_LIMITS=web` holds it to what any browser grants, as an export is.
"""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import wgpu
from wgpu.backends.wgpu_native.extras import write_timestamp
from xdsl.dialects.builtin import ModuleOp

from stepwell.backends import forks, plan
from stepwell.backends.device import DeviceUnavailableError
from stepwell.backends.gpu.device import Action, Bytes, Command, GpuDevice
from stepwell.backends.gpu.pool import size_class
from stepwell.backends.webgpu import native
from stepwell.backends.webgpu.batch import Batch, Compiled, Pipeline
from stepwell.backends.webgpu.capabilities import WEB_LIMITS, for_adapter
from stepwell.backends.webgpu.printer import Shader, print_kernel
from stepwell.backends.webgpu.submissions import Submissions
from stepwell.passes.sizes import round_up

STAGING_BYTES = 16 << 20
"""Larger transfers go in pieces, so that they need little memory beside their own."""

# wgpu does not pass on the driver's figure. By PCI vendor: NVIDIA, AMD, Intel; WebGPU promises 4.
_SMALLEST_SUBGROUP = {0x10DE: 32, 0x1002: 32, 0x8086: 8}
_WGPU_NAMES = {"subgroups": "subgroup"}

_Usage = wgpu.BufferUsage


class WebGpuDevice(GpuDevice[Shader]):
    """A memory is a list of pages, each one WebGPU buffer that fits one binding."""

    platform = "webgpu"

    def __init__(
        self, limits: dict[str, int] | None = None, features: Collection[str] = ()
    ) -> None:
        """With `limits`, it runs what a browser would that offers only these `features`.

        Without, it uses all that the adapter has.
        """
        choice = os.environ.get("STEPWELL_WEBGPU_LIMITS") or "adapter"
        if choice not in ("adapter", "web"):
            raise ValueError(f"STEPWELL_WEBGPU_LIMITS must be adapter or web, got {choice!r}")
        if limits is None and choice == "web":
            limits = WEB_LIMITS
        try:
            adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
            wanted = features if limits else ("subgroups", "shader-f16")
            granted = {name for name in wanted if _WGPU_NAMES.get(name, name) in adapter.features}
            required = {_WGPU_NAMES.get(name, name) for name in granted}
            required |= {"timestamp-query", "timestamp-query-inside-encoders"} & adapter.features
            self.gpu: Any = adapter.request_device_sync(
                required_features=sorted(required), required_limits=dict(limits or {})
            )
        except (RuntimeError, wgpu.GPUError) as error:
            raise DeviceUnavailableError(
                "the webgpu device needs a Vulkan, Metal or Direct3D 12 driver; without a GPU, "
                f"install Mesa's lavapipe (apt install mesa-vulkan-drivers): {error}"
            ) from error
        self.submissions = Submissions(self.gpu)
        self.device_kind = adapter.info["device"]
        self.is_emulated = adapter.info["adapter_type"] == "CPU"
        self.memories: dict[int, list[Any]] = {}
        self._lane_stores = not limits and adapter.info["backend_type"] == "Vulkan"
        self._handles = itertools.count()
        self._staging: dict[int, Any] = {}
        self._compiled = weakref.WeakValueDictionary[str, Compiled]()
        """By source, for as long as any program has the kernel."""
        forks.in_child(native.abandon)
        smallest = _SMALLEST_SUBGROUP.get(adapter.info["vendor_id"], 4)
        super().__init__(
            for_adapter(self.gpu.limits, granted, smallest), f"lane_stores={self._lane_stores}"
        )

    def synchronize(self) -> None:
        with self.lock:
            self.submissions.submit()  # Uploads wait in the queue for a submission.
            self.gpu.queue.on_submitted_work_done_sync()

    def create_buffer(self, nbytes: int, usage: int) -> Any:
        try:
            return self.gpu.create_buffer(size=nbytes, usage=usage)
        except wgpu.GPUError as error:
            # wgpu-native files a full device under validation, and only the message tells.
            if isinstance(error, wgpu.GPUOutOfMemoryError) or "enough memory" in str(error):
                raise MemoryError(str(error)) from error
            raise

    def create_memory(self, nbytes: int) -> int:
        page, handle = self.target.max_binding_bytes, next(self._handles)
        usage = _Usage.STORAGE | _Usage.COPY_SRC | _Usage.COPY_DST
        sizes = (min(page, nbytes - start) for start in range(0, nbytes, page))
        self.memories[handle] = [self.create_buffer(size, usage) for size in sizes]
        return handle

    def destroy_memories(self, handles: list[int]) -> None:
        self.synchronize()
        for handle in handles:
            for page in self.memories.pop(handle):
                page.destroy()  # A bind group that is kept would otherwise keep the memory too.

    def pages(self, handle: int, nbytes: int) -> Iterator[tuple[Any, int, int]]:
        """The buffer, the start and the size of each page in the first `nbytes` of a memory."""
        length, nbytes = self.target.max_binding_bytes, _in_words(nbytes)
        for page, start in zip(self.memories[handle], range(0, nbytes, length), strict=False):
            yield page, start, min(length, nbytes - start)

    def _pieces(self, handle: int, data: Bytes) -> Iterator[tuple[Any, int, Bytes]]:
        for page, start, size in self.pages(handle, data.size):
            for offset in range(0, size, STAGING_BYTES):
                yield page, offset, data[start : start + size][offset : offset + STAGING_BYTES]

    def write(self, handle: int, offset: int, data: Bytes) -> None:
        assert offset == 0, "nothing is suballocated"
        for page, start, piece in self._pieces(handle, data):
            spare = _in_words(piece.size) - piece.size
            self.submissions.upload(page, start, np.pad(piece, (0, spare)) if spare else piece)
            if piece.size >= STAGING_BYTES // 16:
                self.submissions.submit()  # Until then, the queue holds a copy.

    def read(self, handle: int, offset: int, into: Bytes) -> None:
        assert offset == 0, "nothing is suballocated"
        for page, start, piece in self._pieces(handle, into):
            self._read_buffer(page, start, piece)

    def _read_buffer(self, buffer: Any, start: int, into: Bytes) -> None:
        size, nbytes = size_class(1 << (into.size - 1).bit_length()), _in_words(into.size)
        # Out of the table while in use: an interrupt may leave it mapped.
        staging = self._staging.pop(size, None) or self.create_buffer(
            size, _Usage.MAP_READ | _Usage.COPY_DST
        )
        encoder = self.gpu.create_command_encoder()
        encoder.copy_buffer_to_buffer(buffer, start, staging, 0, nbytes)
        self.submissions.submit(encoder)
        staging.map_sync(native.READ_SUBMITTED, 0, nbytes)
        into[:] = np.frombuffer(staging.read_mapped(0, nbytes, copy=False), np.uint8, into.size)
        staging.unmap()
        self._staging[size] = staging

    def build_kernels(self, module: ModuleOp) -> list[Shader]:
        page = self.target.max_binding_bytes
        return [
            print_kernel(op, page, lane_stores=self._lane_stores) for op in plan.kernels(module)
        ]

    def load_kernels(self, kernels: list[Shader]) -> Callable[[list[Command]], Action]:
        found = {shader["source"]: self._compiled.get(shader["source"]) for shader in kernels}
        new = {s["source"]: s for s in kernels if found[s["source"]] is None}
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            made = list((threads.map if len(new) > 1 else map)(self._compile, new.values()))
        self._compiled.update(zip(new, made, strict=True))
        # A source does not state the sizes of its bindings, so equal sources may differ in those.
        pipelines = [Pipeline(self._compiled[shader["source"]], shader) for shader in kernels]
        return partial(Batch, self, pipelines)

    def _compile(self, shader: Shader) -> Compiled:
        buffers: list[dict[str, Any]] = [
            {"type": "storage" if binding["writable"] else "read-only-storage"}
            for binding in shader["bindings"]
        ]
        if shader["scalars"]:
            buffers.append({"type": "uniform", "has_dynamic_offset": True})
        layout = self.gpu.create_bind_group_layout(
            entries=[
                {"binding": number, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": buffer}
                for number, buffer in enumerate(buffers)
            ]
        )
        module = self.gpu.create_shader_module(code=shader["source"])
        pipeline = self.gpu.create_compute_pipeline(
            label=shader["name"],
            layout=self.gpu.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": module, "entry_point": shader["name"]},
        )
        return Compiled(pipeline, layout)

    @contextmanager
    def recording(self, name: str) -> Iterator[Any]:
        """An encoder that is submitted at the end, and timed if a timing is in progress."""
        encoder = self.gpu.create_command_encoder()
        if self.stopwatch is None:
            yield encoder
        else:
            with self._lap(encoder) as seconds:
                yield encoder
            self.stopwatch.laps.append((name, seconds))
        self.submissions.submit(encoder)

    @contextmanager
    def _lap(self, encoder: Any) -> Iterator[Callable[[], float]]:
        if "timestamp-query-inside-encoders" not in self.gpu.features:
            raise RuntimeError(f"{self.device_kind} has no clock to time kernels by")
        queries = self.gpu.create_query_set(type="timestamp", count=2)
        stamps = self.create_buffer(16, _Usage.QUERY_RESOLVE | _Usage.COPY_SRC)

        def seconds() -> float:
            ticks = np.empty(2, np.int64)
            self._read_buffer(stamps, 0, ticks.view(np.uint8))
            return int(ticks[1] - ticks[0]) * native.tick_seconds(self.gpu.queue)

        write_timestamp(encoder, queries, 0)
        yield seconds
        write_timestamp(encoder, queries, 1)
        encoder.resolve_query_set(queries, 0, 2, stamps, 0)


def _in_words(nbytes: int) -> int:
    """WebGPU copies only whole words, and all memory has room for that."""
    return round_up(nbytes, 4)
