"""Ops that combine many elements: reductions, contractions, scatter and sort."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure

from stepwell.dialects import alu
from stepwell.dialects.builder import Value
from stepwell.dialects.op import Op, require
from stepwell.dialects.params import Flag, Int, Ints, Name
from stepwell.dialects.tensor import checks
from stepwell.dialects.tensor.movement import PadOp, TensorOp, WindowsOp
from stepwell.dialects.types import I32, DType, Shape, Type, category, tensor

__all__ = [
    "PACKED",
    "PAIRS",
    "PRECISIONS",
    "QUADS",
    "ConvOp",
    "CumulativeOp",
    "DotOp",
    "ReduceOp",
    "ScatterOp",
    "SortOp",
    "free_axes",
]

PRECISIONS = ("highest", "tf32", "bf16")
"""How far a contraction may round its f32 operands. A target may always do better."""

PAIRS, QUADS = "pairs", "quads"
PACKED = (PAIRS, QUADS)
"""The precisions at which an element is a word that holds several factors."""


def free_axes(rank: int, *taken: Sequence[int]) -> Shape:
    """The axes, in order, that are in none of `taken`."""
    return tuple(axis for axis in range(rank) if not any(axis in axes for axes in taken))


@irdl_op_definition
class ReduceOp(TensorOp):
    """Combines the elements along `axes`, in any order, and drops those axes.

    (C1) `axes` are distinct axes of `x`.
    (C2) `kind` is a combiner (add, mul, max, min, and, or, xor) that accepts the element type.
    """

    name = "tensor.reduce"
    x = operand_def()
    kind = prop_def(Name)
    axes = prop_def(Ints)

    @staticmethod
    def infer(x: Type, *, kind: str, axes: Shape) -> Type:
        checks.tensors(x)
        checks.distinct_axes("C1", axes, x.rank)
        checks.combiner("C2", kind, x.dtype)
        return x.with_shape(x.shape[axis] for axis in free_axes(x.rank, axes))

    @staticmethod
    def fold(x: Value, *, kind: str, axes: Shape) -> Value | None:
        return None if axes else x


@irdl_op_definition
class CumulativeOp(TensorOp):
    """Combines each element with all before it along `axis`, or all after it if `reverse`.

    (C1) `axis` is an axis of `x`.
    (C2) `kind` is a combiner that accepts the element type.
    """

    name = "tensor.cumulative"
    x = operand_def()
    kind = prop_def(Name)
    axis = prop_def(Int)
    reverse = prop_def(Flag, default_value=Flag(False))

    @staticmethod
    def infer(x: Type, *, kind: str, axis: int, reverse: bool = False) -> Type:
        checks.tensors(x)
        checks.distinct_axes("C1", [axis], x.rank)
        checks.combiner("C2", kind, x.dtype)
        return x


@irdl_op_definition
class SortOp(Op):
    """Sorts tensors together along `axis`, stably and ascending, by the first `keys` of them.

    The two zeros are equal, and NaN comes last.

    (C1) The operands have one shape, and `axis` is one of its axes.
    (C2) There is at least one key, and no key is complex.
    """

    name = "tensor.sort"
    inputs = var_operand_def()
    outputs = var_result_def()
    axis = prop_def(Int)
    keys = prop_def(Int)
    traits = traits_def(Pure())

    @staticmethod
    def infer(*inputs: Type, axis: int, keys: int) -> Sequence[Type]:
        checks.tensors(*inputs)
        require(len({x.shape for x in inputs}) == 1, "(C1) shapes differ: {}", list(inputs))
        checks.distinct_axes("C1", [axis], inputs[0].rank)
        valid = 0 < keys <= len(inputs) and all(x.dtype.kind != "c" for x in inputs[:keys])
        require(valid, "(C2) cannot sort by the first {} of {}", keys, list(inputs))
        return inputs


def _check_product(lhs: Type, rhs: Type, dtype: DType, precision: str) -> None:
    checks.tensors(lhs, rhs)
    valid = lhs.dtype == rhs.dtype and category(dtype) == category(lhs.dtype) in alu.NUMBER
    require(valid, "(C1) cannot multiply {} and {} into {}", lhs, rhs, dtype)
    require(precision in PRECISIONS, "(C2) precision `{}` is not one of {}", precision, PRECISIONS)


@irdl_op_definition
class DotOp(TensorOp):
    """Sums products over pairs of axes. The result has the batch axes, then the other axes of
    `lhs`, then those of `rhs`. Narrow floats accumulate in f32 and are rounded once.

    (C1) The operands have one numeric element type, and the result's is of the same category.
    (C2) `precision` is one of `PRECISIONS`, or `pairs` or `quads` where all the types are i32.
         Then each element holds two i16, or four bytes that are unsigned in `lhs` and signed in
         `rhs`, and the products of the matching parts are summed.
    (C3) Each operand's batch and contracted axes are distinct axes of it.
    (C4) Paired axes have equal sizes.
    """

    name = "tensor.dot_general"
    lhs = operand_def()
    rhs = operand_def()
    lhs_batch = prop_def(Ints, default_value=Ints(()))
    rhs_batch = prop_def(Ints, default_value=Ints(()))
    lhs_contract = prop_def(Ints)
    rhs_contract = prop_def(Ints)
    precision = prop_def(Name, default_value=Name("highest"))
    DERIVED: ClassVar = ("dtype",)

    @staticmethod
    def infer(
        lhs: Type,
        rhs: Type,
        *,
        lhs_batch: Shape,
        rhs_batch: Shape,
        lhs_contract: Shape,
        rhs_contract: Shape,
        precision: str,
        dtype: DType,
    ) -> Type:
        is_packed = precision in PACKED and lhs.dtype == dtype == I32
        _check_product(lhs, rhs, dtype, "highest" if is_packed else precision)
        checks.distinct_axes("C3", lhs_batch + lhs_contract, lhs.rank)
        checks.distinct_axes("C3", rhs_batch + rhs_contract, rhs.rank)
        for left, right in ((lhs_batch, rhs_batch), (lhs_contract, rhs_contract)):
            paired = [lhs.shape[axis] for axis in left] == [rhs.shape[axis] for axis in right]
            require(paired, "(C4) axes {} of {} do not match {} of {}", left, lhs, right, rhs)
        left_axes = lhs_batch + free_axes(lhs.rank, lhs_batch, lhs_contract)
        right_axes = free_axes(rhs.rank, rhs_batch, rhs_contract)
        return tensor([lhs.shape[a] for a in left_axes] + [rhs.shape[a] for a in right_axes], dtype)


@irdl_op_definition
class ConvOp(TensorOp):
    """Grouped cross-correlation: `x[batch, group, in, space...]` with
    `filters[group, out, in, space...]` gives `result[batch, group, out, space...]`.

    `x` is first spread out by `input_dilations` and padded with zeros by `low` and `high`. With
    the group as an axis of its own, both transposes of a convolution are convolutions. Other
    layouts are transposes of this one, which fuse away.

    (C1) and (C2) are those of `dot_general`.
    (C3) The operands have the same rank, at least 3, and agree on groups and input features.
    (C4) Every list has an entry for each spatial axis, and is valid for `pad` and `windows`.
    """

    name = "tensor.conv"
    x = operand_def()
    filters = operand_def()
    strides = prop_def(Ints)
    low = prop_def(Ints)
    high = prop_def(Ints)
    input_dilations = prop_def(Ints)
    dilations = prop_def(Ints)
    precision = prop_def(Name, default_value=Name("highest"))
    DERIVED: ClassVar = ("dtype",)

    @staticmethod
    def infer(x: Type, filters: Type, *, precision: str, dtype: DType, **lists: Shape) -> Type:
        _check_product(x, filters, dtype, precision)
        valid = x.rank == filters.rank >= 3 and x.shape[1:3] == filters.shape[0:3:2]
        require(valid, "(C3) cannot convolve {} with {}", x, filters)
        checks.one_per_axis("C4", x.rank - 3, **lists)
        padded = PadOp.infer(
            x.with_shape(x.shape[3:]),
            x.with_shape(()),
            low=lists["low"],
            high=lists["high"],
            interior=tuple(dilation - 1 for dilation in lists["input_dilations"]),
        )
        windows = WindowsOp.infer(
            padded, sizes=filters.shape[3:], strides=lists["strides"], dilations=lists["dilations"]
        )
        return tensor((x.shape[0], *filters.shape[:2], *windows.shape[: padded.rank]), dtype)


@irdl_op_definition
class ScatterOp(TensorOp):
    """Combines windows into a copy of `x`: `result[start[b] + k] kind= updates[b..., k...]`.

    Starts are as in `gather`, but a window that does not lie wholly inside `x` is dropped. Under
    `set` the last of several updates to an element wins. `unique` promises that no two windows
    overlap. With rank-0 starts this is a dynamic update slice.

    (C1) to (C3) are those of `gather`, the window's sizes being the trailing ones of `updates`.
    (C4) `updates` has the element type of `x`, and its leading sizes are those of the starts.
    (C5) `kind` is `set`, or a combiner that accepts the element type.
    """

    name = "tensor.scatter"
    x = operand_def()
    updates = operand_def()
    starts = var_operand_def()
    axes = prop_def(Ints)
    kind = prop_def(Name)
    unique = prop_def(Flag, default_value=Flag(False))

    @staticmethod
    def infer(x: Type, updates: Type, *starts: Type, axes: Shape, kind: str, unique: bool) -> Type:
        sizes = updates.shape[max(updates.rank - x.rank, 0) :]
        expected = x.with_shape(checks.window_starts(x, starts, axes, sizes) + sizes)
        require(updates is expected, "(C4) expected updates of {}, got {}", expected, updates)
        if kind != "set":
            checks.combiner("C5", kind, x.dtype)
        return x
