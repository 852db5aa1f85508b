"""The meaning of a kernel in any of its forms, for all threads of many blocks at once."""

from __future__ import annotations

import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.ir import Operation, Region, SSAValue

from stepwell.backends.reference import boxes, matrices, tensors
from stepwell.backends.reference.blocks import Blocks, Checks, KernelFault
from stepwell.backends.reference.races import Access
from stepwell.backends.reference.tensors import Array
from stepwell.dialects import alu, kernel, tensor
from stepwell.dialects.op import yielded
from stepwell.dialects.types import I32, I64, Kind, type_of

BATCH_ELEMENTS = 1 << 20
"""Blocks run together until their largest value or shared buffer has about this many elements."""

_INDEX_OPERATORS = {
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "min": np.minimum,
    "max": np.maximum,
}


def launch(op: kernel.KernelOp, arguments: Sequence[Array], checks: Checks | None = None) -> None:
    """Runs a kernel's whole grid. Each buffer is a flat array, of which only the bytes matter.

    Raises `KernelFault` for whatever `checks` looks for.
    """
    machine = Machine(op, checks or Checks())
    scalars = _bind(machine, arguments)
    widest = 1
    for inner in op.walk():
        for type in map(type_of, inner.results):
            copies = 1 if type.kind is Kind.BUFFER else machine.threads.size
            widest = max(widest, type.size * copies)
    grid, batch = range(op.grid.data), max(BATCH_ELEMENTS // widest, 1)
    with np.errstate(all="ignore"):
        for first in grid[::batch]:
            machine.begin(grid[first : first + batch])
            machine.run(op.body, scalars)


def _bind(machine: Machine, arguments: Sequence[Array]) -> list[Array]:
    """Gives the machine its buffers, and returns the arguments as values."""
    op, written = machine.kernel, machine.kernel.written
    for position, (parameter, argument) in enumerate(
        zip(op.body.block.args, arguments, strict=True)
    ):
        type, name = type_of(parameter), f"argument {position}"
        if type.kind is not Kind.BUFFER:
            continue
        problem = None
        others = [*arguments[:position], *arguments[position + 1 :]]
        if argument.nbytes < type.nbytes:
            problem = f"has {argument.nbytes} bytes, too few for {type}"
        elif parameter in written and not argument.flags.writeable:
            problem = "is written, but is read-only"
        elif parameter in written and any(np.may_share_memory(argument, x) for x in others):
            problem = "is written, but overlaps another"
        if problem:
            raise KernelFault(op, f"{name} of @{op.symbol.data} {problem}")
        elements = argument.view(np.uint8)[: type.nbytes].view(type.dtype)
        machine.bind(parameter, name, elements, is_written=parameter in written)
    return [np.reshape(argument, (-1, 1)) for argument in arguments]


class Machine(Blocks):
    """Blocks with values, and the control flow that decides which of their threads are active."""

    def __init__(self, op: kernel.KernelOp, checks: Checks) -> None:
        super().__init__(op, checks)
        self.values: dict[SSAValue, Array] = {}

    def run(self, region: Region, arguments: Sequence[Array] = ()) -> list[Array]:
        values = self.values
        values.update(zip(region.block.args, arguments, strict=True))
        for op in list(region.block.ops)[:-1]:
            meaning = MEANINGS.get(type(op))
            if meaning is None:
                self.fault(op, "this op has no meaning in a kernel")
            results = meaning(self, op, *[values[operand] for operand in op.operands])
            if isinstance(results, list):
                values.update(zip(op.results, results, strict=True))
            elif op.results:
                values[op.results[0]] = results
        return [values[result] for result in yielded(region)]

    def run_where(
        self, condition: Array, region: Region, arguments: Sequence[Array] = ()
    ) -> list[Array] | None:
        """Runs a region in the active threads for which `condition` holds; None if none is left."""
        before, self.active = self.active, self.active & condition
        results = self.run(region, arguments) if region.first_block and self.active.any() else None
        self.active = before
        return results


def _merge(condition: Array, new: Sequence[Array], old: Sequence[Array]) -> list[Array]:
    if condition.all():
        return list(new)
    return [np.where(condition, x, y) for x, y in zip(new, old, strict=True)]


def _for(
    machine: Machine, op: scf.ForOp, counter: Array, stop: Array, step: Array, *initial: Array
) -> list[Array]:
    state = list(initial)
    while (new := machine.run_where(counter < stop, op.body, [counter, *state])) is not None:
        state = _merge(counter < stop, new, state)
        counter = np.where(counter < stop, counter + step, counter)
    return state


def _if(machine: Machine, op: scf.IfOp, condition: Array) -> list[Array]:
    then = machine.run_where(condition, op.true_region)
    otherwise = machine.run_where(~condition, op.false_region)
    return _merge(condition, then, otherwise) if then and otherwise else then or otherwise or []


def _while(machine: Machine, op: scf.WhileOp, *initial: Array) -> list[Array]:
    going, *state = machine.run(op.before_region, initial)
    while (carried := machine.run_where(going, op.after_region, state)) is not None:
        again, *new = machine.run_where(going, op.before_region, carried) or []
        going, state = going & again, _merge(going, new, state)
    return state


def _row(machine: Machine, op: alu.AluOp, *operands: Array) -> Any:
    return op.ROW.evaluate(*operands, dtype=type_of(op.result).dtype)


def _constant(machine: Machine, op: alu.ConstantOp) -> Array:
    type = type_of(op.result)
    return np.full((*type.shape, 1, 1), op.number, type.dtype)


def _broadcast(machine: Machine, op: kernel.BroadcastOp, x: Array) -> Array:
    return np.broadcast_to(x, type_of(op.result).shape + x.shape[-2:])


def _shared(machine: Machine, op: kernel.SharedOp) -> Array:
    return machine.share(op.result, type_of(op.result), op.phase.data)


def _load(
    machine: Machine, op: kernel.LoadOp, buffer: Array, index: Array, mask: Array | None = None
) -> Array:
    return machine.read(op, index.astype(I64) + op.offset.data, mask, type_of(op.result))


def _store(
    machine: Machine,
    op: kernel.StoreOp,
    buffer: Array,
    index: Array,
    value: Array,
    mask: Array | None = None,
) -> None:
    combine, index = op.combine.data, index.astype(I64) + op.offset.data
    access = Access.WRITE if combine == "set" else Access.ATOMIC
    elements, taking, places = machine.access(op, access, index, mask, type_of(op.value))
    updates = np.broadcast_to(value, taking.shape)[taking].astype(elements.dtype)
    tensors.combine_at(elements, places, updates, combine)


def _iota(machine: Machine, op: kernel.IotaOp) -> Array:
    type = type_of(op.result)
    return np.arange(type.size, dtype=I32).reshape(*type.shape, 1, 1)


def _formula(machine: Machine, op: kernel.FormulaOp, *inputs: Array) -> Array:
    value = op.formula.data.evaluate(lambda var: inputs[var.number].astype(I64), _INDEX_OPERATORS)
    shape = np.broadcast_shapes((1, 1), *(x.shape for x in inputs))
    return np.broadcast_to(np.asarray(value).astype(I32), shape)


def _reduce(machine: Machine, op: kernel.ReduceOp, x: Array) -> Array:
    combined = tensors.reduce(x, op.kind.data, op.axes.data)
    return np.expand_dims(combined, op.axes.data).astype(x.dtype)


def _contract(
    machine: Machine, op: kernel.ContractOp, lhs: Array, rhs: Array, total: Array
) -> Array:
    wide = tensors.widened(total)
    axes = string.ascii_letters[: total.ndim]
    kept = "".join(letter for axis, letter in enumerate(axes) if axis not in op.axes.data)
    factors = tensors.factors(lhs.astype(wide.dtype), rhs.astype(wide.dtype), op.precision.data)
    product = sum(np.einsum(f"{axes},{axes}->{kept}", *pair) for pair in factors)
    product = np.expand_dims(product, op.axes.data)
    others = [(0, n - 1 if axis in op.axes.data else 0) for axis, n in enumerate(total.shape)]
    result: Array = wide + np.pad(product, others)
    return result.astype(total.dtype)


def _multiply_pairs(machine: Machine, op: Operation, lhs: Array, rhs: Array) -> Array:
    low, high = (x * y for x, y in tensors.factors(lhs, rhs, tensor.PAIRS))
    total: Array = low + high
    return total


def _multiply_quads(machine: Machine, op: Operation, lhs: Array, rhs: Array, total: Array) -> Array:
    return sum((x * y for x, y in tensors.factors(lhs, rhs, tensor.QUADS)), total)


def _shuffle(machine: Machine, op: kernel.ShuffleOp, x: Array) -> Array:
    partners = machine.threads[0] ^ op.mask.data
    exists = partners < partners.size
    partners = np.where(exists, partners, 0)
    if (alone := machine.active & ~(exists & machine.active[:, partners])).any():
        machine.fault(op, f"divergent shuffle: {machine.first(alone)} has no partner")
    return np.broadcast_to(x, machine.active.shape)[:, partners]


MEANINGS: dict[type[Operation], Callable[..., Any]] = {
    **{row.op_type: _row for row in alu.ROWS.values()},
    alu.ConstantOp: _constant,
    scf.ForOp: _for,
    scf.IfOp: _if,
    scf.WhileOp: _while,
    kernel.BlockIdOp: lambda machine, op: machine.blocks.astype(I32),
    kernel.BroadcastOp: _broadcast,
    kernel.SharedOp: _shared,
    kernel.LoadOp: _load,
    kernel.StoreOp: _store,
    kernel.IotaOp: _iota,
    kernel.IndexOp: _formula,
    kernel.TestOp: lambda machine, op, *inputs: _formula(machine, op, *inputs) >= 0,
    kernel.ReduceOp: _reduce,
    kernel.ContractOp: _contract,
    kernel.MultiplyPairsOp: _multiply_pairs,
    kernel.MultiplyQuadsOp: _multiply_quads,
    kernel.SupportOp: lambda machine, op, test: None,
    kernel.ThreadIdOp: lambda machine, op: machine.threads.astype(I32),
    kernel.BarrierOp: Machine.barrier,
    kernel.FollowOp: lambda machine, op: None,
    kernel.FenceOp: lambda machine, op, *values: list(values),
    kernel.ShuffleOp: _shuffle,
    kernel.PackOp: lambda machine, op, *lanes: np.stack(np.broadcast_arrays(*lanes)),
    kernel.ExtractOp: lambda machine, op, x: x[op.lane.data],
    **matrices.MEANINGS,
    **boxes.MEANINGS,
}
"""Each takes the machine, the op and its operands, and gives a result, a list of them or None."""
