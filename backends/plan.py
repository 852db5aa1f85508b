"""The host program as plain data, which a GPU runtime follows without the IR.

A plan numbers its memories: first the arguments, then the `allocations` that each call takes from
the pool, then the constants of the `Artifact`. It also numbers its i32 `scalars`, which hold loop
counters, constants and what `read` finds. Everything in it is what JSON can hold.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Literal, TypeAlias, TypedDict, TypeVar

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from stepwell.dialects import alu, kernel
from stepwell.dialects.op import yielded
from stepwell.dialects.replay import entry
from stepwell.dialects.types import Kind, type_of


class View(TypedDict):
    """A buffer: `bytes` bytes, from `offset` on, of one memory."""

    memory: int
    offset: int
    bytes: int


class Launch(TypedDict):
    """Runs a kernel. It takes its buffers in order, and then its scalars."""

    op: Literal["launch"]
    kernel: int
    buffers: list[View]
    scalars: list[int]


class Copy(TypedDict):
    op: Literal["copy"]
    source: View
    target: View


class Read(TypedDict):
    """Waits, and sets a scalar to whether the buffer's one integer is at least `threshold`."""

    op: Literal["read"]
    buffer: View
    signed: bool
    threshold: int
    scalar: int


class Callback(TypedDict):
    op: Literal["callback"]
    callee: str
    buffers: list[View]


class For(TypedDict):
    op: Literal["for"]
    scalar: int
    start: int
    stop: int
    body: list[Step]


class While(TypedDict):
    """Runs `test`, and then `body`, for as long as `test` leaves the scalar nonzero."""

    op: Literal["while"]
    test: list[Step]
    scalar: int
    body: list[Step]


class If(TypedDict):
    op: Literal["if"]
    scalar: int
    then: list[Step]
    otherwise: list[Step]


Step: TypeAlias = Launch | Copy | Read | Callback | For | While | If


class Plan(TypedDict):
    arguments: list[int]
    """The size of each, in bytes."""
    allocations: list[int]
    """The sizes of the arenas and of the new results."""
    scalars: list[int]
    """Their first values."""
    steps: list[Step]
    results: list[int]
    """Which memories are returned."""


Kernel = TypeVar("Kernel")


@dataclass(frozen=True)
class Artifact(Generic[Kernel]):
    """A compiled function that refers to no IR and to no device, so that it can be stored."""

    plan: Plan
    kernels: list[Kernel]
    constants: list[bytes]


def kernels(module: ModuleOp) -> list[kernel.KernelOp]:
    """The module's kernels, in the order that a plan numbers them."""
    return [op for op in module.ops if isinstance(op, kernel.KernelOp)]


def flatten(module: ModuleOp, compiled: list[Kernel], name: str = "main") -> Artifact[Kernel]:
    """The artifact of one host function. `compiled` stands for `kernels(module)`."""
    body = entry(module, name).body
    flattener = _Flattener(module, body)
    plan = Plan(
        arguments=[type_of(argument).nbytes for argument in body.block.args],
        allocations=flattener.allocations,
        steps=flattener.steps(body),
        scalars=flattener.initial,
        results=[flattener.views[result]["memory"] for result in yielded(body)],
    )
    return Artifact(plan, compiled, flattener.constants)


class _Flattener:
    def __init__(self, module: ModuleOp, body: Region) -> None:
        self.kernels = {op.symbol.data: number for number, op in enumerate(kernels(module))}
        self.views: dict[SSAValue, View] = {}
        self.scalars: dict[SSAValue, int] = {}
        self.initial: list[int] = []
        self.allocations: list[int] = []
        self.constants: list[bytes] = []

        arguments, ops = body.block.args, list(body.walk())
        for position, argument in enumerate(arguments):
            self.place(argument, position)
        positions: dict[object, int] = {}
        for op in ops:
            if isinstance(op, kernel.AllocOp):
                arena = op.arena.data if op.arena.data >= 0 else op
                if arena not in positions:
                    positions[arena] = len(self.allocations)
                    self.allocations.append(0)
                position, end = positions[arena], op.offset.data + type_of(op.result).nbytes
                self.allocations[position] = max(self.allocations[position], end)
                self.place(op.result, len(arguments) + position, op.offset.data)
        for op in ops:
            if isinstance(op, kernel.DataOp):
                self.place(op.result, len(arguments) + len(self.allocations) + len(self.constants))
                self.constants.append(op.data.data)

    def place(self, buffer: SSAValue, memory: int, offset: int = 0) -> None:
        self.views[buffer] = View(memory=memory, offset=offset, bytes=type_of(buffer).nbytes)

    def scalar(self, value: SSAValue) -> int:
        if value not in self.scalars:
            self.scalars[value] = len(self.initial)
            self.initial.append(_constant(value) if isinstance(value.owner, alu.ConstantOp) else 0)
        return self.scalars[value]

    def steps(self, region: Region) -> list[Step]:
        return [step for op in (region.ops if region.blocks else ()) if (step := self.step(op))]

    def step(self, op: Operation) -> Step | None:
        buffers = [self.views[x] for x in op.operands if type_of(x).kind is Kind.BUFFER]
        match op:
            case kernel.LaunchOp():
                scalars = [self.scalar(x) for x in op.operands if x not in self.views]
                number = self.kernels[op.symbol.data]
                return Launch(op="launch", kernel=number, buffers=buffers, scalars=scalars)
            case kernel.CopyOp():
                source, target = buffers
                return Copy(op="copy", source=source, target=target) if source["bytes"] else None
            case kernel.ReadOp():
                return Read(
                    op="read",
                    buffer=buffers[0],
                    signed=type_of(op.buffer).dtype.kind == "i",
                    threshold=op.threshold.data,
                    scalar=self.scalar(op.result),
                )
            case kernel.CallbackOp():
                return Callback(op="callback", callee=op.callee.data, buffers=buffers)
            case scf.ForOp():
                counter = self.scalar(op.body.block.args[0])
                start, stop = _constant(op.lb), _constant(op.ub)
                return For(
                    op="for", scalar=counter, start=start, stop=stop, body=self.steps(op.body)
                )
            case scf.WhileOp():
                test, body = self.steps(op.before_region), self.steps(op.after_region)
                condition = self.scalar(yielded(op.before_region)[0])
                return While(op="while", test=test, scalar=condition, body=body)
            case scf.IfOp():
                then, otherwise = self.steps(op.true_region), self.steps(op.false_region)
                return If(op="if", scalar=self.scalar(op.cond), then=then, otherwise=otherwise)
            case kernel.AllocOp() | kernel.DataOp() | alu.ConstantOp():
                return None
            case func.ReturnOp() | scf.YieldOp() | scf.ConditionOp():
                return None
        raise DiagnosticException(f"{op.name} cannot be part of a bufferised host program")


def _constant(value: SSAValue) -> int:
    if not isinstance(value.owner, alu.ConstantOp):
        raise DiagnosticException("the bounds of a host loop must be constants")
    return int(value.owner.number)
