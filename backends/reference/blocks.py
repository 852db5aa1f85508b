"""The state of a batch of blocks that run in lockstep, and their checked accesses to memory.

A value is an array of its type's shape with two more axes at the end: block and thread. Either has
size 1 where the value is the same for all. A block of the `domain` or `tile` form has one thread.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from io import StringIO
from typing import NoReturn

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.printer import Printer

from stepwell.backends.reference.races import Access, Events, History
from stepwell.backends.reference.tensors import Array
from stepwell.dialects.errors import OpError
from stepwell.dialects.kernel import KernelOp
from stepwell.dialects.types import Kind, Type

VECTOR_BYTES = 16
"""No access needs to be aligned further than this."""


class KernelFault(OpError):
    """A kernel did something that has no defined result on a real device."""


@dataclass(frozen=True)
class Checks:
    """Accesses out of bounds, divergence and reads of unwritten shared memory are always faults."""

    races: bool = True
    """Turn this off for thread-form kernels that have yet to get their barriers."""
    alignment: bool = True


def unspecified(type: Type) -> Array:
    """Flat memory full of ones, so that a float that was never written is NaN."""
    return np.full(type.nbytes, 0xFF, np.uint8).view(type.dtype)


@dataclass
class Memory:
    name: str
    elements: Array
    """Flat. A shared buffer has those of each block of the batch, one after another."""
    size: int
    is_shared: bool
    history: History | None
    phase: int = 0


class Queue:
    """Asynchronous work, which each thread closes in batches and waits for oldest first."""

    def __init__(self) -> None:
        self.closed: Array = np.zeros((1, 1), int)
        self.entries: list[tuple[Array, Array, Callable[[], object]]] = []

    def add(self, blocks: Blocks, finish: Callable[[], object]) -> None:
        self.entries.append((blocks.active.copy(), self.closed, finish))

    def close(self, blocks: Blocks) -> None:
        self.closed = self.closed + blocks.active

    def wait(self, blocks: Blocks, pending: int) -> None:
        active = blocks.active
        for waiting, batch, finish in self.entries:
            blocks.active = waiting & active & (self.closed - batch > pending)
            if blocks.active.any():
                finish()
                waiting &= ~blocks.active
        blocks.active = active
        self.entries = [entry for entry in self.entries if entry[0].any()]


class Blocks:
    def __init__(self, kernel: KernelOp, checks: Checks) -> None:
        self.kernel, self.checks = kernel, checks
        self.has_threads = kernel.form.data == "thread"
        self.threads = np.arange(kernel.threads.data if self.has_threads else 1)[None, :]
        self.sites = list(kernel.walk())
        self.site_numbers = {op: number for number, op in enumerate(self.sites)}
        self.events = Events(kernel.grid.data, self.threads.size, len(self.sites))
        self.memories: dict[SSAValue, Memory] = {}
        self.begin(range(0))

    def begin(self, blocks: range) -> None:
        """Starts these blocks, with fresh shared memory."""
        self.blocks = np.arange(blocks.start, blocks.stop)[:, None]
        self.epochs = np.zeros_like(self.blocks)
        self.phases = np.zeros_like(self.blocks)
        """For each block, the phase of the shared buffers that hold their data."""
        self.active = np.ones((len(blocks), self.threads.size), bool)
        """Which threads take the current branch, or the current turn of a loop."""
        self.copies, self.products = Queue(), Queue()
        self.boxes: dict[SSAValue, list[tuple[Array, Array, Array, Array]]] = {}
        """Bulk copies under way: the memory, and for each element its place, value and signal."""
        self.memories = {key: m for key, m in self.memories.items() if not m.is_shared}

    def bind(self, value: SSAValue, name: str, elements: Array, *, is_written: bool) -> None:
        watched = is_written and self.has_threads and self.checks.races
        history = History(elements.size, self.events) if watched else None
        self.memories[value] = Memory(name, elements, elements.size, False, history)

    def share(self, value: SSAValue, type: Type, phase: int) -> Array:
        if value not in self.memories:
            elements = unspecified(type.with_shape([self.blocks.size * type.size]))
            history = History(elements.size, self.events)
            self.memories[value] = Memory(
                f"shared {type}", elements, type.size, True, history, phase
            )
        return self.memories[value].elements

    def barrier(self, op: Operation) -> None:
        self.epochs = self.epochs + self.converge(op)

    def converge(self, op: Operation) -> Array:
        """Which blocks reach an op that takes all their threads."""
        arrived = np.asarray(self.active.any(axis=1, keepdims=True))
        if (absent := arrived & ~self.active).any():
            self.fault(
                op, f"divergent {op.name.partition('.')[2]}: {self.first(absent)} does not reach it"
            )
        return arrived

    def access(
        self,
        op: Operation,
        access: Access,
        index: Array,
        mask: Array | None,
        type: Type,
        buffer: int = 0,
    ) -> tuple[Array, Array, Array]:
        """Checks a load or store of a `type` at `index` of the op's operand number `buffer`.

        Returns the memory's elements, which parts of the value take part, and the places of those.
        """
        memory = self.memories[op.operands[buffer]]
        shape = type.shape + self.active.shape
        taking = np.broadcast_to(self.active if mask is None else self.active & mask, shape)
        if type.kind is Kind.VECTOR:
            self._check_alignment(op, memory, index, taking[0], type.size)
            index = index + np.arange(type.size)[:, None, None]

        def taken(x: Array) -> Array:
            return np.broadcast_to(x, shape)[taking]

        def fault(position: int, what: str, detail: str = "") -> NoReturn:
            who = self.name(taken(self.blocks)[position], taken(self.threads)[position])
            place = f"element {taken(index)[position]} of {memory.name}"
            self.fault(op, f"{what}: {who} {access.value} {place}{detail}")

        places = taken(index)
        if (outside := (places < 0) | (places >= memory.size)).any():
            fault(int(outside.argmax()), "out of bounds", f", which has {memory.size}")
        if memory.is_shared:
            places = places + taken(self.blocks - self.blocks[0]) * memory.size
        if memory.phase and access is Access.WRITE:
            self.phases = np.where(self.active.any(1, keepdims=True), memory.phase, self.phases)
        elif (
            memory.phase
            and (stale := taken((self.phases != memory.phase) & (self.phases > 0))).any()
        ):
            fault(int(stale.argmax()), "overwritten memory", ", which another phase has taken")
        if (history := memory.history) is None:
            return memory.elements, taking, places
        reads_shared = memory.is_shared and access is not Access.WRITE
        if reads_shared and not (written := history.was_written(places)).all():
            fault(int(written.argmin()), "unwritten memory")
        made = self.events.pack(self.blocks, self.epochs, self.threads, self.site_numbers[op])
        race = history.record(access, places, taken(made))
        if race is not None and self.checks.races:
            other, site = self.name(race.other.block, race.other.thread), race.other.site
            by = f"`{self.quote(self.sites[site])}`"
            fault(race.position, "race", f", which {other} {race.other_access.value} by {by}")
        return memory.elements, taking, places

    def read(
        self, op: Operation, index: Array, mask: Array | None, type: Type, buffer: int = 0
    ) -> Array:
        elements, taking, places = self.access(op, Access.READ, index, mask, type, buffer)
        result = np.zeros(taking.shape, type.dtype)
        result[taking] = elements[places]
        return result

    def _check_alignment(
        self, op: Operation, memory: Memory, index: Array, taking: Array, lanes: int
    ) -> None:
        width = memory.elements.itemsize
        base = 0 if memory.is_shared else memory.elements.ctypes.data
        misaligned = taking & ((base + index * width) % min(lanes * width, VECTOR_BYTES) != 0)
        if self.checks.alignment and misaligned.any():
            place = np.broadcast_to(index, misaligned.shape)[misaligned][0]
            where = f"{lanes} lanes at element {place} of {memory.name}"
            self.fault(op, f"misaligned vector: {self.first(misaligned)} takes {where}")

    def name(self, block: int, thread: int) -> str:
        return f"thread {thread} of block {block}" if self.has_threads else f"block {block}"

    def first(self, which: Array) -> str:
        """Names the first of some threads."""
        row, thread = np.argwhere(which)[0]
        return self.name(self.blocks[row, 0], thread)

    def quote(self, op: Operation) -> str:
        """An op's text, with the names that its values have when the kernel is printed alone."""
        stream = StringIO()
        printer = Printer(stream)
        printer.print_region(self.kernel.body)
        start = stream.tell()
        printer.print_op(op)
        return stream.getvalue()[start:]

    def fault(self, op: Operation, message: str) -> NoReturn:
        raise KernelFault(op, f"{message}\n  at `{self.quote(op)}` in @{self.kernel.symbol.data}")
