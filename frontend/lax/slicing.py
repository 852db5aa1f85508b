"""Slices, static and dynamic, and XLA's general gather and scatter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

from stepwell.dialects import tensor
from stepwell.dialects.types import Shape
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.lax.elementwise import same_type
from stepwell.frontend.numpy import windows
from stepwell.frontend.numpy.indexing import coordinates
from stepwell.frontend.promotion import ShapeError, as_axis
from stepwell.frontend.specs import as_shape

# fmt: off
__all__ = [
    "GatherDimensionNumbers", "GatherScatterMode", "ScatterDimensionNumbers",
    "dynamic_index_in_dim", "dynamic_slice", "dynamic_slice_in_dim", "dynamic_update_index_in_dim",
    "dynamic_update_slice", "dynamic_update_slice_in_dim", "gather", "index_in_dim", "scatter",
    "scatter_add", "scatter_max", "scatter_min", "scatter_mul", "slice", "slice_in_dim",
]
# fmt: on


@operation
def slice(
    operand: Array,
    start_indices: Sequence[int],
    limit_indices: Sequence[int],
    strides: Sequence[int] | None = None,
) -> Array:
    """`operand[start:limit:stride]` on every axis. The bounds must lie inside it."""
    return bind(tensor.slice_, operand, start=start_indices, stop=limit_indices, step=strides)


@operation
def slice_in_dim(
    operand: Array, start_index: int | None, limit_index: int | None, stride: int = 1, axis: int = 0
) -> Array:
    """A slice along one axis. Negative bounds count from its end."""
    along = as_axis(axis, operand.ndim)
    size = operand.shape[along]
    bounds = (int(start_index or 0), size if limit_index is None else int(limit_index))
    start, stop = (bound + size * (bound < 0) for bound in bounds)
    return bind(tensor.slice_axis, operand, axis=along, start=start, stop=stop, step=stride)


@operation
def index_in_dim(operand: Array, index: int, axis: int = 0, keepdims: bool = True) -> Array:
    """The slice at one static index of an axis."""
    size = operand.shape[as_axis(axis, operand.ndim)]
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for axis {axis} of {operand.shape}")
    item = slice_in_dim(operand, index % size, index % size + 1, axis=axis)
    return item if keepdims else jnp.squeeze(item, axis)


def _starts(
    name: str, x: Array, indices: dict[int, Array], sizes: Shape, wrap: bool | Sequence[bool]
) -> dict[int, Array]:
    """The starts of one window, by axis. A window that fills an axis needs none along it."""
    if len(sizes) != x.ndim or any(size > n for size, n in zip(sizes, x.shape, strict=True)):
        raise ShapeError(f"{name}: a window of shape {sizes} does not fit in {x.shape}")
    if any(index.ndim for index in indices.values()):
        raise ShapeError(f"{name}: starts must be scalars, got {[*indices.values()]}")
    wraps = wrap if isinstance(wrap, Sequence) else [wrap] * x.ndim
    starts = {a: windows.as_start(index, x.shape[a], wraps[a]) for a, index in indices.items()}
    return {axis: start for axis, start in starts.items() if sizes[axis] < x.shape[axis]}


def _by_axis(name: str, x: Array, indices: Sequence[Array]) -> dict[int, Array]:
    if len(indices) != x.ndim:
        raise ShapeError(f"{name}: shape {x.shape} needs {x.ndim} starts, got {len(indices)}")
    return dict(enumerate(indices))


@operation
def dynamic_slice(
    operand: Array,
    start_indices: Sequence[Array],
    slice_sizes: Sequence[int],
    *,
    allow_negative_indices: bool | Sequence[bool] = True,
) -> Array:
    """A window of static size at a computed place, which is clamped so that the window fits."""
    name, sizes = "dynamic_slice", as_shape(slice_sizes)
    indices = _by_axis(name, operand, start_indices)
    starts = _starts(name, operand, indices, sizes, allow_negative_indices)
    return windows.read(operand, starts, sizes)


@operation
def dynamic_slice_in_dim(
    operand: Array,
    start_index: Array,
    slice_size: int,
    axis: int = 0,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """`dynamic_slice` along one axis."""
    along = as_axis(axis, operand.ndim)
    sizes = (*operand.shape[:along], slice_size, *operand.shape[along + 1 :])
    indices = [start_index] * operand.ndim  # The window fills the other axes, so any start will do.
    return dynamic_slice(operand, indices, sizes, allow_negative_indices=allow_negative_indices)


@operation
def dynamic_index_in_dim(
    operand: Array,
    index: Array,
    axis: int = 0,
    keepdims: bool = True,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """The slice at one computed index of an axis."""
    wrap = allow_negative_indices
    item = dynamic_slice_in_dim(operand, index, 1, axis, allow_negative_indices=wrap)
    return item if keepdims else jnp.squeeze(item, axis)


def _updated(x: Array, update: Array, indices: dict[int, Array], wrap: Any) -> Array:
    name = "dynamic_update_slice"
    x, update = same_type(name, x, update)
    return windows.write(x, update, _starts(name, x, indices, update.shape, wrap), clamp=True)


@operation
def dynamic_update_slice(
    operand: Array,
    update: Array,
    start_indices: Sequence[Array],
    *,
    allow_negative_indices: bool | Sequence[bool] = True,
) -> Array:
    """`operand` with a window replaced. Its place is clamped so that the window fits."""
    indices = _by_axis("dynamic_update_slice", operand, start_indices)
    return _updated(operand, update, indices, allow_negative_indices)


@operation
def dynamic_update_slice_in_dim(
    operand: Array,
    update: Array,
    start_index: Array,
    axis: int,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """`dynamic_update_slice` along one axis."""
    indices = {as_axis(axis, operand.ndim): start_index}
    return _updated(operand, update, indices, allow_negative_indices)


@operation
def dynamic_update_index_in_dim(
    operand: Array, update: Array, index: Array, axis: int, *, allow_negative_indices: bool = True
) -> Array:
    """`operand` with the slice at one computed index of an axis replaced."""
    update = update if update.ndim == operand.ndim else jnp.expand_dims(update, axis)
    return _updated(operand, update, {as_axis(axis, operand.ndim): index}, allow_negative_indices)


class GatherScatterMode(Enum):
    """What happens to a window that is out of bounds."""

    CLIP = "clip"
    FILL_OR_DROP = "fill"
    PROMISE_IN_BOUNDS = "promise_in_bounds"


class GatherDimensionNumbers(NamedTuple):
    """StableHLO's description of a gather. The last axis of the indices holds each start."""

    offset_dims: Shape
    collapsed_slice_dims: Shape
    start_index_map: Shape
    operand_batching_dims: Shape = ()
    start_indices_batching_dims: Shape = ()


class ScatterDimensionNumbers(NamedTuple):
    """StableHLO's description of a scatter, field for field the mirror of a gather's."""

    update_window_dims: Shape
    inserted_window_dims: Shape
    scatter_dims_to_operand_dims: Shape
    operand_batching_dims: Shape = ()
    scatter_indices_batching_dims: Shape = ()


def _layout(x: Array, indices: Array, numbers: Sequence[Shape]) -> tuple[dict[int, Array], Shape]:
    """The starts by axis of `x`, and the axes of `x` that a window keeps."""
    offsets, collapsed, indexed, batched, batching = numbers
    kept = tensor.free_axes(x.ndim, collapsed, batched)
    is_valid = indices.shape[-1:] == (len(indexed),) and len(kept) == len(offsets)
    if not is_valid or not {*indexed, *batched} <= {*range(x.ndim)}:
        raise ShapeError(f"{numbers} does not fit shape {x.shape} and indices {indices.shape}")
    batch = indices.shape[:-1]
    starts = {
        a: windows.as_start(indices[..., i], x.shape[a], False) for i, a in enumerate(indexed)
    }
    starts |= {a: coordinates(batch, along) for a, along in zip(batched, batching, strict=True)}
    starts = starts or {0: jnp.int32(0)}
    return {axis: jnp.broadcast_to(starts[axis], batch) for axis in sorted(starts)}, kept


@operation
def gather(
    operand: Array,
    start_indices: Array,
    dimension_numbers: GatherDimensionNumbers,
    slice_sizes: Sequence[int],
    *,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    mode: Any = None,
    fill_value: Any = None,
) -> Array:
    """StableHLO's gather. A window that is out of bounds is clamped, or filled in mode "fill"."""
    starts, kept = _layout(operand, start_indices, dimension_numbers)
    sizes, batch = as_shape(slice_sizes), start_indices.shape[:-1]
    result = windows.read(operand, starts, sizes, windows.as_mode(mode), fill_value)
    result = result.reshape(batch + tuple(sizes[axis] for axis in kept))
    return jnp.moveaxis(result, range(len(batch), result.ndim), dimension_numbers.offset_dims)


def _scatter(name: str, kind: str) -> Callable[..., Array]:
    def scatter(
        operand: Array,
        scatter_indices: Array,
        updates: Array,
        dimension_numbers: ScatterDimensionNumbers,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Any = None,
    ) -> Array:
        """StableHLO's scatter. A window that is out of bounds is dropped, unless mode is "clip"."""
        operand, updates = same_type(name, operand, updates)
        starts, kept = _layout(operand, scatter_indices, dimension_numbers)
        window = dimension_numbers.update_window_dims
        updates = jnp.moveaxis(updates, window, range(-len(window), 0))
        dropped = tensor.free_axes(operand.ndim, kept)
        updates = jnp.expand_dims(updates, [axis - operand.ndim for axis in dropped])
        clamp = windows.as_mode(mode) == "clip"
        return windows.write(operand, updates, starts, kind, clamp=clamp, unique=unique_indices)

    scatter.__name__ = name
    return operation(scatter)


scatter = _scatter("scatter", "set")
scatter_add = _scatter("scatter_add", "add")
scatter_mul = _scatter("scatter_mul", "mul")
scatter_min = _scatter("scatter_min", "min")
scatter_max = _scatter("scatter_max", "max")
