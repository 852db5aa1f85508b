"""wasmtime, as the runtime needs it. All use of its private API is here."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import wasmtime
from wasmtime import _bindings, _ffi
from wasmtime._managed import Managed

from stepwell.backends import forks

PAGE = 2**16
PAGES = 2**16


class _Lasting(Managed[Any]):
    """Not freed at exit, when wasmtime's globals may be gone and threads may still be in Wasm."""

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():
            self.close()


class _Engine(wasmtime.Engine, _Lasting): ...


class _Module(wasmtime.Module, _Lasting): ...


class _Store(wasmtime.Store, _Lasting): ...


def _new_engine(*, parallel: bool) -> wasmtime.Engine:
    config = wasmtime.Config()
    config.wasm_threads = config.shared_memory = config.wasm_relaxed_simd = True
    # With a guard this large, no static offset needs a bounds check or an addition of its own.
    config.memory_guard_size = 2**32
    config.parallel_compilation = parallel
    return _Engine(config)


_runner = _new_engine(parallel=False)
_compilers = [_new_engine(parallel=True)]
# wasmtime has one pool of compiling threads, and a forked child would wait for them for ever.
forks.in_child(lambda: _compilers.append(_new_engine(parallel=False)))


def compile(text: str) -> bytes:
    """The machine code for a module in the text format."""
    return bytes(wasmtime.Module(_compilers[-1], text).serialize())


def load(code: bytes) -> wasmtime.Module:
    return _Module.deserialize(_runner, code)


@cache
def identity() -> bytes:
    """Stands for wasmtime's version, its settings and the CPU's features: all code names them."""
    return compile("(module)")


class Memory(wasmtime.SharedMemory, _Lasting):
    """A shared memory. It never moves, so `bytes` can span all that it may grow to."""

    def __init__(self) -> None:
        super().__init__(_runner, wasmtime.MemoryType(wasmtime.Limits(1, PAGES), shared=True))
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
        self,
        module: wasmtime.Module,
        memory: Memory,
        **functions: Callable[[int], None],
    ) -> None:
        """`functions` are the module's other imports, and must not raise. Any left out is idle."""
        self.store = _Store(_runner)
        imports: list[Any] = [memory]
        self._trampolines: list[object] = []
        for wanted in module.imports[1:]:
            imports.append(self._host_function(functions.get(wanted.name or "", lambda _: None)))
        self.exports = wasmtime.Instance(self.store, module, imports).exports(self.store)

    def _host_function(self, callback: Callable[[int], None]) -> wasmtime.Func:
        """The public way lists every function in a table that threads cannot share."""

        def trampoline(_: object, caller: object, slots: Any, count: int) -> int:
            callback(slots[0].i32)
            return 0

        self._trampolines.append(native := _ffi.wasmtime_func_unchecked_callback_t(trampoline))
        signature = wasmtime.FuncType([wasmtime.ValType.i32()], [])
        no_finaliser, function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(), _ffi.wasmtime_func_t()
        _ffi.wasmtime_func_new_unchecked(
            self.store._context(), signature.ptr(), native, None, no_finaliser, function
        )
        return wasmtime.Func._from_raw(function)

    def bind(self, name: str, *arguments: int) -> Callable[[], int]:
        """A call of an export on fixed i32 arguments, five times as quick as the public way."""
        export = self.exports[name]
        assert isinstance(export, wasmtime.Func)
        slots = (_ffi.wasmtime_val_raw_t * len(arguments))()
        for slot, argument in zip(slots, arguments, strict=True):
            slot.i32 = argument  # An address past 2 GiB wraps around, as it should.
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
