"""Reductions that leave NaN out."""

from __future__ import annotations

import math
from collections.abc import Callable

from stepwell.dialects.types import category
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.numpy import reductions, statistics, ufuncs
from stepwell.frontend.numpy.ufuncs import isnan
from stepwell.frontend.promotion import Axes

# fmt: off
__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod",
    "nanstd", "nansum", "nanvar",
]
# fmt: on

Reduction = Callable[..., Array]


def _replaced(a: Array, number: float) -> Array:
    return ufuncs.where(isnan(a), number, a) if category(a.dtype) in "fc" else a


def _present(a: Array, where: Array | None) -> Array:
    return ~isnan(a) if where is None else ~isnan(a) & where


def _variant(plain: Reduction, function: Reduction, note: str = "") -> Reduction:
    function.__name__ = function.__qualname__ = f"nan{plain.__name__}"
    function.__doc__ = f"`{plain.__name__}` of the elements that are not NaN{note}."
    return operation(function)


def _total(plain: Reduction, neutral: int) -> Reduction:
    def total(
        a: Array,
        axis: Axes = None,
        dtype: DTypeLike = None,
        out: None = None,
        keepdims: bool = False,
        initial: Array | None = None,
        where: Array | None = None,
    ) -> Array:
        return plain(_replaced(a, neutral), axis, dtype, out, keepdims, initial, where)

    return _variant(plain, total)


def _running(plain: Reduction, neutral: int) -> Reduction:
    def running(
        a: Array, axis: int | None = None, dtype: DTypeLike = None, out: None = None
    ) -> Array:
        return plain(_replaced(a, neutral), axis, dtype, out)

    return _variant(plain, running)


def _extreme(plain: Reduction, neutral: float) -> Reduction:
    def extreme(
        a: Array,
        axis: Axes = None,
        out: None = None,
        keepdims: bool = False,
        initial: Array | None = None,
        where: Array | None = None,
    ) -> Array:
        result = plain(_replaced(a, neutral), axis, out, keepdims, initial, where)
        if initial is not None or category(a.dtype) not in "fc":
            return result
        return ufuncs.where(isnan(a).all(axis, keepdims=keepdims), math.nan, result)

    return _variant(plain, extreme, ", or NaN if there are none")


def _place(plain: Reduction, neutral: float) -> Reduction:
    def place(
        a: Array, axis: int | None = None, out: None = None, keepdims: bool | None = None
    ) -> Array:
        index = plain(_replaced(a, neutral), axis, out, keepdims)
        return ufuncs.where(isnan(a).all(axis, keepdims=bool(keepdims)), -1, index)

    return _variant(plain, place, ", or -1 if there are none")


def _spread(plain: Reduction) -> Reduction:
    def spread(
        a: Array,
        axis: Axes = None,
        dtype: DTypeLike = None,
        out: None = None,
        ddof: Array | int = 0,
        keepdims: bool = False,
        where: Array | None = None,
        mean: Array | None = None,
    ) -> Array:
        return plain(a, axis, dtype, out, ddof, keepdims, where=_present(a, where), mean=mean)

    return _variant(plain, spread)


@operation
def nanmean(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: None = None,
    keepdims: bool = False,
    where: Array | None = None,
) -> Array:
    """`mean` of the elements that are not NaN."""
    return reductions.mean(a, axis, dtype, out, keepdims, where=_present(a, where))


nansum, nanprod = _total(reductions.sum, 0), _total(reductions.prod, 1)
nancumsum, nancumprod = _running(reductions.cumsum, 0), _running(reductions.cumprod, 1)
nanmax, nanmin = _extreme(reductions.max, -math.inf), _extreme(reductions.min, math.inf)
nanargmax, nanargmin = _place(reductions.argmax, -math.inf), _place(reductions.argmin, math.inf)
nanvar, nanstd = _spread(statistics.var), _spread(statistics.std)
