"""Prints thread-form kernels as CUDA C++ that includes no header."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import DiagnosticException

from stepwell.backends import plan
from stepwell.backends.cuda import boxes, matrices, spelling
from stepwell.backends.cuda.boxes import BoxPrinter, TensorMap
from stepwell.backends.cuda.matrices import MatrixPrinter, is_swizzled
from stepwell.backends.gpu.printer import Handlers, element_name, entry_name
from stepwell.dialects import alu, kernel
from stepwell.dialects.types import DType, Kind, Type, type_of
from stepwell.passes.shared_memory import parts_of, place

STATIC_SHARED_BYTES = 48 << 10
"""A kernel that needs more has to ask for it at each launch."""
_FOLLOW = "follow_previous_kernel();"


class Source(NamedTuple):
    """A kernel, and how to launch it. It takes its buffers, its scalars and its tensor maps."""

    name: str
    text: str
    grid: int
    threads: int
    dynamic_shared_bytes: int
    maps: tuple[TensorMap, ...] = ()


def print_module(module: ModuleOp) -> str:
    return program(map(print_kernel, plan.kernels(module)))


def print_kernel(op: kernel.KernelOp) -> Source:
    return _Printer(op).source()


def program(sources: Iterable[Source]) -> str:
    """A translation unit with these kernels."""
    preludes = [spelling.PRELUDE, matrices.PRELUDE, boxes.PRELUDE]
    return "\n".join([*preludes, *(source.text for source in sources)])


class _Printer(MatrixPrinter, BoxPrinter):
    LANES = 1
    LET = "const {type} {name}"
    VAR = "{type} {name}"

    def __init__(self, op: kernel.KernelOp) -> None:
        super().__init__(op)
        shared = [inner for inner in op.walk() if isinstance(inner, kernel.SharedOp)]
        self.alignment = kernel.SWIZZLE_PERIOD if any(x.swizzled.data for x in shared) else 16
        offsets, self.shared_bytes = place(
            parts_of(shared), overlaps=True, alignment=self.alignment
        )
        self.shared_offsets = dict(zip(shared, offsets, strict=True))
        self.dynamic_bytes = self.shared_bytes if self.shared_bytes > STATIC_SHARED_BYTES else 0

    def handlers(self) -> Handlers:
        return super().handlers() | {
            kernel.ThreadIdOp: lambda op: self.define(op.result, ["threadIdx.x"]),
            kernel.BlockIdOp: lambda op: self.define(op.result, ["blockIdx.x"]),
            kernel.BarrierOp: lambda op: self.line("__syncthreads();"),
            kernel.FollowOp: lambda op: self.line(_FOLLOW),
            kernel.ShuffleOp: self.shuffle,
            kernel.SharedOp: self.shared,
            kernel.LoadOp: self.load,
            kernel.StoreOp: self.store,
        }

    def source(self) -> Source:
        name, written = entry_name(self.kernel), self.kernel.written
        grid, threads = self.kernel.grid.data, self.kernel.threads.data
        parameters = [
            f"{'' if x in written else 'const '}{_element(x)}* __restrict__ {self[x]}"
            for x in self.buffers
        ] + [f"const i32 {self[x]}" for x in self.scalars]
        if self.dynamic_bytes:
            self.line("extern __shared__ __align__(1024) u8 shared[];")
        elif self.shared_bytes:
            self.line(f"__shared__ __align__({self.alignment}) u8 shared[{self.shared_bytes}];")
        self.line(f"begin({', '.join(self[x] for x in self.buffers)});")
        for argument in self.buffers:
            if self.kernel.body.block.args.index(argument) in self.kernel.prefetched.data:
                self.line(f"prefetch({self[argument]}, {type_of(argument).nbytes}, {grid});")
        for each in self.maps.values():
            self.line(f"prefetch({each});")
        if not any(isinstance(op, kernel.FollowOp) for op in self.kernel.body.ops):
            self.line(_FOLLOW)
        self.region(self.kernel.body)
        parameters += [f"const __grid_constant__ tensor_map {x}" for x in self.maps.values()]
        resident = self.kernel.resident.data
        bounds = f"{threads}, {resident}" if resident else threads
        text = [
            f"// {name}<<<{grid}, {threads}, {self.dynamic_bytes}>>>",
            f'extern "C" __global__ void __launch_bounds__({bounds}) {name}(',
            ",\n".join(f"    {parameter}" for parameter in parameters) + ") {",
            *self.lines,
            "}\n",
        ]
        return Source(name, "\n".join(text), grid, threads, self.dynamic_bytes, (*self.maps,))

    def literal(self, number: Any, dtype: DType) -> str:
        if dtype not in spelling.ROWS:
            raise DiagnosticException(f"CUDA kernels have no values of {dtype}")
        return spelling.literal(number, dtype)

    def spell(self, op: alu.AluOp, operands: Sequence[str]) -> str:
        return _spell(op.ROW.name, type_of(op.operands[-1]).dtype, operands, _element(op.result))

    def shuffle(self, op: kernel.ShuffleOp) -> None:
        self.define(op.result, [f"__shfl_xor_sync(0xffffffff, {self[op.x]}, {op.mask.data})"])

    def shared(self, op: kernel.SharedOp) -> None:
        self.alias(op.result, name := self.fresh("s"))
        element, start = _element(op.result), self.shared_offsets[op]
        self.line(f"{element}* const {name} = ({element}*)(shared + {start});")

    def address(self, op: kernel.LoadOp | kernel.StoreOp, lane: int = 0) -> str:
        return self.pointer(op.buffer, op.index, op.offset.data + lane)

    def place(self, op: kernel.LoadOp | kernel.StoreOp, type: Type) -> str:
        if type.kind is Kind.VECTOR:
            const = "const " if isinstance(op, kernel.LoadOp) else ""
            return f"*({const}{_vec(op.buffer, type)}*)({self.address(op)})"
        if op.offset.data or is_swizzled(op.buffer):
            return f"*({self.address(op)})"
        return f"{self[op.buffer]}[{self[op.index]}]"

    def load(self, op: kernel.LoadOp) -> None:
        type = type_of(op.result)
        place = self.place(op, type)
        if type.kind is Kind.SCALAR:
            self.define(op.result, [f"{self[op.mask]} ? {place} : 0" if op.mask else place])
            return
        name, vec = self.fresh(), _vec(op.buffer, type)
        if op.mask is None:
            self.line(f"const {vec} {name} = {place};")
        else:
            self.line(f"{vec} {name} = {{}};")
            self.line(f"if ({self[op.mask]}) {name} = {place};")
        lanes = [f"{name}.lane[{lane}]" for lane in range(type.size)]
        self.alias(op.result, *_cast(lanes, op.buffer, op.result))

    def store(self, op: kernel.StoreOp) -> None:
        type, combiner = type_of(op.value), op.combine.data
        lanes = _cast(self.lanes(op.value), op.value, op.buffer)
        with self.guarded(op.mask):
            if combiner != "set":
                for lane, value in enumerate(lanes):
                    self.combine(op, self.address(op, lane), value)
            elif type.kind is Kind.SCALAR:
                self.line(f"{self.place(op, type)} = {lanes[0]};")
            else:
                self.line(f"{self.place(op, type)} = {{{{{', '.join(lanes)}}}}};")

    def combine(self, op: kernel.StoreOp, address: str, value: str) -> None:
        combiner = op.combine.data
        if function := spelling.ATOMICS.get((type_of(op.buffer).dtype, combiner)):
            self.line(f"{function}({address}, {value});")
            return
        held = _element(op.value)
        new = _spell(combiner, type_of(op.value).dtype, ["old", f"{held}({value})"], held)
        self.line(f"update({address}, [&]({held} old) {{ return {new}; }});")


def _element(value: SSAValue) -> str:
    return element_name(type_of(value).dtype)


def _vec(buffer: SSAValue, type: Type) -> str:
    return f"vec<{_element(buffer)}, {type.size}>"


def _cast(lanes: list[str], source: SSAValue, target: SSAValue) -> list[str]:
    """Expressions with the element type of `source`, in that of `target`."""
    element = _element(target)
    return lanes if _element(source) == element else [f"{element}({lane})" for lane in lanes]


def _spell(name: str, dtype: DType, operands: Sequence[str], result: str) -> str:
    form = spelling.ROWS.get(dtype, {}).get(name)
    if form is None:
        raise DiagnosticException(f"CUDA kernels have no alu.{name} on {dtype}")
    return form.format(*operands, T=result, U=f"u{8 * dtype.itemsize}")
