"""The meaning of a module at any stage of lowering: `tensor` ops, calls, and the host program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue

from stepwell.backends.device import CALLBACKS
from stepwell.backends.reference import kernels, tensors
from stepwell.backends.reference.blocks import Checks, unspecified
from stepwell.backends.reference.tensors import Array
from stepwell.dialects import kernel
from stepwell.dialects.op import yielded
from stepwell.dialects.replay import entry
from stepwell.dialects.types import I32, U8, DType, Kind, Type, buffer, category, type_of
from stepwell.passes.base import donated_arguments


def run(module: ModuleOp, arguments: Sequence[Array], checks: Checks | None = None) -> list[Array]:
    """The results of `main`. Once it is bufferised they are flat: `reinterpret` gives them shape.

    Only the arguments that `main` lists as donated may change.
    """
    main = entry(module)
    inputs = []
    for value, array in zip(main.args, arguments, strict=True):
        inputs.append(reinterpret(array, type_of(value)))
        inputs[-1].flags.writeable &= value in donated_arguments(main)
    return Program(module, checks or Checks()).run(main.body, inputs)


def reinterpret(array: Array, type: Type) -> Array:
    """The same bytes as another type or, if that is wider or narrower, the same elements.

    A float that is stored in a wider integer is stored as its bits.
    """
    flat = np.ravel(array)
    if flat.nbytes != type.nbytes:
        flat = flat.view(_bits(flat.dtype)).astype(_bits(type.dtype))
    return flat.view(U8).view(type.dtype).reshape(type.shape)


def _bits(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}") if category(dtype) == "f" else dtype


class Program:
    """One call of a module. Buffers that memory planning has placed really share their arenas."""

    def __init__(self, module: ModuleOp, checks: Checks) -> None:
        self.checks = checks
        self.kernels = {op.symbol.data: op for op in module.ops if isinstance(op, kernel.KernelOp)}
        self.values: dict[SSAValue, Array] = {}
        sizes: dict[int, int] = {}
        for op in module.walk():
            if isinstance(op, kernel.AllocOp) and (arena := op.arena.data) >= 0:
                sizes[arena] = max(sizes.get(arena, 0), op.offset.data + type_of(op.result).nbytes)
        self.arenas = {arena: unspecified(buffer(size, U8)) for arena, size in sizes.items()}

    def run(self, region: Region, arguments: Sequence[Array] = ()) -> list[Array]:
        values = self.values
        values.update(zip(region.block.args, arguments, strict=True))
        for op in list(region.block.ops)[:-1]:
            operands = [values[operand] for operand in op.operands]
            if meaning := MEANINGS.get(type(op)):
                results = meaning(self, op, *operands) or []
            else:
                results = tensors.evaluate(op, operands, self.run)
            values.update(zip(op.results, results, strict=True))
        return [values[result] for result in yielded(region)]


def _call(program: Program, op: kernel.CallOp, *inputs: Array) -> list[Array]:
    callee, ties = program.kernels[op.symbol.data], op.ties.data
    types = [type_of(parameter) for parameter in callee.body.block.args]
    arguments = [reinterpret(x, type) for x, type in zip(inputs, types, strict=False)]
    for position, type in enumerate(types[: len(inputs)]):
        if position in ties:
            arguments[position] = arguments[position].copy()
        elif type.kind is Kind.BUFFER:
            arguments[position].flags.writeable = False
    fresh = [unspecified(type) for type in types[len(inputs) :]]
    kernels.launch(callee, arguments + fresh, program.checks)
    outputs = [fresh.pop(0) if tie == -1 else arguments[tie] for tie in ties]
    return [reinterpret(x, type_of(result)) for x, result in zip(outputs, op.results, strict=True)]


def _launch(program: Program, op: kernel.LaunchOp, *arguments: Array) -> None:
    kernels.launch(program.kernels[op.symbol.data], arguments, program.checks)


def _alloc(program: Program, op: kernel.AllocOp) -> list[Array]:
    type, start = type_of(op.result), op.offset.data
    if op.arena.data < 0:
        return [unspecified(type)]
    return [program.arenas[op.arena.data][start : start + type.nbytes].view(type.dtype)]


def _copy(program: Program, op: kernel.CopyOp, source: Array, target: Array) -> None:
    target.view(U8)[:] = source.view(U8)


def _callback(program: Program, op: kernel.CallbackOp, *buffers: Array) -> None:
    function, arguments, types = CALLBACKS[op.callee.data]
    results = function(
        *[reinterpret(x, t).copy() for x, t in zip(buffers, arguments, strict=False)]
    )
    for target, result, type in zip(buffers[len(arguments) :], results, types, strict=True):
        target[:] = reinterpret(np.asarray(result, type.dtype), buffer(target.size, target.dtype))


def _for(program: Program, op: scf.ForOp, start: Array, stop: Array, step: Array) -> None:
    for counter in range(int(start), int(stop), int(step)):
        program.run(op.body, [np.array(counter, I32)])


def _while(program: Program, op: scf.WhileOp) -> None:
    while program.run(op.before_region)[0]:
        program.run(op.after_region)


def _if(program: Program, op: scf.IfOp, condition: Array) -> None:
    branch = op.true_region if condition else op.false_region
    if branch.first_block:
        program.run(branch)


MEANINGS: dict[type[Operation], Callable[..., Any]] = {
    kernel.CallOp: _call,
    kernel.LaunchOp: _launch,
    kernel.AllocOp: _alloc,
    kernel.DataOp: lambda program, op: [np.frombuffer(op.data.data, type_of(op.result).dtype)],
    kernel.CopyOp: _copy,
    kernel.ReadOp: lambda program, op, flag: [np.array(int(flag[0]) >= op.threshold.data)],
    kernel.CallbackOp: _callback,
    scf.ForOp: _for,
    scf.WhileOp: _while,
    scf.IfOp: _if,
}
"""Each takes the program, the op and its operands, and gives a list of results or None."""
