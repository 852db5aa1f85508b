"""The tangent of each op that has one result and no regions. A gap is a tangent of zero.

Every rule is linear in the tangents, and uses only ops that have a transpose.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.op import Op
from stepwell.dialects.replay import copy
from stepwell.dialects.types import Shape
from stepwell.passes.autodiff.errors import DerivativeError
from stepwell.passes.autodiff.prefix import associative_scan
from stepwell.passes.sparse import Sparse, present, types_of, zero_filled

TangentRule: TypeAlias = Callable[[Any, Value, Sequence[Value], Sparse], Value | None]
"""`rule(op, y, xs, ts)`: the tangent of the result `y`, given the operands' and some tangents."""


def _total(terms: Sparse) -> Value | None:
    return reduce(alu.add, present(terms)) if any(terms) else None


def _all_tangents(xs: Sequence[Value], ts: Sparse) -> list[Value]:
    return present(zero_filled(ts, types_of(xs)))


def _elementwise(op: alu.AluOp, y: Value, xs: Sequence[Value], ts: Sparse) -> Value | None:
    if op.ROW in (alu.sub, alu.select) and all(ts[-2:]):
        return op.ROW(*xs[:-2], *present(ts[-2:]))
    partials = zip(op.ROW.partials, ts, strict=True)
    return _total([partial(t, y, *xs) for partial, t in partials if partial and t])


def _linear(op: Op, y: Value, xs: Sequence[Value], ts: Sparse) -> Value:
    """The op applies to tangents as it does to operands. Indices stay."""
    operands = [
        t or (alu.constant(0, x.type) if tensor.has_tangent(x.type) else x)
        for x, t in zip(xs, ts, strict=True)
    ]
    return copy(op, operands)[0]


def _product(op: Op, y: Value, xs: Sequence[Value], ts: Sparse) -> Value | None:
    (a, b), (da, db) = xs, ts
    return _total([da and copy(op, [da, b])[0], db and copy(op, [a, db])[0]])


def _reduce(op: tensor.ReduceOp, y: Value, xs: Sequence[Value], ts: Sparse) -> Value | None:
    (x,), (t,), axes = xs, present(ts), op.axes.data
    if op.kind.data == "add":
        return tensor.reduce(t, "add", axes)
    if not x.type.size:
        return None
    kept = tensor.free_axes(x.rank, axes)
    if op.kind.data == "mul":
        shape = (*y.shape, x.type.size // y.type.size)
        rows, t = (tensor.reshape(tensor.transpose(v, kept + axes), shape) for v in (x, t))
        return tensor.reduce(t * _product_of_others(rows), "add", [y.rank])
    won = alu.eq(x, tensor.broadcast(y, x.shape, kept))
    if _is_windows(x):
        return tensor.reduce(alu.select(_first(won, axes), t, 0), "add", axes)
    share = alu.convert(won, dtype=x.dtype)
    return tensor.reduce(t * share, "add", axes) / tensor.reduce(share, "add", axes)


def _product_of_others(rows: Value) -> Value:
    """Everything before times everything after. Dividing the whole product would fail at zeros."""
    last = rows.rank - 1
    before = tensor.cumulative(tensor.pad_axis(rows, 1, last, 1, -1), "mul", last)
    after = tensor.cumulative(tensor.pad_axis(rows, 1, last, -1, 1), "mul", last, reverse=True)
    return before * after


def _is_windows(x: Value) -> bool:
    """Pooling gives a tie to the window's first element, where other reductions share it."""
    while isinstance(x.op, tensor.ReshapeOp):
        (x,) = x.operands
    return isinstance(x.op, tensor.WindowsOp)


def _first(mask: Value, axes: Shape) -> Value:
    """`mask`, with only the first of its true elements along `axes` left true."""
    place = positions(mask.shape, axes)
    first = tensor.reduce(alu.select(mask, place, mask.type.size), "min", axes)
    return alu.eq(place, tensor.broadcast(first, mask.shape, tensor.free_axes(mask.rank, axes)))


def positions(shape: Shape, axes: Sequence[int]) -> Value:
    """Each element's row-major position among those that differ from it only along `axes`."""
    sizes = [shape[axis] for axis in axes]
    return tensor.broadcast(tensor.reshape(tensor.iota([math.prod(sizes)], 0), sizes), shape, axes)


def _cumulative(op: tensor.CumulativeOp, y: Value, xs: Sequence[Value], ts: Sparse) -> Value:
    if op.kind.data == "add":
        return _linear(op, y, xs, ts)
    row = alu.COMBINERS[op.kind.data]

    def combine(first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
        (a, da), (b, db) = first, second
        result = row(a, b)
        by_a, by_b = present(row.partials)
        return [result, by_a(da, result, a, b) + by_b(db, result, a, b)]

    return associative_scan(combine, [*xs, *present(ts)], op.axis.data, reverse=op.reverse.data)[1]


def _scatter(op: tensor.ScatterOp, y: Value, xs: Sequence[Value], ts: Sparse) -> Value | None:
    (x, updates, *starts), (dx, du), axes = xs, ts[:2], op.axes.data

    def added(base: Value, windows: Value) -> Value:
        return tensor.scatter(base, windows, starts, axes, "add", unique=op.unique.data)

    if op.kind.data == "add" and not du:
        return dx
    if op.kind.data in ("add", "set"):
        return _linear(op, y, xs, ts)
    if op.kind.data == "mul":
        if du and not op.unique.data:
            message = "a multiplying scatter has a derivative by its updates only if they are"
            raise DerivativeError(op, f"{message} at unique indices; pass unique_indices=True")
        by_x = dx and copy(op, [dx, updates, *starts])[0]
        return _total([by_x, du and x * added(alu.constant(0, x.type), du)])
    # Whatever ties for a maximum or a minimum has an equal share.
    results = tensor.gather(y, starts, axes, updates.shape[starts[0].rank :])
    won = alu.eq(x, y), alu.eq(updates, results)
    winning = [alu.select(w, t, 0) for w, t in zip(won, _all_tangents(xs[:2], ts[:2]), strict=True)]
    return added(*winning) / alu.max_(added(*(alu.convert(w, dtype=x.dtype) for w in won)), 1)


TANGENTS: dict[type[Op], TangentRule] = {
    **{row.op_type: _elementwise for row in alu.ROWS.values()},
    tensor.BroadcastOp: _linear,
    tensor.ReshapeOp: _linear,
    tensor.TransposeOp: _linear,
    tensor.SliceOp: _linear,
    tensor.ReverseOp: _linear,
    tensor.WindowsOp: _linear,
    tensor.PadOp: _linear,
    tensor.ConcatenateOp: _linear,
    tensor.GatherOp: _linear,
    tensor.ScatterOp: _scatter,
    tensor.ReduceOp: _reduce,
    tensor.CumulativeOp: _cumulative,
    tensor.DotOp: _product,
    tensor.ConvOp: _product,
    tensor.OpaqueOp: lambda op, y, xs, ts: ts[0],
    tensor.StopGradientOp: lambda op, y, xs, ts: None,
}
