"""How each op without regions applies to a batch. The batch is always the leading axis.

That costs nothing: the transposes that put it there are views, which fuse away.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, emit_all
from stepwell.dialects.op import Op
from stepwell.dialects.replay import copy
from stepwell.dialects.types import BOOL, Shape, type_of
from stepwell.passes import sparse
from stepwell.passes.sparse import Flags, present


class Batch(NamedTuple):
    """Some values, each of which either has the batch axis or is the same for all `size` items."""

    values: Sequence[Value]
    mapped: Flags
    size: int

    def part(self, start: int, stop: int | None = None) -> Batch:
        return Batch(self.values[start:stop], self.mapped[start:stop], self.size)

    def expanded(self, wanted: Flags | None = None) -> list[Value]:
        """The values, with the axis added where it is wanted: by default, everywhere."""
        wanted = [True] * len(self.values) if wanted is None else wanted
        return [
            tensor.broadcast(x, (self.size, *x.shape)) if wants and not has else x
            for x, has, wants in zip(self.values, self.mapped, wanted, strict=True)
        ]


BatchRule: TypeAlias = Callable[[Any, Batch], Sequence[Value]]
"""`rule(op, operands)`: the results, all mapped. At least one operand is."""


def _after(axes: Shape) -> Shape:
    return tuple(axis + 1 for axis in axes)


def _shape(op: Op, xs: Batch) -> Shape:
    return (xs.size, *type_of(op.results[0]).shape)


def _uniform(op: Op, xs: Batch) -> Sequence[Value]:
    """For ops whose operands line up, and whose parameters mention axes only by number."""
    params = op.params
    if "axis" in params:
        params["axis"] += 1
    if "axes" in params:
        params["axes"] = _after(params["axes"])
    return emit_all(type(op), xs.expanded(), **params)


def _broadcast(op: tensor.BroadcastOp, xs: Batch) -> Sequence[Value]:
    return [tensor.broadcast(xs.values[0], _shape(op, xs), (0, *_after(op.axes.data)))]


def _slice(op: tensor.SliceOp, xs: Batch) -> Sequence[Value]:
    bounds = (0, *op.start.data), (xs.size, *op.stop.data), (1, *op.step.data)
    return [tensor.slice_(xs.values[0], *bounds)]


def _windows(op: tensor.WindowsOp, xs: Batch) -> Sequence[Value]:
    lists = {name: (1, *values) for name, values in op.params.items()}
    return [tensor.reshape(tensor.windows(xs.values[0], **lists), _shape(op, xs))]


def _pad(op: tensor.PadOp, xs: Batch) -> Sequence[Value]:
    x, fill = xs.expanded([True, False])
    amounts = {name: (0, *values) for name, values in op.params.items()}
    if not xs.mapped[1]:
        return [tensor.pad(x, fill, **amounts)]
    inside = tensor.pad(tensor.full(x.shape, True, BOOL), False, **amounts)
    fills = tensor.broadcast(fill, inside.shape, [0])
    return [alu.select(inside, tensor.pad(x, 0, **amounts), fills)]


def _own_item(starts: Batch, axes: Shape) -> tuple[list[Value], Shape]:
    """Starts and their axes that also pick, from a mapped operand, the item that they belong to."""
    expanded = starts.expanded()
    return [tensor.iota(expanded[0].shape, 0), *expanded], (0, *_after(axes))


def _gather(op: tensor.GatherOp, xs: Batch) -> Sequence[Value]:
    x, starts, axes, sizes = xs.values[0], xs.part(1), op.axes.data, op.sizes.data
    if not xs.mapped[0]:
        return copy(op, [x, *starts.expanded()])
    promised = op.promised.data
    if any(starts.mapped):
        windows = tensor.gather(x, *_own_item(starts, axes), (1, *sizes), promised=promised)
        return [tensor.reshape(windows, _shape(op, xs))]
    windows = tensor.gather(x, starts.values, _after(axes), (xs.size, *sizes), promised=promised)
    return [tensor.move_axis(windows, starts.values[0].rank, 0)]


def _scatter(op: tensor.ScatterOp, xs: Batch) -> Sequence[Value]:
    (x, updates), starts, axes = xs.part(0, 2).expanded(), xs.part(2), op.axes.data
    rank = updates.rank - x.rank
    if any(starts.mapped):
        indices, axes = _own_item(starts, axes)
        shape = (*updates.shape[: rank + 1], 1, *updates.shape[rank + 1 :])
        updates = tensor.reshape(updates, shape)
    else:
        indices, axes = list(starts.values), _after(axes)
        updates = tensor.move_axis(updates, 0, rank)
    return [tensor.scatter(x, updates, indices, axes, op.kind.data, unique=op.unique.data)]


def _dot(op: tensor.DotOp, xs: Batch) -> Sequence[Value]:
    """If only one side is mapped, the batch is more rows or columns of one product."""
    params, both = op.params, all(xs.mapped)
    for side, mapped in zip(("lhs", "rhs"), xs.mapped, strict=True):
        if mapped:
            params[f"{side}_batch"] = (0,) * both + _after(params[f"{side}_batch"])
            params[f"{side}_contract"] = _after(params[f"{side}_contract"])
    (product,) = emit_all(tensor.DotOp, xs.values, **params)
    if xs.mapped[0]:
        return [product if both else tensor.move_axis(product, len(op.lhs_batch.data), 0)]
    return [tensor.move_axis(product, xs.values[0].rank - len(op.lhs_contract.data), 0)]


def _merge(x: Value, axis: int) -> Value:
    """Makes the batch the major part of what is `axis` in each item."""
    size, *shape = x.shape
    shape[axis] *= size
    return tensor.reshape(tensor.move_axis(x, 0, axis), shape)


def _conv(op: tensor.ConvOp, xs: Batch) -> Sequence[Value]:
    """The batch is more groups, more images or more output features."""
    x, filters = xs.values
    if all(xs.mapped):
        x, filters, axis = _merge(x, 1), _merge(filters, 0), 1
    elif xs.mapped[0]:
        x, axis = _merge(x, 0), 0
    else:
        filters, axis = _merge(filters, 1), 2
    shape = list(type_of(op.result).shape)
    shape.insert(axis, xs.size)
    return [tensor.move_axis(tensor.reshape(copy(op, [x, filters])[0], shape), axis, 0)]


def _callback(op: tensor.CallbackOp, xs: Batch) -> Sequence[Value]:
    """The host function is called once for each item, in order."""
    count = len(xs.values)
    results = sparse.scan(
        sparse.without(xs.values, xs.mapped),
        [],
        sparse.only(xs.values, xs.mapped),
        lambda *values: copy(op, sparse.merged(values[:count], values[count:])),
        length=xs.size,
        reverse=False,
    )
    return present(results)


RULES: dict[type[Any], BatchRule] = {
    **{row.op_type: _uniform for row in alu.ROWS.values()},
    tensor.StopGradientOp: _uniform,
    tensor.OpaqueOp: _uniform,
    tensor.ReverseOp: _uniform,
    tensor.ConcatenateOp: _uniform,
    tensor.ReduceOp: _uniform,
    tensor.CumulativeOp: _uniform,
    tensor.SortOp: _uniform,
    tensor.BroadcastOp: _broadcast,
    tensor.ReshapeOp: lambda op, xs: [tensor.reshape(xs.values[0], _shape(op, xs))],
    tensor.TransposeOp: lambda op, xs: [tensor.transpose(xs.values[0], (0, *_after(op.perm.data)))],
    tensor.SliceOp: _slice,
    tensor.WindowsOp: _windows,
    tensor.PadOp: _pad,
    tensor.GatherOp: _gather,
    tensor.ScatterOp: _scatter,
    tensor.DotOp: _dot,
    tensor.ConvOp: _conv,
    tensor.CallbackOp: _callback,
}
