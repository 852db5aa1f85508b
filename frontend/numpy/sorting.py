"""Sorting. It is always stable, the two zeros are equal, and NaN comes last."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stepwell.dialects import tensor
from stepwell.dialects.types import category
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind_all, operation
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.numpy.creation import iota
from stepwell.frontend.numpy.shapes import flip, ravel
from stepwell.frontend.promotion import ShapeError, as_axis, require_category

__all__ = ["argpartition", "argsort", "lexsort", "partition", "sort"]


@operation
def sort_together(
    arrays: Sequence[Array], axis: int, keys: int = 1, descending: bool = False
) -> list[Array]:
    """Reorders arrays of one shape alike, by the first `keys` of them."""
    if len({x.shape for x in arrays}) != 1 or not 0 < keys <= len(arrays):
        raise ShapeError(f"sort: cannot sort shapes {[x.shape for x in arrays]} by {keys} keys")
    along = as_axis(axis, arrays[0].ndim)
    if descending:  # Flipping twice leaves ties in their first order.
        flipped = sort_together([flip(x, along) for x in arrays], along, keys)
        return [flip(x, along) for x in flipped]
    operands = list(arrays)
    if any(category(x.dtype) == "c" for x in arrays[:keys]):
        parts = [part for x in arrays[:keys] for part in (x.real, x.imag)]
        operands, keys = parts + operands, len(parts)
    weak = [x.weak_type for x in operands]
    return bind_all(lambda *xs: tensor.sort(xs, along, keys), operands, weak)[-len(arrays) :]


def _refuse_numpy_options(name: str, kind: None, order: None) -> None:
    if kind is not None or order is not None:
        raise TypeError(f"{name}: `kind` and `order` must be None; every sort is stable")


@operation
def sort(
    a: Array,
    axis: int | None = -1,
    *,
    kind: None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
) -> Array:
    """The elements in order along an axis. With `axis=None` they are flattened first."""
    _refuse_numpy_options("sort", kind, order)
    x, along = (ravel(a), 0) if axis is None else (a, axis)
    return sort_together([x], along, descending=descending)[0]


@operation
def argsort(
    a: Array,
    axis: int | None = -1,
    *,
    kind: None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
    dtype: DTypeLike = None,
) -> Array:
    """The indices that would sort the array."""
    _refuse_numpy_options("argsort", kind, order)
    x, along = (ravel(a), 0) if axis is None else (a, as_axis(axis, a.ndim))
    indices = iota(x.shape, along, int if dtype is None else dtype)
    require_category("argsort: the type of the indices", indices, "iu")
    if x.shape[along] - 1 > np.iinfo(indices.dtype).max:
        raise ValueError(f"argsort: {indices.dtype} cannot number {x.shape[along]} elements")
    return sort_together([x, indices], along, descending=descending)[1]


@operation
def lexsort(keys: Sequence[Array], axis: int = -1) -> Array:
    """The indices that would sort by the last key, then by the one before it, and so on."""
    if not keys:
        raise TypeError("lexsort: there must be at least one key")
    indices = iota(keys[0].shape, as_axis(axis, keys[0].ndim), int)
    return sort_together([*reversed(keys), indices], axis, len(keys))[-1]


def partition(a: Array, kth: int, axis: int = -1) -> Array:
    """An order in which nothing before place `kth` is greater, and nothing after it less."""
    return sort(a, axis)


def argpartition(a: Array, kth: int, axis: int = -1) -> Array:
    """The indices that would `partition` the array."""
    return argsort(a, axis)
