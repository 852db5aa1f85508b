"""Convolution as a contraction with sliding windows, which fusion never stores."""

from __future__ import annotations

from typing import Any

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.types import DType, Shape
from stepwell.passes.decompose.reductions import dot
from stepwell.passes.sizes import ceil_div

SPACE = 3
"""The first spatial axis of the input, the filters and the result."""


def conv(x: Value, filters: Value, *, dtype: DType, precision: str, **lists: Shape) -> Value:
    for axis, holes in enumerate(lists["input_dilations"]):
        if holes > 1 and lists["strides"][axis] == lists["dilations"][axis] == 1:
            return _by_phases(x, filters, axis, lists, {"dtype": dtype, "precision": precision})
    interior = tuple(holes - 1 for holes in lists["input_dilations"])
    padded = tensor.pad(x, 0, *[(0, 0, 0, *n) for n in (lists["low"], lists["high"], interior)])
    steps = (filters.shape[SPACE:], lists["strides"], lists["dilations"])
    patches = tensor.windows(padded, *[(1, 1, 1, *n) for n in steps])
    patches = tensor.reshape(patches, patches.shape[: x.rank] + filters.shape[SPACE:])
    product = dot(
        filters,
        patches,
        lhs_batch=(0,),
        rhs_batch=(1,),
        lhs_contract=tuple(range(2, x.rank)),
        rhs_contract=(2, *range(x.rank, patches.rank)),
        precision=precision,
        dtype=dtype,
    )
    return tensor.move_axis(product, 2, 0)


def _replaced(values: Shape, index: int, *new: int) -> Shape:
    return (*values[:index], *new, *values[index + 1 :])


def _by_phases(
    x: Value, filters: Value, along: int, lists: dict[str, Any], how: dict[str, Any]
) -> Value:
    """A convolution whose input is dilated by d along one axis, without multiplying by the holes.

    Output `q * d + r` of the uncropped result meets only every d-th tap. So each phase `r` is a
    plain convolution, and phases with equally many taps are output features of the same one.
    """
    axis, d = SPACE + along, lists["input_dilations"][along]
    taps, size = filters.shape[axis], x.shape[axis]
    shape = tensor.ConvOp.infer(x.type, filters.type, **how, **lists).shape
    first, skipped = divmod(taps - 1 - lists["low"][along], d)
    length = ceil_div(skipped + shape[axis], d)
    parts = []
    for phases in filter(None, (range(taps % d), range(taps % d, d))):
        count = len(range(phases.start, taps, d))
        split = (*shape[:SPACE], len(phases), *_replaced(shape, axis, length)[SPACE:])
        if not count:
            parts.append(tensor.full(split, 0, how["dtype"]))
            continue
        low = count - 1 - first
        changed = {"input_dilations": 1, "low": low, "high": length + count - 1 - size - low}
        plain = lists.copy()
        plain.update({name: _replaced(lists[name], along, n) for name, n in changed.items()})
        part = conv(x, _phase_filters(filters, axis, phases, count, d), **how, **plain)
        parts.append(tensor.reshape(part, split))
    interleaved = tensor.move_axis(tensor.concatenate(parts, SPACE), SPACE, axis + 1)
    whole = tensor.reshape(interleaved, _replaced(shape, axis, length * d))
    return tensor.slice_axis(whole, axis, skipped, skipped + shape[axis])


def _phase_filters(filters: Value, axis: int, phases: range, count: int, d: int) -> Value:
    """Each output feature's `count` taps for each of `phases`, which count from the last tap."""
    stop, ones = filters.shape[axis] - phases.start, (1,) * filters.rank
    used = tensor.slice_axis(filters, axis, stop - (count - 1) * d - len(phases), stop)
    taps = tensor.windows(used, _replaced(ones, axis, count), ones, _replaced(ones, axis, d))
    taps = tensor.reshape(taps, (*taps.shape[: filters.rank], count))
    taps = tensor.move_axis(tensor.reverse(taps, [axis]), axis, 2)
    groups, features, *rest = _replaced(filters.shape, axis, count)
    taps = tensor.move_axis(taps, filters.rank, axis + 1)
    return tensor.reshape(taps, (groups, features * len(phases), *rest))
