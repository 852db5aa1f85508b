"""Holds the types of 8 and 16 bits in 32-bit registers.

An op on the wide type gives a *loose* result: an integer whose upper bits are arbitrary, or a float
that has not been rounded. It is made exact by the first op that could tell the difference, so a
chain of additions wraps once, and a float that is only stored is rounded only as it is encoded.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu
from stepwell.dialects.builder import Value, emit, emit_all
from stepwell.dialects.kernel import ContractOp, HalfOp, KernelOp, ReduceOp, StoreOp
from stepwell.dialects.op import Op
from stepwell.dialects.replay import live_ops, rebuild, replace_body
from stepwell.dialects.types import (
    BF16,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    U8,
    U16,
    U32,
    DType,
    category,
    type_of,
)
from stepwell.passes.base import KernelPass
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.expand import halves
from stepwell.passes.expand.exact import hiding_zeros
from stepwell.passes.expand.floats import unsigned

_HELD_IN = {I8: I32, I16: I32, U8: U32, U16: U32, F16: F32, BF16: F32}

_MODULAR = {alu.neg, alu.add, alu.sub, alu.mul, alu.not_, alu.shl}
"""Integer rows whose result's low bits depend only on the low bits of what is combined."""
_BITWISE = {alu.and_, alu.or_, alu.xor, alu.select}
"""Integer rows whose result is loose only if an operand is."""
_CLOSED = {alu.max_, alu.min_, alu.sign, alu.rem, alu.select}
"""Rows that give an exact result for exact operands."""
_CLOSED_INTEGER = _CLOSED | _BITWISE | {alu.shr}
_CLOSED_FLOAT = _CLOSED | {alu.neg, alu.abs_, alu.floor, alu.ceil, alu.trunc, alu.round_}

_PRECISIONS = {BF16: "bf16", F16: "f16"}
"""The format of a matrix instruction that holds each type's numbers exactly."""


@dataclass(frozen=True)
class ExpandTypes(KernelPass):
    """Emulates narrow integers, f16 and bf16 in the target's registers."""

    name = "expand-types"

    def transform(self, kernel: KernelOp) -> None:
        used = {_dtype(result) for op in live_ops(kernel.body.block) for result in op.results}
        lacking = used - self.target.registers
        if refused := sorted(map(str, lacking - _HELD_IN.keys())):
            raise TypeError(
                f"{self.target.name} has no {' or '.join(refused)}\n"
                "  hint: convert to a 32-bit type, or use another device"
            )
        if lacking:
            replace_body(kernel, rebuild(kernel.body, _Widening(self.target).rule))


def _dtype(value: SSAValue) -> DType:
    return type_of(value).dtype


def _held(dtype: DType) -> DType:
    return _HELD_IN.get(dtype, dtype)


def _wrapped(x: Value, dtype: DType) -> Value:
    """The low bits of `x`, extended as `dtype` says."""
    spare = 32 - 8 * dtype.itemsize
    return x << spare >> spare if dtype.kind == "i" else x & np.iinfo(dtype).max


@dataclass
class _Widening:
    target: Capabilities
    loose: set[SSAValue] = field(default_factory=set)
    """The original values whose replacements are loose."""

    def exact(self, original: SSAValue, x: Value) -> Value:
        if original not in self.loose:
            return x
        dtype = _dtype(original)
        is_float = category(dtype) == "f"
        return halves.rounded(self.target, x, dtype) if is_float else _wrapped(x, dtype)

    def rule(self, op: Operation, operands: list[Value]) -> Value | Sequence[Value] | None:
        assert isinstance(op, Op)
        if isinstance(op, alu.ConstantOp):
            type = type_of(op.result)
            return alu.constant(op.number, type.with_dtype(_held(type.dtype)))
        if isinstance(op, alu.AluOp):
            result, is_exact = (self.cast if op.ROW.is_cast else self.elementwise)(op, *operands)
            if not is_exact and _dtype(op.result) in _HELD_IN:
                self.loose.add(op.result)
            return result

        params = op.params
        if "type" in params:
            params["type"] = params["type"].with_dtype(_held(params["type"].dtype))
        if isinstance(op, ContractOp):
            params["precision"] = _PRECISIONS.get(_dtype(op.lhs), params["precision"])
        if isinstance(op, ContractOp | ReduceOp) and _dtype(op.result) in _HELD_IN:
            self.loose.add(op.result)
        truncates = isinstance(op, StoreOp) and params["combine"] == "set"
        if not (truncates and _dtype(op.operands[0]) == _dtype(op.operands[2]) != F16):
            operands = list(map(self.exact, op.operands, operands))
        return emit_all(op.__class__, operands, **params)

    def elementwise(self, op: alu.AluOp, *operands: Value) -> tuple[Value, bool]:
        """The wide result, and whether it is exact."""
        row, dtype = op.ROW, _dtype(op.inputs[-1])
        if dtype not in _HELD_IN:
            return row(*operands), True
        if category(dtype) == "f":
            x = [*map(self.exact, op.inputs, operands)]
            if dtype == F16 and row.name in HalfOp.ROWS and "half" in self.target.instructions:
                return emit(HalfOp, *hiding_zeros(*x), row=row.name), True
            return row(*x), row in _CLOSED_FLOAT
        if row is alu.shl:
            return operands[0] << self.exact(op.inputs[1], operands[1]), False
        if row in _MODULAR or row in _BITWISE:
            return row(*operands), row in _BITWISE and self.loose.isdisjoint(op.inputs)
        if row in (alu.popcount, alu.clz):
            width = 8 * dtype.itemsize
            count = row(operands[0] & (1 << width) - 1)
            return count - (32 - width) if row is alu.clz else count, True
        return row(*map(self.exact, op.inputs, operands)), row in _CLOSED_INTEGER

    def cast(self, op: alu.AluOp, x: Value) -> tuple[Value, bool]:
        """The wide result, and whether it is exact."""
        source, dtype = _dtype(op.inputs[0]), _dtype(op.result)
        is_exact = op.inputs[0] not in self.loose
        if op.ROW is alu.bitcast:
            if source not in _HELD_IN:
                return alu.bitcast(x, dtype=dtype), True
            if category(source) == "f":
                x = halves.encode(self.target, x, source, is_rounded=is_exact)
            if category(dtype) == "f":
                return halves.decode(self.target, unsigned(x), dtype), True
            return alu.bitcast(x, dtype=_held(dtype)), category(source) == "f" and dtype == U16

        if source == F64 and dtype == F16:
            return halves.narrowed_to_odd(x), False
        truncates = source.kind in "iu" and dtype.kind in "iu" and dtype.itemsize <= source.itemsize
        y = alu.convert(x if truncates else self.exact(op.inputs[0], x), dtype=_held(dtype))
        if category(source) == "f" and dtype.kind in "iu" and dtype in _HELD_IN:
            y = alu.min_(y, np.iinfo(dtype).max)
            return alu.max_(y, np.iinfo(dtype).min) if dtype.kind == "i" else y, True
        return y, bool(np.can_cast(source, dtype))
