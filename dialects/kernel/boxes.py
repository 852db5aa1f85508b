"""The bulk copy engine, as NVIDIA's GPUs have it from sm_90 on.

It copies a *box* of a matrix to swizzled shared memory, and tells a *signal* when that is done.
Signals are the elements of a shared buffer of u64. These ops are a whole block's: all its threads
reach them together, with the same operands.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from stepwell.dialects.kernel.matrices import is_place
from stepwell.dialects.op import Op, require
from stepwell.dialects.params import Int, Ints
from stepwell.dialects.types import I32, U64, Kind, Shape, Type, scalar

__all__ = ["BOX_ALIGNMENT", "TALLEST_BOX", "ArmOp", "AwaitBoxesOp", "CopyBoxOp"]

BOX_ALIGNMENT = 16
"""Each row of a box starts at a multiple of so many bytes."""
TALLEST_BOX = 256


@irdl_op_definition
class ArmOp(Op):
    """Prepares signals, once. Each then ends a round whenever so many `boxes` have arrived.

    (C1) The operand is a buffer of u64, and `boxes` is positive.
    """

    name = "kernel.arm"
    signals = operand_def()
    boxes = prop_def(Int)

    @staticmethod
    def infer(signals: Type, *, boxes: int) -> Sequence[Type]:
        valid = signals.kind is Kind.BUFFER and signals.dtype == U64 and boxes > 0
        require(valid, "(C1) cannot arm {} for {} boxes", signals, boxes)
        return ()


@irdl_op_definition
class CopyBoxOp(Op):
    """Starts to copy `height` rows of 128 bytes, from `row` and `column` on, to `target[index]`.

    The matrix has element `i, j` at `source[origin + i * stride + j]`, and zeros past its
    `extents`. `origin`, `stride` and `column` are multiples of 16 bytes.

    (C1) The operands are two buffers of one element type and signals, each with an i32 index, and
         then an i32 row and column.
    (C2) There are two positive extents, the stride is aligned, and `height` is at most 256.
    """

    name = "kernel.copy_box"
    target = operand_def()
    index = operand_def()
    source = operand_def()
    origin = operand_def()
    signals = operand_def()
    signal = operand_def()
    row = operand_def()
    column = operand_def()
    extents = prop_def(Ints)
    stride = prop_def(Int)
    height = prop_def(Int)

    @staticmethod
    def infer(*operands: Type, extents: Shape, stride: int, height: int) -> Sequence[Type]:
        target, source, signals = operands[:6:2]
        valid = all(map(is_place, operands[:6:2], operands[1:6:2]))
        valid = valid and source.dtype == target.dtype and signals.dtype == U64
        require(valid and {*operands[6:]} == {scalar(I32)}, "(C1) cannot copy {}", list(operands))
        valid = len(extents) == 2 and min(*extents, stride, height) > 0 and height <= TALLEST_BOX
        valid = valid and stride * source.dtype.itemsize % BOX_ALIGNMENT == 0
        require(valid, "(C2) cannot take {} rows of {}, {} apart", height, list(extents), stride)
        return ()


@irdl_op_definition
class AwaitBoxesOp(Op):
    """Waits until a signal has ended this round, counted from 0. A barrier must follow `arm` first.

    (C1) The operands are signals, an i32 index and an i32 round.
    """

    name = "kernel.await_boxes"
    signals = operand_def()
    signal = operand_def()
    round = operand_def()

    @staticmethod
    def infer(signals: Type, signal: Type, round: Type) -> Sequence[Type]:
        valid = is_place(signals, signal) and signals.dtype == U64 and round is scalar(I32)
        require(valid, "(C1) cannot wait for {} at {}", signals, signal)
        return ()
