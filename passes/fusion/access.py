"""Which elements of its operands each op reads, as index expressions."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.kernel.index import ZERO, Expr
from stepwell.dialects.types import Shape, type_of
from stepwell.passes.fusion.groups import Index, Use, flatten, memoised, unflatten


def expand(use: Use, op: Operation) -> list[Use]:
    """Has a group compute the element that it uses, and returns what that in turn uses."""

    group, index = use.group, use.group.resolve_all(use.index)
    is_factor = isinstance(op, tensor.DotOp) or (use.is_factor and type(op) is not tensor.ReduceOp)

    def read(value: SSAValue, index: Sequence[Expr], guards: Index = ()) -> Use:
        return Use(group, value, tuple(index), use.guards + guards, is_factor)

    if isinstance(op, alu.AluOp | alu.ConstantOp):
        use.operands = [read(operand, index) for operand in op.operands]
        return use.operands
    shapes = [type_of(operand).shape for operand in op.operands]
    match op:
        case tensor.ViewOp():
            use.operands = [read(op.x, _through_view(op, index, shapes[0]))]
        case tensor.PadOp():
            inner, guards = _through_padding(op, index, shapes[0])
            use.choices = [guards]
            use.operands = [read(op.x, inner, guards), read(op.fill, ())]
        case tensor.ConcatenateOp():
            axis, use.operands = op.axis.data, []
            along = index[axis]
            for part, shape in zip(op.parts, shapes, strict=True):
                use.choices.append(_within(along, shape[axis]))
                inner = (*index[:axis], along, *index[axis + 1 :])
                use.operands.append(read(part, inner, use.choices[-1]))
                along -= shape[axis]
        case tensor.GatherOp():
            batch, window = index[: len(shapes[1])], list(index[len(shapes[1]) :])
            starts = [read(start, batch) for start in op.starts]
            for start, axis in zip(starts, op.axes.data, strict=True):
                last = shapes[0][axis] - op.sizes.data[axis]
                window[axis] += use.group.unknown(start).clamp(0, last)
            use.operands = [read(op.x, window), *starts]
        case tensor.ScatterOp():
            batch = index[: len(shapes[2])]
            use.operands = [read(op.updates, index), *(read(s, batch) for s in op.starts)]
        case tensor.ReduceOp():
            use.operands = [read(op.x, _interleave(shapes[0], use, op.axes.data, index))]
        case tensor.DotOp():
            batch, rows, columns = dot_indices(op, index)
            sides = (
                (op.lhs, op.lhs_contract.data, op.lhs_batch.data, rows),
                (op.rhs, op.rhs_contract.data, op.rhs_batch.data, columns),
            )
            use.operands = [
                read(x, _interleave(type_of(x).shape, use, contract, batch + free, batch_axes))
                for x, contract, batch_axes, free in sides
            ]
        case tensor.CounterOp():
            use.operands = []
        case _:
            use.operands = [read(operand, index) for operand in op.operands]
    return use.operands


def dot_indices(op: tensor.DotOp, index: Index) -> tuple[Index, Index, Index]:
    """A result's index in its three parts: batch, left and right."""
    batch = len(op.lhs_batch.data)
    right = type_of(op.lhs).rank - len(op.lhs_contract.data)
    return index[:batch], index[batch:right], index[right:]


def combined_extent(op: tensor.ReduceOp | tensor.DotOp) -> int:
    """How many elements go into one of the result."""
    axes = op.axes if isinstance(op, tensor.ReduceOp) else op.lhs_contract
    return math.prod(type_of(op.operands[0]).shape[axis] for axis in axes.data)


def _interleave(shape: Shape, use: Use, reduced: Shape, kept: Index, first: Shape = ()) -> Index:
    """An operand's index, from `use.reduced` and from `kept`, which starts with axes `first`."""
    assert use.reduced is not None
    inner = unflatten(use.group.resolve(use.reduced), tuple(shape[axis] for axis in reduced))
    axes = (*reduced, *first, *tensor.free_axes(len(shape), reduced, first))
    by_axis = dict(zip(axes, inner + kept, strict=True))
    return tuple(by_axis[axis] for axis in range(len(shape)))


def _within(i: Expr, size: int) -> tuple[Expr, ...]:
    return tuple(condition for condition in (i, size - 1 - i) if condition.low < 0)


def _through_view(op: tensor.ViewOp, index: Index, shape: Shape) -> Sequence[Expr]:
    match op:
        case tensor.BroadcastOp():
            return [index[a] if n > 1 else ZERO for a, n in zip(op.axes.data, shape, strict=True)]
        case tensor.ReshapeOp():
            return _reshaped(index, type_of(op.result).shape, shape)
        case tensor.TransposeOp():
            return [index[op.perm.data.index(axis)] for axis in range(len(shape))]
        case tensor.SliceOp():
            steps = zip(index, op.start.data, op.step.data, strict=True)
            return [i * step + start for i, start, step in steps]
        case tensor.ReverseOp():
            return [shape[a] - 1 - i if a in op.axes.data else i for a, i in enumerate(index)]
        case tensor.WindowsOp():
            return [
                index[axis] * op.strides.data[axis] + offset * op.dilations.data[axis]
                for axis, offset in enumerate(index[len(shape) :])
            ]
    assert isinstance(op, tensor.OpaqueOp)
    return index


@memoised
def _reshaped(index: Index, old: Shape, new: Shape) -> Index:
    """Regroups each run of axes by itself, so that an axis that is unchanged keeps its index."""
    result: list[Expr] = []
    start = 0
    for stop in range(1, len(old) + 1):
        size = math.prod(old[start:stop])
        ends = range(len(new), len(result), -1)
        end = next((e for e in ends if math.prod(new[len(result) : e]) == size), None)
        if end is not None:
            position = flatten(index[start:stop], old[start:stop])
            result += unflatten(position, new[len(result) : end])
            start = stop
    return (*result, *[ZERO] * (len(new) - len(result)))


def _through_padding(op: tensor.PadOp, index: Index, shape: Shape) -> tuple[Index, Index]:
    inner: list[Expr] = []
    guards: list[Expr] = []
    for i, size, low, between in zip(index, shape, op.low.data, op.interior.data, strict=True):
        shifted, period = i - low, between + 1
        inner.append(shifted // period)
        guards += _within(shifted, (size - 1) * period + 1)
        if between:
            guards.append(-(shifted % period))
    return tuple(inner), tuple(guards)
