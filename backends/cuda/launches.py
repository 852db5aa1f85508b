"""Launches and copies, each of which can be given to a stream or made a node of a graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepwell.backends.cuda.boxes import TensorMap
from stepwell.backends.cuda.driver import call, cu
from stepwell.backends.cuda.printer import Source


@dataclass(frozen=True, eq=False)
class Module:
    """A cubin that the driver has loaded. It is unloaded some time after the last reference."""

    handle: Any


@dataclass(frozen=True)
class Function:
    """A kernel that the driver has loaded."""

    handle: Any
    source: Source
    module: Module


Routine: TypeAlias = Callable[[str, NDArray[np.int64]], Any]
"""Makes a node that does a kernel's work, given its name and where its arguments will be."""


class Launch:
    """A kernel, with whatever addresses and scalars `values` holds when it is used."""

    def __init__(self, function: Function, values: NDArray[np.int64]) -> None:
        source = function.source
        self.name, self.handle, self.values = source.name, function.handle, values
        self.shape = (source.grid, 1, 1, source.threads, 1, 1, source.dynamic_shared_bytes)
        self.maps = [_Map(each) for each in source.maps]
        # The driver finds each argument through a pointer.
        first = values.ctypes.data
        slots = range(first, first + values.nbytes, values.itemsize)
        self.pointers = np.array([*slots, *(0 for _ in self.maps)], np.int64)
        self.arguments: int = self.pointers.ctypes.data
        self.params: Any = None

    def issue(self, stream: Any) -> None:
        if self.maps:
            self._aim_maps()
        call(cu.cuLaunchKernel, self.handle, *self.shape, stream, self.arguments, 0)

    def add_to(self, graph: Any) -> Any:
        self._aim_maps()
        if self.params is None:
            self.params = p = cu.CUDA_KERNEL_NODE_PARAMS()
            p.gridDimX, p.gridDimY, p.gridDimZ = self.shape[:3]
            p.blockDimX, p.blockDimY, p.blockDimZ, p.sharedMemBytes = self.shape[3:]
            p.func, p.kernelParams = self.handle, self.arguments
        return call(cu.cuGraphAddKernelNode, graph, [], 0, self.params)

    def patch(self, executable: Any, node: Any) -> None:
        self._aim_maps()
        call(cu.cuGraphExecKernelNodeSetParams, executable, node, self.params)

    def _aim_maps(self) -> None:
        for position, each in enumerate(self.maps, len(self.values)):
            self.pointers[position] = each.at(self.values.item(each.shape.buffer))


class _Map:
    def __init__(self, shape: TensorMap) -> None:
        self.shape, self.address = shape, 0
        self.encoded: Any = None

    def at(self, address: int) -> int:
        """A pointer to the map of the buffer at this address."""
        if self.encoded is None:
            shape, unsigned = self.shape, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * self.shape.itemsize}"
            self.encoded = call(
                cu.cuTensorMapEncodeTiled,
                getattr(cu.CUtensorMapDataType, unsigned),
                3,
                address,
                [*map(cu.cuuint64_t, shape.extents)],
                [*map(cu.cuuint64_t, shape.strides)],
                [*map(cu.cuuint32_t, shape.box)],
                [cu.cuuint32_t(1)] * 3,
                cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
                cu.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
                cu.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        elif address != self.address:
            call(cu.cuTensorMapReplaceAddress, self.encoded, address)
        self.address = address
        pointer: int = self.encoded.getPtr()
        return pointer


class Copy:
    """A copy from the first of two `addresses` to the second."""

    name = "copy"

    def __init__(self, addresses: NDArray[np.int64], nbytes: int, context: Any) -> None:
        self.addresses, self.nbytes, self.context = addresses, nbytes, context

    def issue(self, stream: Any) -> None:
        source, target = self.addresses.tolist()
        call(cu.cuMemcpyDtoDAsync, target, source, self.nbytes, stream)

    def add_to(self, graph: Any) -> Any:
        return call(cu.cuGraphAddMemcpyNode, graph, [], 0, self.params(), self.context)

    def patch(self, executable: Any, node: Any) -> None:
        call(cu.cuGraphExecMemcpyNodeSetParams, executable, node, self.params(), self.context)

    def params(self) -> Any:
        p = cu.CUDA_MEMCPY3D()
        p.srcMemoryType = p.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
        p.srcDevice, p.dstDevice = self.addresses.tolist()
        p.WidthInBytes, p.Height, p.Depth = self.nbytes, 1, 1
        return p
