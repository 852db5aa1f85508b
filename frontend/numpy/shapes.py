"""Rearranging arrays: reshaping, transposing, broadcasting and joining."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepwell.dialects import alu, tensor
from stepwell.dialects.types import BOOL, U8, DType, Shape, category, real_dtype
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.promotion import (
    Axes,
    ShapeError,
    as_axes,
    as_axis,
    broadcast,
    common_shape,
    convert,
    promote,
)
from stepwell.frontend.specs import as_ints, as_shape

# fmt: off
__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "concat", "concatenate", "expand_dims",
    "flip", "matrix_transpose", "moveaxis", "permute_dims", "ravel", "reshape", "squeeze", "stack",
    "swapaxes", "transpose",
]
# fmt: on


@operation
def reshape(a: Array, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same elements in another shape. One size may be -1, to be worked out."""
    sizes = asked = as_ints(shape)
    if sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0:
        sizes = tuple(a.size // known if size == -1 else size for size in sizes)
    if math.prod(sizes) != a.size or min(sizes, default=0) < 0:
        raise ShapeError(f"reshape: cannot fit shape {a.shape} ({a.size} elements) into {asked}")
    if order == "F":
        return reshape(a.T, sizes[::-1]).T
    if order != "C":
        raise ValueError(f"reshape: order must be 'C' or 'F', got {order!r}")
    return bind(tensor.reshape, a, shape=sizes)


@operation
def ravel(a: Array, order: str = "C") -> Array:
    """The elements as a vector, last axis fastest, or first axis fastest in order "F"."""
    return reshape(a, a.size, order)


@operation
def transpose(a: Array, axes: Axes = None) -> Array:
    """Result axis `i` is axis `axes[i]` of `a`. By default the axes are reversed."""
    perm = as_axes(None, a.ndim)[::-1] if axes is None else as_axes(axes, a.ndim)
    if len(perm) != a.ndim:
        raise ShapeError(f"transpose: {axes} is not a permutation of the axes of shape {a.shape}")
    return bind(tensor.transpose, a, perm=perm)


permute_dims = transpose


@operation
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    """Lets two axes trade places."""
    first, second = as_axis(axis1, a.ndim), as_axis(axis2, a.ndim)
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@operation
def matrix_transpose(x: Array, /) -> Array:
    """Swaps the last two axes."""
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose: expected at least two axes, got shape {x.shape}")
    return swapaxes(x, -1, -2)


@operation
def moveaxis(a: Array, source: Axes, destination: Axes) -> Array:
    """Moves some axes to new places. The others keep their order."""
    sources, destinations = as_axes(source, a.ndim), as_axes(destination, a.ndim)
    if len(sources) != len(destinations):
        raise ValueError(f"moveaxis: cannot move the axes {source} to {destination}")
    perm = list(tensor.free_axes(a.ndim, sources))
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        perm.insert(place, axis)
    return transpose(a, perm)


@operation
def flip(m: Array, axis: Axes = None) -> Array:
    """Reverses some axes, or all of them."""
    return bind(tensor.reverse, m, axes=sorted(as_axes(axis, m.ndim)))


@operation
def squeeze(a: Array, axis: Axes = None) -> Array:
    """Drops axes of size 1: those named, or all of them."""
    units = [number for number, size in enumerate(a.shape) if size == 1]
    axes = units if axis is None else as_axes(axis, a.ndim)
    if not set(axes) <= set(units):
        raise ValueError(f"squeeze: axis {axis} of shape {a.shape} does not have size 1")
    return reshape(a, [a.shape[kept] for kept in tensor.free_axes(a.ndim, axes)])


@operation
def expand_dims(a: Array, axis: int | Sequence[int]) -> Array:
    """Adds axes of size 1, at these places of the result."""
    rank = a.ndim + len(as_ints(axis))
    added, sizes = as_axes(axis, rank), iter(a.shape)
    return reshape(a, [1 if place in added else next(sizes) for place in range(rank)])


@operation
def broadcast_to(array: Array, shape: Any) -> Array:
    """Repeats an array along unit axes and new leading ones, to fill a shape."""
    shape = as_shape(shape)
    pairs = zip(reversed(array.shape), reversed(shape), strict=False)
    if array.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ShapeError(f"cannot broadcast shape {array.shape} to {shape}")
    return bind(tensor.broadcast, array, shape=shape)


@operation
def broadcast_arrays(*args: Array) -> list[Array]:
    """The arrays in their common shape."""
    return broadcast(*args)


def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape to which arrays of these shapes broadcast."""
    return common_shape(*map(as_shape, shapes))


def _in_one_type(name: str, arrays: Sequence[Array], dtype: DTypeLike) -> list[Array]:
    if not arrays:
        raise ValueError(f"{name}: there must be at least one array")
    return promote(*arrays) if dtype is None else [convert(x, canonical(dtype)) for x in arrays]


@operation
def concatenate(arrays: Sequence[Array], axis: int | None = 0, dtype: DTypeLike = None) -> Array:
    """Joins arrays along an axis that they have. With `axis=None` they are flattened first."""
    parts = _in_one_type("concatenate", arrays, dtype)
    if axis is None:
        return concatenate([ravel(x) for x in parts])
    shapes = [x.shape for x in parts]
    if () in shapes:
        raise ValueError("concatenate: a 0-d array has no axis to join\n  hint: use `stack`")
    along = as_axis(axis, len(shapes[0]))
    if len({(len(s), s[:along], s[along + 1 :]) for s in shapes}) > 1:
        raise ShapeError(f"concatenate: shapes {shapes} may differ only along axis {along}")
    return bind(_concatenate, *parts, axis=along)


def _concatenate(*parts: Any, axis: int) -> Any:
    return tensor.concatenate(parts, axis)


concat = concatenate


@operation
def stack(
    arrays: Sequence[Array], axis: int = 0, out: None = None, dtype: DTypeLike = None
) -> Array:
    """Joins arrays of one shape along a new axis."""
    refuse_out("stack", out)
    parts = _in_one_type("stack", arrays, dtype)
    if len({x.shape for x in parts}) > 1:
        raise ValueError(f"stack: the arrays must have one shape, got {[x.shape for x in parts]}")
    return concatenate([expand_dims(x, axis) for x in parts], axis)


def refuse_out(name: str, out: object) -> None:
    """NumPy's functions pass `out=None` to the methods of other arrays, so it is a parameter."""
    if out is not None:
        raise NotImplementedError(f"{name}: arrays are immutable, so `out` is not supported")


@operation
def bitcast(x: Array, dtype: DType) -> Array:
    """The same bytes as another real type.

    A narrower type adds a last axis, least significant part first, and a wider one consumes it.
    """
    if x.itemsize == dtype.itemsize:
        return bind(alu.bitcast, x, dtype=dtype, weak=False)
    narrow, wide = sorted((x.itemsize, dtype.itemsize))
    count, word, part = wide // narrow, np.dtype(f"u{wide}"), np.dtype(f"u{narrow}")
    shifts = bind(tensor.iota, shape=(count,), axis=0, dtype=word) * (8 * narrow)
    if x.itemsize == wide:
        return bitcast(convert(expand_dims(bitcast(x, word), -1) >> shifts, part), dtype)
    if x.shape[-1:] != (count,):
        raise ShapeError(f"cannot read {x.spec} as {dtype}: its last axis must have size {count}")
    parts = convert(bitcast(x, part), word) << shifts
    return bitcast(bind(tensor.reduce, parts, kind="or", axes=(x.ndim - 1,)), dtype)


@operation
def view(a: Array, dtype: DTypeLike) -> Array:
    """The same bytes as another type. The last axis grows or shrinks to hold them."""
    dtype = canonical(dtype)
    size, rest = divmod(math.prod(a.shape[-1:]) * a.itemsize, dtype.itemsize)
    if rest or (not a.ndim and size != 1):
        raise ValueError(f"view: the last axis of {a.spec} is not a whole number of {dtype}")
    shape = (*a.shape[:-1], size) if a.ndim else ()
    a = stack([a.real, a.imag], -1) if category(a.dtype) == "c" else a
    a = convert(a, U8) if a.dtype == BOOL else a
    part = U8 if dtype == BOOL else real_dtype(dtype)
    if part.itemsize > a.itemsize:
        a = reshape(a, (a.nbytes // part.itemsize, part.itemsize // a.itemsize))
    parts = bitcast(a, part)
    if category(dtype) == "c":
        pairs = reshape(parts, (*shape, 2))
        return bind(alu.complex_, pairs[..., 0], pairs[..., 1])
    return convert(reshape(parts, shape), dtype)
