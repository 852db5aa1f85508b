"""Reading and writing at computed indices. Out of bounds, a float reads NaN and a write drops."""

from __future__ import annotations

from typing import Literal

import numpy as np

from stepwell.dialects.types import I32, I64
from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import accumulator, is_inexact
from stepwell.frontend.importers.onnx.values import (
    Rules,
    aligned,
    known,
    number,
)
from stepwell.frontend.promotion import as_axis
from stepwell.frontend.tracing import Tracer

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]


def gather(x: Array, indices: Array, *, axis: int) -> Array:
    """Known indices are checked now, and a run of them, such as a text's positions, is a slice."""
    axis = as_axis(axis, x.ndim)
    fixed, size = (
        known(indices) if indices.size and isinstance(indices, Tracer) else None,
        x.shape[axis],
    )
    if fixed is None:
        return jnp.take(x, indices, axis)
    if not -size <= fixed.min() <= fixed.max() < size:
        raise IndexError(f"indices from {fixed.min()} to {fixed.max()} for an axis of size {size}")
    places = fixed.reshape(-1) % size
    if (np.diff(places) != 1).any():
        return jnp.take(x, (fixed % size).astype(I32), axis, mode="clip")
    run = lax.slice_in_dim(x, int(places[0]), int(places[-1]) + 1, axis=axis)
    return run.reshape(x.shape[:axis] + fixed.shape + x.shape[axis + 1 :])


def _along(indices: Array, axis: int) -> tuple[Array, ...]:
    """An index that takes one coordinate from `indices`, and the others from the position there."""
    coordinates = list(jnp.indices(indices.shape, I32, sparse=True))
    coordinates[as_axis(axis, indices.ndim)] = indices
    return tuple(coordinates)


def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    batch = jnp.indices(indices.shape[:-1], I32, sparse=True)[:batch_dims]
    return x.at[(*batch, *jnp.unstack(indices, axis=-1))].get(mode="fill")


def _scatter(x: Array, index: tuple[Array, ...], updates: Array, reduction: Reduction) -> Array:
    if reduction == "mean":
        counts = jnp.ones(x.shape, I32).at[index].add(1)
        wide = accumulator(x.dtype) if is_inexact(x.dtype) else np.dtype(f"{x.dtype.kind}8")
        totals, counts = x.astype(wide).at[index].add(updates.astype(wide)), counts.astype(wide)
        return (totals / counts if is_inexact(wide) else totals // counts).astype(x.dtype)
    at = x.at[index]
    methods = {"none": at.set, "add": at.add, "mul": at.multiply, "max": at.max, "min": at.min}
    return methods[reduction](updates)


def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int, reduction: Reduction = "none"
) -> Array:
    return _scatter(x, _along(indices, axis), updates, reduction)


def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: Reduction = "none") -> Array:
    return _scatter(x, tuple(jnp.unstack(indices, axis=-1)), updates, reduction)


def tensor_scatter(
    cache: Array,
    update: Array,
    starts: Array | None = None,
    *,
    mode: Literal["linear", "circular"],
    axis: int,
) -> Array:
    axis = as_axis(axis, cache.ndim)
    *leading, steps = jnp.indices(update.shape[: axis + 1], I32, sparse=True)
    places = steps if starts is None else steps + aligned(starts, 0, axis + 1)
    places = places % cache.shape[axis] if mode == "circular" else places
    return cache.at[(*leading, places)].set(update)


def one_hot(indices: Array, depth: Array, values: Array, *, axis: int) -> Array:
    size, axis = int(number(depth)), as_axis(axis, indices.ndim + 1)
    chosen = jnp.expand_dims(indices.astype(I64), axis)
    classes = aligned(jnp.arange(size), axis, chosen.ndim)
    return jnp.where((chosen == classes) | (chosen == classes - size), values[1], values[0])


def reverse_sequence(x: Array, lengths: Array, *, batch_axis: int, time_axis: int) -> Array:
    times = jnp.indices(x.shape, I32, sparse=True)[time_axis]
    ends = aligned(lengths.astype(I32), batch_axis, x.ndim)
    return jnp.take_along_axis(x, jnp.where(times < ends, ends - 1 - times, times), time_axis)


def non_zero(x: Array) -> Array:
    if x.ndim == 0:
        return jnp.zeros((0, int(x != 0)), I64)
    return jnp.stack(jnp.nonzero(x != 0)).astype(I64)


def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    return jnp.take(x, jnp.flatnonzero(condition), axis)


def unique(x: Array, *, sorted: int, axis: int | None = None) -> tuple[Array, ...]:
    values, first, inverse, counts = jnp.unique(x, True, True, True, axis)
    inverse = inverse.reshape(-1)
    if not sorted:
        order = jnp.argsort(first)
        values, first, counts = jnp.take(values, order, axis), first[order], counts[order]
        inverse = jnp.argsort(order)[inverse]
    return values, first.astype(I64), inverse.astype(I64), counts.astype(I64)


RULES: Rules = {
    "Compress": compress,
    "Gather": gather,
    "GatherElements": lambda x, indices, *, axis: x.at[_along(indices, axis)].get(mode="fill"),
    "GatherND": gather_nd,
    "NonZero": non_zero,
    "OneHot": one_hot,
    "ReverseSequence": reverse_sequence,
    "Scatter": scatter_elements,
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "TensorScatter": tensor_scatter,
    "Unique": unique,
}
