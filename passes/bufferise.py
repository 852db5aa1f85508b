"""Bufferisation: gives each tensor of the host program a buffer, reusing one wherever it can."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import BlockArgument, Operation, Region, SSAValue

from stepwell.dialects import alu, kernel, loops, tensor
from stepwell.dialects.builder import Value, build, builder, emit, emit_all
from stepwell.dialects.op import yielded
from stepwell.dialects.replay import functions, replace_body
from stepwell.dialects.types import I32, Type, buffer, category, scalar, type_of
from stepwell.passes.aliasing import Aliasing
from stepwell.passes.base import TargetPass, donated_arguments
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.fusion.partition import storage


@dataclass(frozen=True)
class Bufferise(TargetPass):
    """Turns calls on tensors into launches on buffers, in place where that is safe."""

    name = "bufferise"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        aliasing = Aliasing(op)
        for function in functions(op):
            replace_body(function, self._rewrite(function, aliasing))
        aliasing.table.drop_unused()

    def _rewrite(self, function: FuncOp, aliasing: Aliasing) -> Region:
        positions = [x.index for x in donated_arguments(function)]

        def body(*arguments: Value) -> list[Value]:
            donated = [arguments[position] for position in positions]
            block = _Block(self.target, aliasing, function.body, arguments, donated)
            block.spare = dict.fromkeys(donated)
            results: list[Value] = []
            for value, source in zip(yielded(function.body), block.run(), strict=True):
                if source is None or source in results or source not in block.owned:
                    source = block.copy(source, block.allocate(value))
                results.append(source)
            return results

        types = [_buffer_type(type_of(argument), self.target) for argument in function.args]
        return build(types, body, ReturnOp)


def _buffer_type(type: Type, target: Capabilities) -> Type:
    return buffer(type.size, target.stored_as(type.dtype))


class _Block:
    """One region. It may overwrite the `owned` buffers once their contents have been used."""

    def __init__(
        self,
        target: Capabilities,
        aliasing: Aliasing,
        region: Region,
        arguments: Sequence[Value],
        owned: Iterable[Value] = (),
    ) -> None:
        self.target, self.aliasing, self.region = target, aliasing, region
        self.owned = set(owned)
        self.last_use = _last_uses(region)
        self.results = {x for result in yielded(region) for x in _versions(result)}
        self.destinations: dict[SSAValue, Value] = {}
        """Where the region's results should end up."""
        self.spare: dict[Value, None] = {}
        """Buffers that any of the region's results may take."""
        self.parity: int | None = None
        """Which step this is, if the region's loop takes them in pairs."""
        self.buffers: dict[SSAValue, Value] = {}
        self.busy_until: dict[Value, int] = {}
        self.time = 0
        for value, argument in zip(region.block.args, arguments, strict=True):
            self.bind(value, argument)

    def bind(self, value: SSAValue, memory: Value) -> Value:
        self.buffers[value] = memory
        last = max(
            self.last_use.get(value, -1), self.time if isinstance(value.owner, Operation) else -1
        )
        self.busy_until[memory] = max(self.busy_until.get(memory, -1), last)
        return memory

    def allocate(self, value: SSAValue) -> Value:
        memory = emit(kernel.AllocOp, type=_buffer_type(type_of(value), self.target))
        self.owned.add(memory)
        return memory

    def contents(self, value: SSAValue) -> Value | None:
        """None for a tensor whose elements are unspecified."""
        return self.buffers.get(storage(value))

    def read(self, value: SSAValue) -> Value:
        return self.contents(value) or self.allocate(value)

    @staticmethod
    def copy(source: Value | None, target: Value) -> Value:
        if source is not None and source is not target:
            emit_all(kernel.CopyOp, [source, target])
        return target

    def run(self) -> list[Value | None]:
        *ops, _ = self.region.block.ops
        for self.time, op in enumerate(ops):
            builder.location = op.location
            match op:
                case kernel.CallOp():
                    self.launch(op)
                case tensor.DenseOp():
                    type = _buffer_type(type_of(op.result), self.target)
                    is_bits = category(op.array.dtype) == "f" != category(type.dtype)
                    bits = op.array.view("u2") if is_bits else op.array
                    self.bind(
                        op.result,
                        emit(kernel.DataOp, data=bits.astype(type.dtype).tobytes(), type=type),
                    )
                case tensor.ForOp():
                    self.counted_loop(op)
                case tensor.WhileOp():
                    self.open_loop(op)
                case tensor.CondOp():
                    self.branch(op)
                case tensor.CallbackOp():
                    inputs = [self.read(operand) for operand in op.operands]
                    outputs = [self.bind(result, self.allocate(result)) for result in op.results]
                    emit_all(kernel.CallbackOp, inputs + outputs, callee=op.callee.data)
                case _:
                    assert isinstance(op, tensor.ReshapeOp | tensor.EmptyOp), op.name
        return [self.contents(result) for result in yielded(self.region)]

    def run_into(self, targets: Sequence[Value]) -> Sequence[Value]:
        self.owned.update(targets)
        for result, target in zip(yielded(self.region), targets, strict=True):
            self.destinations.update(dict.fromkeys(_versions(result), target))
        moves = [(s, t) for s, t in zip(self.run(), targets, strict=True) if s and s is not t]
        overwritten = {target for _, target in moves}
        saved = {
            s: self.copy(s, emit(kernel.AllocOp, type=s.type)) for s, _ in moves if s in overwritten
        }
        for source, target in moves:
            self.copy(saved.get(source, source), target)
        return ()

    def is_dying(self, memory: Value) -> bool:
        return memory in self.owned and self.busy_until.get(memory, -1) <= self.time

    def place(self, result: SSAValue, dying: Sequence[Value] = ()) -> Value:
        """A buffer for a result. It may be one of `dying`, which the op reads."""
        type, wanted = _buffer_type(type_of(result), self.target), self.destinations.get(result)
        allowed = [wanted] if wanted else self.spare if result in self.results else []
        reserved = self.destinations.values()
        choices = itertools.chain(
            (x for x in dying if x in allowed),
            (x for x in allowed if x.type is type and self.busy_until.get(x, -1) < self.time),
            (x for x in dying if x not in reserved and x not in self.spare),
        )
        return self.bind(
            result, next((x for x in choices if x.type is type), None) or self.allocate(result)
        )

    def take_over(self, op: Operation, position: int, result: SSAValue) -> Value:
        """A buffer for a result that starts with the contents of an operand."""
        source = self.contents(op.operands[position])
        is_shared = sum(self.contents(x) is source for x in op.operands) > 1
        if source is not None and self.is_dying(source) and not is_shared:
            return self.bind(result, source)
        return self.copy(source, self.place(result))

    def launch(self, op: kernel.CallOp) -> None:
        ties = dict(zip(op.ties.data, op.results, strict=True))
        inputs = [
            self.take_over(op, position, ties[position]) if position in ties else self.read(operand)
            for position, operand in enumerate(op.operands)
        ]
        tied = [inputs[position] for position in ties if position >= 0]
        arguments = inputs.copy()
        for tie, result in zip(op.ties.data, op.results, strict=True):
            if tie < 0:
                safe = self.aliasing.overwritable(op.symbol.data, len(arguments))
                unsafe = {x for position, x in enumerate(arguments) if position not in safe}
                dying = [
                    x for x in inputs if x not in unsafe and x not in tied and self.is_dying(x)
                ]
                arguments.append(self.place(result, dying))
        symbol, arguments = self.aliasing.specialise(op.symbol.data, arguments, self.parity)
        emit_all(kernel.LaunchOp, arguments, symbol=symbol)

    def nested(
        self, region: Region, arguments: Sequence[Value], owned: Iterable[Value] = ()
    ) -> _Block:
        return _Block(self.target, self.aliasing, region, arguments, owned)

    def loop_state(self, op: tensor.ForOp | tensor.WhileOp) -> tuple[list[Value], list[Value]]:
        consts = op.consts.data
        carries = [self.take_over(op, i, result) for i, result in enumerate(op.results, consts)]
        return [self.read(operand) for operand in op.operands[:consts]], carries

    def counted_loop(self, op: tensor.ForOp) -> None:
        """A carry that cannot be updated in place alternates between two buffers."""
        (consts, carries), count = self.loop_state(op), op.count.data

        def step(
            number: Value,
            before: Sequence[Value],
            after: Sequence[Value],
            parity: int | None = None,
        ) -> Sequence[Value]:
            block = self.nested(op.body, [number, *consts, *before], before)
            block.parity = parity
            return block.run_into(after)

        blocked = self.blocked_carries(op) if count > 1 else set()
        if not blocked:
            loops.for_(0, count, [], lambda i: step(i, carries, carries))
            return
        twins = [self.allocate(op.results[i]) if i in blocked else x for i, x in enumerate(carries)]

        def two_steps(pair: Value) -> Sequence[Value]:
            step(pair, carries, twins, 0)
            return step(pair, twins, carries, 1)

        loops.for_(0, count // 2, [], two_steps)
        if count % 2:
            step(alu.constant(count - 1, scalar(I32)), carries, twins)
            for result, twin in zip(op.results, twins, strict=True):
                self.bind(result, twin)

    def blocked_carries(self, op: tensor.ForOp) -> set[int]:
        """The carries whose old value is still needed when a kernel starts on the new one."""
        last_use, times = _last_uses(op.body), {x: t for t, x in enumerate(op.body.block.ops)}
        carried, blocked = op.body.block.args[1 + op.consts.data :], set()
        for i, (old, new) in enumerate(zip(carried, yielded(op.body), strict=True)):
            first = _versions(new)[-1]
            call = first.owner
            if not isinstance(call, kernel.CallOp) or last_use.get(old, -1) < times[call]:
                continue
            fresh: list[SSAValue] = [x for x in call.results if call.ties.data[x.index] < 0]
            safe = frozenset[int]()
            if first in fresh:
                output = len(call.operands) + fresh.index(first)
                safe = self.aliasing.overwritable(call.symbol.data, output)
            reads = {p for p, x in enumerate(call.operands) if storage(x) is old}
            if last_use[old] > times[call] or not reads <= safe:
                blocked.add(i)
        return blocked

    def open_loop(self, op: tensor.WhileOp) -> None:
        consts, carries = self.loop_state(op)

        def condition() -> Value:
            test = self.nested(op.condition, consts + carries)
            test.run()
            return emit(kernel.ReadOp, test.read(yielded(op.condition)[0]))

        loops.while_(condition, lambda: self.nested(op.body, consts + carries).run_into(carries))

    def branch(self, op: tensor.CondOp) -> None:
        index, *inputs = map(self.read, op.operands)
        outputs: list[Value] = []
        for i, result in enumerate(op.results):
            origins = [_versions(yielded(region)[i])[-1] for region in op.regions]
            kept = [inputs[x.index] for x in origins if isinstance(x, BlockArgument)]
            kept = [x for x in kept if self.is_dying(x) and x not in (*outputs, index)]
            outputs.append(self.bind(result, kept[0]) if kept else self.place(result))

        def choose(start: int, stop: int) -> Sequence[Value]:
            if stop - start == 1:
                return self.nested(op.regions[start], inputs).run_into(outputs)
            middle = (start + stop) // 2
            is_later = emit(kernel.ReadOp, index, threshold=middle)
            return loops.if_(is_later, lambda: choose(middle, stop), lambda: choose(start, middle))

        choose(0, len(op.regions))


def _last_uses(region: Region) -> dict[SSAValue, int]:
    return {storage(x): time for time, op in enumerate(region.block.ops) for x in op.operands}


def _versions(value: SSAValue) -> list[SSAValue]:
    """A tensor, the one of which it is an updated copy, and so on, while they have contents."""
    versions = [storage(value)]
    while isinstance(call := versions[-1].owner, kernel.CallOp):
        tie = call.ties.data[call.results.index(versions[-1])]
        if tie < 0 or isinstance(storage(call.operands[tie]).owner, tensor.EmptyOp):
            break
        versions.append(storage(call.operands[tie]))
    return versions
