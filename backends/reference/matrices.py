"""The meaning of tensor-core instructions, asynchronous copies and 16-bit conversions.

Asynchronous work touches its memory twice, when it starts and when it is waited for, so that an
access in between is a race or sees no valid data.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from stepwell.backends.reference.blocks import Blocks, unspecified
from stepwell.backends.reference.races import Access
from stepwell.backends.reference.tensors import Array
from stepwell.dialects import kernel
from stepwell.dialects.types import F16, F32, I64, U16, U32, scalar, tile, type_of, vector

_TF32_BITS = 0xFFFFE000


def _narrow(blocks: Blocks, op: kernel.NarrowOp, *halves: Array) -> Array:
    low, high = (x.astype(kernel.HALVES[op.format.data]).view(U16).astype(U32) for x in halves)
    word: Array = low | high << 16
    return word


def _half(blocks: Blocks, op: kernel.HalfOp, lhs: Array, rhs: Array) -> Array:
    result: Array = op.ROWS[op.row.data].meaning(lhs.astype(F16), rhs.astype(F16))
    return result.astype(F32)


def _copy(blocks: Blocks, op: kernel.CopyAsyncOp, *operands: Array) -> None:
    _, to, _, at, *mask = operands
    dtype, count = type_of(op.source).dtype, op.count.data
    type = vector(count, dtype) if count > 1 else scalar(dtype)
    to, at = (x.astype(I64) + offset for x, offset in zip((to, at), op.offsets.data, strict=True))
    values = blocks.read(op, at, mask[0] if mask else None, type, buffer=2)

    def write(values: Array) -> None:
        elements, taking, places = blocks.access(op, Access.WRITE, to, None, type)
        elements[places] = np.broadcast_to(values, taking.shape)[taking]

    write(unspecified(scalar(dtype)))
    blocks.copies.add(blocks, lambda: write(values))


def _subgroups(blocks: Blocks, op: Operation, x: Array, *shape: int) -> Array:
    """A value with its threads as [subgroup, *shape]."""
    taking = blocks.active.reshape(-1, 32)
    if (taking.any(1) != taking.all(1)).any():
        blocks.fault(op, "only part of a subgroup reaches this instruction")
    x = np.broadcast_to(x, x.shape[:-2] + blocks.active.shape)
    return x.reshape(*x.shape[:-1], -1, *shape)


def _load_matrices(blocks: Blocks, op: kernel.LoadMatricesOp, _: Array, index: Array) -> Any:
    rows = blocks.read(op, index.astype(I64) + op.offset.data, None, vector(8, U16))
    matrices = np.moveaxis(_subgroups(blocks, op, rows, 4, 8), (3, 0), (0, -1))
    matrices = matrices.swapaxes(-1, -2) if op.transposed.data else matrices
    return list(np.ascontiguousarray(matrices).view(U32).reshape(4, *blocks.active.shape))


def _numbers(bits: Array, format: str) -> Array:
    """The factors that lie side by side along the last axis."""
    bits = np.ascontiguousarray(bits)
    if format == "tf32":
        return np.asarray(bits.view(U32) & U32.type(_TF32_BITS)).view(F32)
    return bits.view(kernel.HALVES[format]).astype(F32)


def _factor(blocks: Blocks, op: Operation, format: str, words: Sequence[Array]) -> Array:
    """[block, subgroup, row, k] from the registers for each half of K, top to bottom."""
    parts = [_numbers(_subgroups(blocks, op, word, 8, 4), format) for word in words]
    half = len(parts) // 2
    return np.block([list(row) for row in zip(parts[:half], parts[half:], strict=True)])


def _added(blocks: Blocks, sums: Sequence[Array], product: Array) -> list[Array]:
    """Adds [block, subgroup, 16 rows, columns] to the registers that hold such a matrix."""
    parts = product.reshape(*product.shape[:2], 2, 8, -1, 4, 2).transpose(4, 2, 6, 0, 1, 3, 5)
    return [x + y for x, y in zip(sums, parts.reshape(-1, 2, *blocks.active.shape), strict=True)]


def _mma(blocks: Blocks, op: kernel.MmaOp, *inputs: Array) -> list[Array]:
    left, right = (_factor(blocks, op, op.format.data, x) for x in (inputs[:4], inputs[4:6]))
    return _added(blocks, inputs[6:], left @ right.swapaxes(-1, -2))


def _warpgroup_mma(blocks: Blocks, op: kernel.WarpgroupMmaOp, *inputs: Array) -> list[Array]:
    format, sums = op.format.data, inputs[len(inputs) - len(op.results) :]
    dtype, depth = kernel.FACTOR_STORAGE[format], kernel.instruction_depth(format)
    width = kernel.SWIZZLE_BYTES // dtype.itemsize

    def matrix(side: int, rows: Array) -> Array:
        """[block, subgroup, row, k]. Each thread reads one k, and the others repeat them."""
        stride, k = op.strides.data[side], blocks.threads % depth
        place = rows // width * stride + k * width + rows % width if stride else rows * width + k
        index, type = inputs[2 * side + 1].astype(I64) + place, tile([len(rows)], dtype)

        def read() -> Array:
            return blocks.read(op, index, None, type, buffer=2 * side)

        blocks.products.add(blocks, read)
        elements = _subgroups(blocks, op, read(), 32)[..., :depth]
        return _numbers(np.moveaxis(elements, 0, 2), format)

    right = matrix(0, np.arange(4 * len(sums))[:, None, None])
    if len(op.strides.data) == 1:
        left = _factor(blocks, op, format, inputs[2:6])
    else:
        left = matrix(1, np.arange(16)[:, None, None] + blocks.threads // 32 % 4 * 16)
    return _added(blocks, sums, left @ right.swapaxes(-1, -2))


def _settle(blocks: Blocks, op: kernel.SettleOp, *sums: Array) -> list[Array]:
    blocks.products.close(blocks)
    blocks.products.wait(blocks, op.pending.data)
    return list(sums)


MEANINGS: dict[type[Operation], Callable[..., Any]] = {
    kernel.NarrowOp: _narrow,
    kernel.WidenOp: lambda blocks, op, word: word.astype(U16).view(F16).astype(F32),
    kernel.HalfOp: _half,
    kernel.CopyAsyncOp: _copy,
    kernel.CommitCopiesOp: lambda blocks, op: blocks.copies.close(blocks),
    kernel.AwaitCopiesOp: lambda blocks, op: blocks.copies.wait(blocks, op.pending.data),
    kernel.LoadMatricesOp: _load_matrices,
    kernel.MmaOp: _mma,
    kernel.WarpgroupMmaOp: _warpgroup_mma,
    kernel.SettleOp: _settle,
}
