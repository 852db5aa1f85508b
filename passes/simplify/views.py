"""Chains of views collapse. Slices move towards the data, and broadcasts away from it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.types import Shape, category
from stepwell.passes.simplify.rules import Again


def varying_axes(x: Value) -> Shape:
    """The axes along which the elements of `x` may differ."""
    if x.constant is not None:
        return ()
    if isinstance(x.op, tensor.BroadcastOp):
        sizes = zip(x.op.axes.data, x.operands[0].shape, strict=True)
        return tuple(axis for axis, size in sizes if size != 1)
    return tuple(axis for axis, size in enumerate(x.shape) if size != 1)


def is_repeated(x: Value) -> bool:
    return x.constant is not None or isinstance(x.op, tensor.BroadcastOp)


def core(again: Again, x: Value, axes: Sequence[int]) -> Value:
    """A broadcast or a constant with only `axes` left, which include all that it varies along."""
    shape = [x.shape[axis] for axis in axes]
    if x.constant is not None:
        return tensor.full(shape, x.constant, x.dtype)
    varying = varying_axes(x)
    source = again(tensor.reshape(x.operands[0], [x.shape[axis] for axis in varying]))
    return spread(again, source, shape, map(axes.index, varying))


def spread(again: Again, x: Value, shape: Iterable[int], axes: Iterable[int]) -> Value:
    return again(tensor.broadcast(x, shape, axes))


def broadcast(again: Again, x: Value, *, axes: Shape, shape: Shape) -> Value | None:
    """A broadcast repeats something, and its operand is no broadcast and has no axis of size 1."""
    if x.type.with_shape(shape).size == x.type.size:
        return again(tensor.reshape(x, shape))
    varying = varying_axes(x)
    if len(varying) == x.rank or x.constant is not None:
        return None
    source = x.operands[0] if isinstance(x.op, tensor.BroadcastOp) else x
    source = again(tensor.reshape(source, [x.shape[axis] for axis in varying]))
    return tensor.broadcast(source, shape, [axes[axis] for axis in varying])


def _regrouped(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The smallest runs of axes that a reshape turns into one another, without those of size 1."""
    olds, news = (iter([a for a, size in enumerate(shape) if size != 1]) for shape in (old, new))
    for first in olds:
        before, after, have, made = [first], [], old[first], 1
        while have != made:
            if made < have:
                after.append(next(news))
                made *= new[after[-1]]
            else:
                before.append(next(olds))
                have *= old[before[-1]]
        yield before, after


def reshape(again: Again, x: Value, *, shape: Shape) -> Value | None:
    """reshape(reshape(x)) -> reshape(x),  reshape(broadcast(x)) -> broadcast(reshape(x))

    The second holds unless a repeated axis is merged with one that varies.
    """
    if isinstance(x.op, tensor.ReshapeOp):
        return again(tensor.reshape(x.operands[0], shape))
    if not isinstance(x.op, tensor.BroadcastOp):
        return None
    varying, axes = set(varying_axes(x)), []
    for before, after in _regrouped(x.shape, shape):
        if varying.issuperset(before):
            axes += after
        elif not varying.isdisjoint(before):
            return None
    source = again(tensor.reshape(x.operands[0], [shape[axis] for axis in axes]))
    return spread(again, source, shape, axes)


def transpose(again: Again, x: Value, *, perm: Shape) -> Value | None:
    """Transposes compose, pass under broadcasts, and are reshapes if they move only size 1."""
    if isinstance(x.op, tensor.TransposeOp):
        return again(tensor.transpose(x.operands[0], [x.op.perm.data[axis] for axis in perm]))
    shape, varying = [x.shape[axis] for axis in perm], varying_axes(x)
    order = [axis for axis in perm if axis in varying]
    if isinstance(x.op, tensor.BroadcastOp):
        source = again(tensor.transpose(core(again, x, varying), map(varying.index, order)))
        return spread(again, source, shape, map(perm.index, order))
    return again(tensor.reshape(x, shape)) if order == sorted(order) else None


def reverse(again: Again, x: Value, *, axes: Shape) -> Value | None:
    """Reversals cancel, and pass under broadcasts."""
    if isinstance(x.op, tensor.ReverseOp):
        return again(tensor.reverse(x.operands[0], sorted({*axes} ^ {*x.op.axes.data})))
    if isinstance(x.op, tensor.BroadcastOp):
        varying = varying_axes(x)
        inner = [varying.index(axis) for axis in axes if axis in varying]
        return spread(
            again, again(tensor.reverse(core(again, x, varying), inner)), x.shape, varying
        )
    return None


def taken(start: Shape, stop: Shape, step: Shape) -> list[range]:
    """The indices that a slice takes along each axis."""
    return list(map(range, start, stop, step))


def take(again: Again, x: Value, ranges: Sequence[range]) -> Value:
    """The slice with these indices, none of them empty, in the one way to write it."""
    stops, steps = [r[-1] + 1 for r in ranges], [r.step if len(r) > 1 else 1 for r in ranges]
    return again(tensor.slice_(x, [r.start for r in ranges], stops, steps))


def slice_(again: Again, x: Value, **bounds: Shape) -> Value | None:
    """Slices compose, and pass under transposes and broadcasts. One of an iota is arithmetic."""
    ranges = taken(**bounds)
    shape = [len(r) for r in ranges]
    match x.op:
        case tensor.SliceOp():
            pairs = zip(taken(**x.op.params), ranges, strict=True)
            return take(again, x.operands[0], [old[r.start : r.stop : r.step] for old, r in pairs])
        case tensor.TransposeOp():
            perm = x.op.perm.data
            inner = [ranges[perm.index(axis)] for axis in range(x.rank)]
            return again(tensor.transpose(take(again, x.operands[0], inner), perm))
        case tensor.BroadcastOp():
            varying = varying_axes(x)
            source = take(again, core(again, x, varying), [ranges[axis] for axis in varying])
            return spread(again, source, shape, varying)
        case tensor.IotaOp() if category(x.dtype) != "f":
            along = ranges[x.op.axis.data]
            if len(along) == 1:
                return tensor.full(shape, along.start, x.dtype)
            return tensor.iota(shape, x.op.axis.data, x.dtype) * along.step + along.start
    return None
