"""Prints thread-form kernels as WGSL, one shader module each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypedDict

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import DiagnosticException

from stepwell.backends import plan
from stepwell.backends.gpu.printer import (
    Handlers,
    KernelPrinter,
    entry_name,
    is_constant,
)
from stepwell.backends.webgpu import spelling
from stepwell.backends.webgpu.capabilities import WEB_LIMITS, WEBGPU
from stepwell.backends.webgpu.spelling import OPAQUE_ZERO
from stepwell.dialects import alu, kernel
from stepwell.dialects.types import BOOL, F16, F32, I32, U32, DType, scalar, type_of, vector
from stepwell.passes.sizes import ceil_div, round_up


class Binding(TypedDict):
    """One page of one of a launch's buffers. A page is `max_binding_bytes` long."""

    buffer: int
    page: int
    bytes: int
    writable: bool


class Shader(TypedDict):
    """A kernel, and how to launch it. All its bindings are in group 0.

    After the storage `bindings` comes, if the kernel takes `scalars`, a uniform that holds them as
    consecutive i32s. A browser needs `enable subgroups;` ahead of a source that has `shuffles`,
    which wgpu would not parse. A source that uses f16 says `enable f16;` itself.
    """

    name: str
    source: str
    workgroups: list[int]
    bindings: list[Binding]
    scalars: int
    shuffles: bool


def print_module(module: ModuleOp) -> str:
    """The shaders of a module that was lowered for the web's default limits, one after another."""
    return "\n".join(print_kernel(op)["source"] for op in plan.kernels(module))


def print_kernel(
    op: kernel.KernelOp, page_bytes: int = WEBGPU.max_binding_bytes, *, lane_stores: bool = False
) -> Shader:
    """`lane_stores` promises that a store to one lane of a vector in memory touches no other lane.

    That holds on Vulkan, but WGSL does not say so.
    """
    return _Printer(op, page_bytes, lane_stores).shader()


class _Array(NamedTuple):
    """How a buffer is declared."""

    pages: list[str]
    lanes: int
    """The elements of the buffer in each element of the array."""
    atomic: bool = False
    nested: bool = False
    """Whether those are arrays, whose lanes different threads may store, and not vectors."""


_Access = kernel.LoadOp | kernel.StoreOp


def _lanes(op: _Access) -> int:
    return type_of(op.result if isinstance(op, kernel.LoadOp) else op.value).size


class _Printer(KernelPrinter):
    LANES = 4
    LET = "let {name}"
    VAR = "var {name}"

    def __init__(self, op: kernel.KernelOp, page_bytes: int, lane_stores: bool) -> None:
        super().__init__(op)
        self.page_bytes, self.lane_stores = page_bytes, lane_stores
        self.declarations: list[str] = []
        self.functions: dict[str, str] = {}
        self.arrays: dict[SSAValue, _Array] = {}
        self.shuffles = self.has_f16 = False
        self.accesses: defaultdict[SSAValue, list[_Access]] = defaultdict(list)
        for inner in op.walk():
            if isinstance(inner, _Access):
                self.accesses[inner.buffer].append(inner)
        # Only a kernel that reads what it writes can pass values between threads through storage.
        self.rereads = any(0 < len(self.stores(x)) < len(self.accesses[x]) for x in self.buffers)

    def handlers(self) -> Handlers:
        return super().handlers() | {
            kernel.ThreadIdOp: lambda op: self.alias(op.result, "thread"),
            kernel.BlockIdOp: lambda op: self.alias(op.result, "block"),
            kernel.BarrierOp: self.barrier,
            kernel.ShuffleOp: self.shuffle,
            kernel.HalfOp: self.half,
            kernel.SharedOp: self.shared,
            kernel.LoadOp: self.load,
            kernel.StoreOp: self.store,
        }

    def shader(self) -> Shader:
        grid, name = self.kernel.grid.data, entry_name(self.kernel)
        rows = ceil_div(grid, WEB_LIMITS["max-compute-workgroups-per-dimension"])
        columns = ceil_div(grid, rows)
        bindings = self.bind()
        self.line("let thread = i32(invocation);")
        self.line(f"let block = i32(group.x{f' + group.y * {columns}u' if rows > 1 else ''});")
        if rows * columns > grid:
            self.line(f"if (block >= {grid}) {{ return; }}")
        for position, value in enumerate(self.scalars):
            self.line(f"let {self[value]} = scalars[{position // 4}].{'xyzw'[position % 4]};")
        self.region(self.kernel.body)

        inputs = ["@builtin(local_invocation_index) invocation: u32"]
        inputs.append("@builtin(workgroup_id) group: vec3<u32>")
        if any(OPAQUE_ZERO in line for line in self.lines):
            inputs.append("@builtin(num_workgroups) groups: vec3<u32>")
            self.lines.insert(
                0, f"  let {OPAQUE_ZERO} = groups.z - 1u;  // Hidden from the driver."
            )
        text = [
            f"// {name}: {columns} x {rows} workgroups",
            *["enable f16;"] * self.has_f16,
            *self.declarations,
            "",
            *self.functions.values(),
            f"@compute @workgroup_size({self.kernel.threads.data})",
            f"fn {name}(",
            *[f"  {declaration}," for declaration in inputs],
            ") {",
            *self.lines,
            "}\n",
        ]
        return Shader(
            name=name,
            source="\n".join(text),
            workgroups=[columns, rows],
            bindings=bindings,
            scalars=len(self.scalars),
            shuffles=self.shuffles,
        )

    def stores(self, buffer: SSAValue) -> list[kernel.StoreOp]:
        return [op for op in self.accesses[buffer] if isinstance(op, kernel.StoreOp)]

    def lay_out(self, buffer: SSAValue, pages: list[str]) -> str:
        """Chooses the widest elements for a buffer's array that are safe, and names their type."""
        dtype, stores = type_of(buffer).dtype, self.stores(buffer)
        if dtype not in {*WEBGPU.registers, F16}:
            raise DiagnosticException(f"WGSL has no buffers of {dtype}")
        self.has_f16 |= dtype == F16
        if any(op.combine.data != "set" for op in stores):
            self.arrays[buffer] = _Array(pages, 1, atomic=True)
            return "atomic<i32>" if dtype == I32 else "atomic<u32>"
        widest = min(max(map(_lanes, self.accesses[buffer]), default=1), self.LANES)
        lanes = min([widest, *([] if self.lane_stores else map(_lanes, stores))])
        if lanes < widest and buffer not in self.buffers:
            # The lanes share one bounds check, and so a driver can still read them at once.
            self.arrays[buffer] = _Array(pages, widest, nested=True)
            return f"array<{self.type_name(scalar(dtype))}, {widest}>"
        self.arrays[buffer] = _Array(pages, lanes)
        return self.type_name(scalar(dtype) if lanes == 1 else vector(lanes, dtype))

    def bind(self) -> list[Binding]:
        bindings: list[Binding] = []

        def declare(text: str) -> None:
            self.declarations.append(f"@group(0) @binding({len(bindings)}) {text};")

        for position, buffer in enumerate(self.buffers):
            if not self.accesses[buffer]:
                continue
            # The last vector may reach past the last element, and all memory has room for that.
            nbytes = round_up(type_of(buffer).nbytes, 16)
            starts = range(0, nbytes, self.page_bytes)
            names = [f"{self[buffer]}_{page}" for page in range(len(starts))]
            names = names if len(names) > 1 else [self[buffer]]
            element, writable = self.lay_out(buffer, names), bool(self.stores(buffer))
            access = "read_write" if writable else "read"
            for page, (name, start) in enumerate(zip(names, starts, strict=True)):
                declare(f"var<storage, {access}> {name}: array<{element}>")
                size = min(nbytes - start, self.page_bytes)
                bindings.append(Binding(buffer=position, page=page, bytes=size, writable=writable))
        if self.scalars:
            declare(f"var<uniform> scalars: array<vec4<i32>, {ceil_div(len(self.scalars), 4)}>")
        return bindings

    def shared(self, op: kernel.SharedOp) -> None:
        name = self.fresh("s")
        element = self.lay_out(op.result, [name])
        length = ceil_div(type_of(op.result).size, self.arrays[op.result].lanes)
        self.declarations.append(f"var<workgroup> {name}: array<{element}, {length}>;")

    def barrier(self, op: kernel.BarrierOp) -> None:
        if self.rereads:
            self.line("storageBarrier();")
        self.line("workgroupBarrier();")

    def shuffle(self, op: kernel.ShuffleOp) -> None:
        self.shuffles = True
        call = f"subgroupShuffleXor({{}}, {op.mask.data}u)"
        if type_of(op.x).dtype == BOOL:
            call = f"bool({call.format('u32({})')})"
        self.define(op.result, [call.format(self[op.x])])

    def half(self, op: kernel.HalfOp) -> None:
        self.has_f16, type = True, self.piece_type(type_of(op.result))
        form = f"{self.type_name(type)}({spelling.HALF_ROWS[op.row.data]})"
        operands = zip(self.pieces[op.lhs], self.pieces[op.rhs], strict=True)
        narrow = self.type_name(type.with_dtype(F16))
        self.define(op.result, [form.format(*pieces, H=narrow) for pieces in operands])

    def literal(self, number: Any, dtype: DType) -> str:
        if dtype not in WEBGPU.registers:
            raise DiagnosticException(f"WGSL has no values of {dtype}")
        return spelling.literal(number, dtype)

    def spell(self, op: alu.AluOp, operands: Sequence[str]) -> str:
        source, result = (self.piece_type(type_of(x)) for x in (op.operands[-1], op.result))
        form = spelling.ROWS[source.dtype.kind].get(op.ROW.name)
        if form is None or not {source.dtype, result.dtype} <= WEBGPU.registers:
            raise DiagnosticException(f"WGSL has no {op.name} from {source} to {result}")
        words = self.type_name(result.with_dtype(U32))
        if (position := _operand_to_hide(op)) is not None:
            bits = f"bitcast<{words}>({operands[position]}) | {words}({OPAQUE_ZERO})"
            operands = list(operands)
            operands[position] = f"bitcast<{self.type_name(source)}>({bits})"
        return form.format(*operands, T=self.type_name(result), U=words)

    def each_page(self, op: _Access, index: str, emit: Callable[[list[str]], None]) -> None:
        """Calls `emit` with the places that an access touches, in a branch for each page."""
        array, offset = self.arrays[op.buffer], op.offset.data
        if len(array.pages) == 1:
            emit(self.places(op, array.pages[0], index, offset))
            return
        length = self.page_bytes // type_of(op.buffer).dtype.itemsize
        index = self.declare(self.LET, scalar(I32), f"{index} + {offset}")
        for page, name in enumerate(array.pages):
            test = f"if ({index} < {(page + 1) * length})" if page + 1 < len(array.pages) else ""
            with self.braces(f"else {test}".strip() if page else test):
                emit(self.places(op, name, f"({index} - {page * length})" if page else index, 0))

    def places(self, op: _Access, name: str, index: str, offset: int) -> list[str]:
        """The array's elements that an access covers, or else its lanes within one element."""
        lanes, width = _lanes(op), self.arrays[op.buffer].lanes
        if offset % width:
            index, offset = f"({index} + {offset})", 0
        element = index if width == 1 else f"({index} >> {width.bit_length() - 1}u)"
        first = offset // width
        elements = [f"{name}[{_plus(element, first + n)}]" for n in range(max(lanes // width, 1))]
        if lanes >= width and self.arrays[op.buffer].nested:
            return [f"{element}[{n}]" for element in elements for n in range(width)]
        if lanes >= width:
            return elements
        return [f"{elements[0]}[{_plus(f'({index} & {width - 1})', n)}]" for n in range(lanes)]

    def converted(self, op: _Access, parts: list[str], dtype: DType) -> list[str]:
        """Equal parts of what an access moves, as `dtype`, if the buffer holds another type."""
        if type_of(op.buffer).dtype != F16:
            return parts
        type = self.piece_type(vector(_lanes(op) // len(parts), dtype))
        return [f"{self.type_name(type)}({part})" for part in parts]

    def load(self, op: kernel.LoadOp) -> None:
        array, type = self.arrays[op.buffer], type_of(op.result)

        def read(places: list[str]) -> list[str]:
            if array.atomic:
                form = "bitcast<f32>(atomicLoad(&{}))" if type.dtype == F32 else "atomicLoad(&{})"
                places = [form.format(place) for place in places]
            return self.join(type, self.converted(op, places, type.dtype))

        def assign(places: list[str]) -> None:
            for name, text in zip(self.pieces[op.result], read(places), strict=True):
                self.line(f"{name} = {text};")

        index, offset = self[op.index], op.offset.data
        if len(array.pages) > 1:
            self.zeroed(op.result)
            with self.guarded(op.mask):
                self.each_page(op, index, assign)
        elif op.mask is None:
            self.define(op.result, read(self.places(op, array.pages[0], index, offset)))
        else:
            # Reading the first element in vain is cheaper than a branch.
            mask, zero = self[op.mask], f"{self.type_name(self.piece_type(type))}()"
            index = self.declare(
                self.LET, scalar(I32), f"select(0, {_plus(index, offset)}, {mask})"
            )
            pieces = read(self.places(op, array.pages[0], index, 0))
            self.define(op.result, [f"select({zero}, {piece}, {mask})" for piece in pieces])

    def store(self, op: kernel.StoreOp) -> None:
        array, type = self.arrays[op.buffer], type_of(op.value)

        def write(places: list[str]) -> None:
            parts = self.pieces[op.value]
            if len(places) == type.size:
                parts = self.lanes(op.value)
            elif len(places) > len(parts):
                parts = [f"{piece}.{half}" for piece in parts for half in ("xy", "zw")]
            parts = self.converted(op, parts, type_of(op.buffer).dtype)
            for place, part in zip(places, parts, strict=True):
                if array.atomic:
                    self.combine(op.combine.data, type.dtype, place, part)
                else:
                    self.line(f"{place} = {part};")

        with self.guarded(op.mask):
            self.each_page(op, self[op.index], write)

    def combine(self, combiner: str, dtype: DType, place: str, value: str) -> None:
        to_word, from_word = (
            ("bitcast<u32>({})", "bitcast<f32>({})") if dtype == F32 else ("{}",) * 2
        )
        if combiner == "set":
            self.line(f"atomicStore(&{place}, {to_word.format(value)});")
            return
        if dtype != F32 and combiner in spelling.INTEGER_ATOMICS:
            self.line(f"{spelling.INTEGER_ATOMICS[combiner]}(&{place}, {value});")
            return
        if combiner in spelling.FLOAT_COMBINERS:
            self.functions[combiner] = spelling.FLOAT_COMBINERS[combiner]
            form = f"float_{combiner}({{0}}, {{1}})"
        else:
            form = spelling.ROWS[dtype.kind][combiner]
        new = to_word.format(form.format(from_word.format("seen"), value))
        with self.braces(f"for (var seen = atomicLoad(&{place}); ; )"):
            self.line(f"let attempt = atomicCompareExchangeWeak(&{place}, seen, {new});")
            self.line("if (attempt.exchanged) { break; }")
            self.line("seen = attempt.old_value;")


def _plus(expression: str, number: int) -> str:
    return f"{expression} + {number}" if number else expression


_INVERSES = {"add": ("sub", "neg"), "sub": ("add", "sub"), "mul": ("div",), "div": ("mul",)}


def _operand_to_hide(op: alu.AluOp) -> int | None:
    """The operand, if any, whose value a compiler must not see.

    Browsers reject constant expressions that overflow, divide by zero or shift too far. Drivers
    apply the algebra of real numbers to floats: `x * 0`, `x - x`, `x / x`, `(x + y) - y`.
    """
    name, operands, dtype = op.ROW.name, op.operands, type_of(op.operands[-1]).dtype
    if dtype == BOOL:
        return None
    if all(map(is_constant, operands)):
        return len(operands) - 1
    numbers = [x.owner.number if isinstance(x.owner, alu.ConstantOp) else None for x in operands]
    if dtype != F32:
        is_far = name in ("shl", "shr") and numbers[1] is not None and not 0 <= numbers[1] < 32
        return 1 if is_far or (name in ("div", "rem") and numbers[1] == 0) else None
    if name not in ("add", "sub", "mul", "div", "fma"):
        return None
    if 0 in numbers[:2]:
        return numbers.index(0)
    if name in ("sub", "div") and operands[0] is operands[1]:
        return 1
    undone = _INVERSES.get(name, ())
    for position in (0, 1):
        inner, other = operands[position].owner, operands[1 - position]
        if isinstance(inner, alu.AluOp) and inner.ROW.name in undone and other in inner.operands:
            return position
    return None
