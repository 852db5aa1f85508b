"""wasmtime, as the runtime needs it. All use of its private API is here."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import wasmtime
from wasmtime import _bindings, _ffi

PAGE = 2**16
PAGES = 2**16


@cache
def engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.wasm_threads = config.shared_memory = config.wasm_relaxed_simd = True
    # With a guard this large, no static offset needs a bounds check or an addition of its own.
    config.memory_guard_size = 2**32
    return wasmtime.Engine(config)


class Memory(wasmtime.SharedMemory):
    """A shared memory. It never moves, so `bytes` can span all that it may grow to."""

    def __init__(self) -> None:
        super().__init__(engine(), wasmtime.MemoryType(wasmtime.Limits(1, PAGES), shared=True))
        start = ctypes.addressof(self.data_ptr().contents)
        self.bytes = (ctypes.c_ubyte * (PAGE * PAGES)).from_address(start)
        vars(self.bytes)["owner"] = self

    def _as_extern(self) -> Any:
        # The inherited method passes a pointer to this pointer.
        union = _ffi.wasmtime_extern_union(sharedmemory=self.ptr())
        return _ffi.wasmtime_extern_t(_ffi.WASMTIME_EXTERN_SHAREDMEMORY, union)


class Instance:
    """A module in a store of its own, which only one thread at a time may enter."""

    def __init__(
        self, module: wasmtime.Module, memory: Memory, callback: Callable[[int], None]
    ) -> None:
        self.store = wasmtime.Store(engine())
        imports: list[Any] = [memory]
        if len(module.imports) > 1:
            signature = wasmtime.FuncType([wasmtime.ValType.i32()], [])
            imports.append(wasmtime.Func(self.store, signature, callback))
        self.exports = wasmtime.Instance(self.store, module, imports).exports(self.store)

    def bind(self, name: str, *arguments: int) -> Callable[[], int]:
        """A call of an export on fixed i32 arguments, five times as quick as the public way."""
        export = self.exports[name]
        assert isinstance(export, wasmtime.Func)
        slots = (_ffi.wasmtime_val_raw_t * len(arguments))()
        for slot, argument in zip(slots, arguments, strict=True):
            slot.i32 = argument
        trap = ctypes.POINTER(_ffi.wasm_trap_t)()
        call = _bindings._wasmtime_func_call_unchecked
        context, function, report = (
            self.store._context(),
            ctypes.byref(export._func),
            ctypes.byref(trap),
        )
        first, count = slots[0], len(arguments)

        def run() -> int:
            first.i32 = arguments[0]
            if error := call(context, function, slots, count, report):
                raise wasmtime.WasmtimeError._from_ptr(error)
            if trap:
                raise RuntimeError(f"internal error: {wasmtime.Trap._from_ptr(trap)} in {self}")
            result: int = first.i32
            return result

        return run
