"""Reductions, dots and prefix scans. Narrow numbers are combined in 32 bits and rounded once."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Operation

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.types import DType, Shape, category, type_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.decompose.arrays import accumulator, widened
from stepwell.passes.sizes import ceil_div


def is_direct(op: Operation) -> bool:
    """Whether `op` is a reduction or a dot that needs no wider type, as nearly all are."""
    if not isinstance(op, tensor.ReduceOp | tensor.DotOp):
        return False
    taken, given = type_of(op.operands[0]).dtype, type_of(op.result).dtype
    return taken == accumulator(taken) == given


def reduce(x: Value, *, kind: str, axes: Shape) -> Value:
    return alu.convert(tensor.reduce(widened(x), kind, axes), dtype=x.dtype)


def dot(lhs: Value, rhs: Value, *, dtype: DType, **params: Any) -> Value:
    """An integer dot gets operands of the type that it sums in. Floats accumulate in f32 anyway."""
    wide = dtype
    if category(dtype) in "iu":
        wide = accumulator(dtype)
        lhs, rhs = (alu.convert(x, dtype=wide) for x in (lhs, rhs))
    return alu.convert(emit(tensor.DotOp, lhs, rhs, dtype=wide, **params), dtype=dtype)


def cumulative(target: Capabilities, x: Value, *, kind: str, axis: int, reverse: bool) -> Value:
    # On a GPU launches cost more than arithmetic, so it takes fewer and larger steps.
    block = 32 if target.has_threads else 8
    flipped = [axis] if reverse else []
    result = _prefixes(tensor.reverse(widened(x), flipped), kind, axis, block)
    return alu.convert(tensor.reverse(result, flipped), dtype=x.dtype)


def _prefixes(x: Value, kind: str, axis: int, block: int) -> Value:
    """Scans each block, and combines it with the scanned totals of the blocks before it.

    That is two kernels for each factor of `block` in the length, O(n * block) work in all, and a
    rounding error that grows only with the number of levels.
    """
    length, neutral = x.shape[axis], alu.identity(kind, x.dtype)
    if length <= block:
        return _short_prefixes(x, kind, axis)

    def resized(y: Value, *sizes: int) -> Value:
        return tensor.reshape(y, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))

    count = ceil_div(length, block)
    blocks = resized(tensor.pad_axis(x, neutral, axis, 0, count * block - length), count, block)
    leading = resized(tensor.slice_axis(x, axis, 0, (count - 1) * block), count - 1, block)
    totals = _prefixes(tensor.reduce(leading, kind, [axis + 1]), kind, axis, block)
    offsets = tensor.pad_axis(totals, neutral, axis, 1, 0)
    offsets = tensor.broadcast(offsets, blocks.shape, tensor.free_axes(blocks.rank, [axis + 1]))
    result = alu.COMBINERS[kind](offsets, _short_prefixes(blocks, kind, axis + 1))
    return tensor.slice_axis(resized(result, count * block), axis, 0, length)


def _short_prefixes(x: Value, kind: str, axis: int) -> Value:
    """`result[i]` combines `x[j]` for all `j <= i`, as one masked reduction."""
    if x.shape[axis] == 1:
        return x
    shape = (*x.shape[: axis + 1], *x.shape[axis:])
    terms = tensor.broadcast(x, shape, tensor.free_axes(len(shape), [axis + 1]))
    earlier = tensor.iota(shape, axis) <= tensor.iota(shape, axis + 1)
    return tensor.reduce(alu.select(earlier, terms, alu.identity(kind, x.dtype)), kind, [axis])
