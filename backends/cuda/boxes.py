"""Prints bulk copies. The engine finds a matrix through a tensor map, which the host encodes."""

from __future__ import annotations

from typing import NamedTuple

from stepwell.backends.gpu.printer import Handlers, KernelPrinter
from stepwell.dialects import kernel
from stepwell.dialects.types import type_of

PRELUDE = r"""struct alignas(128) tensor_map {
  u64 opaque[16];
};

#ifdef __CUDACC__
__device__ __forceinline__ void prefetch(const tensor_map& map) {
  if (threadIdx.x == 0) asm volatile("prefetch.tensormap [%0];" :: "l"(&map));
}

__device__ __forceinline__ void arm(u64* signals, i32 count, i32 boxes) {
  if (threadIdx.x) return;
  for (i32 i = 0; i < count; i++)
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                 :: "r"(shared_address(signals + i)), "r"(boxes) : "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void copy_box(void* target, const tensor_map& map, u64* signal,
                                         i32 bytes, i32 column, i32 row, i32 origin) {
  asm volatile("{ .reg .pred first; setp.eq.u32 first, %7, 0;"
               " @first mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], %3;"
               " @first cp.async.bulk.tensor.3d.shared::cluster.global"
               ".mbarrier::complete_tx::bytes [%0], [%1, {%4, %5, %6}], [%2]; }"
               :: "r"(shared_address(target)), "l"(&map), "r"(shared_address(signal)), "r"(bytes),
                  "r"(column), "r"(row), "r"(origin), "r"(threadIdx.x) : "memory");
}

__device__ __forceinline__ void await_boxes(u64* signal, i32 round) {
  asm volatile("{ .reg .pred ended; again:"
               " mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; @!ended bra again; }"
               :: "r"(shared_address(signal)), "r"(round & 1) : "memory");
}
#endif
"""


class TensorMap(NamedTuple):
    """The arguments of `cuTensorMapEncodeTiled`. The axes are columns, rows and origins."""

    buffer: int
    """Which of the kernel's buffers it describes."""
    itemsize: int
    extents: tuple[int, int, int]
    strides: tuple[int, int]
    """In bytes."""
    box: tuple[int, int, int]


class BoxPrinter(KernelPrinter):
    def __init__(self, op: kernel.KernelOp) -> None:
        super().__init__(op)
        maps = (self.map_of(x) for x in op.walk() if isinstance(x, kernel.CopyBoxOp))
        self.maps = {each: self.fresh("map") for each in dict.fromkeys(maps)}
        """Those that the kernel takes, and their names."""

    def handlers(self) -> Handlers:
        return super().handlers() | {
            kernel.ArmOp: self.arm,
            kernel.CopyBoxOp: self.copy_box,
            kernel.AwaitBoxesOp: self.await_boxes,
        }

    def map_of(self, op: kernel.CopyBoxOp) -> TensorMap:
        type, unit, (rows, columns) = type_of(op.source), kernel.BOX_ALIGNMENT, op.extents.data
        size = type.dtype.itemsize
        return TensorMap(
            self.buffers.index(op.source),
            size,
            (columns, rows, type.nbytes // unit + 1),
            (op.stride.data * size, unit),
            (kernel.SWIZZLE_BYTES // size, op.height.data, 1),
        )

    def arm(self, op: kernel.ArmOp) -> None:
        self.line(f"arm({self[op.signals]}, {type_of(op.signals).size}, {op.boxes.data});")

    def copy_box(self, op: kernel.CopyBoxOp) -> None:
        unit = kernel.BOX_ALIGNMENT // type_of(op.source).dtype.itemsize
        arguments = [
            f"{self[op.target]} + {self[op.index]}",
            self.maps[self.map_of(op)],
            f"{self[op.signals]} + {self[op.signal]}",
            str(op.height.data * kernel.SWIZZLE_BYTES),
            self[op.column],
            self[op.row],
            f"u32({self[op.origin]}) / {unit}",
        ]
        self.line(f"copy_box({', '.join(arguments)});")

    def await_boxes(self, op: kernel.AwaitBoxesOp) -> None:
        self.line(f"await_boxes({self[op.signals]} + {self[op.signal]}, {self[op.round]});")
