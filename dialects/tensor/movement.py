"""Ops that make or move elements without computing. Fusion turns them into index expressions."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from stepwell.dialects import alu
from stepwell.dialects.builder import Value
from stepwell.dialects.op import Op, require
from stepwell.dialects.params import Blob, Flag, Int, Ints
from stepwell.dialects.tensor import checks
from stepwell.dialects.types import Shape, Type, category, type_of

__all__ = [
    "BroadcastOp",
    "ConcatenateOp",
    "DenseOp",
    "EmptyOp",
    "GatherOp",
    "IotaOp",
    "PadOp",
    "ReshapeOp",
    "ReverseOp",
    "SliceOp",
    "TensorOp",
    "TransposeOp",
    "ViewOp",
    "WindowsOp",
]


class TensorOp(Op):
    """A pure op with one result."""

    result = result_def()
    traits = traits_def(Pure())


@irdl_op_definition
class DenseOp(TensorOp):
    """A constant, given as its elements' bytes in row-major order.

    (C1) `data` has exactly the result's size.
    """

    name = "tensor.dense"
    data = prop_def(Blob)
    DERIVED: ClassVar = ("type",)

    @staticmethod
    def infer(*, data: bytes, type: Type) -> Type:
        checks.tensors(type)
        require(len(data) == type.nbytes, "(C1) expected {} bytes, got {}", type.nbytes, len(data))
        return type

    @property
    def array(self) -> NDArray[Any]:
        type = type_of(self.result)
        return np.frombuffer(self.data.data, type.dtype).reshape(type.shape)


@irdl_op_definition
class EmptyOp(TensorOp):
    """Unspecified elements, for lowerings that go on to overwrite every one of them."""

    name = "tensor.empty"
    DERIVED: ClassVar = ("type",)

    @staticmethod
    def infer(*, type: Type) -> Type:
        checks.tensors(type)
        return type


@irdl_op_definition
class IotaOp(TensorOp):
    """Each element is its own index along `axis`.

    (C1) `axis` is an axis of the result.
    (C2) The elements are integers or floats.
    """

    name = "tensor.iota"
    axis = prop_def(Int)
    DERIVED: ClassVar = ("type",)

    @staticmethod
    def infer(*, axis: int, type: Type) -> Type:
        checks.tensors(type)
        checks.distinct_axes("C1", [axis], type.rank)
        require(category(type.dtype) in alu.REAL, "(C2) cannot count in {}", type.dtype)
        return type


class ViewOp(TensorOp):
    """An op whose every result element is an element of its one operand."""

    x = operand_def()


def _fold_view(x: Value, type: Type, unchanged: bool) -> Value | None:
    if unchanged:
        return x
    return None if x.constant is None else alu.constant(x.constant, type)


@irdl_op_definition
class BroadcastOp(ViewOp):
    """Repeats `x` along new axes and along axes of size 1. Axis `i` becomes `axes[i]`.

    (C1) `axes` names, in increasing order, one result axis for each axis of `x`.
    (C2) Each axis of `x` has size 1 or the size of its result axis.
    """

    name = "tensor.broadcast"
    axes = prop_def(Ints)
    DERIVED: ClassVar = ("shape",)

    @staticmethod
    def infer(x: Type, *, axes: Shape, shape: Shape) -> Type:
        checks.tensors(x)
        checks.one_per_axis("C1", x.rank, axes=axes)
        checks.distinct_axes("C1", axes, len(shape))
        require(list(axes) == sorted(axes), "(C1) axes {} are not increasing", list(axes))
        fits = all(size in (1, shape[axis]) for size, axis in zip(x.shape, axes, strict=True))
        require(fits, "(C2) cannot broadcast {} to {} along {}", x, list(shape), list(axes))
        return x.with_shape(shape)

    @staticmethod
    def fold(x: Value, *, axes: Shape, shape: Shape) -> Value | None:
        return _fold_view(x, x.type.with_shape(shape), shape == x.shape)


@irdl_op_definition
class ReshapeOp(ViewOp):
    """The same elements, in row-major order, in another shape.

    (C1) The number of elements stays the same.
    """

    name = "tensor.reshape"
    DERIVED: ClassVar = ("shape",)

    @staticmethod
    def infer(x: Type, *, shape: Shape) -> Type:
        checks.tensors(x)
        require(math.prod(shape) == x.size, "(C1) cannot reshape {} to {}", x, list(shape))
        return x.with_shape(shape)

    @staticmethod
    def fold(x: Value, *, shape: Shape) -> Value | None:
        return _fold_view(x, x.type.with_shape(shape), shape == x.shape)


@irdl_op_definition
class TransposeOp(ViewOp):
    """Reorders axes: result axis `i` is operand axis `perm[i]`.

    (C1) `perm` names each axis of `x` exactly once.
    """

    name = "tensor.transpose"
    perm = prop_def(Ints)

    @staticmethod
    def infer(x: Type, *, perm: Shape) -> Type:
        checks.tensors(x)
        valid = sorted(perm) == list(range(x.rank))
        require(valid, "(C1) {} is not a permutation of the axes of {}", list(perm), x)
        return x.with_shape(x.shape[axis] for axis in perm)

    @staticmethod
    def fold(x: Value, *, perm: Shape) -> Value | None:
        return _fold_view(x, TransposeOp.infer(x.type, perm=perm), perm == tuple(range(x.rank)))


@irdl_op_definition
class SliceOp(ViewOp):
    """Python's `x[start:stop:step]` on every axis.

    (C1) There is one start, stop and step for each axis.
    (C2) 0 <= start <= stop <= size, and step >= 1.
    """

    name = "tensor.slice"
    start = prop_def(Ints)
    stop = prop_def(Ints)
    step = prop_def(Ints)

    @staticmethod
    def infer(x: Type, *, start: Shape, stop: Shape, step: Shape) -> Type:
        checks.tensors(x)
        checks.one_per_axis("C1", x.rank, start=start, stop=stop, step=step)
        bounds = list(zip(start, stop, step, x.shape, strict=True))
        valid = all(0 <= first <= end <= size and by >= 1 for first, end, by, size in bounds)
        require(valid, "(C2) cannot slice {} from {} to {} by {}", x, start, stop, step)
        return x.with_shape(len(range(first, end, by)) for first, end, by, _ in bounds)

    @staticmethod
    def fold(x: Value, **bounds: Shape) -> Value | None:
        type = SliceOp.infer(x.type, **bounds)
        return _fold_view(x, type, type is x.type)


@irdl_op_definition
class ReverseOp(ViewOp):
    """Reverses the order of elements along `axes`.

    (C1) `axes` are distinct axes of `x`.
    """

    name = "tensor.reverse"
    axes = prop_def(Ints)

    @staticmethod
    def infer(x: Type, *, axes: Shape) -> Type:
        checks.tensors(x)
        checks.distinct_axes("C1", axes, x.rank)
        return x

    @staticmethod
    def fold(x: Value, *, axes: Shape) -> Value | None:
        return _fold_view(x, x.type, all(x.shape[axis] <= 1 for axis in axes))


@irdl_op_definition
class WindowsOp(ViewOp):
    """Every position of a sliding window: `result[i..., k...] = x[i * stride + k * dilation]`.

    Pooling is a reduction of this, and convolution a contraction. Neither stores it.

    (C1) There is one size, stride and dilation for each axis.
    (C2) All of them are positive.
    """

    name = "tensor.windows"
    sizes = prop_def(Ints)
    strides = prop_def(Ints)
    dilations = prop_def(Ints)

    @staticmethod
    def infer(x: Type, *, sizes: Shape, strides: Shape, dilations: Shape) -> Type:
        checks.tensors(x)
        checks.one_per_axis("C1", x.rank, sizes=sizes, strides=strides, dilations=dilations)
        positive = all(n > 0 for n in (*sizes, *strides, *dilations))
        require(positive, "(C2) sizes, strides and dilations must be positive")
        positions = [
            len(range(0, length - (size - 1) * dilation, stride))
            for length, size, stride, dilation in zip(
                x.shape, sizes, strides, dilations, strict=True
            )
        ]
        return x.with_shape((*positions, *sizes))


@irdl_op_definition
class PadOp(TensorOp):
    """Puts `fill` before, after and between the elements of each axis. Negative edges crop.

    (C1) `fill` is a rank-0 tensor with the element type of `x`.
    (C2) There is one low, high and interior amount for each axis.
    (C3) Interior amounts and the resulting sizes are not negative.
    """

    name = "tensor.pad"
    x = operand_def()
    fill = operand_def()
    low = prop_def(Ints)
    high = prop_def(Ints)
    interior = prop_def(Ints)

    @staticmethod
    def infer(x: Type, fill: Type, *, low: Shape, high: Shape, interior: Shape) -> Type:
        checks.tensors(x)
        require(fill is x.with_shape(()), "(C1) cannot pad {} with {}", x, fill)
        checks.one_per_axis("C2", x.rank, low=low, high=high, interior=interior)
        shape = [
            before + size + max(size - 1, 0) * between + after
            for size, before, after, between in zip(x.shape, low, high, interior, strict=True)
        ]
        valid = all(n >= 0 for n in (*shape, *interior))
        require(valid, "(C3) cannot pad {} by {}, {} and {}", x, low, high, interior)
        return x.with_shape(shape)

    @staticmethod
    def fold(x: Value, fill: Value, **amounts: Shape) -> Value | None:
        return None if any(map(any, amounts.values())) else x


@irdl_op_definition
class ConcatenateOp(TensorOp):
    """Joins tensors along `axis`.

    (C1) There is at least one, and `axis` is one of its axes.
    (C2) They differ only in their size along `axis`.
    """

    name = "tensor.concatenate"
    parts = var_operand_def()
    axis = prop_def(Int)

    @staticmethod
    def infer(*parts: Type, axis: int) -> Type:
        checks.tensors(*parts)
        require(parts, "(C1) there is nothing to concatenate")
        checks.distinct_axes("C1", [axis], min(part.rank for part in parts))
        others = {(part.dtype, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
        require(len(others) == 1, "(C2) cannot join {} along axis {}", list(parts), axis)
        _, before, after = others.pop()
        return parts[0].with_shape((*before, sum(part.shape[axis] for part in parts), *after))

    @staticmethod
    def fold(*parts: Value, axis: int) -> Value | None:
        return parts[0] if len(parts) == 1 else None


@irdl_op_definition
class GatherOp(TensorOp):
    """Reads a window of `x` at each of many positions: `result[b..., k...] = x[start[b] + k]`.

    `starts[i]` gives the positions along `axes[i]`; along other axes they are 0. Each is clamped
    so that its window lies inside `x`. With rank-0 starts this is a dynamic slice. If the starts
    are `promised` to be in range, the transpose drops a window that is not, as JAX's does.

    (C1) `axes` are distinct axes of `x`.
    (C2) There is an i32 tensor of starts for each, at least one, and all have one shape.
    (C3) `sizes` has an entry for each axis of `x`, no larger than that axis.
    """

    name = "tensor.gather"
    x = operand_def()
    starts = var_operand_def()
    axes = prop_def(Ints)
    sizes = prop_def(Ints)
    promised = prop_def(Flag, default_value=Flag(False))

    @staticmethod
    def infer(x: Type, *starts: Type, axes: Shape, sizes: Shape, promised: bool = False) -> Type:
        return x.with_shape(checks.window_starts(x, starts, axes, sizes) + sizes)
