"""Making tensors, and rearranging their elements in ways that are known at compile time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from stepwell.dialects.types import F32, I32, I64
from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import accumulator, is_inexact
from stepwell.frontend.importers.onnx.values import (
    Ints,
    Rules,
    element_type,
    ints,
    number,
)
from stepwell.frontend.promotion import as_axis
from stepwell.passes.sizes import ceil_div


def constant(
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
) -> Array:
    choices = [
        (value, None),
        (sparse_value, None),
        (value_int, I64),
        (value_ints, I64),
        (value_float, F32),
        (value_floats, F32),
    ]
    [result] = [jnp.asarray(x, dtype) for x, dtype in choices if x is not None]
    return result


def constant_of_shape(shape: Array, *, value: Array | None = None) -> Array:
    return jnp.broadcast_to(np.float32(0) if value is None else value.reshape(()), ints(shape))


def range_(start: Array, limit: Array, delta: Array) -> Array:
    first, last, step = map(number, (start, limit, delta))
    if step == 0:
        raise ValueError("a range cannot have a step of 0")
    count = (
        math.ceil((last - first) / step) if is_inexact(start.dtype) else -((first - last) // step)
    )
    values: Array = first + jnp.arange(max(count, 0), dtype=accumulator(start.dtype)) * step
    return values.astype(start.dtype)


def eye_like(x: Array, *, k: int, dtype: int | None = None) -> Array:
    rows, columns = x.shape
    return jnp.eye(rows, columns, k=k, dtype=x.dtype if dtype is None else element_type(dtype))


def reshape(x: Array, shape: Ints, *, allowzero: int = 0) -> Array:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(ints(shape))])


def flatten(x: Array, *, axis: int) -> Array:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def expand(x: Array, shape: Array) -> Array:
    return jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, tuple(ints(shape))))


def tile(x: Array, repeats: Array, axis: Array | None = None) -> Array:
    if axis is None:
        return jnp.tile(x, ints(repeats))
    return jnp.concatenate([x] * int(number(repeats)), int(number(axis)))


def split(
    x: Array, split: Ints | None = None, *, outputs: int, axis: int = 0, num_outputs: int = 0
) -> tuple[Array, ...]:
    size, count = x.shape[as_axis(axis, x.ndim)], num_outputs or outputs
    if split is None:
        return tuple(
            jnp.split(x, [min(n * ceil_div(size, count), size) for n in range(1, count)], axis)
        )
    return tuple(lax.split(x, ints(split), as_axis(axis, x.ndim)))


def slice_(
    x: Array, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Array:
    first, index = ints(starts), [slice(None)] * x.ndim
    along = range(len(first)) if axes is None else ints(axes)
    strides = [1] * len(first) if steps is None else ints(steps)
    for axis, start, end, step in zip(along, first, ints(ends), strides, strict=True):
        # Unlike Python's, a backward slice that starts before the first element still takes it.
        size = x.shape[as_axis(axis, x.ndim)]
        index[axis] = slice(max(start, -size), end, step)
    return x[tuple(index)]


def pad(
    x: Array,
    pads: Ints = (),
    value: Array | float | None = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"],
    paddings: Ints | None = None,
) -> Array:
    amounts, edges = ints(pads if paddings is None else paddings), [(0, 0)] * x.ndim
    along = range(x.ndim) if axes is None else ints(axes)
    for axis, low, high in zip(along, amounts[: len(along)], amounts[len(along) :], strict=True):
        edges[as_axis(axis, x.ndim)] = low, high
    if mode == "constant":
        fill = jnp.asarray(0 if value is None else value, x.dtype).reshape(())
        return lax.pad(x, fill, [(low, high, 0) for low, high in edges])
    kept = x[tuple(slice(max(-low, 0), high if high < 0 else None) for low, high in edges)]
    return jnp.pad(kept, [(max(low, 0), max(high, 0)) for low, high in edges], mode)


def depth_to_space(x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    (batch, channels, height, width), n = x.shape, blocksize
    depth = channels // n**2
    sizes, order = {
        "DCR": ((n, n, depth), (0, 3, 4, 1, 5, 2)),
        "CRD": ((depth, n, n), (0, 1, 4, 2, 5, 3)),
    }[mode]
    blocks = x.reshape(batch, *sizes, height, width).transpose(order)
    return blocks.reshape(batch, depth, height * n, width * n)


def space_to_depth(x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    (batch, channels, height, width), n = x.shape, blocksize
    order = {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}[mode]
    blocks = x.reshape(batch, channels, height // n, n, width // n, n).transpose(order)
    return blocks.reshape(batch, channels * n**2, height // n, width // n)


def triangle(x: Array, k: Array | None = None, *, upper: int) -> Array:
    rows, columns = (jnp.arange(n, dtype=I32) for n in x.shape[-2:])
    diagonal = columns - rows[:, None]
    limit = 0 if k is None else jnp.clip(k.reshape(()), -len(rows), len(columns)).astype(I32)
    return jnp.where(diagonal >= limit if upper else diagonal <= limit, x, jnp.zeros((), x.dtype))


RULES: Rules = {
    "Concat": lambda *xs, axis=1: jnp.concatenate(xs, axis),
    "Constant": constant,
    "ConstantOfShape": constant_of_shape,
    "DepthToSpace": depth_to_space,
    "Expand": expand,
    "EyeLike": eye_like,
    "Flatten": flatten,
    "Pad": pad,
    "Range": range_,
    "Reshape": reshape,
    "Shape": lambda x, *, start=0, end=None: jnp.asarray(np.array(x.shape[start:end], I64)),
    "Size": lambda x: jnp.asarray(np.int64(x.size)),
    "Slice": slice_,
    "SpaceToDepth": space_to_depth,
    "Split": split,
    "Squeeze": lambda x, axes=None: jnp.squeeze(x, None if axes is None else tuple(ints(axes))),
    "Tile": tile,
    "Transpose": lambda x, *, perm=None: jnp.transpose(x, perm),
    "Trilu": triangle,
    "Unsqueeze": lambda x, axes: jnp.expand_dims(x, tuple(ints(axes))),
}
