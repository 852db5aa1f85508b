"""Reading and writing windows of an array at computed places, in each out-of-bounds mode."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.types import BOOL, I32, DType, Shape, category
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind
from stepwell.frontend.numpy.creation import asarray
from stepwell.frontend.numpy.reductions import combiner
from stepwell.frontend.numpy.ufuncs import clip, minimum, where
from stepwell.frontend.promotion import broadcast, convert, require_category
from stepwell.frontend.tracing import Tracer

_MODES = ("promise_in_bounds", "clip", "fill", "drop")


def as_mode(mode: Any) -> str:
    """The name of an out-of-bounds mode.

    Under "clip" a stray window is moved inside. Under "fill" or "drop" a read is filled and a write
    is dropped. A broken promise may read another element, but must not overwrite one, nor add to
    its gradient.
    """
    name = "promise_in_bounds" if mode is None else getattr(mode, "value", mode)
    if name not in _MODES:
        raise ValueError(f"the indexing mode must be one of {', '.join(_MODES)}; got {mode!r}")
    return str(name)


def as_start(index: Array, size: int, wrap: bool = True) -> Array:
    """An index into an axis of `size` as i32. With `wrap`, negative ones count from the end."""
    require_category("an index", index, "iu")
    is_signed = category(index.dtype) == "i"
    if not np.can_cast(index.dtype, I32):  # What is out of bounds must stay so.
        index = clip(index, -size - 1, size) if is_signed else minimum(index, size)
    index = convert(index, I32)
    # A count is never negative, and the gather's transpose is cheaper if it can see one.
    counts = isinstance(index, Tracer) and isinstance(index.value.op, tensor.IotaOp)
    return where(index < 0, index + size, index) if wrap and is_signed and not counts else index


def _default_fill(dtype: DType) -> Any:
    if category(dtype) in "iu":
        return np.iinfo(dtype).min if category(dtype) == "i" else np.iinfo(dtype).max
    return True if dtype == BOOL else np.nan


def _gather(x: Value, *starts: Value, axes: Shape, sizes: Shape, promised: bool) -> Value:
    return tensor.gather(x, starts, axes, sizes, promised=promised)


def read(
    x: Array, starts: dict[int, Array], sizes: Shape, mode: str = "clip", fill: Array | None = None
) -> Array:
    """The windows at `starts`, given by axis: their common shape, followed by `sizes`."""
    if not starts:
        return bind(tensor.slice_, x, start=(0,) * x.ndim, stop=sizes)
    places = broadcast(*starts.values(), name="indexing")
    params = {"axes": tuple(starts), "sizes": sizes, "promised": mode != "clip"}
    result = bind(_gather, x, *places, weak=x.weak_type, **params)
    if mode in ("clip", "promise_in_bounds"):
        return result
    fits = [(s >= 0) & (s <= x.shape[axis] - sizes[axis]) for axis, s in starts.items()]
    inside = functools.reduce(Array.__and__, fits).reshape(places[0].shape + (1,) * x.ndim)
    filler = asarray(_default_fill(x.dtype) if fill is None else fill, x.dtype)
    return where(inside, result, convert(filler, x.dtype, x.weak_type))


def _scatter(x: Value, updates: Value, *starts: Value, clamp: bool, **params: Any) -> Value:
    places: Sequence[Value] = starts
    if clamp:
        places = tensor.clamp_starts(starts, params["axes"], x.shape, updates.shape[-x.rank :])
    return tensor.scatter(x, updates, places, **params)


def write(
    x: Array,
    updates: Array,
    starts: dict[int, Array],
    kind: str = "set",
    *,
    clamp: bool = False,
    unique: bool = False,
) -> Array:
    """`x` with windows combined into it. `updates` is laid out as `read` would return them."""
    kind, updates = combiner(kind, x.dtype), convert(updates, x.dtype, x.weak_type)
    if not updates.size:
        return x
    if not starts and updates.shape == x.shape:
        return updates if kind == "set" else bind(alu.COMBINERS[kind], x, updates)
    starts = starts or {0: asarray(0, I32)}
    places = broadcast(*starts.values(), name="indexing")
    # Clamping can bring distinct windows together.
    params = {"axes": tuple(starts), "kind": kind, "unique": unique and not clamp, "clamp": clamp}
    return bind(_scatter, x, updates, *places, weak=x.weak_type, **params)
