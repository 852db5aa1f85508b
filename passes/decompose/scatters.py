"""Scatters that a target can run as they stand: one store, combining or not, for each update.

A single thread applies updates in order. Many threads do not, so there colliding updates need an
atomic store, or must be resolved first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.types import BOOL, I32, DType, Shape, real_dtype
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.decompose.arrays import accumulator, flat, repeat, rows
from stepwell.passes.decompose.sorting import sorting_order


def _combines_in_store(target: Capabilities, dtype: DType, kind: str) -> bool:
    """Whether colliding updates can be left to the store. Complex sums are two real ones."""
    dtype = real_dtype(dtype) if kind == "add" else dtype
    if target.has_threads:
        return dtype in target.atomics
    return dtype.kind != "c" and (dtype.itemsize < 8 or dtype in target.registers)


def scatter(
    target: Capabilities,
    x: Value,
    updates: Value,
    *starts: Value,
    axes: Shape,
    kind: str,
    unique: bool,
) -> Value:
    parallel = target.has_threads
    unique = unique or starts[0].type.size == 1
    if kind == "set":
        if parallel and not unique:
            return _set_last(x, *_points(x, updates, starts, axes), axes)
        return tensor.scatter(x, updates, starts, axes, unique=unique)
    wide = I32 if x.dtype == BOOL and parallel else accumulator(x.dtype)
    if unique:
        if wide != x.dtype:
            return combine_unique(x, updates, starts, axes, kind)
        return tensor.scatter(x, updates, starts, axes, kind, unique=True)
    base, updates = (alu.convert(value, dtype=wide) for value in (x, updates))
    if _combines_in_store(target, wide, kind):
        result = tensor.scatter(base, updates, starts, axes, kind)
    else:
        result = _combine_sorted(target, base, *_points(base, updates, starts, axes), axes, kind)
    return alu.convert(result, dtype=x.dtype)


def combine_unique(
    x: Value, updates: Value, starts: Sequence[Value], axes: Shape, kind: str
) -> Value:
    """Windows that do not overlap can be read, combined and set."""
    old = tensor.gather(x, starts, axes, updates.shape[starts[0].rank :])
    return tensor.scatter(x, alu.COMBINERS[kind](old, updates), starts, axes, unique=True)


def _points(x: Value, updates: Value, starts: Sequence[Value], axes: Shape) -> tuple[Value, Value]:
    """The same updates, in order, as a list of windows that have size 1 along `axes`.

    Two of these either coincide or are disjoint. Each comes with its slot: its row-major position
    among the indices along `axes`, or -1 if it is dropped.
    """
    sizes = updates.shape[starts[0].rank :]
    shape = (starts[0].type.size, *(sizes[axis] for axis in axes))
    slots, fits = tensor.full(shape, 0, I32), []
    for i, (start, axis) in enumerate(zip(starts, axes, strict=True)):
        start = tensor.broadcast(flat(start), shape, [0])
        fits.append((start >= 0) & (start <= x.shape[axis] - sizes[axis]))
        slots = slots * x.shape[axis] + (start + tensor.iota(shape, 1 + i))
    slots = flat(alu.select(reduce(alu.and_, fits), slots, -1))
    order = [0, *(1 + axis for axis in axes + tensor.free_axes(x.rank, axes))]
    updates = tensor.transpose(tensor.reshape(updates, (shape[0], *sizes)), order)
    window = [1 if axis in axes else size for axis, size in enumerate(sizes)]
    return tensor.reshape(updates, (*slots.shape, *window)), slots


def _starts(x: Value, slots: Value, kept: Value, axes: Shape) -> list[Value]:
    """The starts that `slots` stand for, out of range unless they are `kept`."""
    starts, rest = [], slots
    for axis in axes[:0:-1]:
        starts.append(rest % x.shape[axis])
        rest /= x.shape[axis]
    return [alu.select(kept & (slots >= 0), rest, -1), *starts[::-1]]


def _set_last(x: Value, updates: Value, slots: Value, axes: Shape) -> Value:
    """Finds the last update to each slot with an atomic maximum, and drops the others."""
    numbers = tensor.iota(slots.shape, 0)
    nobody = tensor.full([math.prod(x.shape[axis] for axis in axes)], -1, I32)
    last = tensor.scatter(nobody, tensor.reshape(numbers, (*slots.shape, 1)), [slots], [0], "max")
    starts = _starts(x, slots, alu.eq(rows(last, slots), numbers), axes)
    return tensor.scatter(x, updates, starts, axes, unique=True)


def _combine_sorted(
    target: Capabilities, x: Value, updates: Value, slots: Value, axes: Shape, kind: str
) -> Value:
    """Sorts updates by slot, scans each group of equal slots, and applies every group's total."""
    (count,) = slots.shape
    order = flat(sorting_order(target, [tensor.reshape(slots, (1, count))]))
    slots = rows(slots, order)

    def double(step: Value, slots: Value, totals: Value) -> list[Value]:
        earlier = tensor.iota([count], 0) - tensor.broadcast(alu.shl(1, step), [count])
        same = (earlier >= 0) & alu.eq(rows(slots, earlier), slots)
        combined = alu.COMBINERS[kind](rows(totals, earlier), totals)
        return [alu.select(tensor.broadcast(same, totals.shape, [0]), combined, totals)]

    (totals,) = repeat((count - 1).bit_length(), [slots], [rows(updates, order)], double)
    is_last = alu.ne(slots, tensor.pad_axis(slots, -1, 0, -1, 1))
    return combine_unique(x, totals, _starts(x, slots, is_last, axes), axes, kind)
