"""Bringing a library function's arguments into line: element types, shapes and axes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from stepwell.dialects import alu, tensor
from stepwell.dialects.types import DType, Shape, category
from stepwell.frontend import dtypes
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind
from stepwell.frontend.specs import as_ints
from stepwell.frontend.tracing import Tracer

Axes: TypeAlias = int | Sequence[int] | None

_CATEGORIES = {
    "b": "booleans",
    "i": "integers",
    "u": "unsigned integers",
    "f": "floats",
    "c": "complex numbers",
}


def convert(x: Array, dtype: DType, weak: bool = False) -> Array:
    """`x` with exactly this element type, which is not narrowed to 32 bits."""
    if x.dtype == dtype and x.weak_type == weak:
        return x
    if x.dtype == dtype and isinstance(x, Tracer):
        return Tracer(x.owner, x.value, weak)
    return bind(alu.convert, x, dtype=dtype, weak=weak)


def promote(*xs: Array, to: Callable[[DType], DType] | None = None) -> list[Array]:
    """The arrays in their common element type, or in the type that `to` makes of it."""
    dtype, weak = dtypes.join(*[(x.spec.type.dtype, x.spec.weak) for x in xs])
    dtype = dtype if to is None else to(dtype)
    return [convert(x, dtype, weak) for x in xs]


def promote_inexact(*xs: Array) -> list[Array]:
    return promote(*xs, to=dtypes.to_inexact)


def promote_numeric(*xs: Array) -> list[Array]:
    return promote(*xs, to=dtypes.to_numeric)


def require_category(name: str, x: Array, accepted: str) -> None:
    """`accepted` lists letters of `types.category`."""
    if category(x.dtype) not in accepted:
        kinds = ", ".join(_CATEGORIES[letter] for letter in accepted)
        raise TypeError(f"{name}: expected {kinds}; got {x.spec}")


def common_shape(*shapes: Shape, name: str = "broadcast_shapes") -> Shape:
    """The shape to which NumPy's rules broadcast these."""
    rank = max(map(len, shapes), default=0)
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise ShapeError(
                    f"{name}: incompatible shapes for broadcasting: {', '.join(map(str, shapes))}\n"
                    f"  axis {axis - rank} has sizes {result[axis]} and {size}\n"
                    "  hint: shapes line up at their last axis; add an axis with `x[..., None]`"
                )
    return tuple(result)


class ShapeError(TypeError, ValueError):
    """Shapes do not fit together. JAX raises either of the bases, depending on the function."""


def broadcast(*xs: Array, name: str = "broadcast_arrays") -> list[Array]:
    """The arrays in their common shape."""
    shapes = [x.spec.type.shape for x in xs]
    if len(set(shapes)) == 1:
        return list(xs)
    shape = common_shape(*shapes, name=name)
    return [x if x.shape == shape else bind(tensor.broadcast, x, shape=shape) for x in xs]


def elementwise(row: alu.Row, *xs: Array, name: str | None = None) -> Array:
    """Applies an `alu` row to arrays of one element type, broadcasting them."""
    operands = broadcast(*xs, name=name or row.name)
    require_category(name or row.name, operands[-1], row.accepts)
    return bind(row, *operands)


def as_axis(axis: int, rank: int) -> int:
    """An axis, which may count from the end, as a number below `rank`."""
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of bounds for an array of dimension {rank}")
    return axis % rank


def as_axes(axes: Axes, rank: int) -> Shape:
    """One axis, several, or None for all, as distinct numbers below `rank` in the order given."""
    if axes is None:
        return tuple(range(rank))
    result = tuple(as_axis(axis, rank) for axis in as_ints(axes))
    if len(set(result)) < len(result):
        raise ValueError(f"an axis is repeated in {axes}")
    return result
