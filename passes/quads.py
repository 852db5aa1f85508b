"""Products of bytes, four in each word, for targets that multiply such quads at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.replay import functions, known, replace_op
from stepwell.dialects.types import I32, Shape, type_of
from stepwell.passes import contractions, words
from stepwell.passes.base import TargetPass
from stepwell.passes.contractions import Side
from stepwell.passes.fusion.access import combined_extent

_ONES = 0x01010101


@dataclass(frozen=True)
class QuadFactors(TargetPass):
    """Quarters the length of integer products whose factors are bytes less a zero point.

    sum((a - p) (b - q))  ->  sum(a b) - p sum(b) - q (sum(a) - n p)

    This holds, with wrapping too, if `p` and `q` are the same in all `n` terms. They also take up
    whatever makes `a` an unsigned byte and `b` a signed one.
    """

    name = "quad-factors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op) if "multiply_quads" in self.target.instructions else ():
            quads = cache(_quads)  # Products that share a factor share its words too.
            for dot in words.small_products(function):
                if all(map(_as_difference, contractions.sides(dot))):
                    replace_op(dot, partial(_product, dot, quads))


class _Quads(NamedTuple):
    words: Value
    sums: Value
    """Those of the bytes, as [batch..., other...]."""
    zeros: Value
    """The zero point of each sum's bytes."""


def _as_difference(side: Side) -> list[SSAValue]:
    """What a side is a view of, as at most 256 levels and perhaps a zero point; or else nothing."""
    value, summed = side.value, side.contracted
    while isinstance(value.owner, tensor.ViewOp):
        value = value.owner.x
        summed = tuple(range(type_of(value).rank))  # A view may have mixed the axes.
    op, terms = value.owner, [value]
    if type(op) is alu.sub.op_type and _is_uniform(op.operands[1], summed):
        terms = [*op.operands]
    low, high = words.bounds(terms[0])
    return terms if high - low < 256 else []


def _is_uniform(value: SSAValue, axes: Shape) -> bool:
    op = value.owner
    return isinstance(op, tensor.BroadcastOp) and set(axes).isdisjoint(op.axes.data)


def _viewed_like(value: SSAValue, x: Value) -> Value:
    """`x` under the views that `value` is made by."""
    if not isinstance(op := value.owner, tensor.ViewOp):
        return x
    return emit(type(op), _viewed_like(op.x, x), **op.params)


def _quads(side: Side, axis: int, is_signed: bool) -> _Quads:
    terms = _as_difference(side)
    levels, *given = (alu.bitcast(_viewed_like(side.value, known(x)), dtype=I32) for x in terms)
    shift = (-128 if is_signed else 0) - words.bounds(terms[0])[0]
    packed = words.pack(levels + shift if shift else levels, axis, 4)
    sums = _sums(packed, side, is_signed)
    zeros = tensor.full(sums.shape, shift, I32)
    for zero in given:
        zeros += tensor.reshape(tensor.slice_axis(side.as_rows(zero), sums.rank, 0, 1), sums.shape)
    return _Quads(packed, sums, zeros)


def _sums(packed: Value, side: Side, is_signed: bool) -> Value:
    """A product with ones, which adds up four bytes at a time."""
    shape = [packed.shape[axis] for axis in side.batch + side.contracted]
    ones, axes = tensor.full(shape, _ONES, I32), range(len(shape))
    batch, contracted = axes[: len(side.batch)], axes[len(side.batch) :]
    dot = partial(tensor.dot_general, precision=tensor.QUADS)
    if is_signed:
        return dot(ones, packed, (contracted, side.contracted), (batch, side.batch))
    return dot(packed, ones, (side.contracted, contracted), (side.batch, batch))


def _product(
    op: tensor.DotOp, quads: Callable[[Side, int, bool], _Quads], *factors: Value
) -> Value:
    a, b = map(quads, contractions.sides(op), words.packed_axes(op), (False, True))
    shape = type_of(op.result).shape
    rows = partial(tensor.broadcast, shape=shape, axes=range(a.sums.rank))
    axes = *range(len(op.lhs_batch.data)), *range(a.sums.rank, len(shape))
    columns = partial(tensor.broadcast, shape=shape, axes=axes)
    total = words.product(op, a.words, b.words, tensor.QUADS)
    if a.zeros.constant != 0:
        total -= rows(a.zeros) * columns(b.sums)
    if b.zeros.constant != 0:
        total -= columns(b.zeros) * rows(a.sums - a.zeros * combined_extent(op))
    return alu.bitcast(total, dtype=factors[0].dtype)
