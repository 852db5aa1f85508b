"""Printing thread-form kernels in a language of the C family: names, arithmetic, control flow.

Each op becomes a statement. A value is held as a list of pieces, each an expression that needs no
parentheses: one for a scalar, and for a vector as many as the language's own vectors call for.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, TypeAlias

from xdsl.dialects import scf
from xdsl.ir import Operation, Region, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from stepwell.dialects import alu, kernel
from stepwell.dialects.op import yielded
from stepwell.dialects.types import BOOL, DType, Kind, Type, scalar, type_of, vector

Handlers: TypeAlias = dict[type[Operation], Callable[[Any], None]]


def entry_name(op: kernel.KernelOp) -> str:
    """An identifier for a kernel that is no other kernel's, and no built-in function's."""
    return "kernel_" + re.sub(r"[^A-Za-z0-9_]", lambda m: f"_x{ord(m[0]):x}_", op.symbol.data)


def element_name(dtype: DType) -> str:
    return "bool" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}"


def is_constant(value: SSAValue) -> bool:
    return isinstance(value.owner, alu.ConstantOp)


class KernelPrinter(ABC):
    """Prints the statements of one kernel into `lines`."""

    LANES: ClassVar[int]
    """How many lanes one piece can have."""
    LET: ClassVar[str]
    VAR: ClassVar[str]
    """How to declare a `name` of a `type`: one that keeps its value, and one that can change."""

    def __init__(self, op: kernel.KernelOp) -> None:
        if op.form.data != "thread":
            raise DiagnosticException(f"@{op.symbol.data} is in {op.form.data} form, not thread")
        self.kernel = op
        self.lines: list[str] = []
        self.indent = "  "
        self.pieces: dict[SSAValue, list[str]] = {}
        self.counts: Counter[str] = Counter()
        self.table = self.handlers()
        arguments = op.body.block.args
        self.buffers: list[SSAValue] = [x for x in arguments if type_of(x).kind is Kind.BUFFER]
        self.scalars = [x for x in arguments if type_of(x).kind is Kind.SCALAR]
        for prefix, values in (("b", self.buffers), ("n", self.scalars)):
            self.pieces |= {value: [self.fresh(prefix)] for value in values}

    def handlers(self) -> Handlers:
        """What prints each type of op. All rows of `alu` go by `AluOp`."""
        return {
            alu.AluOp: self.row,
            alu.ConstantOp: self.constant,
            kernel.BroadcastOp: self.broadcast,
            kernel.PackOp: self.pack,
            kernel.ExtractOp: lambda op: self.alias(op.result, self.lanes(op.x)[op.lane.data]),
            scf.ForOp: self.loop,
            scf.IfOp: self.branch,
        }

    @abstractmethod
    def literal(self, number: Any, dtype: DType) -> str:
        """An expression for a scalar."""

    @abstractmethod
    def spell(self, op: alu.AluOp, operands: Sequence[str]) -> str:
        """An expression for one piece of an op's result, given those of its operands."""

    def __getitem__(self, value: SSAValue) -> str:
        """The expression for a scalar, or the name of a buffer."""
        return self.pieces[value][0]

    def fresh(self, prefix: str = "v") -> str:
        self.counts[prefix] += 1
        return f"{prefix}{self.counts[prefix] - 1}"

    def line(self, text: str) -> None:
        self.lines.append(self.indent + text)

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        if head.startswith("else"):
            self.lines[-1] += f" {head} {{"
        else:
            self.line(f"{head} {{".lstrip())
        self.indent += "  "
        yield
        self.indent = self.indent[:-2]
        self.line("}")

    @contextmanager
    def guarded(self, mask: SSAValue | None) -> Iterator[None]:
        if mask is None:
            yield
        else:
            with self.braces(f"if ({self[mask]})"):
                yield

    def piece_type(self, type: Type) -> Type:
        lanes = min(type.size, self.LANES)
        return scalar(type.dtype) if lanes == 1 else vector(lanes, type.dtype)

    def type_name(self, type: Type) -> str:
        element = element_name(type.dtype)
        return element if type.kind is Kind.SCALAR else f"vec{type.size}<{element}>"

    def declare(self, form: str, type: Type, expression: str, prefix: str = "v") -> str:
        name = self.fresh(prefix)
        self.line(f"{form.format(name=name, type=self.type_name(type))} = {expression};")
        return name

    def define(self, value: SSAValue, expressions: Sequence[str]) -> None:
        """Computes each piece of a value here."""
        type = self.piece_type(type_of(value))
        self.pieces[value] = [self.declare(self.LET, type, text) for text in expressions]

    def alias(self, value: SSAValue, *pieces: str) -> None:
        self.pieces[value] = list(pieces)

    def lanes(self, value: SSAValue) -> list[str]:
        """An expression for each element of a value."""
        count = self.piece_type(type_of(value)).size
        if count == 1:
            return self.pieces[value]
        return [f"{piece}.{lane}" for piece in self.pieces[value] for lane in "xyzw"[:count]]

    def join(self, type: Type, parts: Sequence[str]) -> list[str]:
        """The pieces of a value, out of equal parts that are no wider than a piece."""
        piece = self.piece_type(type)
        count = len(parts) * piece.size // type.size
        if count == 1:
            return list(parts)
        groups = (parts[start : start + count] for start in range(0, len(parts), count))
        return [f"{self.type_name(piece)}({', '.join(group)})" for group in groups]

    def splat(self, type: Type, element: str) -> list[str]:
        piece = self.piece_type(type)
        text = element if piece.size == 1 else f"{self.type_name(piece)}({element})"
        return [text] * (type.size // piece.size)

    def region(self, region: Region) -> None:
        """Prints all but the terminator."""
        for op in list(region.ops)[:-1]:
            handler = self.table.get(alu.AluOp if isinstance(op, alu.AluOp) else type(op))
            if handler is None:
                raise DiagnosticException(f"{op.name} cannot be part of a thread-form kernel")
            handler(op)

    def constant(self, op: alu.ConstantOp) -> None:
        type = type_of(op.result)
        self.alias(op.result, *self.splat(type, self.literal(op.number, type.dtype)))

    def broadcast(self, op: kernel.BroadcastOp) -> None:
        self.regroup(op.result, self.splat(type_of(op.result), self[op.x]))

    def pack(self, op: kernel.PackOp) -> None:
        self.regroup(op.result, self.join(type_of(op.result), [self[x] for x in op.lanes]))

    def regroup(self, value: SSAValue, pieces: Sequence[str]) -> None:
        """Gives a value pieces that are made of other values' lanes. Scalars need no new names."""
        if self.LANES == 1:
            self.alias(value, *pieces)
        else:
            self.define(value, pieces)

    def row(self, op: alu.AluOp) -> None:
        operands = zip(*[self.pieces[x] for x in op.operands], strict=True)
        self.define(op.result, [self.spell(op, pieces) for pieces in operands])

    def variables(self, value: SSAValue, initial: Sequence[str]) -> None:
        type = self.piece_type(type_of(value))
        self.alias(value, *[self.declare(self.VAR, type, text, "r") for text in initial])

    def zeroed(self, value: SSAValue) -> None:
        type = type_of(value)
        self.variables(value, self.splat(type, self.literal(type.dtype.type(0), type.dtype)))

    def assign(self, targets: Sequence[SSAValue], sources: Sequence[SSAValue]) -> None:
        """Sets variables all at once: one may be the source for another."""
        changed: set[str] = set()
        moves = []
        for target, source in zip(targets, sources, strict=True):
            type = self.piece_type(type_of(target))
            for name, text in zip(self.pieces[target], self.pieces[source], strict=True):
                if name != text:
                    is_stale = text.partition(".")[0] in changed
                    moves.append((name, self.declare(self.LET, type, text) if is_stale else text))
                    changed.add(name)
        for name, text in moves:
            self.line(f"{name} = {text};")

    def loop(self, op: scf.ForOp) -> None:
        counter, *carried = op.body.block.args
        for argument, initial, result in zip(carried, op.iter_args, op.results, strict=True):
            self.variables(argument, self.pieces[initial])
            self.pieces[result] = self.pieces[argument]
        self.alias(counter, name := self.fresh("j"))  # Not `i`, or the 33rd would be `i32`.
        start = self.VAR.format(name=name, type="i32")
        head = f"{start} = {self[op.lb]}; {name} < {self[op.ub]}; {name} += {self[op.step]}"
        with self.braces(f"for ({head})"):
            self.region(op.body)
            self.assign(carried, yielded(op.body))

    def branch(self, op: scf.IfOp) -> None:
        for result in op.results:
            self.zeroed(result)
        for head, region in zip((f"if ({self[op.cond]})", "else"), op.regions, strict=True):
            if region.blocks:
                with self.braces(head):
                    self.region(region)
                    self.assign(op.results, yielded(region))
