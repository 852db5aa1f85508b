"""Tensor cores and asynchronous copies, as NVIDIA's GPUs have them from sm_80 on.

Across a subgroup of 32 threads, one register is a matrix of 8 rows: thread `4 * g + t` holds the
`t`th quarter of row `g`. A register of a sum is a vector of two f32. A register of a factor is a
word that holds two `f16` or `bf16`, or one `tf32`. Factors have the contracted axis along their
rows, so a right factor is held transposed.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import MemoryReadEffect

from stepwell.dialects.op import Op, require
from stepwell.dialects.params import Flag, Int, Ints, Name
from stepwell.dialects.types import F32, I32, U16, U32, Kind, Shape, Type, scalar, vector

__all__ = [
    "FACTOR_STORAGE",
    "SWIZZLE_BYTES",
    "SWIZZLE_PERIOD",
    "AwaitCopiesOp",
    "CommitCopiesOp",
    "CopyAsyncOp",
    "LoadMatricesOp",
    "MmaOp",
    "SettleOp",
    "WarpgroupMmaOp",
    "instruction_depth",
]

FACTOR_STORAGE = {"f16": U16, "bf16": U16, "tf32": F32}
"""The formats of factors, and the element type of a buffer that holds each."""
SWIZZLE_BYTES = 128
SWIZZLE_PERIOD = 8 * SWIZZLE_BYTES
"""The pattern repeats after so many bytes, and a swizzled buffer starts at a multiple of them."""
_SUM, _WORD = vector(2, F32), scalar(U32)


def instruction_depth(format: str) -> int:
    """How many elements one instruction contracts."""
    return 32 // FACTOR_STORAGE[format].itemsize


def is_place(buffer: Type, index: Type) -> bool:
    return buffer.kind is Kind.BUFFER and index is scalar(I32)


@irdl_op_definition
class MmaOp(Op):
    """A subgroup adds the product of a 16 by K and a K by 8 matrix to a sum of two registers.

    The operands are four left registers (upper and lower rows, for each half of K), two right
    registers (one for each half of K), and the sum. K is `instruction_depth`.

    (C1) The operands are six words and two pairs of f32, and `format` is that of a factor.
    """

    name = "kernel.mma"
    inputs = var_operand_def()
    outputs = var_result_def()
    format = prop_def(Name)
    traits = traits_def(MemoryReadEffect())  # Not pure, so that it is never moved.

    @staticmethod
    def infer(*inputs: Type, format: str) -> Sequence[Type]:
        valid = format in FACTOR_STORAGE and inputs == (*[_WORD] * 6, _SUM, _SUM)
        require(valid, "(C1) cannot multiply {} as `{}`", list(inputs), format)
        return [_SUM, _SUM]


@irdl_op_definition
class LoadMatricesOp(Op):
    """A subgroup loads four registers. Thread `8 * i + g` gives the place of row `g` of the `i`th.

    (C1) The operands are a buffer of u16 and an i32 index.
    """

    name = "kernel.load_matrices"
    buffer = operand_def()
    index = operand_def()
    outputs = var_result_def()
    offset = prop_def(Int, default_value=Int(0))
    transposed = prop_def(Flag, default_value=Flag(False))
    traits = traits_def(MemoryReadEffect())

    @staticmethod
    def infer(buffer: Type, index: Type, **_: object) -> Sequence[Type]:
        valid = is_place(buffer, index) and buffer.dtype == U16
        require(valid, "(C1) cannot load matrices from {} at {}", buffer, index)
        return [_WORD] * 4


@irdl_op_definition
class WarpgroupMmaOp(Op):
    """Four subgroups start to add the product of a 64 by K and a K by N matrix to their sums.

    The operands are the right matrix, the left one, and each subgroup's 16 rows of the sum, as for
    N / 8 `mma`s. A matrix is a swizzled buffer and an index. Element `i` across and `k` along the
    contracted axis lies at `index + i * W + k`, where `W` elements are 128 bytes. If its entry in
    `strides` is not 0, it lies at `index + i // W * stride + k * W + i % W` instead. With only one
    entry, the left matrix is in registers, as for `mma`. The results are ready after `settle`.

    (C1) The operands are as described, and N is at most 256.
    (C2) A matrix of `tf32` has no stride.
    """

    name = "kernel.warpgroup_mma"
    inputs = var_operand_def()
    outputs = var_result_def()
    format = prop_def(Name)
    strides = prop_def(Ints)

    @staticmethod
    def infer(*inputs: Type, format: str, strides: Shape) -> Sequence[Type]:
        places = inputs[: 2 * len(strides)]
        words = inputs[2:6] if len(strides) == 1 else ()
        sums = inputs[len(places) + len(words) :]
        valid = len(strides) in (1, 2) and len(sums) in range(2, 65, 2) and set(sums) == {_SUM}
        valid = valid and all(word is _WORD for word in words)
        for buffer, index in zip(places[::2], places[1::2], strict=False):
            valid = valid and is_place(buffer, index) and FACTOR_STORAGE.get(format) == buffer.dtype
        require(valid, "(C1) cannot multiply {} as `{}`", list(inputs), format)
        require(format != "tf32" or not any(strides), "(C2) matrices of tf32 must run along K")
        return sums


@irdl_op_definition
class SettleOp(Op):
    """Waits for warpgroup instructions, and gives back their sums.

    Those since the previous `settle` are one batch. The latest `pending` batches may go on, and
    then only further warpgroup instructions may use the sums.
    """

    name = "kernel.settle"
    inputs = var_operand_def()
    outputs = var_result_def()
    pending = prop_def(Int, default_value=Int(0))

    @staticmethod
    def infer(*inputs: Type, pending: int = 0) -> Sequence[Type]:
        return inputs


@irdl_op_definition
class CopyAsyncOp(Op):
    """Starts to copy `count` elements to shared memory, or zeros if the mask is false.

    (C1) The operands are two buffers of one element type, each with an i32 index and an offset.
    (C2) The elements make up 4, 8 or 16 bytes.
    """

    name = "kernel.copy_async"
    target = operand_def()
    target_index = operand_def()
    source = operand_def()
    source_index = operand_def()
    mask = opt_operand_def()
    count = prop_def(Int)
    offsets = prop_def(Ints)

    @staticmethod
    def infer(
        target: Type, to: Type, source: Type, at: Type, *_: Type, count: int, offsets: Shape
    ) -> Sequence[Type]:
        valid = is_place(target, to) and is_place(source, at) and source.dtype == target.dtype
        require(valid and len(offsets) == 2, "(C1) cannot copy from {} to {}", source, target)
        require(count * source.dtype.itemsize in (4, 8, 16), "(C2) cannot copy {} at once", count)
        return ()


@irdl_op_definition
class CommitCopiesOp(Op):
    """Closes a batch of the thread's asynchronous copies, which may be empty."""

    name = "kernel.commit_copies"

    @staticmethod
    def infer() -> Sequence[Type]:
        return ()


@irdl_op_definition
class AwaitCopiesOp(Op):
    """Waits until at most the latest `pending` batches of the thread's copies are under way.

    After the next barrier, matrix instructions see all that the thread has written.
    """

    name = "kernel.await_copies"
    pending = prop_def(Int, default_value=Int(0))

    @staticmethod
    def infer(*, pending: int = 0) -> Sequence[Type]:
        return ()
