"""Printing a `thread`-form kernel as a WebAssembly function.

The function takes the block's number, the address of the thread's scratch memory, and then the
addresses of the kernel's buffers and its scalars. A value used once is printed where it is used.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from stepwell.backends.wasm import spelling
from stepwell.dialects import alu, kernel
from stepwell.dialects.op import yielded
from stepwell.dialects.types import BOOL, F32, Kind, Type, type_of
from stepwell.passes.sizes import round_up

_LONGEST_EXPRESSION = 160
_CACHE_LINE = 64


class KernelPrinter:
    def __init__(self, op: kernel.KernelOp, *, relaxed: bool) -> None:
        if op.form.data != "thread" or op.threads.data > 1:
            raise DiagnosticException(f"@{op.symbol.data} is not lowered for Wasm")
        self.op, self.relaxed = op, relaxed
        self.texts: dict[SSAValue, str] = {}
        self.locals: list[str] = []
        self.constants: dict[str, str] = {}
        """Vector constants stay in locals: in V8, one inside a loop is built anew each time."""
        self.lines: list[str] = []
        self.indent = 2
        self.scratch_bytes = 0
        self.addresses: dict[tuple[Block | None, SSAValue, SSAValue], str] = {}

    def print(self, name: str) -> str:
        parameters = ["(param $block i32)", "(param $scratch i32)"]
        for argument in sorted(self.op.body.block.args, key=lambda x: type_of(x).rank == 0):
            self.texts[argument] = f"(local.get $a{argument.index})"
            parameters.append(f"(param $a{argument.index} i32)")
        self.block(self.op.body.block)
        rows = (" ".join(self.locals[i : i + 6]) for i in range(0, len(self.locals), 6))
        constants = (f"(local.set {name} {text})" for text, name in self.constants.items())
        head = [
            f"  (func {name} {' '.join(parameters)}",
            *(f"    {x}" for x in (*rows, *constants)),
        ]
        return "\n".join([*head, *self.lines]) + ")"

    def line(self, text: str) -> None:
        self.lines.append("  " * self.indent + text)

    def local(self, type: str) -> str:
        name = f"$v{len(self.locals)}"
        self.locals.append(f"(local {name} {type})")
        return name

    def named(self, text: str, type: str) -> str:
        """An expression that can be repeated at no cost."""
        if text.count("(") == 1:
            return text
        name = self.local(type)
        self.line(f"(local.set {name} {text})")
        return f"(local.get {name})"

    def operand(self, value: SSAValue) -> str:
        self.texts[value] = self.named(self.texts[value], spelling.value_type(type_of(value)))
        return self.texts[value]

    def block(self, block: Block) -> None:
        for op in block.ops:
            match op:
                case alu.AluOp() | alu.ConstantOp() | kernel.LoadOp():  # Nearly all, so first.
                    self.define(op)
                case scf.ForOp():
                    self.loop(op)
                case scf.IfOp():
                    self.branch(op)
                case kernel.StoreOp():
                    self.store(op)
                case kernel.FenceOp():
                    self.fence(op)
                case scf.YieldOp() | kernel.EndOp():
                    pass
                case _:
                    self.define(op)

    def define(self, op: Operation) -> None:
        (result,) = op.results
        self.texts[result] = text = self.expression(op)
        if len(text) > _LONGEST_EXPRESSION or not _can_wait(op):
            self.operand(result)

    def assign(self, names: Sequence[str], values: Sequence[SSAValue]) -> None:
        """All the values are read before any local is written."""
        if len(names) == 1:
            self.line(f"(local.set {names[0]} {self.texts[values[0]]})")
        elif names:
            for value in values:
                self.line(self.texts[value])
            self.line(" ".join(f"(local.set {name})" for name in reversed(names)))

    def declare(self, *aliases: Sequence[SSAValue]) -> list[str]:
        names = [self.local(spelling.value_type(type_of(value))) for value in aliases[0]]
        for values in aliases:
            self.texts.update({x: f"(local.get {n})" for x, n in zip(values, names, strict=True)})
        return names

    def loop(self, op: scf.ForOp) -> None:
        stop = self.operand(op.ub)
        (counter,), carried = self.declare(op.body.block.args[:1]), op.body.block.args[1:]
        names = self.declare(carried, op.results)
        self.assign([counter, *names], [op.lb, *op.iter_args])
        test = f"(i32.lt_s (local.get {counter}) {stop})"
        self.line(f"(if {test} (then (loop")
        self.indent += 1
        self.block(op.body.block)
        self.assign(names, yielded(op.body))
        self.line(f"(local.set {counter} (i32.add (local.get {counter}) (i32.const 1)))")
        self.line(f"(br_if 0 {test}))))")
        self.indent -= 1

    def branch(self, op: scf.IfOp) -> None:
        names = self.declare(op.results)
        for head, region in zip(
            (f"(if {self.texts[op.cond]} (then", "(else"), op.regions, strict=True
        ):
            if region.blocks:
                self.line(head)
                self.indent += 1
                self.block(region.block)
                self.assign(names, yielded(region))
                self.indent -= 1
                self.lines[-1] += ")"
        self.lines[-1] += ")"

    def fence(self, op: kernel.FenceOp) -> None:
        """The values pass through a branch, whose other side is never taken."""
        names = self.declare(op.results)
        self.assign(names, op.inputs)
        zeros = map(self.zero, map(type_of, op.results))
        other = " ".join(map("(local.set {} {})".format, names, zeros))
        self.line(f"(if (i32.lt_s (local.get $block) (i32.const 0)) (then {other}))")

    def zero(self, type: Type) -> str:
        zero = type.dtype.type(0)
        return spelling.constant(zero) if type.rank == 0 else self.constant([zero] * 4)

    def address(self, op: kernel.LoadOp | kernel.StoreOp) -> tuple[str, str]:
        """The static offset and the address of an access."""
        size, key = type_of(op.buffer).dtype.itemsize, (op.parent, op.buffer, op.index)
        offset, text = op.offset.data * size, self.texts[op.buffer]
        if isinstance(index := op.index.owner, alu.ConstantOp) and index.number >= 0:
            offset += int(index.number) * size
        elif key in self.addresses:
            text = self.addresses[key]
        else:
            shift = f"(i32.shl {self.texts[op.index]} (i32.const {size.bit_length() - 1}))"
            text = f"(i32.add {text} {shift if size > 1 else self.texts[op.index]})"
            if op.index.has_more_than_one_use():
                text = self.addresses[key] = self.named(text, "i32")
        return f" offset={offset % 2**32}" if offset else "", text

    def store(self, op: kernel.StoreOp) -> None:
        value, stored = op.operands[2], type_of(op.buffer).dtype
        type, (offset, address), text = type_of(value), self.address(op), self.texts[value]
        assert op.combine.data == "set", "distribution spells out a CPU's combining stores"
        text = spelling.store(stored, type, offset, address, text)
        self.line(f"(if {self.texts[op.mask]} (then {text}))" if op.mask else text)

    def expression(self, op: Operation) -> str:
        type = type_of(op.results[0])
        match op:
            case alu.ConstantOp() if type.kind is Kind.VECTOR:
                return self.constant([op.number] * type.size)
            case alu.ConstantOp():
                return spelling.constant(op.number)
            case alu.AluOp():
                return self.row(op, type)
            case kernel.LoadOp():
                text = spelling.load(type_of(op.buffer).dtype, type, *self.address(op))
                if not op.mask:
                    return text
                result = f"(result {spelling.value_type(type)})"
                return f"(if {result} {self.texts[op.mask]} (then {text}) (else {self.zero(type)}))"
            case kernel.MultiplyPairsOp():
                return self.fill(spelling.on_words(spelling.MULTIPLY_PAIRS, type), op.operands)
            case kernel.MultiplyQuadsOp() if self.relaxed:
                return self.fill(spelling.on_words(spelling.MULTIPLY_QUADS, type), op.operands)
            case kernel.BroadcastOp():
                return self.pack([op.x] * type.size, type)
            case kernel.PackOp():
                return self.pack(op.lanes, type)
            case kernel.ExtractOp():
                return spelling.extract(self.texts[op.x], op.lane.data, type.dtype)
            case kernel.BlockIdOp():
                return "(local.get $block)"
            case kernel.SharedOp():
                start = self.scratch_bytes
                self.scratch_bytes += round_up(type.nbytes, _CACHE_LINE)
                return f"(i32.add (local.get $scratch) (i32.const {start}))"
        raise DiagnosticException(f"Wasm has nothing for {op.name}")

    def constant(self, numbers: list[object]) -> str:
        text = spelling.vector_constant(numbers)
        if text not in self.constants:
            self.constants[text] = self.local("v128")
        return f"(local.get {self.constants[text]})"

    def pack(self, lanes: Sequence[SSAValue], type: Type) -> str:
        ops = [lane.owner for lane in lanes]
        if len(numbers := [op.number for op in ops if isinstance(op, alu.ConstantOp)]) == 4:
            return self.constant(numbers)
        extracts = [op for op in ops if isinstance(op, kernel.ExtractOp)]
        sources = list(dict.fromkeys(op.x for op in extracts))
        if len(extracts) == 4 and len(sources) <= 2:
            picks = [4 * sources.index(op.x) + op.lane.data for op in extracts]
            return spelling.shuffle(self.operand(sources[0]), self.operand(sources[-1]), picks)
        distinct = lanes[:1] if len(set(lanes)) == 1 else lanes
        return _packed([self.texts[lane] for lane in distinct], type)

    def row(self, op: alu.AluOp, type: Type) -> str:
        name, dtype, inputs = op.ROW.name, type_of(op.inputs[-1]).dtype, list(op.inputs)
        if type.kind is Kind.SCALAR:
            return self.fill(spelling.scalar_row(name, dtype, type.dtype), inputs)
        if name == "select" and dtype == F32 and (bound := _as_bound(op)):
            return self.fill(f"(f32x4.{bound} {{0}} {{1}})", [inputs[2], inputs[1]])
        if name in ("shl", "shr") and (count := self.uniform(inputs[1])):
            return spelling.vector_shift(name, dtype).format(self.texts[inputs[0]], count)
        if template := spelling.vector_row(name, dtype, type.dtype, relaxed=self.relaxed):
            return self.fill(template, inputs)
        template = spelling.scalar_row(name, dtype, type.dtype)
        lanes = [
            template.format(
                *[self.uniform(x) or spelling.extract(self.operand(x), i, dtype) for x in inputs]
            )
            for i in range(type.size)
        ]
        return _packed(lanes, type)

    def fill(self, template: str, inputs: Sequence[SSAValue]) -> str:
        is_repeating = template.count("{0}") > 1
        return template.format(
            *[self.operand(x) if is_repeating else self.texts[x] for x in inputs]
        )

    def uniform(self, vector: SSAValue) -> str | None:
        """The scalar that all of a vector's lanes are, if that is evident."""
        if isinstance(op := vector.owner, alu.ConstantOp):
            return spelling.constant(op.number)
        is_named = isinstance(op, kernel.BroadcastOp) and self.texts[op.x].count("(") == 1
        return self.texts[op.operands[0]] if is_named and isinstance(op, Operation) else None


def _packed(lanes: Sequence[str], type: Type) -> str:
    """A vector of scalars; the first fills the lanes for which there is no other."""
    prefix, first = spelling.lanes_type(type.dtype), lanes[0]
    load = f"({spelling.number_type(type.dtype)}.load "
    if first.startswith(load):
        text = f"(v128.load32_{'splat' if len(lanes) == 1 else 'zero'} {first.removeprefix(load)}"
    else:
        text = f"({prefix}.splat {spelling.to_lane(first, type.dtype)})"
    for lane, x in enumerate(lanes[1:], 1):
        text = f"({prefix}.replace_lane {lane} {text} {spelling.to_lane(x, type.dtype)})"
    return text


def _as_bound(select: alu.AluOp) -> str | None:
    """`a < b ? b : a` is pmax(a, b), and `b < a ? b : a` is pmin(a, b)."""
    test, chosen, otherwise = select.inputs
    if type(test.owner) is not alu.lt.op_type:
        return None
    compared = tuple(test.owner.operands)
    return {(otherwise, chosen): "pmax", (chosen, otherwise): "pmin"}.get(compared)  # type: ignore[arg-type]


def _can_wait(op: Operation) -> bool:
    """Whether a value can be computed where it is used."""
    use = op.results[0].get_unique_use()
    if isinstance(op, kernel.ExtractOp):
        users = (use.operation for use in op.result.uses)
        if all(isinstance(user, kernel.BroadcastOp | kernel.PackOp) for user in users):
            return True
    if use is None or use.operation.parent is not op.parent:
        return False
    if not isinstance(op, kernel.LoadOp):
        # Engines keep the order given, and that of vectors interleaves independent chains.
        is_test = type_of(op.results[0]).dtype == BOOL
        return (
            is_test or type_of(op.results[0]).kind is Kind.SCALAR or type(op) is alu.bitcast.op_type
        )
    # Only a buffer that the block leaves alone can be read later, and only a lane gains by it.
    is_lane = isinstance(use.operation, kernel.BroadcastOp | kernel.PackOp)
    stores = (x.operation for x in op.buffer.uses if isinstance(x.operation, kernel.StoreOp))
    return is_lane and op.parent is not None and not any(map(op.parent.is_ancestor, stores))
