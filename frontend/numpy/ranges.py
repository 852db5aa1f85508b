"""Evenly spaced numbers, grids of coordinates, and window functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.dtypes import DTypeLike, accumulator, canonical, is_inexact
from stepwell.frontend.numpy.creation import arange, iota, ones, placed
from stepwell.frontend.numpy.elementary import log10
from stepwell.frontend.numpy.indexing import coordinates
from stepwell.frontend.numpy.shapes import moveaxis, stack
from stepwell.frontend.numpy.ufuncs import cos, floor, sign, where
from stepwell.frontend.promotion import broadcast, convert, promote_inexact
from stepwell.frontend.specs import as_shape

# fmt: off
__all__ = [
    "bartlett", "blackman", "geomspace", "hamming", "hanning", "index_exp", "indices", "ix_",
    "linspace", "logspace", "meshgrid", "mgrid", "ogrid", "s_",
]
# fmt: on

s_, index_exp = np.s_, np.index_exp


@operation
def _linspace(
    start: Array, stop: Array, num: int, endpoint: bool, dtype: DTypeLike, axis: int
) -> tuple[Array, Array]:
    if num < 0:
        raise ValueError(f"linspace: the number of samples cannot be negative, got {num}")
    bounds = broadcast(*promote_inexact(start, stop), name="linspace")
    dtype = bounds[0].dtype if dtype is None else canonical(dtype)
    start, stop = (convert(x, accumulator(x.dtype)) for x in bounds)
    steps = num - 1 if endpoint else num
    count = coordinates((num, *start.shape), 0)
    if is_inexact(dtype):  # In this form nothing overflows.
        fraction = convert(count, start.dtype) / max(steps, 1)
        samples = start * (1 - fraction) + stop * fraction
    else:  # In this form a whole sample is exact, so it survives the floor.
        samples = floor(start + (stop - start) * count / max(steps, 1))
    samples = where(count == 0, start, where(count == steps, stop, samples))
    step = convert((stop - start) / (steps if steps > 0 else math.nan), bounds[0].dtype)
    return moveaxis(convert(samples if is_inexact(dtype) else floor(samples), dtype), 0, axis), step


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced numbers, with exact ends. With `retstep`, also their spacing."""
    samples, step = _linspace(start, stop, int(num), endpoint, dtype, axis)
    return (placed(samples, device), step) if retstep else placed(samples, device)


@operation
def logspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    base: Array | float = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Array:
    """`base` to the powers in `linspace(start, stop)`."""
    powers: Array = base ** linspace(start, stop, num, endpoint, axis=axis)
    return powers if dtype is None else powers.astype(dtype)


@operation
def geomspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Array:
    """`num` numbers from `start` to `stop`, each a fixed multiple of the one before."""
    start, stop = promote_inexact(start, stop)
    direction = sign(start)
    samples = direction * logspace(log10(start / direction), log10(stop / direction), num, endpoint)
    return moveaxis(samples if dtype is None else samples.astype(dtype), 0, axis)


@operation
def meshgrid(
    *xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> list[Array]:
    """Spreads each vector along an axis of its own. With "xy" the first two axes trade places."""
    if indexing not in ("xy", "ij") or any(x.ndim != 1 for x in xi):
        shapes = [x.shape for x in xi]
        raise ValueError(f"meshgrid: expected vectors and xy or ij, got {shapes} and {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    pairs = zip(xi, axes, strict=True)
    grids = [x.reshape([x.size if n == axis else 1 for n in range(len(xi))]) for x, axis in pairs]
    return grids if sparse or not grids else broadcast(*grids)


def ix_(*args: Any) -> tuple[Array, ...]:
    """An index that picks the block at these rows, columns and so on."""
    return tuple(meshgrid(*args, sparse=True, indexing="ij"))


@operation
def indices(dimensions: Sequence[int], dtype: DTypeLike = None, sparse: bool = False) -> Any:
    """The coordinates of each element of a shape: stacked, or if `sparse` ready to broadcast."""
    shape, dtype = as_shape(dimensions), int if dtype is None else dtype
    grids = meshgrid(*(iota((n,), 0, dtype) for n in shape), sparse=sparse, indexing="ij")
    return tuple(grids) if sparse else stack(grids) if grids else ones(0, dtype)


class _Grid:
    """Indexed with slices, gives their coordinates. A step of `5j` means five, with the end."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            grids = meshgrid(*(self[part] for part in key), sparse=self.sparse, indexing="ij")
            return grids if self.sparse else stack(grids)
        if isinstance(key.step, complex):
            return linspace(key.start or 0, key.stop, int(abs(key.step)))
        return arange(key.start or 0, key.stop, key.step)


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)


@operation
def _cosine_window(size: int, *weights: float) -> Array:
    if size <= 1:
        return ones(max(size, 0))
    angle = iota((size,), 0, float) * (2 * math.pi / (size - 1))
    return sum((w * cos(n * angle) for n, w in enumerate(weights[1:], 1)), weights[0] * ones(size))


def hanning(M: int) -> Array:
    """The Hann window of `M` points: one period of a raised cosine."""
    return _cosine_window(M, 0.5, -0.5)


def hamming(M: int) -> Array:
    """The Hamming window of `M` points: a raised cosine that ends at 0.08."""
    return _cosine_window(M, 0.54, -0.46)


def blackman(M: int) -> Array:
    """The Blackman window of `M` points: a sum of three cosines."""
    return _cosine_window(M, 0.42, -0.5, 0.08)


@operation
def bartlett(M: int) -> Array:
    """The triangular window of `M` points."""
    return 1 - abs(linspace(-1, 1, M)) if M > 1 else ones(max(M, 0))
