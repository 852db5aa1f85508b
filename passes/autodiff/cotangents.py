"""The transpose of each linear op that has one result and no regions.

Complex numbers pair without conjugation, so the transpose of `t * c` is `ct * c`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from typing import Any, TypeAlias

import numpy as np

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.op import Op
from stepwell.dialects.replay import copy
from stepwell.dialects.types import BOOL, I32, Shape, Type
from stepwell.passes.autodiff.tangents import positions
from stepwell.passes.sparse import Sparse

CotangentRule: TypeAlias = Callable[..., Sparse | None]
"""`rule(op, ct, *xs)`: a cotangent for each leading operand, or None if the op is not linear.

An operand in which the op is linear has no value, and is given as its type. The cotangents of the
others are ignored.
"""
Linear: TypeAlias = Value | Type


def _mul(op: Op, ct: Value, a: Linear, b: Linear) -> Sparse | None:
    if isinstance(b, Value):
        return [ct * b]
    return [None, a * ct] if isinstance(a, Value) else None


def _select(op: Op, ct: Value, condition: Linear, a: Linear, b: Linear) -> Sparse | None:
    if not isinstance(condition, Value):
        return None
    to_a = alu.select(condition, ct, 0) if isinstance(a, Type) else None
    return [None, to_a, alu.select(condition, 0, ct) if isinstance(b, Type) else None]


def _broadcast(op: tensor.BroadcastOp, ct: Value, x: Type) -> Sparse:
    sizes = dict(zip(op.axes.data, x.shape, strict=True))
    repeated = [axis for axis, size in enumerate(ct.shape) if size != sizes.get(axis, 1)]
    return [tensor.reshape(tensor.reduce(ct, "add", repeated), x.shape)]


def _reduce(op: tensor.ReduceOp, ct: Value, x: Type) -> Sparse | None:
    kept = tensor.free_axes(x.rank, op.axes.data)
    return [tensor.broadcast(ct, x.shape, kept)] if op.kind.data == "add" else None


def _cumulative(op: tensor.CumulativeOp, ct: Value, x: Type) -> Sparse | None:
    if op.kind.data != "add":
        return None
    return [tensor.cumulative(ct, "add", op.axis.data, reverse=not op.reverse.data)]


def _placed(x: Value, shape: Any, low: Any, step: Any) -> Value:
    """Zeros of `shape`, with the elements of `x` from `low` on, `step` apart."""
    interior = np.where(np.greater(x.shape, 1), np.subtract(step, 1), 0)
    extent = x.shape + np.subtract(x.shape, 1) * interior
    return tensor.pad(x, 0, low, np.subtract(shape, low) - extent, interior)


def _pad(op: tensor.PadOp, ct: Value, x: Linear, fill: Linear) -> Sparse:
    low, high, interior = (np.array(p.data, int) for p in (op.low, op.high, op.interior))
    uncropped = tensor.pad(ct, 0, np.maximum(-low, 0), np.maximum(-high, 0))
    stop = uncropped.shape - np.maximum(high, 0)
    to_x = tensor.slice_(uncropped, np.maximum(low, 0), stop, interior + 1)
    if isinstance(fill, Value):
        return [to_x]
    filled = tensor.pad(tensor.full(x.shape, False, BOOL), True, low, high, interior)
    return [to_x, tensor.reduce(alu.select(filled, ct, 0), "add", range(ct.rank))]


def _concatenate(op: tensor.ConcatenateOp, ct: Value, *parts: Linear) -> Sparse:
    axis = op.axis.data
    stops = list(accumulate(part.shape[axis] for part in parts))
    return [tensor.slice_axis(ct, axis, *ends) for ends in zip([0, *stops], stops, strict=False)]


def _alternating(first: Any, second: Any) -> list[int]:
    return list(chain.from_iterable(zip(first, second, strict=True)))


def _windows(op: tensor.WindowsOp, ct: Value, x: Type) -> Sparse:
    """Each element reads from the windows that held it, so nothing is scattered."""
    sizes, strides, dilations = (
        np.array(p.data, int) for p in (op.sizes, op.strides, op.dilations)
    )
    counts, reach = ct.shape[: x.rank], (sizes - 1) * dilations
    places, offsets = range(x.rank), range(x.rank, 2 * x.rank)
    zeros, ones = [0] * x.rank, [1] * x.rank
    if (reach < strides).all():
        # The windows are disjoint: widen each to its stride, and lay them end to end.
        tiles = tensor.transpose(ct, _alternating(places, offsets))
        tiles = _placed(
            tiles, _alternating(counts, strides), zeros * 2, _alternating(ones, dilations)
        )
        return [_placed(tensor.reshape(tiles, counts * strides), x.shape, zeros, ones)]
    # Give each offset k a row, in which window i stands at `reach + i * stride`. Element p then
    # sums row k at `reach + p - k * dilation`: a diagonal, which is a window of the joined rows.
    width = x.shape + reach
    rows = _placed(
        tensor.transpose(ct, _alternating(offsets, places)),
        _alternating(sizes, width),
        _alternating(zeros, reach),
        _alternating(ones, strides),
    )
    joined = tensor.reshape(rows, sizes * width)
    joined = tensor.slice_(joined, reach, x.shape + (sizes - 1) * width)
    diagonals = tensor.windows(joined, sizes, ones, np.maximum(width - dilations, 1))
    return [tensor.reduce(diagonals, "add", offsets)]


def _gather(op: tensor.GatherOp, ct: Value, x: Linear, *starts: Any) -> Sparse | None:
    if not all(isinstance(start, Value) for start in starts):
        return None
    used: Sequence[Value] = starts
    if not op.promised.data:
        used = tensor.clamp_starts(starts, op.axes.data, x.shape, op.sizes.data)
    if rows := _own_rows(op, x.shape, starts):
        picks = dict(zip(op.axes.data, used, strict=True))
        return [_one_hot(ct, x.shape, picks, rows)]
    return [tensor.scatter(tensor.full(x.shape, 0, x.dtype), ct, used, op.axes.data, "add")]


def _counted_axis(x: Value) -> int | None:
    """The axis along which `x` is 0, 1, 2 and so on, if it evidently is."""
    if isinstance(x.op, tensor.BroadcastOp):
        inner = _counted_axis(x.operands[0])
        return None if inner is None or x.operands[0].shape[inner] == 1 else x.op.axes.data[inner]
    return x.op.axis.data if isinstance(x.op, tensor.IotaOp) else None


def _own_rows(op: tensor.GatherOp, shape: Shape, starts: Sequence[Value]) -> dict[int, int]:
    """If each position picks from a row of its own, as labels do from logits: the operand's axis
    that each axis of the positions counts along. Otherwise nothing."""
    batch, axes = starts[0].shape, op.axes.data
    rows = {
        along: axis
        for start, axis in zip(starts, axes, strict=True)
        if (along := _counted_axis(start)) is not None and batch[along] == shape[axis] > 1
    }
    whole = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    complete = all(size == 1 or along in rows for along, size in enumerate(batch))
    return rows if complete and op.sizes.data == whole else {}


def _one_hot(ct: Value, shape: Shape, starts: dict[int, Value], rows: dict[int, int]) -> Value:
    """No two positions collide, so each element looks up its cotangent. Unlike a scatter, this
    fuses."""
    rank = ct.rank - len(shape)

    def laid_out(x: Value) -> Value:
        kept = [axis for axis, size in enumerate(x.shape) if size != 1]
        targets = [rows.get(axis, axis - rank) for axis in kept]
        squeezed = tensor.reshape(x, [x.shape[axis] for axis in kept])
        ordered = tensor.transpose(squeezed, np.argsort(targets))
        return tensor.broadcast(ordered, shape, sorted(targets))

    picked = tensor.full(shape, True, BOOL)
    for axis in sorted(starts.keys() - rows.values()):
        picked &= alu.eq(laid_out(starts[axis]), tensor.iota(shape, axis))
    return alu.select(picked, laid_out(ct), 0)


def _scatter(
    op: tensor.ScatterOp, ct: Value, x: Linear, updates: Linear, *starts: Any
) -> Sparse | None:
    if not all(isinstance(start, Value) for start in starts):
        return None
    kind, axes, shape = op.kind.data, op.axes.data, updates.shape
    if kind == "mul" and isinstance(updates, Value):
        return copy(op, [ct, updates, *starts])
    if kind not in ("add", "set"):
        return None
    to_x = ct if kind == "add" else copy(op, [ct, tensor.full(shape, 0, x.dtype), *starts])[0]
    batch, sizes = range(starts[0].rank), shape[starts[0].rank :]
    if kind == "set" and not op.unique.data:
        # An update counts where it was the last to write.
        ids = positions(shape, batch)
        (last,) = copy(op, [tensor.full(x.shape, -1, I32), ids, *starts])
        counts = alu.eq(tensor.gather(last, starts, axes, sizes), ids)
    else:
        inside = tensor.full(starts[0].shape, True, BOOL)
        for start, used in zip(
            starts, tensor.clamp_starts(starts, axes, x.shape, sizes), strict=True
        ):
            inside &= alu.eq(start, used)
        counts = tensor.broadcast(inside, shape, batch)
    return [to_x, alu.select(counts, tensor.gather(ct, starts, axes, sizes), 0)]


def _in_one_type(ct: Value, other: Value) -> tuple[Value, Value]:
    dtype = max(ct.dtype, other.dtype, key=lambda dtype: dtype.itemsize)
    return alu.convert(ct, dtype=dtype), alu.convert(other, dtype=dtype)


def _dot(op: tensor.DotOp, ct: Value, lhs: Linear, rhs: Linear) -> Sparse | None:
    sides = [
        (lhs, op.lhs_batch.data, op.lhs_contract.data),
        (rhs, op.rhs_batch.data, op.rhs_contract.data),
    ]
    on_left = isinstance(lhs, Type)
    (x, x_batch, x_contract), (other, batch, contract) = sides if on_left else sides[::-1]
    if not isinstance(other, Value):
        return None
    x_free, free = (
        tensor.free_axes(x.rank, x_batch, x_contract),
        tensor.free_axes(other.rank, batch, contract),
    )
    start = len(batch) + (len(x_free) if on_left else 0)
    ct, other = _in_one_type(ct, other)
    # Each factor: its value, its summed axes, its batch axes, and the axes of `x` that it gives.
    factors: list[tuple[Value, Sequence[int], Sequence[int], Shape]] = [
        (ct, range(start, start + len(free)), range(len(batch)), x_free),
        (other, free, batch, tuple(x_contract[i] for i in np.argsort(contract))),
    ]
    # The factor that gives the earlier axes goes first, which mostly leaves nothing to transpose.
    (a, a_summed, a_batch, a_axes), (b, b_summed, b_batch, b_axes) = sorted(
        factors, key=lambda factor: factor[3]
    )
    product = tensor.dot_general(
        a, b, (a_summed, b_summed), (a_batch, b_batch), precision=op.precision.data, dtype=x.dtype
    )
    result = tensor.transpose(product, np.argsort(x_batch + a_axes + b_axes))
    return [result, None] if on_left else [None, result]


def _conv(op: tensor.ConvOp, ct: Value, x: Linear, filters: Linear) -> Sparse | None:
    strides, dilations, spacing = op.strides.data, op.dilations.data, op.input_dilations.data
    low, space = np.array(op.low.data, int), range(3, x.rank)
    # The distances from the first element to the last, once spread out.
    x_span, filter_span, ct_span = (
        np.subtract(value.shape[3:], 1) * step
        for value, step in ((x, spacing), (filters, dilations), (ct, strides))
    )
    if isinstance(filters, Value):
        flipped = tensor.transpose(tensor.reverse(filters, space), (0, 2, 1, *space))
        to_x = tensor.conv(
            *_in_one_type(ct, flipped),
            strides=spacing,
            low=filter_span - low,
            high=x_span - ct_span + low,
            input_dilations=strides,
            dilations=dilations,
            precision=op.precision.data,
            dtype=x.dtype,
        )
        return [to_x]
    if not isinstance(x, Value):
        return None
    ct, x = _in_one_type(ct, x)
    to_filters = tensor.conv(
        tensor.transpose(x, (2, 1, 0, *space)),
        tensor.move_axis(ct, 0, 2),
        strides=dilations,
        low=low,
        high=ct_span + filter_span - x_span - low,
        input_dilations=spacing,
        dilations=strides,
        precision=op.precision.data,
        dtype=filters.dtype,
    )
    return [None, tensor.move_axis(to_filters, 0, 2)]


COTANGENTS: dict[type[Op], CotangentRule] = {
    alu.neg.op_type: lambda op, ct, x: [-ct],
    alu.add.op_type: lambda op, ct, a, b: [ct, ct],
    alu.sub.op_type: lambda op, ct, a, b: [ct, -ct],
    alu.mul.op_type: _mul,
    alu.div.op_type: lambda op, ct, a, b: [ct / b] if isinstance(b, Value) else None,
    alu.select.op_type: _select,
    alu.convert.op_type: lambda op, ct, x: [alu.convert(ct, dtype=x.dtype)],
    alu.complex_.op_type: lambda op, ct, a, b: [alu.real(ct), -alu.imag(ct)],
    alu.real.op_type: lambda op, ct, x: [alu.complex_(ct, 0)],
    alu.imag.op_type: lambda op, ct, x: [alu.complex_(0, -ct)],
    alu.conj.op_type: lambda op, ct, x: [alu.conj(ct)],
    tensor.BroadcastOp: _broadcast,
    tensor.ReshapeOp: lambda op, ct, x: [tensor.reshape(ct, x.shape)],
    tensor.TransposeOp: lambda op, ct, x: [tensor.transpose(ct, np.argsort(op.perm.data))],
    tensor.SliceOp: lambda op, ct, x: [_placed(ct, x.shape, op.start.data, op.step.data)],
    tensor.ReverseOp: lambda op, ct, x: copy(op, [ct]),
    tensor.OpaqueOp: lambda op, ct, x: [ct],
    tensor.WindowsOp: _windows,
    tensor.PadOp: _pad,
    tensor.ConcatenateOp: _concatenate,
    tensor.GatherOp: _gather,
    tensor.ScatterOp: _scatter,
    tensor.ReduceOp: _reduce,
    tensor.CumulativeOp: _cumulative,
    tensor.DotOp: _dot,
    tensor.ConvOp: _conv,
}
