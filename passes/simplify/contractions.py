"""Reductions and dots absorb the views around them, or turn out to have nothing to combine."""

from __future__ import annotations

import math
from typing import Any

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.types import BF16, F16, F32, F64, DType, Shape, category
from stepwell.passes.simplify.rules import Again
from stepwell.passes.simplify.views import core, is_repeated, spread, varying_axes

IDEMPOTENT = ("max", "min", "and", "or")


def reduce_single(again: Again, x: Value, *, kind: str, axes: Shape) -> Value | None:
    """reduce(x) -> reshape(x), when there is one element to combine."""
    if any(x.shape[axis] != 1 for axis in axes):
        return None
    return again(tensor.reshape(x, [x.shape[axis] for axis in tensor.free_axes(x.rank, axes)]))


def reduce_repeats(again: Again, x: Value, *, kind: str, axes: Shape) -> Value | None:
    """reduce(broadcast(x)) -> broadcast(reduce(x)), times the number of copies for a sum.

    That product is the sum of the copies rounded once, provided that their number is exact.
    """
    if not is_repeated(x):
        return None
    varying, kept = varying_axes(x), tensor.free_axes(x.rank, axes)
    copies = math.prod(x.shape[axis] for axis in axes if axis not in varying)
    countable = category(x.dtype) in "iu" or (x.dtype in (F32, F64) and copies <= 2**24)
    if copies > 1 and kind not in IDEMPOTENT and not (kind == "add" and countable):
        return None
    inner = [i for i, axis in enumerate(varying) if axis in axes]
    result = again(tensor.reduce(core(again, x, varying), kind, inner))
    if kind == "add" and copies > 1:
        result = again(result * copies)
    shape = [x.shape[axis] for axis in kept]
    return spread(again, result, shape, [i for i, axis in enumerate(kept) if axis in varying])


def dot_of_transpose(again: Again, lhs: Value, rhs: Value, **params: Any) -> Value | None:
    """dot(transpose(x), y) -> dot(x, y), when the free axes of `x` stay in order."""
    operands = {"lhs": lhs, "rhs": rhs}
    for side, x in operands.items():
        if not isinstance(x.op, tensor.TransposeOp):
            continue
        perm, names = x.op.perm.data, (f"{side}_batch", f"{side}_contract")
        free = [perm[axis] for axis in tensor.free_axes(x.rank, *[params[n] for n in names])]
        if free == sorted(free):
            renamed = {name: tuple(perm[axis] for axis in params[name]) for name in names}
            operands[side] = x.operands[0]
            return again(emit(tensor.DotOp, *operands.values(), **params | renamed))
    return None


def dot_of_widened(again: Again, lhs: Value, rhs: Value, **params: Any) -> Value | None:
    """dot(widen(x), widen(y)) -> dot(x, y), when the result has the 16-bit type of `x` and `y`.

    Both sum exact products in f32, but only the second may use tensor cores. Gradients make these.
    """
    dtype = params["dtype"]
    if dtype not in (BF16, F16) or lhs.dtype != F32 or params["precision"] != "highest":
        return None

    def narrowed(x: Value) -> Value | None:
        if isinstance(x.op, tensor.ViewOp):
            inner = narrowed(x.operands[0])
            return inner and emit(type(x.op), inner, **x.op.params)
        return x.operands[0] if alu.is_op(x, alu.convert) and x.operands[0].dtype == dtype else None

    x, y = narrowed(lhs), narrowed(rhs)
    return again(emit(tensor.DotOp, x, y, **params)) if x and y else None


def transpose_of_dot(x: Value, perm: Shape) -> Value | None:
    """transpose(dot(x, y)) -> dot(y, x). Worthwhile only if nothing else needs the first dot."""
    if not isinstance(op := x.op, tensor.DotOp) or op.precision.data == tensor.QUADS:
        return None
    (lhs, rhs), batch = x.operands, len(op.lhs_batch.data)
    split = lhs.rank - len(op.lhs_contract.data)
    if perm != (*range(batch), *range(split, x.rank), *range(batch, split)):
        return None
    return tensor.dot_general(
        rhs,
        lhs,
        (op.rhs_contract.data, op.lhs_contract.data),
        (op.rhs_batch.data, op.lhs_batch.data),
        precision=op.precision.data,
        dtype=x.dtype,
    )


def factors(lhs: Value, rhs: Value, again: Again = lambda x: x, **axes: Shape) -> list[Value]:
    """A dot's operands, both broadcast to its result's axes followed by the contracted ones."""
    sides = [(lhs, axes["lhs_batch"], axes["lhs_contract"])]
    sides += [(rhs, axes["rhs_batch"], axes["rhs_contract"])]
    left, right = (tensor.free_axes(x.rank, batch, contract) for x, batch, contract in sides)
    shape = [lhs.shape[axis] for axis in axes["lhs_batch"] + left]
    shape += [rhs.shape[axis] for axis in right + axes["rhs_contract"]]
    first, middle = len(axes["lhs_batch"]), len(axes["lhs_batch"]) + len(left)
    absent = (range(middle, middle + len(right)), range(first, middle))
    results = []
    for (x, batch, contract), free, others in zip(sides, (left, right), absent, strict=True):
        ordered = again(tensor.transpose(x, batch + free + contract))
        results.append(spread(again, ordered, shape, tensor.free_axes(len(shape), others)))
    return results


def outer_product(
    again: Again, lhs: Value, rhs: Value, *, dtype: DType, precision: str, **axes: Shape
) -> Value | None:
    """dot(x, y) -> broadcast(x) * broadcast(y), when each sum has one term."""
    contracted = axes["lhs_contract"]
    if any(lhs.shape[axis] != 1 for axis in contracted) or dtype.itemsize < lhs.dtype.itemsize:
        return None
    if precision in tensor.PACKED:
        return None
    lhs, rhs = (again(alu.convert(x, dtype=dtype)) for x in (lhs, rhs))
    x, y = factors(lhs, rhs, again, **axes)
    shape = x.shape[: x.rank - len(contracted)]
    return again(again(tensor.reshape(x, shape)) * again(tensor.reshape(y, shape)))
