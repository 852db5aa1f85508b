"""The `wasm` device: one shared memory, one call into Wasm for each call of a function."""

from __future__ import annotations

import os
import platform
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from stepwell.backends import forks
from stepwell.backends import plan as plans
from stepwell.backends.compilation import CompilingDevice
from stepwell.backends.device import CALLBACKS, Buffer, Executable
from stepwell.backends.wasm import engine, escort
from stepwell.backends.wasm.capabilities import WASM
from stepwell.backends.wasm.heap import Block, Heap
from stepwell.backends.wasm.printer import COPY, FRAME_HEADER, START, Printed, print_program
from stepwell.backends.wasm.workers import Workers
from stepwell.dialects.types import Type

BRIEF_SECONDS = 0.05
"""A program that has taken less is called directly from then on, and Ctrl-C waits for it."""


def thread_count() -> int:
    """`STEPWELL_THREADS`, or else the cores that this process may run on."""
    wanted = os.environ.get("STEPWELL_THREADS")
    if wanted is None:
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
    if not wanted.isdecimal() or int(wanted) < 1:
        raise ValueError(f"STEPWELL_THREADS must be a positive integer, not {wanted!r}")
    return int(wanted)


class Compiled(NamedTuple):
    """A function that refers to no IR and to no device, so that it can be stored."""

    printed: Printed
    code: bytes


class WasmDevice(CompilingDevice[Compiled]):
    platform = "wasm"

    def __init__(self) -> None:
        self.threads = thread_count()
        self.device_kind = f"wasmtime on {platform.machine()}, {self.threads} threads"
        self.target = replace(WASM, processors=max(self.threads, 2))
        self.heap = Heap()
        self.toolchain = engine.identity()
        self.workers = Workers(self.threads - 1, self.heap, self.target.shared_bytes)
        self.turn = forks.lock(before=self.workers.stop)
        """Held by the call that is in Wasm, which has the whole pool to itself."""

    def view(self, address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.ndarray(shape, dtype, memoryview(self.heap.memory.bytes), address)

    def upload(self, array: NDArray[Any]) -> Buffer:
        block = self.heap.allocate(array.nbytes)
        self.view(block.address, array.shape, array.dtype)[...] = array
        return block

    def download(self, buffer: Buffer, type: Type) -> NDArray[Any]:
        return self.view(buffer.address, type.shape, type.dtype).copy()

    def build(self, module: ModuleOp, *, timed: bool = False) -> Compiled:
        """All that `load` needs of a lowered module."""
        printed = print_program(module, timed=timed)
        return Compiled(replace(printed, text=""), engine.compile(printed.text))

    def load(self, function: Compiled) -> Executable:
        return Program(self, function).run

    def load_timed(
        self, module: ModuleOp, record: Callable[[int | None, float, float], None]
    ) -> Executable:
        """Loads a lowered module that reports each launch: its kernel's number, start and end.

        A copy has no number. The times are `perf_counter`'s, and `record` must not raise.
        """
        start = 0.0

        def clock(number: int) -> None:
            nonlocal start
            if number == START:
                start = time.perf_counter()
            else:
                record(None if number == COPY else number, start, time.perf_counter())

        return Program(self, self.build(module, timed=True), clock=clock).run


class Program:
    def __init__(
        self, device: WasmDevice, function: Compiled, **imports: Callable[[int], None]
    ) -> None:
        printed, artifact = function.printed, function.printed.functions["main"]
        self.device, self.plan, self.is_parallel = device, artifact.plan, printed.is_parallel
        self.module = engine.load(function.code)
        self.imports = {"callback": escort.call_back, **imports}
        self.number = device.workers.register(self.module)
        self.constants = [
            device.upload(np.frombuffer(data, np.uint8)) for data in artifact.constants
        ]
        self.varying = len(self.plan["arguments"]) + len(self.plan["allocations"])
        # The scratch memory is taken for each call like any other, and its address comes first.
        self.sizes = [
            *self.plan["allocations"],
            *[printed.scratch_bytes] * (printed.scratch_bytes > 0),
        ]
        self.write = struct.Struct(f"<{1 + self.varying}I").pack_into
        steps = list(_walk(self.plan["steps"]))
        self.callbacks = [step for step in steps if step["op"] == "callback"]
        self.is_steady = not any(map(_is_open_ended, steps))
        self.is_brief = False
        self.entrances: list[_Entrance] = []
        """Those that no call is using."""

    def run(self, arguments: Sequence[Block]) -> Sequence[Block]:
        device = self.device
        memories = [*arguments, *map(device.heap.allocate, self.sizes)]
        addresses = [block.address for block in memories]
        scratch = addresses.pop() if len(addresses) > self.varying else 0
        try:
            entrance = self.entrances.pop()
        except IndexError:
            entrance = _Entrance(self)
        self.write(device.heap.memory.bytes, entrance.frame.address + 4, scratch, *addresses)
        # A signal handler may compute while its thread has the turn, which no escort would get.
        if self.is_brief or (not self.callbacks and _is_held_here(device.turn)):
            with device.turn:
                self._enter(entrance, memories)
        else:
            start, enter = time.perf_counter(), partial(self._enter, entrance, memories)
            call = escort.Call(enter, device.turn, device.heap.memory)
            call.wait(partial(self._call_back, [*memories[: self.varying], *self.constants]))
            self.is_brief = self.is_steady and time.perf_counter() - start < BRIEF_SECONDS
        self.entrances.append(entrance)
        return [memories[position] for position in self.plan["results"]]

    def _enter(self, entrance: _Entrance, memories: Sequence[Block]) -> None:
        """`memories` are held here, since an escort may outlast the call that sent it."""
        if self.is_parallel:
            self.device.workers.start(self.number)
        entrance.enter()

    def _call_back(self, memories: Sequence[Block], number: int) -> None:
        step = self.callbacks[number]
        function, arguments, results = CALLBACKS[step["callee"]]
        views = [
            self.device.view(memories[x["memory"]].address + x["offset"], t.shape, t.dtype)
            for x, t in zip(step["buffers"], arguments + results, strict=True)
        ]
        outputs = function(*[view.copy() for view in views[: len(arguments)]])
        for view, output in zip(views[len(arguments) :], outputs, strict=True):
            view[...] = output


class _Entrance:
    """An instance of a program with its frame. Calls that overlap have one each."""

    def __init__(self, program: Program) -> None:
        device, constants = program.device, [block.address for block in program.constants]
        words = [program.number, *[0] * (FRAME_HEADER - 1 + program.varying), *constants]
        self.frame = device.upload(np.array(words + [0] * len(program.plan["scalars"]), np.uint32))
        instance = engine.Instance(program.module, device.heap.memory, **program.imports)
        self.enter = instance.bind("main", self.frame.address)


def _is_held_here(lock: Any) -> bool:
    return bool(lock._is_owned())


def _is_open_ended(step: plans.Step) -> bool:
    """Whether one call says little about how long a step may take in the next."""
    if step["op"] == "if":
        return any(inner["op"] == "for" for inner in _walk([step]))
    return step["op"] in ("while", "callback")


def _walk(steps: Sequence[plans.Step]) -> Iterator[plans.Step]:
    for step in steps:
        yield step
        for part in ("test", "body", "then", "otherwise"):
            yield from _walk(step.get(part, []))  # type: ignore[arg-type]
