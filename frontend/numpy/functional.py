"""Applying a user's function across an array. All of it is `vmap`, so there is no Python loop."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.numpy.creation import arange, asarray, zeros_like
from stepwell.frontend.numpy.shapes import broadcast_to, expand_dims, moveaxis
from stepwell.frontend.numpy.ufuncs import where
from stepwell.frontend.promotion import as_axis, common_shape
from stepwell.frontend.specs import as_ints, as_shape
from stepwell.frontend.transforms.vmap import vmap

__all__ = ["apply_along_axis", "apply_over_axes", "fromfunction", "piecewise", "vectorize"]

Function = Callable[..., Any]


def _over_leading_axes(function: Function, count: int) -> Function:
    for _ in range(count):
        function = vmap(function)
    return function


def apply_along_axis(func1d: Function, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Array:
    """Applies a function to each vector along an axis. Its result's axes take that one's place."""
    x = asarray(arr)
    axis, rest = as_axis(axis, x.ndim), x.ndim - 1
    y = _over_leading_axes(lambda row: func1d(row, *args, **kwargs), rest)(moveaxis(x, axis, -1))
    return moveaxis(y, range(rest, y.ndim), range(axis, axis + y.ndim - rest))


def apply_over_axes(func: Function, a: Any, axes: Sequence[int]) -> Array:
    """Applies `func(a, axis)` for each axis in turn. An axis that it drops is kept with size 1."""
    x = asarray(a)
    for axis in as_ints(axes):
        y = func(x, axis)
        if x.ndim - y.ndim not in (0, 1):
            raise ValueError(f"apply_over_axes: the function turned {x.shape} into {y.shape}")
        x = y if y.ndim == x.ndim else expand_dims(y, axis)
    return x


def fromfunction(function: Function, shape: Any, *, dtype: DTypeLike = float, **kwargs: Any) -> Any:
    """The array whose element `[i, j, ...]` is `function(i, j, ...)`."""
    sizes = as_shape(shape)
    mapped: Function = functools.partial(function, **kwargs)
    for axis in reversed(range(len(sizes))):
        mapped = vmap(mapped, tuple(0 if n == axis else None for n in range(len(sizes))))
    return mapped(*(arange(size, dtype=dtype) for size in sizes))


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    """For each element, the function or number of the last condition that holds.

    One more function than conditions gives the default, which is otherwise zero.
    """
    x = asarray(x)
    conditions = list(condlist) if asarray(condlist).ndim > x.ndim else [condlist]
    if len(funclist) - len(conditions) not in (0, 1):
        raise ValueError(f"piecewise: {len(conditions)} conditions for {len(funclist)} functions")
    unclaimed, result = ~zeros_like(x, bool), zeros_like(x)
    cases = [*reversed(list(zip(conditions, funclist, strict=False)))]
    for condition, piece in cases + [(True, f) for f in funclist[len(conditions) :]]:
        chosen = unclaimed & asarray(condition, bool)
        if callable(piece):  # The inner `where` keeps a NaN of another piece out of the gradient.
            piece = vectorize(lambda y, f=piece: f(y, *args, **kw))(where(chosen, x, 0))
        result, unclaimed = where(chosen, asarray(piece, x.dtype), result), unclaimed & ~chosen
    return result


def vectorize(
    pyfunc: Function, *, excluded: Collection[Any] = frozenset(), signature: str | None = None
) -> Function:
    """Makes a function of scalars broadcast, or one of the arrays named in `"(n),(n)->()"`.

    Keyword arguments, None, and the positions in `excluded` are passed as they are.
    """
    inputs = signature and re.findall(r"\(([^)]*)\)", signature.split("->")[0])

    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        places = [n for n, x in enumerate(args) if n not in excluded and x is not None]
        arrays = [asarray(args[n]) for n in places]
        cores = [re.findall(r"\w+", names) for names in inputs or [""] * len(arrays)]
        sizes: dict[str, int] = {}
        if len(cores) != len(arrays) or any(
            x.ndim < len(core)
            or any(
                sizes.setdefault(a, b) != b for a, b in zip(core[::-1], x.shape[::-1], strict=False)
            )
            for x, core in zip(arrays, cores, strict=True)
        ):
            raise ValueError(f"vectorize: shapes {[x.shape for x in arrays]} are not {signature}")
        cuts = [(x, x.ndim - len(core)) for x, core in zip(arrays, cores, strict=True)]
        batch = common_shape(*(x.shape[:cut] for x, cut in cuts), name="vectorize")

        def one(*items: Array) -> Any:
            given = dict(zip(places, items, strict=True))
            return pyfunc(*(given.get(n, x) for n, x in enumerate(args)), **kwargs)

        full = [broadcast_to(x, batch + x.shape[cut:]) for x, cut in cuts]
        return _over_leading_axes(one, len(batch))(*full)

    return vectorized
