"""Cutting arrays apart, and putting them together from pieces or from copies of themselves."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stepwell.dialects.types import Shape
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.numpy.creation import asarray, iota
from stepwell.frontend.numpy.indexing import take
from stepwell.frontend.numpy.searching import known_size, searchsorted
from stepwell.frontend.numpy.shapes import (
    broadcast_to,
    concatenate,
    expand_dims,
    flip,
    moveaxis,
    swapaxes,
)
from stepwell.frontend.promotion import Axes, as_axes, as_axis, require_category
from stepwell.frontend.specs import as_ints, as_shape
from stepwell.passes.sizes import ceil_div

# fmt: off
__all__ = [
    "append", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "block", "column_stack",
    "delete", "dsplit", "dstack", "fliplr", "flipud", "hsplit", "hstack", "insert", "repeat",
    "resize", "roll", "rot90", "split", "tile", "unstack", "vsplit", "vstack",
]
# fmt: on


def along(x: Array, axis: int, start: int | None = None, stop: int | None = None) -> Array:
    """`x[start:stop]` on one axis."""
    return x[(*[slice(None)] * as_axis(axis, x.ndim), slice(start, stop))]


def flattened(a: Array, axis: int | None) -> tuple[Array, int]:
    """An array and one of its axes, where None stands for the flattened array's."""
    return (a.ravel(), 0) if axis is None else (a, as_axis(axis, a.ndim))


def _at_least(rank: int, x: Array) -> Array:
    if rank == 3 and x.ndim < 3:
        return _at_least(2, x)[..., None]
    return x.reshape((1,) * (rank - x.ndim) + x.shape)


def _each_at_least(rank: int, arrays: Sequence[Any]) -> Any:
    results = [_at_least(rank, asarray(x)) for x in arrays]
    return results[0] if len(results) == 1 else results


def atleast_1d(*arys: Any) -> Any:
    """Each array with at least one axis. Several are returned in a list."""
    return _each_at_least(1, arys)


def atleast_2d(*arys: Any) -> Any:
    """Each array with at least two axes: a vector becomes a row."""
    return _each_at_least(2, arys)


def atleast_3d(*arys: Any) -> Any:
    """Each array with at least three axes: a matrix gains a last one."""
    return _each_at_least(3, arys)


@operation
def hstack(tup: Sequence[Array], dtype: DTypeLike = None) -> Array:
    """Joins arrays side by side: vectors along their only axis, others along their second."""
    parts = [_at_least(1, x) for x in tup]
    return concatenate(parts, int(any(x.ndim > 1 for x in parts)), dtype)


@operation
def vstack(tup: Sequence[Array], dtype: DTypeLike = None) -> Array:
    """Joins arrays along their first axis. A vector is one row."""
    return concatenate([_at_least(2, x) for x in tup], 0, dtype)


@operation
def dstack(tup: Sequence[Array], dtype: DTypeLike = None) -> Array:
    """Joins arrays along their third axis. A matrix is one layer."""
    return concatenate([_at_least(3, x) for x in tup], 2, dtype)


@operation
def column_stack(tup: Sequence[Array]) -> Array:
    """Joins arrays along their second axis. A vector is one column."""
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in tup], 1)


def block(arrays: Any) -> Array:
    """Joins nested lists of arrays: the innermost along the last axis, and so on outwards."""

    def join(node: Any) -> tuple[Array, int]:
        if not isinstance(node, list):
            return asarray(node), 0
        parts = [join(child) for child in node]
        if len(depths := {depth + 1 for _, depth in parts}) != 1:
            raise ValueError("block: the lists must be nested equally deep, and not be empty")
        rank = max(*depths, *(x.ndim for x, _ in parts))
        blocks = [expand_dims(x, range(rank - x.ndim)) for x, _ in parts]
        return concatenate(blocks, -max(depths)), max(depths)

    return join(arrays)[0]


@operation
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    """`arr` followed by `values`. Without an axis, both are flattened."""
    return concatenate([arr, values], axis)


@operation
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Cuts an array at these indices, or into so many pieces, of which the first may be longer."""
    cuts = np.asarray(indices_or_sections).tolist()
    if not isinstance(cuts, list):
        if cuts < 1:
            raise ValueError(f"split: cannot cut an array into {cuts} pieces")
        length, longer = divmod(ary.shape[as_axis(axis, ary.ndim)], cuts)
        cuts = [n * length + min(n, longer) for n in range(1, cuts)]
    return [along(ary, axis, *bounds) for bounds in itertools.pairwise([0, *cuts, None])]


@operation
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Cuts an array at these indices, or into so many equal pieces."""
    pieces = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and pieces[0].shape != pieces[-1].shape:
        raise ValueError(
            f"split: axis {axis} of shape {ary.shape} is not {indices_or_sections} equal pieces\n"
            "  hint: `array_split` allows unequal ones"
        )
    return pieces


def _splitter(name: str, axis: int) -> Callable[..., list[Array]]:
    def split_along(ary: Array, indices_or_sections: Any) -> list[Array]:
        return split(ary, indices_or_sections, 0 if axis == ary.ndim == 1 else axis)

    split_along.__name__, split_along.__doc__ = (
        name,
        f"The inverse of `{name[0]}stack`: see `split`.",
    )
    return operation(split_along)


vsplit, hsplit, dsplit = _splitter("vsplit", 0), _splitter("hsplit", 1), _splitter("dsplit", 2)


@operation
def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices along an axis, without that axis."""
    return tuple(moveaxis(x, axis, 0))


@operation
def tile(A: Array, reps: Any) -> Array:
    """Copies of the whole array, `reps[i]` of them along axis `i`. The last axes line up."""
    counts = as_shape(reps)
    counts, shape = (1,) * (A.ndim - len(counts)) + counts, (1,) * (len(counts) - A.ndim) + A.shape
    pairs = list(zip(counts, shape, strict=True))
    spaced = A.reshape([size for n in shape for size in (1, n)])
    return broadcast_to(spaced, sum(pairs, ())).reshape([count * n for count, n in pairs])


@operation
def resize(a: Array, new_shape: Any) -> Array:
    """Fills a shape with the elements in order, starting again when they run out."""
    size = int(np.prod(shape := as_shape(new_shape)))
    if not a.size:
        return broadcast_to(asarray(0, a.dtype), shape)
    return tile(a.ravel(), ceil_div(size, a.size))[:size].reshape(shape)


@operation
def _repeat_evenly(x: Array, count: int, axis: int) -> Array:
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = broadcast_to(expand_dims(x, axis + 1), (*before, size, count, *after))
    return copies.reshape(*before, size * count, *after)


@operation
def _repeat_unevenly(x: Array, counts: Array, axis: int, length: int) -> Array:
    sources = searchsorted(counts.cumsum(), iota((length,), 0), "right")
    return take(x, sources, axis, mode="clip")


def repeat(
    a: Any, repeats: Any, axis: int | None = None, *, total_repeat_length: int | None = None
) -> Array:
    """Repeats each element along an axis. Traced counts need the `total_repeat_length`."""
    x, axis = flattened(asarray(a), axis)
    if isinstance(repeats, int | np.integer) and total_repeat_length is None:
        return _repeat_evenly(x, *as_shape(repeats), axis)
    counts = broadcast_to(repeats, x.shape[axis])
    require_category("repeat: the counts", counts, "iu")
    length = known_size("repeat", total_repeat_length, counts.sum, "total_repeat_length")
    return _repeat_unevenly(x, counts, axis, length)


@operation
def _roll(x: Array, shifts: Sequence[Array], fixed: Shape, axes: Shape) -> Array:
    """The shifts are either traced or `fixed`."""
    amounts: Sequence[Array | int] = shifts or fixed
    for shift, axis in zip(amounts, axes, strict=True):
        if size := x.shape[axis]:
            cut = size - shift % size
            if isinstance(cut, Array):
                x = take(x, iota((size,), 0) + cut, axis, mode="wrap")
            else:
                x = concatenate([along(x, axis, cut), along(x, axis, 0, cut)], axis)
    return x


def roll(a: Any, shift: Any, axis: Axes = None) -> Array:
    """Moves elements up along axes. Those that leave at the end come back at the start."""
    x = asarray(a)
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    shifts = list(shift) if isinstance(shift, Sequence) or np.ndim(shift) else [shift]
    numbers, axes = np.broadcast_arrays(range(len(shifts)), as_ints(axis))
    shifts, chosen = [shifts[n] for n in numbers], tuple(as_axis(n, x.ndim) for n in axes)
    if any(isinstance(one, Array) for one in shifts):
        return _roll(x, shifts, (), chosen)
    return _roll(x, (), as_ints(shifts), chosen)


def fliplr(m: Any) -> Array:
    """Reverses the second axis."""
    return flip(m, 1)


def flipud(m: Any) -> Array:
    """Reverses the first axis."""
    return flip(m, 0)


@operation
def rot90(m: Array, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """Makes `k` quarter turns, from the first of two axes towards the second."""
    first, second = as_axes(axes, m.ndim)
    flipped = flip(m, [(), (second,), (first, second), (first,)][k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


def delete(
    arr: Any, obj: Any, axis: int | None = None, *, assume_unique_indices: bool = False
) -> Array:
    """The array without the slices at a static index: an integer, several, a slice or a mask."""
    x, axis = flattened(asarray(arr), axis)
    index = np.asarray(obj) if isinstance(obj, Array) else obj
    return take(x, np.delete(np.arange(x.shape[axis]), index), axis, mode="clip")


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    """The array with slices added before a static index: an integer, several, or a slice."""
    x, axis = flattened(asarray(arr), axis)
    index, size = obj if isinstance(obj, slice) else np.asarray(obj), x.shape[axis]
    added = asarray(values, x.dtype)
    added = expand_dims(added, range(x.ndim - added.ndim))
    if not isinstance(index, slice) and not index.ndim:
        added = moveaxis(added, 0, axis)
    places = np.arange(size)[index] if isinstance(index, slice) else index
    count = added.shape[axis] if places.size == 1 else places.size
    added = broadcast_to(added, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    sources = np.insert(np.arange(size), index, size + np.arange(count))
    return take(concatenate([x, added], axis), sources, axis, mode="clip")
