"""Each op without regions, on operands of which some are pairs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.op import Op, require
from stepwell.dialects.types import BOOL, U32, DType, Shape, real_dtype, type_of
from stepwell.passes.legalise import complexes, integers
from stepwell.passes.legalise.complexes import Complex
from stepwell.passes.legalise.integers import Words
from stepwell.passes.legalise.pairs import Pair
from stepwell.passes.simplify.contractions import factors

Legal: TypeAlias = Value | Pair
Split: TypeAlias = frozenset[DType]
"""The element types that become pairs."""


def half_dtype(dtype: DType) -> DType:
    return real_dtype(dtype) if dtype.kind == "c" else U32


def pair(dtype: DType, first: Value, second: Value) -> Pair:
    return (Complex if dtype.kind == "c" else Words)(first, second)


def legalise(op: Op, xs: Sequence[Any], split: Split) -> Legal:
    """The result of `op`, which takes or returns a pair."""
    type, params = type_of(op.results[0]), op.params
    source = type_of(op.operands[-1]).dtype if op.operands else type.dtype
    match op:
        case alu.AluOp():
            return _row(op.ROW, xs, source, type.dtype, split)
        case alu.ConstantOp():
            numbers = np.array([op.number]).view(half_dtype(type.dtype))
            return pair(type.dtype, *(tensor.full(type.shape, n, numbers.dtype) for n in numbers))
        case tensor.DenseOp():
            table = op.array.reshape(-1).view(half_dtype(type.dtype)).reshape(*type.shape, 2)
            return pair(type.dtype, tensor.dense(table[..., 0]), tensor.dense(table[..., 1]))
        case tensor.EmptyOp():
            return pair(type.dtype, *[tensor.empty(type.shape, half_dtype(type.dtype))] * 2)
        case tensor.IotaOp():
            return Words(
                tensor.iota(type.shape, op.axis.data, U32), tensor.full(type.shape, 0, U32)
            )
        case tensor.ReduceOp():
            return _reduce(xs[0], source, **params)
        case tensor.DotOp():
            return _dot(xs, source, **params)
        case tensor.ScatterOp() if not _is_halfwise(op.kind.data, type.dtype):
            return _scatter(type.dtype, *xs, **params)
    moves = tensor.ViewOp | tensor.PadOp | tensor.ConcatenateOp | tensor.GatherOp | tensor.ScatterOp
    require(isinstance(op, moves), "{} must be decomposed before types are legalised", op.name)
    return _halfwise(lambda *halves: emit(op.__class__, *halves, **params), xs)


def _halfwise(function: Callable[..., Value], xs: Sequence[Any]) -> Pair:
    """Applies `function` to the first halves and to the second. Both get the other operands."""
    halves = zip(*[x if isinstance(x, Pair) else (x, x) for x in xs], strict=True)
    result: Pair = type(xs[0])(*(function(*operands) for operands in halves))
    return result


def _is_halfwise(kind: str, dtype: DType) -> bool:
    return kind in ("set", "and", "or", "xor") or (kind == "add" and dtype.kind == "c")


def _row(row: alu.Row, xs: Sequence[Any], source: DType, dtype: DType, split: Split) -> Legal:
    if row is alu.convert:
        return _convert(xs[0], source, dtype, split)
    if row is alu.complex_:
        return Complex(*(alu.convert(x, dtype=real_dtype(dtype)) for x in xs))
    if row is alu.bitcast:
        require({source, dtype} <= split, "cannot reinterpret {} as {} in words", source, dtype)
        return Words(*xs[0])
    if row is alu.select:
        chosen: Pair = xs[1].where(xs[0], xs[2])
        return chosen
    if row in (alu.eq, alu.ne):
        equal: Value = xs[0].equals(xs[1])
        return equal if row is alu.eq else ~equal
    result: Legal = _arithmetic(row, xs, source)
    return result


def _arithmetic(row: alu.Row, xs: Sequence[Any], dtype: DType) -> Any:
    if dtype.kind == "c":
        return complexes.ROWS[row](*xs)
    return integers.ROWS[row](*xs, dtype.kind == "i")


def _convert(x: Legal, source: DType, dtype: DType, split: Split) -> Legal:
    if isinstance(x, Complex):
        if dtype.kind == "c":
            return x.map(lambda part: alu.convert(part, dtype=real_dtype(dtype)))
        if dtype == BOOL:
            return ~x.equals(x.like(0, 0))
        return _convert(x.first, real_dtype(source), dtype, split)
    if dtype.kind == "c":
        real = _convert(x, source, real_dtype(dtype), split)
        assert isinstance(real, Value)
        return Complex(real, alu.constant_like(0, real))
    if isinstance(x, Words):
        return x if dtype in split else integers.to_number(x, source.kind == "i", dtype)
    assert isinstance(x, Value)
    if dtype in split:
        return integers.from_number(x, dtype.kind == "i")
    return alu.convert(x, dtype=dtype)


def _reduce(x: Pair, dtype: DType, *, kind: str, axes: Shape) -> Pair:
    if _is_halfwise(kind, dtype):
        return x.map(lambda half: tensor.reduce(half, kind, axes))
    if kind == "mul":
        return _product(x, dtype, axes)
    assert isinstance(x, Words)
    if kind == "add":
        return integers.total(x, axes)
    return integers.extreme(x, dtype.kind == "i", kind, axes)


def _product(x: Pair, dtype: DType, axes: Shape) -> Pair:
    """Multiplies one half of the factors by the other until one is left."""
    kept = tensor.free_axes(x.first.rank, axes)
    shape = [x.first.shape[axis] for axis in kept]
    count = math.prod(x.first.shape[axis] for axis in axes)
    x = x.map(lambda half: tensor.reshape(tensor.transpose(half, axes + kept), (count, *shape)))

    def rows(x: Pair, start: int, stop: int) -> Pair:
        return x.map(lambda half: tensor.slice_axis(half, 0, start, stop))

    unpaired = []
    while count > 1:
        if count % 2:
            unpaired.append(rows(x, count - 1, count))
        count //= 2
        x = _arithmetic(alu.mul, [rows(x, 0, count), rows(x, count, 2 * count)], dtype)
    for factor in unpaired:
        x = _arithmetic(alu.mul, [x, factor], dtype)
    return x.map(lambda half: tensor.reshape(half, shape))


def _dot(xs: Sequence[Any], source: DType, *, dtype: DType, precision: str, **axes: Shape) -> Pair:
    if dtype.kind == "c":
        (a, b), (c, d) = xs

        def dot(x: Value, y: Value) -> Value:
            return emit(tensor.DotOp, x, y, dtype=real_dtype(dtype), precision=precision, **axes)

        return Complex(dot(a, c) - dot(b, d), dot(a, d) + dot(b, c))
    require(source == dtype, "a dot of {} into {} must be decomposed first", source, dtype)
    lows, highs = (factors(x, y, lambda z: z, **axes) for x, y in zip(*xs, strict=True))
    terms = Words(lows[0], highs[0]) * Words(lows[1], highs[1])
    rank = terms.first.rank
    return integers.total(terms, tuple(range(rank - len(axes["lhs_contract"]), rank)))


def _scatter(
    dtype: DType, x: Pair, updates: Pair, *starts: Value, axes: Shape, kind: str, unique: bool
) -> Pair:
    """A combiner that mixes the halves reads the old windows, and sets the new."""
    require(unique, "a colliding `{}` scatter of {} must be decomposed first", kind, dtype)
    sizes = updates.first.shape[starts[0].rank :]
    old = x.map(lambda half: tensor.gather(half, starts, axes, sizes))
    new = _arithmetic(alu.COMBINERS[kind], [old, updates], dtype)
    return x.map(lambda half, part: tensor.scatter(half, part, starts, axes, unique=True), new)
