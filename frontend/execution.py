"""Compiling closed regions and running them on arrays."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue

from stepwell.backends import forks
from stepwell.backends.device import AllocationError, Buffer, Device, Executable, SharedBuffer
from stepwell.dialects import alu, limits, tensor
from stepwell.dialects.builder import build, located, outside
from stepwell.dialects.op import Signature, has_effects, yielded
from stepwell.dialects.params import Ints
from stepwell.dialects.replay import copy, fingerprint, function, live_ops
from stepwell.dialects.types import DType, type_of
from stepwell.frontend.array import Array, DeviceArray, spec_of
from stepwell.frontend.config import current_device, state
from stepwell.frontend.specs import PYTHON_NUMBERS, Spec, host_array, spec

T = TypeVar("T")


class Cache(dict[Hashable, T]):
    """A dictionary that forgets its oldest entry when it is full. A hit is a plain `get`."""

    _lock = forks.lock()

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def add(self, key: Hashable, value: T) -> T:
        with self._lock:
            if len(self) >= self.capacity:
                del self[next(iter(self))]
            self[key] = value
        return value


def module_of(region: Region, donated: Sequence[int] = ()) -> ModuleOp:
    """A module whose `main` takes over `region`."""
    main = function("main", region)
    if donated:
        main.attributes["donated"] = Ints(tuple(donated))
    return ModuleOp([main])


def _describe(op: Operation) -> Hashable:
    regions = map(fingerprint, op.regions)
    return type(op), *op.properties.values(), *map(type_of, op.results), *regions


def committed_device(specs: Sequence[Spec]) -> Device | None:
    """The device to which any of these arrays are committed."""
    devices = dict.fromkeys(s.device for s in specs if s.committed)
    if len(devices) > 1:
        raise ValueError(
            f"the operands are committed to different devices: {list(devices)}\n"
            "  hint: bring them together with `device_put`"
        )
    return next(iter(devices), None)


def _observed(ops: Iterable[Operation]) -> Hashable:
    """What a key needs under the profiler or a check."""
    observers = state.settings.observers
    return observers and (observers, *[op.location for op in ops])


def _compile(device: Device, module: ModuleOp) -> Executable:
    compiler = state.settings.compiler or (lambda device, module: device.compile(module))
    checker = state.settings.checker
    return checker(device, module, compiler) if checker else compiler(device, module)


_executables: Cache[Executable] = Cache(4096)


class Program:
    """A region, compiled for operands of certain specs. The region is used up.

    With `shared`, programs whose regions have one fingerprint also have one executable.
    """

    def __init__(
        self,
        region: Region,
        operands: Sequence[Spec],
        weak: Sequence[bool] | None = None,
        *,
        donated: Sequence[int] = (),
        shared: bool = False,
    ) -> None:
        committed = committed_device(operands)
        self.device = device = committed or current_device()
        types = Signature.of(region).results
        self.results = [
            spec(type, is_weak, device, committed is not None)
            for type, is_weak in zip(types, weak or [False] * len(types), strict=True)
        ]
        self.dtypes = [s.type.dtype for s in operands]
        self.donated = donated
        self.calls_back = bool(donated) and any(map(has_effects, list(region.block.ops)[:-1]))
        self.is_resident = all(s.device is device for s in operands)
        key = (device, _observed(region.walk()), fingerprint(region), *donated) if shared else None
        executable = _executables.get(key)
        if executable is None:
            limits.check(module := module_of(region, donated))
            with outside(-1):
                executable = _compile(device, module)
            if shared:
                _executables.add(key, executable)
        self.executable = executable

    def __call__(self, operands: Sequence[Any]) -> list[Array]:
        if self.is_resident:
            buffers = [x.buffer for x in operands]
        else:
            buffers = list(map(self._buffer, operands, self.dtypes))
        if self.donated:
            return self._donating(operands, buffers)
        return list(map(DeviceArray, self.executable(buffers), self.results))

    def _buffer(self, x: Any, dtype: DType) -> Buffer:
        if type(x) in PYTHON_NUMBERS:
            return _number_buffer(self.device, repr(x), x, dtype)
        if isinstance(x, DeviceArray) and x.spec.device is self.device:
            return x.buffer
        return self.device.upload(host_array(x, dtype))

    def _donating(self, operands: Sequence[Any], buffers: list[Buffer]) -> list[Array]:
        """A donated buffer that something else also reads is replaced by a copy."""
        repeats = len(set(map(id, buffers))) < len(buffers)
        for position in self.donated:
            x = operands[position]
            is_kept = type(x) in PYTHON_NUMBERS or type(buffers[position]) is SharedBuffer
            if is_kept or (repeats and sum(y is x for y in operands) > 1):
                buffers[position] = self.device.upload(host_array(x, self.dtypes[position]))
        given_up = self.donated
        try:
            return list(map(DeviceArray, self.executable(buffers), self.results))
        except AllocationError:
            if not self.calls_back:
                given_up = ()
            raise
        finally:
            # A call that was cut short may have overwritten any part of them.
            for position in given_up:
                if type(x := operands[position]) is DeviceArray:
                    x.delete()


@lru_cache(maxsize=1024)
def _number_buffer(device: Device, text: str, number: Any, dtype: DType) -> Buffer:
    """`text` tells apart the numbers that are equal, such as the two zeros."""
    return device.upload(host_array(number, dtype))


def run(region: Region, operands: Sequence[Any], weak: Sequence[bool] | None = None) -> list[Array]:
    """Runs a region as one executable, compiled unless an equal region was. It is used up."""
    return Program(region, [spec_of(x) for x in operands], weak, shared=True)(operands)


_op_programs: Cache[Program] = Cache(4096)


def run_op(op: Operation, operands: Sequence[Any]) -> list[Array]:
    """Runs one op on its own. A constant's number is an operand, so that any number will do."""
    specs, device = [spec_of(x) for x in operands], current_device()
    if isinstance(op, tensor.DenseOp):
        return [DeviceArray(device.upload(op.array), spec(type_of(op.result), False, device))]
    if isinstance(op, alu.ConstantOp):
        type = type_of(op.result)
        scalar = type.with_shape(())
        number = DeviceArray(
            device.upload(host_array(op.number, type.dtype)), spec(scalar, False, device)
        )
        if not type.shape:
            return [number]
        return run(build([scalar], lambda x: [tensor.broadcast(x, type.shape)]), [number])
    key = (_describe(op), device, _observed(op.walk()), *specs)
    program = _op_programs.get(key)
    if program is None:
        with located(op.location):
            region = build([s.type for s in specs], lambda *xs: copy(op, xs))
        program = _op_programs.add(key, Program(region, specs, shared=True))
    return program(operands)


def run_stepwise(region: Region, operands: Sequence[Any]) -> list[Array]:
    """Runs a region one op at a time, which compiles nothing new for a new mix of known ops."""
    values: dict[SSAValue, Any] = dict(zip(region.block.args, operands, strict=True))
    ops, results = live_ops(region.block), yielded(region)
    last_use = {x: op for op in ops for x in op.operands if x not in results}
    for op in ops:
        values.update(zip(op.results, run_op(op, [values[x] for x in op.operands]), strict=True))
        for x in op.operands:
            if last_use.get(x) is op:
                values.pop(x, None)
    return [values[x] for x in results]
