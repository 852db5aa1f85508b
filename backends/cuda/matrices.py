"""Prints tensor-core instructions and asynchronous copies as inline PTX."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from stepwell.backends.gpu.printer import Handlers, KernelPrinter
from stepwell.dialects import kernel
from stepwell.dialects.types import type_of

PRELUDE = r"""#ifdef __CUDACC__
__device__ __forceinline__ u32 narrow_bf16(f32 low, f32 high) {
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

__device__ __forceinline__ u32 narrow_f16(f32 low, f32 high) {
  u32 word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

__device__ __forceinline__ f32 widen_f16(u32 word) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(u16(word)));
  return x;
}

__device__ __forceinline__ u32 shared_address(const void* place) {
  return u32(__cvta_generic_to_shared(place));
}

// Rows of 128 bytes have their 16-byte parts permuted, in a pattern that repeats after eight.
template <typename T>
__device__ __forceinline__ T* swizzled(T* buffer, i32 index) {
  return buffer + (index ^ (index >> 3 & 0x70 / i32(sizeof(T))));
}

// How a warpgroup instruction finds a swizzled matrix, whose 128-byte pieces are `stride` apart.
__device__ __forceinline__ u64 descriptor(const void* place, u32 stride) {
  return 0x4000004000000000ull | ((shared_address(place) >> 4) + (stride >> 4 << 16));
}
#endif
"""


class MatrixPrinter(KernelPrinter):
    is_fenced = False
    """Whether warpgroup instructions may rely on what is in their registers."""

    def handlers(self) -> Handlers:
        return super().handlers() | {
            kernel.NarrowOp: lambda op: self.call(op, f"narrow_{op.format.data}"),
            kernel.WidenOp: lambda op: self.call(op, "widen_f16"),
            kernel.CopyAsyncOp: self.copy,
            kernel.CommitCopiesOp: lambda op: self.ptx("cp.async.commit_group"),
            kernel.AwaitCopiesOp: self.await_copies,
            kernel.LoadMatricesOp: self.load_matrices,
            kernel.MmaOp: self.mma,
            kernel.WarpgroupMmaOp: self.warpgroup_mma,
            kernel.SettleOp: self.settle,
        }

    def pointer(self, buffer: SSAValue, index: SSAValue, offset: int) -> str:
        """Added last, the offset becomes part of the instruction."""
        start = f"{self[buffer]} + {self[index]}"
        if is_swizzled(buffer):
            near = offset % (kernel.SWIZZLE_PERIOD // type_of(buffer).dtype.itemsize)
            start, offset = f"swizzled({self[buffer]}, {self[index]} + {near})", offset - near
        return f"{start} + {offset}" if offset else start

    def ptx(
        self,
        text: str,
        outputs: Sequence[str] = (),
        inputs: Sequence[str] = (),
        *,
        memory: bool = True,
    ) -> None:
        parts = [f'"{text};"' if text else '""', ", ".join(outputs), ", ".join(inputs)]
        if memory:
            self.line(f'asm volatile({" : ".join(parts)} : "memory");')
        else:
            self.line(f"asm({' : '.join(parts)});")

    def call(self, op: kernel.NarrowOp | kernel.WidenOp, function: str) -> None:
        lanes = zip(*[self.pieces[x] for x in op.operands], strict=True)
        self.define(op.result, [f"{function}({', '.join(operands)})" for operands in lanes])

    def copy(self, op: kernel.CopyAsyncOp) -> None:
        size = op.count.data * type_of(op.source).dtype.itemsize
        target = self.pointer(op.target, op.target_index, op.offsets.data[0])
        source = self.pointer(op.source, op.source_index, op.offsets.data[1])
        inputs = [f'"r"(shared_address({target}))', f'"l"({source})']
        inputs += [f'"r"({self[op.mask]} ? {size} : 0)'] if op.mask else []
        name = f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global"
        self.ptx(f"{name} [%0], [%1], {size}{', %2' if op.mask else ''}", (), inputs)

    def await_copies(self, op: kernel.AwaitCopiesOp) -> None:
        self.ptx(f"cp.async.wait_group {op.pending.data}")
        if any(is_swizzled(value) for value in self.pieces):
            self.ptx("fence.proxy.async.shared::cta")

    def load_matrices(self, op: kernel.LoadMatricesOp) -> None:
        for result in op.results:
            self.alias(result, self.fresh())
        self.line(f"u32 {', '.join(self[x] for x in op.results)};")
        name = f"ldmatrix.sync.aligned.m8n8.x4{'.trans' if op.transposed.data else ''}.shared.b16"
        place = f'"r"(shared_address({self.pointer(op.buffer, op.index, op.offset.data)}))'
        self.ptx(f"{name} {_list(0, 4)}, [%4]", [f'"=r"({self[x]})' for x in op.results], [place])

    def sums(self, results: Sequence[SSAValue], inputs: Sequence[SSAValue]) -> list[str]:
        """Variables that start as the last of `inputs`, for an instruction to update."""
        names: list[tuple[str, str]] = []
        for result, initial in zip(results, inputs[len(inputs) - len(results) :], strict=True):
            self.alias(result, *[self.fresh() for _ in self.pieces[initial]])
            names += zip(self.pieces[result], self.pieces[initial], strict=True)
        self.line(f"f32 {', '.join(f'{name} = {initial}' for name, initial in names)};")
        return [f'"+f"({name})' for name, _ in names]

    def mma(self, op: kernel.MmaOp) -> None:
        format, sums = op.format.data, self.sums(op.results, op.inputs)
        shape = f"m16n8k{kernel.instruction_depth(format)}"
        name = f"mma.sync.aligned.{shape}.row.col.f32.{format}.{format}.f32"
        text = f"{name} {_list(0, 4)}, {_list(4, 4)}, {_list(8, 2)}, {_list(0, 4)}"
        self.ptx(text, sums, [f'"r"({self[x]})' for x in op.inputs[:6]], memory=False)

    def warpgroup_mma(self, op: kernel.WarpgroupMmaOp) -> None:
        format, strides, sums = op.format.data, op.strides.data, self.sums(op.results, op.inputs)
        count, size = len(sums), kernel.FACTOR_STORAGE[format].itemsize
        inputs = [
            f'"l"(descriptor({self[buffer]} + {self[index]}, {max(stride * size, 16)}))'
            for buffer, index, stride in zip(op.inputs[::2], op.inputs[1::2], strides, strict=False)
        ]
        if len(strides) == 1:
            inputs += [f'"r"({self[x]})' for x in op.inputs[2:6]]
        if not self.is_fenced:
            self.ptx("wgmma.fence.sync.aligned", sums)
            self.is_fenced = True
        shape = f"m64n{2 * count}k{kernel.instruction_depth(format)}"
        name = f"wgmma.mma_async.sync.aligned.{shape}.f32.{format}.{format}"
        left = _list(count + 1, 4) if len(strides) == 1 else f"%{count + 1}"
        transposes = "".join(f", {int(x > 0)}" for x in reversed(strides) if format != "tf32")
        self.ptx(f"{name} {_list(0, count)}, {left}, %{count}, 1, 1, 1{transposes}", sums, inputs)

    def settle(self, op: kernel.SettleOp) -> None:
        wait = f"wgmma.wait_group.sync.aligned {op.pending.data}"
        self.ptx(f"wgmma.commit_group.sync.aligned; {wait}", self.sums(op.results, op.inputs))
        self.is_fenced = False


def is_swizzled(buffer: SSAValue) -> bool:
    return isinstance(buffer.owner, kernel.SharedOp) and buffer.owner.swizzled.data


def _list(first: int, count: int) -> str:
    return "{" + ", ".join(f"%{number}" for number in range(first, first + count)) + "}"
