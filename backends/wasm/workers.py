"""The threads that serve the pool. They stay in Wasm, except to move to another module."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable

import wasmtime

from stepwell.backends.wasm import engine, pool
from stepwell.backends.wasm.heap import Block, Heap

_NOBODY = 0
"""The program on the ticket that sends the workers home."""

_POST = f"""(module
  (import "env" "memory" (memory 1 65536 shared))
  (func (export "post") (param $count i32) (result i32)
    (i64.atomic.store (i32.const {pool.TICKET}) (i64.extend_i32_u (local.get $count)))
    (memory.atomic.notify (i32.const {pool.TICKET}) (local.get $count))))"""
"""Publishes that ticket for so many workers. A count of zero takes it back."""


class Workers:
    """`start` and `stop` are for whoever holds the device's turn."""

    def __init__(self, count: int, heap: Heap, scratch_bytes: int) -> None:
        self._memory = heap.memory
        self._scratches = [heap.allocate(scratch_bytes) for _ in range(count)]
        self._modules = weakref.WeakValueDictionary[int, wasmtime.Module]()
        self._numbers = itertools.count(_NOBODY + 1)
        self._threads: list[threading.Thread] = []

    def register(self, module: wasmtime.Module) -> int:
        """The number by which tickets name a module, for as long as that lives."""
        number = next(self._numbers)
        self._modules[number] = module
        return number

    def start(self, number: int) -> None:
        """Sees to it that the workers are running, ahead of a call of this module."""
        for scratch in self._scratches[len(self._threads) :]:
            arguments = (number, self._modules[number], scratch)
            thread = threading.Thread(None, self._serve, "stepwell-worker", arguments, daemon=True)
            thread.start()
            self._threads.append(thread)

    def stop(self) -> None:
        if not self._threads:
            return
        instance = engine.Instance(engine.load(engine.compile(_POST)), self._memory)
        post, withdraw = instance.bind("post", len(self._threads)), instance.bind("post", 0)
        try:
            post()
            while self._threads:
                self._threads[-1].join()
                self._threads.pop()
        finally:
            withdraw()

    def _serve(self, number: int, first: wasmtime.Module, scratch: Block) -> None:
        """`first` is the module of that number, held here so that there is one to wait in."""
        entries = weakref.WeakKeyDictionary[wasmtime.Module, Callable[[], int]]()
        while number != _NOBODY:
            # A program may be gone by now, if others have taken all of its blocks.
            if (module := self._modules.get(number)) is not None:
                if module not in entries:
                    instance = engine.Instance(module, self._memory)
                    entries[module] = instance.bind("worker", number, scratch.address)
                serve = entries[module]
            del module
            number = serve()
