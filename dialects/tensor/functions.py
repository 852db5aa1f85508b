"""Array code: a function that builds each `tensor` op, and the common combinations of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwell.dialects import alu, types
from stepwell.dialects.builder import Number, Operand, Value, emit, emit_all
from stepwell.dialects.tensor import compute, movement
from stepwell.dialects.types import I32, DType, Shape


def _ints(values: Iterable[int]) -> Shape:
    return tuple(map(int, values))


def full(shape: Iterable[int], number: Number, dtype: DType) -> Value:
    return alu.constant(number, types.tensor(shape, dtype))


def dense(array: NDArray[Any]) -> Value:
    """A constant with the elements of a NumPy array."""
    data = array.tobytes()
    if array.size and data == data[: array.itemsize] * array.size:
        return full(array.shape, array.flat[0], array.dtype)
    return emit(movement.DenseOp, data=data, type=types.tensor(array.shape, array.dtype))


def empty(shape: Iterable[int], dtype: DType) -> Value:
    return emit(movement.EmptyOp, type=types.tensor(shape, dtype))


def iota(shape: Iterable[int], axis: int, dtype: DType = I32) -> Value:
    return emit(movement.IotaOp, axis=axis, type=types.tensor(shape, dtype))


def broadcast(x: Value, shape: Iterable[int], axes: Iterable[int] | None = None) -> Value:
    """Without `axes`, the trailing axes line up, as in NumPy."""
    shape = _ints(shape)
    axes = range(len(shape) - x.rank, len(shape)) if axes is None else axes
    return emit(movement.BroadcastOp, x, axes=_ints(axes), shape=shape)


def reshape(x: Value, shape: Iterable[int]) -> Value:
    return emit(movement.ReshapeOp, x, shape=_ints(shape))


def transpose(x: Value, perm: Iterable[int]) -> Value:
    return emit(movement.TransposeOp, x, perm=_ints(perm))


def move_axis(x: Value, source: int, destination: int) -> Value:
    perm = [axis for axis in range(x.rank) if axis != source]
    perm.insert(destination, source)
    return transpose(x, perm)


def slice_(
    x: Value, start: Iterable[int], stop: Iterable[int], step: Iterable[int] | None = None
) -> Value:
    step = (1,) * x.rank if step is None else _ints(step)
    return emit(movement.SliceOp, x, start=_ints(start), stop=_ints(stop), step=step)


def slice_axis(x: Value, axis: int, start: int, stop: int, step: int = 1) -> Value:
    starts, stops, steps = [0] * x.rank, list(x.shape), [1] * x.rank
    starts[axis], stops[axis], steps[axis] = start, stop, step
    return slice_(x, starts, stops, steps)


def reverse(x: Value, axes: Iterable[int]) -> Value:
    return emit(movement.ReverseOp, x, axes=_ints(axes))


def windows(
    x: Value, sizes: Iterable[int], strides: Iterable[int], dilations: Iterable[int]
) -> Value:
    lists = {"sizes": _ints(sizes), "strides": _ints(strides), "dilations": _ints(dilations)}
    return emit(movement.WindowsOp, x, **lists)


def pad(
    x: Value,
    fill: Operand,
    low: Iterable[int],
    high: Iterable[int],
    interior: Iterable[int] | None = None,
) -> Value:
    fill = fill if isinstance(fill, Value) else full((), fill, x.dtype)
    interior = (0,) * x.rank if interior is None else _ints(interior)
    return emit(movement.PadOp, x, fill, low=_ints(low), high=_ints(high), interior=interior)


def pad_axis(x: Value, fill: Operand, axis: int, low: int, high: int, interior: int = 0) -> Value:
    along = np.arange(x.rank) == axis
    return pad(x, fill, along * low, along * high, along * interior)


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    return emit(movement.ConcatenateOp, *parts, axis=axis)


def gather(
    x: Value,
    starts: Sequence[Value],
    axes: Iterable[int],
    sizes: Iterable[int],
    *,
    promised: bool = False,
) -> Value:
    return emit(
        movement.GatherOp, x, *starts, axes=_ints(axes), sizes=_ints(sizes), promised=promised
    )


def scatter(
    x: Value,
    updates: Value,
    starts: Sequence[Value],
    axes: Iterable[int],
    kind: str = "set",
    *,
    unique: bool = False,
) -> Value:
    unique = unique or starts[0].type.size <= 1
    return emit(compute.ScatterOp, x, updates, *starts, axes=_ints(axes), kind=kind, unique=unique)


def clamp(x: Value, low: Operand, high: Operand) -> Value:
    return alu.min_(alu.max_(x, low), high)


def clamp_starts(
    starts: Sequence[Value], axes: Iterable[int], shape: Shape, sizes: Shape
) -> list[Value]:
    """The starts that `gather` really uses for windows of `sizes` in a tensor of `shape`."""
    return [clamp(s, 0, shape[axis] - sizes[axis]) for s, axis in zip(starts, axes, strict=True)]


def update_slice(x: Value, update: Value, starts: Sequence[Value], axes: Sequence[int]) -> Value:
    """`x` with one window replaced. The rank-0 starts are clamped so that the window fits."""
    return scatter(x, update, clamp_starts(starts, axes, x.shape, update.shape), axes)


def reduce(x: Value, kind: str, axes: Iterable[int]) -> Value:
    return emit(compute.ReduceOp, x, kind=kind, axes=_ints(sorted(axes)))


def cumulative(x: Value, kind: str, axis: int, *, reverse: bool = False) -> Value:
    return emit(compute.CumulativeOp, x, kind=kind, axis=axis, reverse=reverse)


def sort(operands: Sequence[Value], axis: int, keys: int = 1) -> list[Value]:
    return emit_all(compute.SortOp, operands, axis=axis, keys=keys)


def dot_general(
    lhs: Value,
    rhs: Value,
    contract: tuple[Iterable[int], Iterable[int]],
    batch: tuple[Iterable[int], Iterable[int]] = ((), ()),
    *,
    precision: str = "highest",
    dtype: DType | None = None,
) -> Value:
    return emit(
        compute.DotOp,
        lhs,
        rhs,
        lhs_batch=_ints(batch[0]),
        rhs_batch=_ints(batch[1]),
        lhs_contract=_ints(contract[0]),
        rhs_contract=_ints(contract[1]),
        precision=precision,
        dtype=lhs.dtype if dtype is None else dtype,
    )


def conv(
    x: Value,
    filters: Value,
    *,
    strides: Iterable[int],
    low: Iterable[int],
    high: Iterable[int],
    input_dilations: Iterable[int],
    dilations: Iterable[int],
    precision: str = "highest",
    dtype: DType | None = None,
) -> Value:
    return emit(
        compute.ConvOp,
        x,
        filters,
        strides=_ints(strides),
        low=_ints(low),
        high=_ints(high),
        input_dilations=_ints(input_dilations),
        dilations=_ints(dilations),
        precision=precision,
        dtype=x.dtype if dtype is None else dtype,
    )
