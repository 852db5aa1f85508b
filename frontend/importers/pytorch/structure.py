"""Rules for the ops that move, pick, reduce and sort elements."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from stepwell.dialects.types import BOOL, I32
from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind
from stepwell.frontend.dtypes import accumulator
from stepwell.frontend.importers.pytorch.rule import Call, Rule, cast, plain
from stepwell.frontend.numpy.exchange import strided
from stepwell.frontend.numpy.indexing import coordinates
from stepwell.frontend.transforms.vmap import vmap


def _along(x: Array, dim: int, index: Any) -> tuple[Any, ...]:
    return (slice(None),) * (dim % x.ndim) + (index,)


def _slice(x: Array, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Array:
    return x[_along(x, dim, slice(start, end, step))]


def _slice_scatter(
    x: Array, src: Array, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Array:
    places = range(x.shape[dim])[start:end:step]
    if not places:
        return x
    edges = [(0, 0, 0)] * x.ndim
    edges[dim] = (places[0], x.shape[dim] - 1 - places[-1], step - 1)
    is_new = lax.pad(jnp.ones(src.shape, BOOL), False, edges)
    return jnp.where(is_new, lax.pad(cast(src, x.dtype), cast(0, x.dtype), edges), x)


def _select_scatter(x: Array, src: Array, dim: int, index: int) -> Array:
    index %= x.shape[dim]
    return _slice_scatter(x, jnp.expand_dims(src, dim), dim, index, index + 1)


def _diagonal_scatter(x: Array, src: Array, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Array:
    steps, x = coordinates(src.shape[-1:], 0), jnp.moveaxis(x, (dim1, dim2), (-2, -1))
    x = x.at[..., steps + max(-offset, 0), steps + max(offset, 0)].set(cast(src, x.dtype))
    return jnp.moveaxis(x, (-2, -1), (dim1, dim2))


def _unfold(call: Call, x: Array, dimension: int, size: int, step: int) -> Array:
    x = jnp.atleast_1d(x)
    axis = dimension % x.ndim
    starts = lax.iota(I32, (x.shape[axis] - size) // step + 1) * step
    windows = jnp.take(x, starts[:, None] + lax.iota(I32, size), axis, mode="clip")
    return jnp.moveaxis(windows, axis + 1, -1).reshape(call.shape)


def _split(x: Array, sizes: Sequence[int], dim: int = 0) -> list[Array]:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [_slice(x, dim, *pair) for pair in bounds]


def _cat(call: Call, xs: Sequence[Array], dim: int = 0) -> Array:
    parts = [call.cast(x) for x in xs if x.size]  # An empty one may be of any rank.
    return jnp.concatenate(parts, dim) if parts else jnp.zeros(call.shape, call.dtype)


def _pad(call: Call, x: Array, amounts: Sequence[int], value: Any = 0) -> Array:
    edges = [(low, high, 0) for low, high in zip(amounts[::2], amounts[1::2], strict=True)]
    return lax.pad(x, call.cast(value), [(0, 0, 0)] * (x.ndim - len(edges)) + edges[::-1])


def _bitcast(call: Call, x: Array, dtype: Any) -> Array:
    flat: Array = jnp.atleast_1d(x)
    return flat.view(call.dtype).reshape(call.shape)


def _as_strided(call: Call, storage: Array, size: Any, stride: Any, offset: Any = None) -> Array:
    return bind(strided, storage, shape=call.shape, strides=tuple(stride), first=offset or 0)


def _as_index(indices: Sequence[Array | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _index_put(
    x: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False
) -> Array:
    values, mask = cast(values, x.dtype), indices[-1]
    if mask is not None and mask.dtype == BOOL:
        mask = mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim - len(indices) + 1))
        return jnp.where(mask, x + values if accumulate else values, x)
    place = x.at[_as_index(indices)]
    return place.add(values) if accumulate else place.set(values)


def _masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    x, mask = jnp.broadcast_arrays(x, mask)
    turns = jnp.cumsum(mask.ravel()).reshape(x.shape) - 1
    return jnp.where(mask, jnp.take(source, turns), x) if source.size else x


def _masked_scatter_backward(call: Call, dy: Array, mask: Array, sizes: Any) -> Array:
    mask, size = jnp.broadcast_to(mask, dy.shape).ravel(), math.prod(call.shape)
    turns = jnp.where(mask, jnp.cumsum(mask) - 1, size)
    return jnp.zeros(size, dy.dtype).at[turns].set(dy.ravel(), mode="drop").reshape(call.shape)


def _searchsorted(
    rows: Array, x: Any, *, right: bool = False, side: Any = None, **more: Any
) -> Any:
    if more.get("sorter") is not None:
        rows = jnp.take_along_axis(rows, more["sorter"])
    search: Any = functools.partial(jnp.searchsorted, side=side or ("right" if right else "left"))
    for _ in range(rows.ndim - 1):
        search = vmap(search)
    return search(rows, x)


def _places(x: Array, dim: int, index: Array) -> Any:
    """Where each element of `index` points: along `dim` by its value, and else to its own place."""
    x, index = jnp.atleast_1d(x), jnp.atleast_1d(index)
    places = [coordinates(index.shape, axis) for axis in range(x.ndim)]
    places[dim] = index
    return x.at[tuple(places)]


def _scatter(x: Array, dim: int, index: Array, src: Any, *, reduce: str = "set") -> Array:
    src = cast(src, x.dtype)
    updates = src[tuple(map(slice, index.shape))] if src.ndim and index.ndim else src
    scattered: Array = getattr(_places(x, dim, index), reduce)(updates)
    return scattered.reshape(x.shape)


def _scatter_reduce(
    x: Array, dim: int, index: Array, src: Array, reduce: str, *, include_self: bool = True
) -> Array:
    kind = {"prod": "multiply", "amax": "max", "amin": "min"}.get(reduce, "add")
    if not include_self:
        x = _scatter(x, dim, index, {"add": 0, "multiply": 1}.get(kind, src))
    result = _scatter(x, dim, index, src, reduce=kind)
    if reduce != "mean":
        return result
    count = jnp.maximum(_scatter(jnp.full_like(x, include_self), dim, index, 1, reduce="add"), 1)
    return result / count if jnp.issubdtype(x.dtype, jnp.inexact) else result // count


def _axes(x: Array, dim: Any) -> Any:
    """No axes stand for all, and a tensor without axes accepts 0 and -1."""
    return None if not x.ndim or dim in (None, []) else dim


def _reduction(function: Callable[..., Array], *, converts: bool = True) -> Rule:
    def rule(call: Call, x: Array, dim: Any = None, keepdim: bool = False) -> Array:
        return function(call.widen(x) if converts else x, _axes(x, dim)).reshape(call.shape)

    return rule


def _any(call: Call, x: Array, dim: Any = None, keepdim: bool = False) -> Array:
    return jnp.any(x, dim if x.ndim else None).reshape(call.shape)


def _extreme(function: Callable[..., Array], position: Callable[..., Array]) -> Rule:
    rules = _reduction(function), _reduction(position, converts=False)
    return lambda *arguments, **options: [rule(*arguments, **options) for rule in rules]


def _var_mean(
    call: Call, x: Array, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> list[Array]:
    x, axes = cast(x, accumulator(x.dtype)), _axes(x, dim)
    mean = jnp.mean(x, axes, keepdims=True)
    freedom = x.size // max(mean.size, 1) - (1 if correction is None else correction)
    squares = jnp.sum(jnp.square(abs(x - mean)), axes)
    return [(squares / max(freedom, 0)).reshape(call.shape), mean.reshape(call.shape)]


def _cumulative(function: Callable[..., Array]) -> Rule:
    return lambda call, x, dim: function(call.widen(x), _axes(x, dim)).reshape(call.shape)


def _sort(x: Array, dim: int = -1, descending: bool = False, stable: Any = None) -> list[Array]:
    order = jnp.argsort(jnp.atleast_1d(x), dim, descending=descending)
    return [y.reshape(x.shape) for y in (_places(x, dim, order).get(), order)]


def _topk(x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return [_slice(y, dim, 0, k) if x.ndim else y for y in _sort(x, dim, largest)]


_COPIES = ("alias", "detach", "clone", "_to_copy", "lift_fresh_copy", "prims.convert_element_type")
_RESHAPES = ("view.default", "_unsafe_view", "squeeze", "unsqueeze")

RULES: dict[str, Rule] = {
    **dict.fromkeys(_COPIES, lambda call, x, *_: x),
    **dict.fromkeys(_RESHAPES, lambda call, x, *_: x.reshape(call.shape)),
    "view.dtype": _bitcast,
    "expand": lambda call, x, size, implicit=False: jnp.broadcast_to(x, call.shape),
    "permute": plain(jnp.transpose),
    "t": plain(jnp.transpose),
    "transpose": plain(lambda x, a, b: x.swapaxes(a, b) if x.ndim else x),
    "flip": plain(lambda x, dims: jnp.flip(x, dims) if x.ndim else x),
    "diagonal": plain(jnp.diagonal),
    "repeat": plain(jnp.tile),
    "as_strided": _as_strided,
    "slice": plain(_slice),
    "select": plain(lambda x, dim, index: x[_along(x, dim, index)]),
    "slice_scatter": plain(_slice_scatter),
    "select_scatter": plain(_select_scatter),
    "diagonal_scatter": plain(_diagonal_scatter),
    "unfold": _unfold,
    "split_with_sizes": plain(_split),
    "cat": _cat,
    "constant_pad_nd": _pad,
    # Picking.
    "embedding": plain(lambda table, indices, *_: jnp.take(table, indices, 0)),
    "index_select": lambda call, x, dim, i: jnp.take(x, i, _axes(x, dim)).reshape(call.shape),
    "gather": lambda call, x, dim, index, sparse_grad=False: (
        _places(x, dim, index).get(mode="fill").reshape(call.shape)
    ),
    "index": plain(lambda x, indices: x.at[_as_index(indices)].get(mode="fill")),
    "_unsafe_index": plain(lambda x, indices: x[_as_index(indices)]),
    **dict.fromkeys(("index_put", "_unsafe_index_put"), plain(_index_put)),
    "scatter": plain(_scatter),
    "scatter_add": plain(lambda *arguments: _scatter(*arguments, reduce="add")),
    "scatter_reduce": plain(_scatter_reduce),
    "masked_scatter": plain(_masked_scatter),
    "masked_scatter_backward": _masked_scatter_backward,
    # Reducing and sorting.
    "sum": _reduction(jnp.sum),
    "prod": _reduction(jnp.prod),
    "mean": _reduction(jnp.mean),
    **dict.fromkeys(("amax", "max.default"), _reduction(jnp.max)),
    **dict.fromkeys(("amin", "min.default"), _reduction(jnp.min)),
    "any": _any,
    "argmax": _reduction(jnp.argmax, converts=False),
    "argmin": _reduction(jnp.argmin, converts=False),
    "max.dim": _extreme(jnp.max, jnp.argmax),
    "min.dim": _extreme(jnp.min, jnp.argmin),
    "var_mean.correction": _var_mean,
    "var.correction": lambda *arguments, **options: _var_mean(*arguments, **options)[0],
    "cumsum": _cumulative(jnp.cumsum),
    "cumprod": _cumulative(jnp.cumprod),
    "sort": plain(_sort),
    "searchsorted": plain(_searchsorted),
    "topk": plain(_topk),
}
