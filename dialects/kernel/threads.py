"""Ops of the `thread` form. With `alu`, loads, stores and `scf`, they are all that printers see."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import MemoryReadEffect, Pure

from stepwell.dialects import alu
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.kernel.ops import BroadcastOp, broadcast
from stepwell.dialects.op import Op, require
from stepwell.dialects.params import Int
from stepwell.dialects.types import I32, Kind, Type, scalar, vector

__all__ = [
    "BarrierOp",
    "ExtractOp",
    "FenceOp",
    "FollowOp",
    "PackOp",
    "ShuffleOp",
    "ThreadIdOp",
    "extract",
    "pack",
]


@irdl_op_definition
class ThreadIdOp(Op):
    """Which thread of its block this is. Consecutive threads make up a subgroup."""

    name = "kernel.thread_id"
    result = result_def()
    traits = traits_def(Pure())

    @staticmethod
    def infer() -> Type:
        return scalar(I32)


@irdl_op_definition
class BarrierOp(Op):
    """Waits for all the block's threads, and orders their accesses to memory around it."""

    name = "kernel.barrier"

    @staticmethod
    def infer() -> Sequence[Type]:
        return ()


@irdl_op_definition
class FollowOp(Op):
    """Waits for the kernel before. What comes ahead of this may only read what no kernel writes.

    A kernel that has none waits at its start.
    """

    name = "kernel.follow"

    @staticmethod
    def infer() -> Sequence[Type]:
        return ()


@irdl_op_definition
class FenceOp(Op):
    """Gives back its operands, which a compiler must have computed before it goes on."""

    name = "kernel.fence"
    inputs = var_operand_def()
    outputs = var_result_def()

    @staticmethod
    def infer(*inputs: Type) -> Sequence[Type]:
        return inputs


@irdl_op_definition
class ShuffleOp(Op):
    """The operand's value in thread `thread_id ^ mask`. The whole subgroup takes part.

    (C1) The operand is a scalar, and the mask is positive.
    """

    name = "kernel.shuffle"
    x = operand_def()
    result = result_def()
    mask = prop_def(Int)
    traits = traits_def(MemoryReadEffect())  # Not pure, so that it is never moved.

    @staticmethod
    def infer(x: Type, *, mask: int) -> Type:
        require(x.kind is Kind.SCALAR and mask > 0, "(C1) cannot shuffle {} by {}", x, mask)
        return x


@irdl_op_definition
class PackOp(Op):
    """A vector of the given scalars.

    (C1) There are at least two, of one type.
    """

    name = "kernel.pack"
    lanes = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())

    @staticmethod
    def infer(*lanes: Type) -> Type:
        valid = len(lanes) > 1 and set(lanes) == {scalar(lanes[0].dtype)}
        require(valid, "(C1) cannot pack {}", list(lanes))
        return vector(len(lanes), lanes[0].dtype)

    @staticmethod
    def fold(*lanes: Value) -> Value | None:
        first, type = lanes[0], vector(len(lanes), lanes[0].dtype)
        if all(lane is first for lane in lanes):
            return broadcast(first, type)
        sources = {
            (x.operands[0], x.op.lane.data - i) if isinstance(x.op, ExtractOp) else None
            for i, x in enumerate(lanes)
        }
        whole = first.operands[0] if first.operands else first
        return whole if sources == {(whole, 0)} and whole.type is type else None


@irdl_op_definition
class ExtractOp(Op):
    """One lane of a vector.

    (C1) The operand is a vector that has this lane.
    """

    name = "kernel.extract"
    x = operand_def()
    result = result_def()
    lane = prop_def(Int)
    traits = traits_def(Pure())

    @staticmethod
    def infer(x: Type, *, lane: int) -> Type:
        require(x.kind is Kind.VECTOR and 0 <= lane < x.size, "(C1) {} has no lane {}", x, lane)
        return scalar(x.dtype)

    @staticmethod
    def fold(x: Value, *, lane: int) -> Value | None:
        if x.constant is not None:
            return alu.constant(x.constant, scalar(x.dtype))
        if isinstance(x.op, PackOp):
            return x.operands[lane]
        return x.operands[0] if isinstance(x.op, BroadcastOp) else None


def pack(lanes: Sequence[Value]) -> Value:
    """A vector of these scalars, or the scalar itself if there is one."""
    return emit(PackOp, *lanes) if len(lanes) > 1 else lanes[0]


def extract(x: Value, lane: int) -> Value:
    """A lane of a vector. A scalar stands for all its lanes."""
    return x if x.type.kind is Kind.SCALAR else emit(ExtractOp, x, lane=lane)
