"""Finding elements. Where the number found decides a shape, `size=` fixes it for tracing."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from stepwell.dialects.types import BOOL, I32, Shape
from stepwell.frontend import errors
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.numpy.creation import asarray, iota, zeros
from stepwell.frontend.numpy.indexing import take, take_along_axis
from stepwell.frontend.numpy.shapes import concatenate, moveaxis, refuse_out, stack
from stepwell.frontend.numpy.sorting import lexsort, sort
from stepwell.frontend.numpy.ufuncs import clip, isnan, where
from stepwell.frontend.promotion import Axes, broadcast, convert, promote, require_category
from stepwell.frontend.specs import as_shape

# fmt: off
__all__ = [
    "argwhere", "choose", "compress", "count_nonzero", "digitize", "extract", "flatnonzero",
    "isin", "nonzero", "ravel_multi_index", "searchsorted", "select", "unique", "unravel_index",
]
# fmt: on


def known_size(name: str, given: int | None, count: Callable[[], Any], option: str = "size") -> int:
    """The size of a result: the one that the caller gave, or else the one that the data imply."""
    try:
        return as_shape(int(count()) if given is None else given)[0]
    except errors.ConcretizationTypeError:
        raise errors.ConcretizationTypeError(
            f"{name}: the shape of the result depends on traced values\n"
            f"  hint: give it a static `{option}=`"
        ) from None


@operation
def count_nonzero(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    return convert(a, BOOL).sum(axis, keepdims=keepdims)


@operation
def unravel_index(indices: Array, shape: Any) -> tuple[Array, ...]:
    """The coordinates of flat indices. Negative ones count from the end; stray ones are clamped."""
    require_category("unravel_index", indices, "iu")
    sizes = as_shape(shape)
    total, flat = math.prod(sizes), indices if indices.itemsize >= 4 else convert(indices, I32)
    flat = clip(where(flat < 0, flat + total, flat), 0, max(total - 1, 0))
    return tuple(flat // math.prod(sizes[n + 1 :]) % size for n, size in enumerate(sizes))


def _within(name: str, index: Array, size: int, mode: str) -> Array:
    """An index brought into `range(size)` by one of NumPy's modes."""
    require_category(name, index, "iu")
    if mode not in ("raise", "clip", "wrap", "ignore"):
        raise ValueError(f"{name}: mode must be raise, clip, wrap or ignore; got {mode!r}")
    if mode == "raise" and ((index < 0) | (index >= size)).any():
        raise ValueError(f"{name}: an index is outside range({size})")
    return clip(index, 0, size - 1) if mode == "clip" else index % size if mode == "wrap" else index


def ravel_multi_index(
    multi_index: Sequence[Any],
    dims: Sequence[int],
    mode: str = "raise",
    order: str = "C",
    *,
    dtype: DTypeLike = None,
) -> Array:
    """The flat indices of coordinates. Traced ones need a mode other than "raise"."""
    flat = asarray(0, int if dtype is None else dtype)
    for index, size in list(zip(multi_index, dims, strict=True))[:: {"C": 1, "F": -1}[order]]:
        index = _within("ravel_multi_index", asarray(index), size, mode)
        flat = flat * size + index.astype(flat.dtype)
    return flat


@operation
def _true_places(mask: Array, size: int, fill: Array) -> Array:
    """The first `size` indices at which a vector is true, followed by `fill`."""
    ranks, index = where(mask, mask.cumsum() - 1, size), canonical(int)
    places = zeros(size, index) + convert(fill, index)
    return places.at[ranks].set(iota(mask.shape, 0, index), unique_indices=True) if size else places


def nonzero(a: Any, *, size: int | None = None, fill_value: Any = None) -> tuple[Array, ...]:
    """The coordinates of the elements that are not zero, cut or padded to `size`."""
    mask = asarray(a).astype(BOOL)
    fills = fill_value if isinstance(fill_value, tuple) else (fill_value,) * mask.ndim
    if not mask.ndim or len(fills) != mask.ndim:
        raise ValueError(f"nonzero: cannot index shape {mask.shape} with fill_value={fill_value}")
    flat = _true_places(mask.ravel(), known_size("nonzero", size, mask.sum), -1)
    pairs = zip(unravel_index(flat, mask.shape), fills, strict=True)
    return tuple(where(flat < 0, 0 if fill is None else fill, index) for index, fill in pairs)


def flatnonzero(a: Any, *, size: int | None = None, fill_value: Any = None) -> Array:
    """The flat indices of the elements that are not zero, cut or padded to `size`."""
    return nonzero(asarray(a).ravel(), size=size, fill_value=fill_value)[0]


def argwhere(a: Any, *, size: int | None = None, fill_value: Any = None) -> Array:
    """A row of coordinates for each element that is not zero, cut or padded to `size` rows."""
    x = asarray(a)
    return stack(nonzero(x if x.ndim else x[None], size=size, fill_value=fill_value), 1)[
        :, : x.ndim
    ]


def compress(
    condition: Any,
    a: Any,
    axis: int | None = None,
    *,
    size: int | None = None,
    fill_value: Any = 0,
    out: None = None,
) -> Array:
    """The slices along an axis for which the condition holds, cut or padded to `size`."""
    refuse_out("compress", out)
    x = asarray(a)
    places = flatnonzero(condition, size=size, fill_value=x.size)
    return take(x, places, axis, fill_value=fill_value)


def extract(condition: Any, arr: Any, *, size: int | None = None, fill_value: Any = 0) -> Array:
    """The elements for which the condition holds, cut or padded to `size`."""
    return compress(condition, arr, size=size, fill_value=fill_value)


@operation
def select(
    condlist: Sequence[Array], choicelist: Sequence[Array], default: Array | int = 0
) -> Array:
    """For each element, the choice of the first condition that holds, or else the default."""
    if not condlist or len(condlist) != len(choicelist):
        raise ValueError(f"select: got {len(condlist)} conditions and {len(choicelist)} choices")
    chosen = asarray(default)
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        chosen = where(condition, choice, chosen)
    return chosen


def choose(a: Any, choices: Any, out: None = None, mode: str = "raise") -> Array:
    """For each element, the choice that `a` numbers. Tracing needs mode "clip" or "wrap"."""
    refuse_out("choose", out)
    index = _within("choose", asarray(a), len(choices), mode)
    index, *options = broadcast(index, *map(asarray, choices), name="choose")
    return take_along_axis(stack(options), index[None], 0)[0]


def _precedes(x: Array, y: Array) -> Array:
    """The order of `sort`, in which NaN comes last."""
    return (x < y) | (isnan(y) & ~isnan(x))


@operation
def searchsorted(
    a: Array, v: Array, side: str = "left", sorter: Array | None = None, *, method: str = "scan"
) -> Array:
    """Where values would go in a sorted vector: before their equals, or after ("right").

    Every `method` is the same binary search, unrolled so that it fuses with its neighbours.
    """
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError(f"searchsorted: expected a vector and a side, got {a.shape} and {side!r}")
    a, v = promote(a if sorter is None else a[sorter], v)
    passed = zeros(v.shape, I32)
    for bit in reversed(range(a.size.bit_length())):
        further = passed + (1 << bit)
        probe = take(a, further - 1, mode="clip")
        is_passed = _precedes(probe, v) if side == "left" else ~_precedes(v, probe)
        passed = where(is_passed & (further <= a.size), further, passed)
    return passed


@operation
def digitize(x: Array, bins: Array, right: bool = False, *, method: str | None = None) -> Array:
    """The number of the bin that holds each value. The edges may ascend or descend."""
    side = "left" if right else "right"
    ascending = searchsorted(bins, x, side)
    if not bins.size:
        return ascending
    return where(bins[-1] >= bins[0], ascending, bins.size - searchsorted(bins[::-1], x, side))


_FEW = 32
"""Up to this many candidates, comparing with all of them is faster than sorting them."""


@operation
def isin(
    element: Array,
    test_elements: Array,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    method: str = "auto",
) -> Array:
    """Whether each element equals one of `test_elements`."""
    element, candidates = promote(element, test_elements.ravel())
    if candidates.size <= _FEW or method == "compare_all":
        found = (element[..., None] == candidates).any(-1)
    else:
        candidates = sort(candidates)
        found = take(candidates, searchsorted(candidates, element), mode="clip") == element
    return ~found if invert else found


@operation
def _runs(x: Array, equal_nan: bool) -> tuple[Array, Array]:
    """The order that sorts the slices of `x`, and whether each then starts a run of equal ones."""
    rows = x.reshape(len(x), math.prod(x.shape[1:]))
    order = lexsort(list(rows.T)[::-1]) if rows.size else iota((len(x),), 0, int)
    later, earlier = rows[order][1:], rows[order][:-1]
    differs = (later != earlier) & ~(isnan(later) & isnan(earlier) & equal_nan)
    return order, concatenate([iota((min(len(x), 1),), 0) == 0, differs.any(1)])


@operation
def _distinct(
    x: Array, order: Array, starts: Array, fill: Array | None, size: int
) -> tuple[Array, Array, Array, Array]:
    """The distinct slices, where each is first, which one each slice is, and their counts."""
    if not len(x):
        if size and fill is None:
            raise ValueError("unique: an empty array needs a `fill_value` to reach a `size`")
        x, order = zeros((1, *x.shape[1:]), x.dtype), zeros(1, order.dtype)
    bounds = _true_places(starts, size + 1, starts.size)
    is_real = bounds[:-1] < starts.size
    index = order[where(is_real, bounds[:-1], 0)]
    values = x[index]
    if fill is not None:
        shape: Shape = (size,) + (1,) * (x.ndim - 1)
        values = where(is_real.reshape(shape), values, convert(fill, x.dtype))
    inverse = zeros(starts.shape, order.dtype)
    if starts.size:
        inverse = inverse.at[order].set(starts.cumsum() - 1, unique_indices=True)
    return values, index, inverse, bounds[1:] - bounds[:-1]


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: Any = None,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along an axis, in order and cut or padded to `size`.

    On request also where each first occurs, which of them each element is, and their counts.
    """
    array = asarray(ar)
    x = array.ravel() if axis is None else moveaxis(array, axis, 0)
    order, starts = _runs(x, equal_nan)
    count = known_size("unique", size, starts.sum)
    values, index, inverse, counts = _distinct(x, order, starts, fill_value, count)
    if axis is None:
        inverse = inverse.reshape(array.shape)
    else:
        values = moveaxis(values, 0, axis)
    extras = [index] * return_index + [inverse] * return_inverse + [counts] * return_counts
    return (values, *extras) if extras else values
