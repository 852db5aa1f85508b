"""NumPy's indexing, `x.at[...]`, and `take`.

An index is first taken apart into a static `_Pattern` and the integer arrays that it refers to.
Outside a trace, integers and the starts of slices are among those arrays, so that a loop over
`x[i]` or `x[i : i + 32]` compiles once. Under a trace they stay static, and become slices.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stepwell.dialects import tensor
from stepwell.dialects.types import BOOL, I32, Shape, category
from stepwell.frontend import errors, tree
from stepwell.frontend.array import Array
from stepwell.frontend.config import state
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.numpy import windows
from stepwell.frontend.numpy.creation import asarray, iota, ones_like, zeros
from stepwell.frontend.numpy.shapes import (
    broadcast_to,
    expand_dims,
    flip,
    moveaxis,
    ravel,
    refuse_out,
)
from stepwell.frontend.numpy.ufuncs import where
from stepwell.frontend.promotion import (
    ShapeError,
    as_axis,
    common_shape,
    convert,
    promote,
    require_category,
)
from stepwell.frontend.transforms.control import fori_loop

# fmt: off
__all__ = [
    "fill_diagonal", "put_along_axis", "take", "take_along_axis",
]
# fmt: on


class _Axis(NamedTuple):
    """What an index takes from one axis: `length` elements, `step` apart, upwards from `start`."""

    start: int | None
    """None if it is the next of the index's arrays."""
    length: int = 1
    step: int = 1
    is_reversed: bool = False
    is_slice: bool = False
    """If not, the axis is dropped, and the shape of the starts appears in the result."""


@dataclass(frozen=True)
class _Pattern:
    shape: Shape
    """That of the indexed array, with a unit axis for each None, True or False in the index."""
    axes: tuple[_Axis, ...]
    place: int
    """How many sliced axes come before the shape of the starts in the result."""

    @property
    def sliced(self) -> Shape:
        return tuple(axis.length for axis in self.axes if axis.is_slice)

    def result_shape(self, batch: Shape) -> Shape:
        return self.sliced[: self.place] + batch + self.sliced[self.place :]

    def starts(self, arrays: Sequence[Array], wrap: bool) -> tuple[dict[int, Array], Shape]:
        """The computed starts, by axis, and their common shape."""
        computed = [number for number, axis in enumerate(self.axes) if axis.start is None]
        try:
            batch = common_shape(*(x.shape for x in arrays), name="the arrays of an index")
        except ShapeError as error:
            raise IndexError(str(error)) from None
        for number in computed:
            if not self.shape[number] and 0 not in self.result_shape(batch):
                raise IndexError(f"cannot index axis {number} of shape {self.shape}: it is empty")
        pairs = zip(computed, arrays, strict=True)
        return {n: windows.as_start(x, self.shape[n], wrap) for n, x in pairs}, batch


def _as_item(item: Any) -> Any:
    """One entry of an index as None, `...`, a slice, an integer, an array, or a NumPy mask."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, list | tuple) and any(isinstance(x, Array) for x in tree.leaves(item)):
        item = asarray(item)
    elif isinstance(item, list | tuple | range):
        item = np.asarray(item, None if len(item) else I32)
    elif not isinstance(item, Array):
        item = np.asarray(item)
    if category(item.dtype) not in "biu":
        raise TypeError(f"an index must hold integers or booleans, got {item.dtype}")
    if item.dtype != BOOL:
        return int(item) if isinstance(item, np.ndarray) and not item.ndim else item
    try:
        return np.asarray(item)
    except errors.ConcretizationTypeError:
        raise errors.NonConcreteBooleanIndexError(
            f"the mask {item.spec} is traced, so the number of elements it selects is not known\n"
            "  hint: keep the shape, with `jnp.where(mask, x, y)`"
        ) from None


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == BOOL


def _is_filler(item: Any) -> bool:
    return item is None or item is ...


def _slice_range(item: slice, size: int) -> range:
    try:
        return range(size)[item]
    except errors.ConcretizationTypeError:
        raise IndexError(
            f"the bounds of a slice must be static, got {item}\n"
            "  hint: `lax.dynamic_slice` takes a traced start and a static size"
        ) from None


def _parse(shape: Shape, index: Any, wrap: bool = True) -> tuple[_Pattern, list[Any]]:
    items = [_as_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    used = sum(item.ndim if _is_mask(item) else 1 for item in items if not _is_filler(item))
    ellipses = sum(item is ... for item in items)
    if used > len(shape) or ellipses > 1:
        problem = "more than one ellipsis" if ellipses > 1 else f"too many indices ({used})"
        raise IndexError(f"{problem} for an array of shape {shape}")
    sizes, is_eager = list(shape), state.trace is None
    axes: list[_Axis] = []
    arrays: list[Any] = []
    picks: list[int] = []  # The positions of the items that are not slices.

    def add_slice(item: slice) -> None:
        size = sizes[len(axes)]
        chosen = _slice_range(item, size)
        step = chosen.step if len(chosen) > 1 else 1
        start = min(chosen[0], chosen[-1]) if chosen else 0
        moves = is_eager and 0 < len(chosen) < size and abs(step) == 1
        arrays.extend([start] * moves)
        axes.append(_Axis(None if moves else start, len(chosen), abs(step), step < 0, True))

    def add_pick(item: Any) -> None:
        size = sizes[len(axes)]
        if type(item) is int and not is_eager and -size * wrap <= item < size:
            axes.append(_Axis(item % size))
        else:
            arrays.append(max(-size - 1, min(item, size)) if type(item) is int else item)
            axes.append(_Axis(None))

    place = 0
    items += [] if ellipses else [...]
    for position, item in enumerate(items):
        if item is None or (_is_mask(item) and not item.ndim):
            sizes.insert(len(axes), 1)
        if _is_filler(item) or type(item) is slice:
            for _ in range(len(shape) - used if item is ... else 1):
                add_slice(item if type(item) is slice else slice(None))
            continue
        place = place if picks else len(axes)
        picks.append(position)
        if not _is_mask(item):
            add_pick(item)
            continue
        mask = np.atleast_1d(item)
        if mask.shape != (covered := tuple(sizes[len(axes) : len(axes) + mask.ndim])):
            raise IndexError(f"a mask of shape {mask.shape} cannot index axes of sizes {covered}")
        for coordinates in mask.nonzero():
            add_pick(coordinates)
    are_adjacent = bool(picks) and picks[-1] - picks[0] < len(picks)
    return _Pattern(tuple(sizes), tuple(axes), place if are_adjacent else 0), arrays


@operation
def _get(
    x: Array, fill: Array | None, *arrays: Array, pattern: _Pattern, mode: str, wrap: bool
) -> Array:
    starts, batch = pattern.starts(arrays, wrap)
    if mode == "promise_in_bounds" and not batch:
        mode = "clip"  # As in JAX, this is a dynamic slice.
    if 0 in pattern.result_shape(batch):
        return convert(zeros(pattern.result_shape(batch), x.dtype), x.dtype, x.weak_type)
    bounds = [
        (0, size, 1) if start is None else (start, start + (length - 1) * step + 1, step)
        for (start, length, step, *_), size in zip(pattern.axes, pattern.shape, strict=True)
    ]
    first, stop, step = ([bound[i] for bound in bounds] for i in range(3))
    x = bind(tensor.slice_, x.reshape(pattern.shape), start=first, stop=stop, step=step)
    x = windows.read(x, starts, tuple(axis.length for axis in pattern.axes), mode, fill)
    x = flip(x, [len(batch) + n for n, axis in enumerate(pattern.axes) if axis.is_reversed])
    leading = range(len(batch))
    return moveaxis(
        x.reshape(batch + pattern.sliced), leading, [pattern.place + n for n in leading]
    )


@operation
def _update(
    x: Array,
    values: Array,
    *arrays: Array,
    pattern: _Pattern,
    kind: str,
    clamp: bool,
    unique: bool,
    wrap: bool,
) -> Array:
    starts, batch = pattern.starts(arrays, wrap)
    shape = pattern.result_shape(batch)
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values.reshape(values.shape[1:])
    target = x if kind == "set" else promote(x, values)[0]
    leading = range(len(batch))
    updates = moveaxis(broadcast_to(values, shape), [pattern.place + n for n in leading], leading)
    updates = updates.reshape(batch + tuple(axis.length for axis in pattern.axes))
    updates = flip(updates, [len(batch) + n for n, a in enumerate(pattern.axes) if a.is_reversed])

    # A window has no gaps, so each element of a strided slice is a window of its own.
    for number, axis in enumerate(pattern.axes):
        if axis.step > 1:
            starts = {n: start[..., None] for n, start in starts.items()}
            starts[number] = iota((axis.length,), 0) * axis.step + axis.start
            updates = moveaxis(updates, len(batch) + number, len(batch))
            batch += (axis.length,)
            updates = expand_dims(updates, len(batch) + number)
        elif axis.start:
            starts[number] = asarray(axis.start, I32)
    unique = unique or all(array.size <= 1 for array in arrays)
    starts = dict(sorted(starts.items()))
    result = windows.write(
        target.reshape(pattern.shape), updates, starts, kind, clamp=clamp, unique=unique
    )
    return convert(result.reshape(x.shape), x.dtype, x.weak_type)


def get(
    x: Array,
    index: Any,
    *,
    mode: Any = None,
    fill_value: Any = None,
    wrap_negative_indices: bool = True,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
) -> Array:
    """`x[index]`. An index out of bounds is clamped, or reads `fill_value` in mode "fill"."""
    wrap = wrap_negative_indices
    pattern, arrays = _parse(x.shape, index, wrap)
    fill = None if fill_value is None else asarray(fill_value, x.dtype)
    return _get(x, fill, *arrays, pattern=pattern, mode=windows.as_mode(mode), wrap=wrap)


def _is_wide(number: Any) -> bool:
    """Whether this is a Python integer beyond i32, which the updated array's type may yet hold."""
    return type(number) is int and number.bit_length() > 31


def _updater(kind: str) -> Callable[..., Array]:
    def update(
        self: Selection,
        values: Any,
        *,
        mode: Any = None,
        wrap_negative_indices: bool = True,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
    ) -> Array:
        x, wrap = self.array, wrap_negative_indices
        pattern, arrays = _parse(x.shape, self.index, wrap)
        clamp = windows.as_mode(mode) == "clip"
        values = asarray(values, x.dtype) if _is_wide(values) else values
        options = {"kind": kind, "clamp": clamp, "unique": unique_indices, "wrap": wrap}
        return _update(x, values, *arrays, pattern=pattern, **options)

    return update


@dataclass(frozen=True, eq=False)
class Selection:
    """`x.at[index]`. Each update returns a new array, and drops what is out of bounds.

    Every update to an element counts; under `set`, the last one wins.
    """

    array: Array
    index: Any

    set, add, multiply = _updater("set"), _updater("add"), _updater("mul")
    min, max = _updater("min"), _updater("max")
    mul = multiply

    def get(self, **options: Any) -> Array:
        return get(self.array, self.index, **options)

    def subtract(self, values: Any, **options: Any) -> Array:
        return self.add(-promote(self.array, asarray(values))[1], **options)

    def divide(self, values: Any, **options: Any) -> Array:
        return self.array / self._products(values, **options)

    def power(self, values: Any, **options: Any) -> Array:
        return self.array ** self._products(values, **options)

    def _products(self, values: Any, **options: Any) -> Array:
        return ones_like(self.array).at[self.index].multiply(values, **options)

    def apply(self, func: Callable[[Array], Array], **options: Any) -> Array:
        """Applies an elementwise function to each element, once for each time it is selected."""
        _, arrays = _parse(self.array.shape, self.index)
        if options.get("unique_indices") or all(np.size(x) <= 1 for x in arrays):
            return self.set(func(self.get(**options)), **options)
        counts = zeros(self.array.shape, I32).at[self.index].add(1, **options)

        def once_more(done: Array, x: Array) -> Array:
            return where(done < counts, func(x), x).astype(x.dtype)

        result: Array = fori_loop(0, counts.max(initial=0), once_more, self.array)
        return result


class Indexer:
    """`x.at`, which waits for an index."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __getitem__(self, index: Any) -> Selection:
        return Selection(self.array, index)


@operation
def take(
    a: Array,
    indices: Array,
    axis: int | None = None,
    out: None = None,
    mode: str | None = None,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    fill_value: Any = None,
) -> Array:
    """Picks along one axis. The modes are "fill" (the default), "clip" and "wrap"."""
    refuse_out("take", out)
    x, along = (ravel(a), 0) if axis is None else (a, as_axis(axis, a.ndim))
    require_category("take: the indices", indices, "iu")
    if mode == "wrap":
        wide = indices if indices.itemsize >= 4 else convert(indices, I32)
        indices, mode = wide % x.shape[along], "clip"
    index = (*[slice(None)] * along, indices)
    wrap = mode != "clip"
    return get(x, index, mode=mode or "fill", fill_value=fill_value, wrap_negative_indices=wrap)


def _along_axis(name: str, arr: Array, indices: Array, axis: int | None) -> tuple[Array, Any]:
    """The array, flattened if there is no axis, and a full index into it."""
    x, along = (ravel(arr), 0) if axis is None else (arr, as_axis(axis, arr.ndim))
    require_category(f"{name}: the indices", indices, "iu")
    if indices.ndim != x.ndim:
        raise ValueError(f"{name}: shapes {x.shape} and {indices.shape} differ in rank")
    return x, tuple(indices if n == along else coordinates(x.shape, n) for n in range(x.ndim))


@operation
def take_along_axis(
    arr: Array,
    indices: Array,
    axis: int | None = -1,
    mode: Any = None,
    fill_value: Any = None,
    *,
    wrap_negative_indices: bool = True,
) -> Array:
    """Picks along one axis, with indices of their own for each position on the other axes."""
    x, index = _along_axis("take_along_axis", arr, indices, axis)
    wrap = wrap_negative_indices
    return get(x, index, mode=mode or "fill", fill_value=fill_value, wrap_negative_indices=wrap)


def coordinates(shape: Shape, axis: int) -> Array:
    """The indices along one axis of `shape`, ready to broadcast along the others."""
    return iota(tuple(size if n == axis else 1 for n, size in enumerate(shape)), axis)


def _refuse_in_place(name: str, inplace: bool) -> None:
    if inplace:
        raise ValueError(f"{name}: arrays are immutable\n  hint: pass `inplace=False` for a copy")


@operation
def put_along_axis(
    arr: Array,
    indices: Array,
    values: Array,
    axis: int | None,
    inplace: bool = True,
    *,
    mode: Any = None,
) -> Array:
    """A copy with `values` in the places that `take_along_axis` would read."""
    _refuse_in_place("put_along_axis", inplace)
    x, index = _along_axis("put_along_axis", arr, indices, axis)
    return x.at[index].set(values, mode=mode).reshape(arr.shape)


@operation
def fill_diagonal(a: Array, val: Array, wrap: bool = False, *, inplace: bool = True) -> Array:
    """A copy with the elements of `val`, repeated as needed, on the main diagonal."""
    _refuse_in_place("fill_diagonal", inplace)
    if wrap or a.ndim < 2:
        raise ValueError(f"fill_diagonal: cannot fill shape {a.shape} with wrap={wrap}")
    places = iota((min(a.shape),), 0)
    return a.at[(places,) * a.ndim].set(take(val, places, mode="wrap"), unique_indices=True)
