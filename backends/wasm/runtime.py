"""The `wasm` device: one shared memory, one call into Wasm for each call of a function."""

from __future__ import annotations

import itertools
import os
import platform
import struct
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import wasmtime
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from stepwell.backends import plan as plans
from stepwell.backends.device import CALLBACKS, Buffer, Device, Executable
from stepwell.backends.wasm import engine, pool
from stepwell.backends.wasm.capabilities import WASM
from stepwell.backends.wasm.heap import Block, Heap
from stepwell.backends.wasm.printer import FRAME_HEADER, Printed, print_program
from stepwell.dialects.types import Type
from stepwell.passes.pipelines import lower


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


class WasmDevice(Device):
    platform = "wasm"

    def __init__(self) -> None:
        self.threads = thread_count()
        self.device_kind = f"wasmtime on {platform.machine()}, {self.threads} threads"
        self.target = replace(WASM, processors=max(self.threads, 2))
        self.heap = Heap()
        self.lock = threading.RLock()
        """Held through a call, which has the whole pool to itself."""
        self.programs = weakref.WeakValueDictionary[int, Program]()
        self.numbers = itertools.count(1)
        self._has_workers = self.threads == 1

    def view(self, address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.ndarray(shape, dtype, memoryview(self.heap.memory.bytes), address)

    def upload(self, array: NDArray[Any]) -> Buffer:
        block = self.heap.allocate(array.nbytes)
        self.view(block.address, array.shape, array.dtype)[...] = array
        return block

    def download(self, buffer: Buffer, type: Type) -> NDArray[Any]:
        return self.view(buffer.address, type.shape, type.dtype).copy()

    def compile(self, module: ModuleOp) -> Executable:
        lower(module, self.target)
        printed = print_program(module)
        return self.load(printed, wasmtime.Module(engine.engine(), printed.text))

    def load(self, printed: Printed, module: wasmtime.Module) -> Executable:
        program = Program(self, printed, module)
        with self.lock:
            if printed.is_parallel and not self._has_workers:
                self._has_workers = True
                for _ in range(self.threads - 1):
                    threading.Thread(target=self._serve, args=[program.number], daemon=True).start()
        return program.run

    def _serve(self, number: int) -> None:
        """A worker, which leaves Wasm only to move to the module of another program."""
        scratch = self.heap.allocate(self.target.shared_bytes)
        entries = weakref.WeakKeyDictionary[Program, Callable[[], int]]()
        serve: Callable[[], int] | None = None
        while True:
            if program := self.programs.get(number):
                if program not in entries:
                    instance = engine.Instance(program.module, self.heap.memory, lambda _: None)
                    entries[program] = instance.bind("worker", number, scratch.address)
                serve = entries[program]
            del program
            if serve is None:
                self._has_workers = False
                return
            number = serve()


class Program:
    def __init__(self, device: WasmDevice, printed: Printed, module: wasmtime.Module) -> None:
        artifact, heap = printed.functions["main"], device.heap
        self.device, self.module, self.plan = device, module, artifact.plan
        self.number = next(device.numbers)
        device.programs[self.number] = self
        self.constants = [
            device.upload(np.frombuffer(data, np.uint8)) for data in artifact.constants
        ]
        varying = len(self.plan["arguments"]) + len(self.plan["allocations"])
        words = FRAME_HEADER + varying + len(self.constants) + len(self.plan["scalars"])
        self.frame = heap.allocate(4 * words)
        self.words = device.view(self.frame.address, [words], np.dtype(np.uint32))
        self.words[0] = self.number
        self.words[FRAME_HEADER + varying :][: len(self.constants)] = [
            x.address for x in self.constants
        ]
        # The scratch memory is taken for each call like any other, and its address comes first.
        self.sizes = [
            *self.plan["allocations"],
            *[printed.scratch_bytes] * (printed.scratch_bytes > 0),
        ]
        self.write = struct.Struct(f"<{1 + varying}I").pack_into
        self.callbacks = _Callbacks(device, self.plan, self.words)
        instance = engine.Instance(module, heap.memory, self.callbacks)
        self.enter = instance.bind("main", np.uint32(self.frame.address).view(np.int32).item())
        self.varying = varying

    def run(self, arguments: Sequence[Block]) -> Sequence[Block]:
        heap = self.device.heap
        memories = [*arguments, *map(heap.allocate, self.sizes)]
        addresses = [block.address for block in memories]
        scratch = addresses.pop() if len(addresses) > self.varying else 0
        with self.device.lock:
            self.write(heap.memory.bytes, self.frame.address + 4, scratch, *addresses)
            self.enter()
            if self.callbacks.error is not None:
                self.callbacks.reraise()
        return [memories[position] for position in self.plan["results"]]


class _Callbacks:
    """Runs a program's host functions. After one fails, the program is hurried to its end."""

    def __init__(self, device: WasmDevice, plan: plans.Plan, words: NDArray[Any]) -> None:
        self.device, self.words = device, words
        self.steps = [(step, CALLBACKS[step["callee"]]) for step in _callback_steps(plan["steps"])]
        self.interrupt = device.view(pool.INTERRUPT, [1], np.dtype(np.uint32))
        self.error: BaseException | None = None

    def __call__(self, number: int) -> None:
        step, (function, arguments, results) = self.steps[number]
        frame = self.words.copy()  # The function may call this program again.
        views = [
            self.device.view(int(frame[FRAME_HEADER + x["memory"]]) + x["offset"], t.shape, t.dtype)
            for x, t in zip(step["buffers"], arguments + results, strict=True)
        ]
        try:
            if self.error is None:
                outputs = function(*[view.copy() for view in views[: len(arguments)]])
                for view, output in zip(views[len(arguments) :], outputs, strict=True):
                    view[...] = output
        except BaseException as error:
            self.error, self.interrupt[0] = error, 1
        self.words[:] = frame

    def reraise(self) -> None:
        error, self.error, self.interrupt[0] = self.error, None, 0
        assert error is not None
        raise error


def _callback_steps(steps: Sequence[plans.Step]) -> Iterator[plans.Callback]:
    for step in steps:
        if step["op"] == "callback":
            yield step
        for part in ("test", "body", "then", "otherwise"):
            yield from _callback_steps(step.get(part, []))  # type: ignore[arg-type]
