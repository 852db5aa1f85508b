"""The meaning of the `tensor` dialect, in NumPy. Sums and products are in double precision."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation, Region, SSAValue

from stepwell.backends.device import CALLBACKS
from stepwell.dialects import alu, tensor
from stepwell.dialects.op import Op, yielded
from stepwell.dialects.types import C128, F64, I8, I16, U8, DType, Shape, category, type_of

Array: TypeAlias = NDArray[Any]
Runner: TypeAlias = Callable[[Region, Sequence[Array]], list[Array]]


@dataclass(frozen=True)
class Body:
    """An op's region as a function of arrays."""

    region: Region
    run: Runner

    def __call__(self, *arguments: Array) -> list[Array]:
        return self.run(self.region, arguments)


def run(region: Region, arguments: Sequence[Array]) -> list[Array]:
    """What a function's body, or an op's region, yields."""
    values: dict[SSAValue, Array] = dict(zip(region.block.args, arguments, strict=True))
    for op in list(region.block.ops)[:-1]:
        results = evaluate(op, [values[operand] for operand in op.operands])
        values.update(zip(op.results, results, strict=True))
    return [values[result] for result in yielded(region)]


def evaluate(op: Operation, operands: Sequence[Array], run: Runner = run) -> list[Array]:
    """An op's results. `run` interprets its regions, which may hold ops of other dialects."""
    assert isinstance(op, Op), f"{op.name} has no meaning on tensors"
    types = [type_of(result) for result in op.results]
    with np.errstate(all="ignore"):
        if isinstance(op, alu.AluOp):
            return [op.ROW.evaluate(*operands, dtype=types[0].dtype)]
        if isinstance(op, alu.ConstantOp):
            return [np.full(types[0].shape, op.number, types[0].dtype)]
        if isinstance(op, tensor.CompositeOp):
            return run(op.decomposition(), operands)
        bodies = [Body(region, run) for region in op.regions]
        results = MEANINGS[type(op)](*bodies, *operands, **op.params)
        results = results if isinstance(results, list) else [results]
        return [
            np.asarray(x).astype(t.dtype, copy=False) for x, t in zip(results, types, strict=True)
        ]


def widened(x: Array) -> Array:
    return x.astype({"f": F64, "c": C128}.get(category(x.dtype), x.dtype))


def reduce(x: Array, kind: str, axes: Shape) -> Array:
    """Pairwise, with the combiner's own meaning."""
    kept = [x.shape[axis] for axis in tensor.free_axes(x.ndim, axes)]
    count = int(np.prod([x.shape[axis] for axis in axes]))
    rows = np.moveaxis(widened(x), axes, range(len(axes))).reshape(count, *kept)
    neutral = np.full((1, *kept), alu.identity(kind, x.dtype)).astype(rows.dtype)
    while len(rows) != 1:
        if len(rows) % 2 or not len(rows):
            rows = np.concatenate([rows, neutral])
        else:
            rows = alu.COMBINERS[kind].evaluate(rows[::2], rows[1::2], dtype=rows.dtype)
    return rows.reshape(kept)


def _cumulative(x: Array, kind: str, axis: int, reverse: bool) -> Array:
    rows = np.moveaxis(widened(x), axis, 0)[:: -1 if reverse else 1].copy()
    distance = 1
    while distance < len(rows):
        earlier, later = rows[:-distance], rows[distance:]
        rows[distance:] = alu.COMBINERS[kind].evaluate(earlier, later, dtype=rows.dtype)
        distance *= 2
    return np.moveaxis(rows[:: -1 if reverse else 1], 0, axis)


def _sort(*xs: Array, axis: int, keys: int) -> list[Array]:
    order = np.lexsort([widened(key) for key in reversed(xs[:keys])], axis=axis)
    return [np.take_along_axis(x, order, axis) for x in xs]


def _broadcast(x: Array, axes: Shape, shape: Shape) -> Array:
    return np.broadcast_to(np.expand_dims(x, tensor.free_axes(len(shape), axes)), shape)


def _pad(x: Array, fill: Array, low: Shape, high: Shape, interior: Shape) -> Array:
    for axis, (before, after, between) in enumerate(zip(low, high, interior, strict=True)):
        rows = np.moveaxis(x, axis, 0)
        places = before + np.arange(len(rows)) * (between + 1)
        size = before + len(rows) + max(len(rows) - 1, 0) * between + after
        padded = np.full((size, *rows.shape[1:]), fill, x.dtype)
        inside = (places >= 0) & (places < size)
        padded[places[inside]] = rows[inside]
        x = np.moveaxis(padded, 0, axis)
    return x


def _windows(x: Array, sizes: Shape, strides: Shape, dilations: Shape) -> Array:
    lists = zip(x.shape, sizes, strides, dilations, strict=True)
    positions = [len(range(0, n - (size - 1) * d, stride)) for n, size, stride, d in lists]
    grid = np.indices((*positions, *sizes), sparse=True)
    index = [grid[a] * strides[a] + grid[x.ndim + a] * dilations[a] for a in range(x.ndim)]
    return np.asarray(x[tuple(index)])


def _window_index(starts: Sequence[Array], axes: Shape, sizes: Shape) -> tuple[Array, ...]:
    """For each axis, the coordinate of every element of every window."""
    shape = starts[0].shape + sizes
    index: list[Array] = list(np.indices(shape, sparse=True)[starts[0].ndim :])
    for start, axis in zip(starts, axes, strict=True):
        index[axis] = index[axis] + start.reshape(start.shape + (1,) * len(sizes))
    return tuple(np.broadcast_to(coordinate, shape) for coordinate in index)


def _gather(x: Array, *starts: Array, axes: Shape, sizes: Shape, promised: bool) -> Array:
    clamped = [np.clip(s, 0, x.shape[a] - sizes[a]) for s, a in zip(starts, axes, strict=True)]
    return x[_window_index(clamped, axes, sizes)]


def combine_at(target: Array, places: Array, updates: Array, kind: str) -> None:
    """Applies flat updates to a flat array, in order, in rounds that have no collisions."""
    if kind in ("set", "add"):
        (np.put if kind == "set" else np.add.at)(target, places, updates)
        return
    while len(places):
        distinct, first = np.unique(places, return_index=True)
        row = alu.COMBINERS[kind]
        target[distinct] = row.evaluate(target[distinct], updates[first], dtype=target.dtype)
        places, updates = np.delete(places, first), np.delete(updates, first)


def _scatter(
    x: Array, updates: Array, *starts: Array, axes: Shape, kind: str, unique: bool
) -> Array:
    sizes = updates.shape[updates.ndim - x.ndim :]
    fits = [(s >= 0) & (s <= x.shape[a] - sizes[a]) for s, a in zip(starts, axes, strict=True)]
    inside = np.logical_and.reduce(fits)
    index = _window_index([start[inside] for start in starts], axes, sizes)
    result = x.flatten() if kind == "set" else widened(x).flatten()
    if updates.size:
        places = np.ravel_multi_index(index, x.shape).ravel()
        combine_at(result, places, updates[inside].ravel().astype(result.dtype), kind)
    return result.reshape(x.shape)


def _dot(lhs: Array, rhs: Array, *, dtype: DType, precision: str, **axes: Shape) -> Array:
    def matrices(x: Array, *groups: Shape) -> Array:
        sizes = [int(np.prod([x.shape[axis] for axis in group])) for group in groups]
        wide = widened(x if category(dtype) in "fc" else x.astype(dtype))
        return wide.transpose(sum(groups, ())).reshape(sizes)

    rows = tensor.free_axes(lhs.ndim, axes["lhs_batch"], axes["lhs_contract"])
    columns = tensor.free_axes(rhs.ndim, axes["rhs_batch"], axes["rhs_contract"])
    left = matrices(lhs, axes["lhs_batch"], rows, axes["lhs_contract"])
    right = matrices(rhs, axes["rhs_batch"], axes["rhs_contract"], columns)
    shape = [lhs.shape[axis] for axis in axes["lhs_batch"] + rows] + [rhs.shape[a] for a in columns]
    return np.reshape(sum(x @ y for x, y in factors(left, right, precision)), shape)


def factors(lhs: Array, rhs: Array, precision: str) -> list[tuple[Array, Array]]:
    """What a contraction multiplies: its operands, or else the matching parts of their words."""
    if precision not in tensor.PACKED:
        return [(lhs, rhs)]
    left, right = (I16, I16) if precision == tensor.PAIRS else (U8, I8)

    def parts(x: Array, part: DType) -> list[Array]:
        return [(x >> bit).astype(part).astype(x.dtype) for bit in range(0, 32, 8 * part.itemsize)]

    return list(zip(parts(lhs, left), parts(rhs, right), strict=True))


def _conv(x: Array, filters: Array, *, dtype: DType, precision: str, **lists: Shape) -> Array:
    space = x.ndim - 3
    interior = tuple(dilation - 1 for dilation in lists["input_dilations"])
    amounts = [(0, 0, 0, *amount) for amount in (lists["low"], lists["high"], interior)]
    steps = [(1, 1, 1, *step) for step in (filters.shape[3:], lists["strides"], lists["dilations"])]
    patches = _windows(_pad(x, np.zeros((), x.dtype), *amounts), *steps)
    product = _dot(
        filters,
        patches.squeeze(tuple(range(x.ndim, x.ndim + 3))),
        dtype=dtype,
        precision=precision,
        lhs_batch=(0,),
        rhs_batch=(1,),
        lhs_contract=tuple(range(2, 3 + space)),
        rhs_contract=(2, *range(x.ndim, x.ndim + space)),
    )
    return np.moveaxis(product, 2, 0)


def _scan(
    body: Body, *xs: Array, length: int, consts: int, carries: int, reverse: bool
) -> list[Array]:
    state, sequences = list(xs[consts : consts + carries]), xs[consts + carries :]
    items = [type_of(item) for item in yielded(body.region)[carries:]]
    stacks = [np.empty((length, *item.shape), item.dtype) for item in items]
    for step in range(length)[:: -1 if reverse else 1]:
        results = body(*xs[:consts], *state, *(sequence[step, ...] for sequence in sequences))
        state = results[:carries]
        for stack, item in zip(stacks, results[carries:], strict=True):
            stack[step] = item
    return state + stacks


def _while(condition: Body, body: Body, *xs: Array, consts: int) -> list[Array]:
    state = list(xs[consts:])
    while condition(*xs[:consts], *state)[0]:
        state = body(*xs[:consts], *state)
    return state


def _for(body: Body, *xs: Array, count: int, consts: int) -> list[Array]:
    state = list(xs[consts:])
    for step in range(count):
        state = body(np.array(step, np.int32), *xs[:consts], *state)
    return state


def _first_region(body: Body, *parts: Any, **params: Any) -> list[Array]:
    return body(*[part for part in parts if not isinstance(part, Body)])


def _cond(*parts: Any) -> list[Array]:
    branches = [part for part in parts if isinstance(part, Body)]
    index, *xs = parts[len(branches) :]
    return branches[int(np.clip(index, 0, len(branches) - 1))](*xs)


MEANINGS: dict[type[Op], Callable[..., Any]] = {
    tensor.DenseOp: lambda data, type: np.frombuffer(data, type.dtype).reshape(type.shape),
    tensor.EmptyOp: lambda type: np.zeros(type.shape, type.dtype),
    tensor.IotaOp: lambda axis, type: _broadcast(np.arange(type.shape[axis]), (axis,), type.shape),
    tensor.BroadcastOp: _broadcast,
    tensor.ReshapeOp: lambda x, shape: x.reshape(shape),
    tensor.TransposeOp: lambda x, perm: x.transpose(perm),
    tensor.SliceOp: lambda x, start, stop, step: x[tuple(map(slice, start, stop, step))],
    tensor.ReverseOp: lambda x, axes: np.flip(x, axes),
    tensor.WindowsOp: _windows,
    tensor.PadOp: _pad,
    tensor.ConcatenateOp: lambda *parts, axis: np.concatenate(parts, axis),
    tensor.GatherOp: _gather,
    tensor.ScatterOp: _scatter,
    tensor.ReduceOp: reduce,
    tensor.CumulativeOp: _cumulative,
    tensor.SortOp: _sort,
    tensor.DotOp: _dot,
    tensor.ConvOp: _conv,
    tensor.ScanOp: _scan,
    tensor.WhileOp: _while,
    tensor.ForOp: _for,
    tensor.CounterOp: lambda step: step,
    tensor.CondOp: _cond,
    tensor.CallbackOp: lambda *xs, callee, types: list(CALLBACKS[callee].function(*xs)),
    tensor.StopGradientOp: lambda x: x,
    tensor.OpaqueOp: lambda x, stored: x,
    tensor.CheckpointOp: _first_region,
    tensor.CustomJvpOp: _first_region,
    tensor.CustomVjpOp: _first_region,
}
"""Each takes the op's regions, then its operands, then its parameters by name."""
