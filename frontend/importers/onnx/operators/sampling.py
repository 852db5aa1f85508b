"""Reading an image between its pixels, at coordinates that are computed on the device."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

from stepwell.dialects.types import I32, Shape
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import accumulator
from stepwell.frontend.importers.onnx.operators.resampling import cubic
from stepwell.frontend.importers.onnx.operators.windows import Window, windowed, with_bias
from stepwell.frontend.importers.onnx.values import (
    Rules,
    aligned,
    number,
)

Taps: TypeAlias = list[tuple[Array, Array]]
"""Whole coordinates along one axis, as floats, each with its weights."""


def _taps(x: Array, mode: str = "linear") -> Taps:
    if mode == "nearest":
        return [(jnp.rint(x), jnp.ones_like(x))]
    below = jnp.floor(x)
    if mode.endswith("linear"):
        return [(below, 1 - (x - below)), (below + 1, x - below)]
    return [(below + n, cubic(jnp.abs(x - below - n), -0.75)) for n in (-1, 0, 1, 2)]


def _terms(images: Array, which: Array, axes: Sequence[Taps]) -> Iterator[Array]:
    """The weighted neighbours of points in `images[which]`, channels last. Outside is zero."""
    pixels = jnp.moveaxis(images, 1, -1)
    for corner in itertools.product(*axes):
        places, weights = zip(*corner, strict=True)
        at = pixels.at[which, *[x.astype(I32) for x in places]]
        values = at.get(mode="fill", fill_value=0, wrap_negative_indices=False)
        yield values * functools.reduce(jnp.multiply, weights)[..., None]


def _interpolate(images: Array, axes: Sequence[Taps]) -> Array:
    """The points' first axis goes with the images'."""
    which = aligned(jnp.arange(len(images), dtype=I32), 0, axes[0][0][0].ndim)
    return functools.reduce(jnp.add, _terms(images, which, axes))


def grid_sample(
    x: Array,
    grid: Array,
    *,
    mode: Literal["nearest", "linear", "bilinear", "cubic", "bicubic"],
    padding_mode: Literal["zeros", "border", "reflection"],
    align_corners: int,
) -> Array:
    def padded(place: Array, size: int) -> Array:
        if padding_mode == "reflection":
            low, span = (0, max(size - 1, 1)) if align_corners else (-0.5, size)
            place = low + span - jnp.abs((place - low) % (2 * span) - span)
        return place if padding_mode == "zeros" else jnp.clip(place, 0, size - 1)

    def taps(unit: Array, size: int) -> Taps:
        place = (unit + 1) / 2 * (size - 1) if align_corners else ((unit + 1) * size - 1) / 2
        if mode.endswith("cubic"):
            return [(padded(at, size), weight) for at, weight in _taps(place, mode)]
        return _taps(padded(place, size), mode)

    units = jnp.unstack(grid.astype(accumulator(grid.dtype)), axis=-1)[::-1]
    return jnp.moveaxis(_interpolate(x, list(map(taps, units, x.shape[2:]))), -1, 1).astype(x.dtype)


@windowed
def deformable_conv(
    x: Array,
    filters: Array,
    offsets: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    group: int,
    offset_group: int,
    **window: Any,
) -> Array:
    window["kernel_shape"] = filters.shape[2:]
    w = Window(**window)
    rank, counts, images = len(w.sizes), offsets.shape[2:], len(x) * offset_group
    shifts = jnp.unstack(offsets.reshape(images, *w.sizes, rank, *counts), axis=1 + rank)
    axes = [
        _taps(shift + base.astype(shift.dtype))
        for shift, base in zip(shifts, w.taps(counts), strict=True)
    ]
    columns = _interpolate(x.reshape(images, -1, *x.shape[2:]), axes)
    if mask is not None:
        columns = columns * mask.reshape(*columns.shape[:-1], 1)
    columns = jnp.moveaxis(columns, -1, 1).reshape(len(x), group, -1, math.prod(counts))
    y = filters.reshape(group, len(filters) // group, -1) @ columns
    return with_bias(y.reshape(len(x), len(filters), *counts), bias)


def roi_align(
    x: Array,
    boxes: Array,
    which: Array,
    *,
    mode: Literal["avg", "max"],
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: Literal[
        "half_pixel", "output_half_pixel"
    ] = "output_half_pixel",
) -> Array:
    """Samples lie on the axes (box, row, sample in it, column, sample in it)."""
    is_centred = coordinate_transformation_mode == "half_pixel"
    left, top, right, bottom = jnp.unstack(
        (boxes * spatial_scale - 0.5 * is_centred)[:, :, None, None], axis=1
    )

    def samples(start: Array, end: Array, bins: int, size: int, shape: Shape) -> tuple[Taps, Array]:
        width = (end - start if is_centred else jnp.maximum(end - start, 1)) / bins
        count = jnp.full_like(width, sampling_ratio) if sampling_ratio else jnp.ceil(width)
        most = sampling_ratio or number(jnp.max(count, initial=1).astype(I32))
        steps, cells = jnp.arange(most, dtype=x.dtype), jnp.arange(bins, dtype=x.dtype)[:, None]
        place = start + cells * width + (steps + 0.5) * width / jnp.maximum(count, 1)
        used = jnp.broadcast_to(steps < count, place.shape)
        inside = used & (place >= -1) & (place <= size)
        laid = functools.partial(jnp.expand_dims, axis=shape)
        return [
            (laid(at), laid(weight * inside)) for at, weight in _taps(jnp.clip(place, 0, size - 1))
        ], laid(used)

    rows, rows_used = samples(top, bottom, output_height, x.shape[2], (3, 4))
    columns, columns_used = samples(left, right, output_width, x.shape[3], (1, 2))
    terms, used = (
        _terms(x, aligned(which, 0, 5), [rows, columns]),
        (rows_used & columns_used)[..., None],
    )
    count = used.sum((2, 4), dtype=x.dtype)
    if mode == "avg":
        pooled = functools.reduce(jnp.add, terms).sum((2, 4)) / count
    else:
        pooled = jnp.where(used, functools.reduce(jnp.maximum, terms), -math.inf).max((2, 4))
    return jnp.moveaxis(jnp.where(count > 0, pooled, 0), -1, 1)


RULES: Rules = {"DeformConv": deformable_conv, "GridSample": grid_sample, "RoiAlign": roi_align}
