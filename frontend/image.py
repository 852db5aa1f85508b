"""Resizing, one axis at a time. Each new sample is a weighted sum of a few neighbouring ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.promotion import ShapeError, promote_inexact
from stepwell.frontend.specs import as_shape

__all__ = ["ResizeMethod", "resize"]

Table: TypeAlias = NDArray[Any]


class ResizeMethod(Enum):
    NEAREST = 0
    LINEAR = 1
    LANCZOS3 = 2
    LANCZOS5 = 3
    CUBIC = 4


_METHODS = {method.name.lower(): method for method in ResizeMethod} | {
    **dict.fromkeys(("bilinear", "trilinear", "triangle"), ResizeMethod.LINEAR),
    **dict.fromkeys(("bicubic", "tricubic"), ResizeMethod.CUBIC),
}


def _catmull_rom(x: Table) -> Table:
    near: Table = (x - 1) * (1.5 * x * x - x - 1)
    far: Table = -0.5 * (x - 1) * (x - 2) ** 2
    return np.where(x < 1, near, far)


# Each filter's radius, and its weight at a distance below that.
_FILTERS: dict[ResizeMethod, tuple[int, Callable[[Table], Table]]] = {
    ResizeMethod.LINEAR: (1, lambda x: 1 - x),
    ResizeMethod.CUBIC: (2, _catmull_rom),
    ResizeMethod.LANCZOS3: (3, lambda x: np.sinc(x) * np.sinc(x / 3)),
    ResizeMethod.LANCZOS5: (5, lambda x: np.sinc(x) * np.sinc(x / 5)),
}


def _taps(old: int, new: int, method: ResizeMethod, antialias: bool) -> tuple[Table, Table]:
    """The sources of each new sample and their weights, as `[new, taps]`, from the sizes alone."""
    radius, weight = _FILTERS[method]
    spread = max(old / new, 1) if antialias else 1
    centres = (np.arange(new)[:, None] + 0.5) * (old / new) - 0.5
    sources = np.floor(centres - radius * spread) + 1 + np.arange(math.ceil(2 * radius * spread))
    distances = abs(sources - centres) / spread
    weights = np.where(
        (distances < radius) & (sources >= 0) & (sources < old), weight(distances), 0
    )
    return sources.astype(np.int32), weights / weights.sum(1, keepdims=True)


def _resize_axis(x: Array, axis: int, size: int, method: ResizeMethod, antialias: bool) -> Array:
    if method is ResizeMethod.NEAREST:
        sources = (2 * np.arange(size) + 1) * x.shape[axis] // (2 * size)
        return jnp.take(x, sources, axis, mode="clip")
    sources, weights = _taps(x.shape[axis], size, method, antialias)
    weights = weights.reshape(weights.shape + (1,) * (x.ndim - axis - 1))
    return (jnp.take(x, sources, axis, mode="clip") * jnp.asarray(weights, x.dtype)).sum(axis + 1)


@operation
def resize(
    image: Array,
    shape: Sequence[int],
    method: str | ResizeMethod,
    antialias: bool = True,
    precision: Any = None,
) -> Array:
    """Resamples to `shape`, by "nearest", "linear", "cubic", "lanczos3" or "lanczos5".

    Samples lie at the centres of pixels. With `antialias`, shrinking widens the filter to match.
    The sums are always in full `precision`.
    """
    shape = as_shape(shape)
    if len(shape) != image.ndim:
        raise ShapeError(f"resize: cannot resize shape {image.shape} to {shape}, of another rank")
    if isinstance(method, str):
        if method not in _METHODS:
            raise ValueError(f"resize: the methods are {', '.join(_METHODS)}; got {method!r}")
        method = _METHODS[method]
    (x,) = [image] if method is ResizeMethod.NEAREST else promote_inexact(image)
    if not x.size or not math.prod(shape):
        return jnp.zeros(shape, x.dtype)
    changed = [axis for axis in range(x.ndim) if shape[axis] != x.shape[axis]]
    for axis in sorted(changed, key=lambda axis: shape[axis] / image.shape[axis]):  # Shrink first.
        x = _resize_axis(x, axis, shape[axis], method, antialias)
    return x
