"""The algebra of taking tensors apart and putting them together."""

from __future__ import annotations

from bisect import bisect_left
from itertools import pairwise

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.types import Shape
from stepwell.passes.simplify.rules import Again
from stepwell.passes.simplify.views import core, is_repeated, spread, take, taken, varying_axes


def _within(indices: range, offset: int, size: int) -> tuple[int, range]:
    """How many indices come before a piece at `offset`, and those in it, relative to its start."""
    first, last = bisect_left(indices, offset), bisect_left(indices, offset + size)
    inside = indices[first:last]
    return first, range(inside.start - offset, inside.stop - offset, inside.step)


def slice_of_pad(again: Again, x: Value, **bounds: Shape) -> Value | None:
    """slice(pad(x)) -> pad(slice(x)), or only the fill, when there is no interior padding."""
    if not isinstance(x.op, tensor.PadOp) or any(x.op.interior.data):
        return None
    (source, fill), ranges = x.operands, taken(**bounds)
    low, inner = zip(*map(_within, ranges, x.op.low.data, source.shape), strict=True)
    if not all(inner):
        return spread(again, fill, map(len, ranges), ())
    high = [len(r) - before - len(i) for r, before, i in zip(ranges, low, inner, strict=True)]
    return again(tensor.pad(take(again, source, inner), fill, low, high))


def slice_of_concatenate(again: Again, x: Value, **bounds: Shape) -> Value | None:
    """slice(concatenate(..., x, ...)) -> slice(x), when the slice lies in one part."""
    if not isinstance(x.op, tensor.ConcatenateOp):
        return None
    axis, ranges, offset = x.op.axis.data, taken(**bounds), 0
    for part in x.operands:
        if ranges[axis].start < offset + part.shape[axis]:
            break
        offset += part.shape[axis]
    if ranges[axis][-1] >= offset + part.shape[axis]:
        return None
    _, ranges[axis] = _within(ranges[axis], offset, part.shape[axis])
    return take(again, part, ranges)


def pad(
    again: Again, x: Value, fill: Value, *, low: Shape, high: Shape, interior: Shape
) -> Value | None:
    """A pad that only crops is a slice. Pads with the same fill merge, as does the fill itself."""
    if x.constant is not None and core(again, x, ()) is fill:
        padded = tensor.PadOp.infer(x.type, fill.type, low=low, high=high, interior=interior)
        return alu.constant(x.constant, padded)
    if any(interior):
        return None
    if all(amount <= 0 for amount in low + high):
        sides = zip(low, high, x.shape, strict=True)
        return take(again, x, [range(-before, size + after) for before, after, size in sides])
    if isinstance(x.op, tensor.PadOp) and x.operands[1] is fill:
        inner_low, inner_high = x.op.low.data, x.op.high.data
        if min(inner_low + inner_high) >= 0:  # What was cropped must not come back.
            lows = map(sum, zip(low, inner_low, strict=True))
            highs = map(sum, zip(high, inner_high, strict=True))
            return again(tensor.pad(x.operands[0], fill, lows, highs, x.op.interior.data))
    return None


def concatenate(again: Again, *parts: Value, axis: int) -> Value | None:
    """Copies of one row are a broadcast, and consecutive slices of one tensor are a slice."""
    first = parts[0]
    shape = tensor.ConcatenateOp.infer(*[part.type for part in parts], axis=axis).shape
    if all(part is first for part in parts) and axis not in varying_axes(first):
        if not is_repeated(first):
            return spread(again, first, shape, range(first.rank))
        others = tensor.free_axes(first.rank, [axis])
        return spread(again, core(again, first, others), shape, others)
    pieces = []
    for part in parts:
        if not isinstance(part.op, tensor.SliceOp) or part.operands[0] is not first.operands[0]:
            return None
        pieces.append(taken(**part.op.params))
    start = pieces[0][axis].start
    whole = [*pieces[0][:axis], range(start, start + shape[axis]), *pieces[0][axis + 1 :]]
    aligned = all(p[:axis] + p[axis + 1 :] == whole[:axis] + whole[axis + 1 :] for p in pieces)
    dense = all(p[axis].step == 1 for p in pieces)
    if aligned and dense and all(a[axis].stop == b[axis].start for a, b in pairwise(pieces)):
        return take(again, first.operands[0], whole)
    return None


def _corner(rank: int, starts: tuple[Value, ...], axes: Shape) -> list[int] | None:
    """The first index of the window along every axis, if the starts are constants."""
    if any(start.constant is None for start in starts):
        return None
    known = {axis: int(start.constant) for axis, start in zip(axes, starts, strict=True)}
    return [known.get(axis, 0) for axis in range(rank)]


def gather(
    again: Again, x: Value, *starts: Value, axes: Shape, sizes: Shape, promised: bool
) -> Value | None:
    """gather(x, starts) -> slice(x), when the starts are constant or make no difference."""
    varying = varying_axes(x)
    moving = [i for i, axis in enumerate(axes) if sizes[axis] < x.shape[axis] and axis in varying]
    corner = _corner(x.rank, tuple(starts[i] for i in moving), tuple(axes[i] for i in moving))
    if corner is None:
        return None
    corner = [min(max(c, 0), n - size) for c, n, size in zip(corner, x.shape, sizes, strict=True)]
    window = take(again, x, [range(c, c + size) for c, size in zip(corner, sizes, strict=True)])
    return again(tensor.broadcast(window, starts[0].shape + sizes))


def scatter(
    again: Again, x: Value, updates: Value, *starts: Value, axes: Shape, kind: str, unique: bool
) -> Value | None:
    """One window at a constant place is dropped, replaces all of `x`, or is padded by a constant.

    Any other stays a scatter, which can update `x` in place.
    """
    low = _corner(x.rank, starts, axes)
    if low is None:
        return None
    sizes = updates.shape[starts[0].rank :]
    high = [n - size - before for n, size, before in zip(x.shape, sizes, low, strict=True)]
    if min(low + high) < 0:
        return x
    if starts[0].type.size != 1 or (sizes != x.shape and x.constant is None):
        return None
    window = again(tensor.reshape(updates, sizes))
    if kind != "set":
        window = again(alu.COMBINERS[kind](x if sizes == x.shape else x.constant, window))
    return window if sizes == x.shape else again(tensor.pad(window, x.constant, low, high))
