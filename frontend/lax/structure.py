"""Primitives that make, rearrange, contract, reduce and sort arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

from stepwell.dialects import alu, tensor
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.lax.elementwise import same_type
from stepwell.frontend.numpy import creation, reductions
from stepwell.frontend.numpy.products import dot_general
from stepwell.frontend.numpy.sorting import sort_together
from stepwell.frontend.promotion import ShapeError, as_axis, require_category
from stepwell.frontend.specs import as_ints, as_shape
from stepwell.frontend.transforms.control import associative_scan
from stepwell.passes.sizes import ceil_div

# fmt: off
__all__ = [
    "Precision", "argmax", "argmin", "batch_matmul", "broadcast", "broadcast_in_dim",
    "broadcast_shapes", "broadcasted_iota", "collapse", "concatenate", "cumlogsumexp", "cummax",
    "cummin", "cumprod", "cumsum", "dot", "dot_general", "expand_dims", "full", "full_like", "iota",
    "pad", "reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_prod", "reduce_sum",
    "reduce_xor", "reshape", "rev", "sort", "sort_key_val", "split", "squeeze", "top_k",
    "transpose",
]
# fmt: on

broadcast_shapes, full, full_like = jnp.broadcast_shapes, jnp.full, jnp.full_like


class Precision(Enum):
    """How far a contraction may round its f32 operands. Only `HIGH` allows any: to TF32."""

    DEFAULT = 0
    HIGH = 1
    HIGHEST = 2


def iota(dtype: DTypeLike, size: int) -> Array:
    """The numbers from 0 up to, but not including, `size`."""
    return broadcasted_iota(dtype, (size,), 0)


def broadcasted_iota(dtype: DTypeLike, shape: Sequence[int], dimension: int) -> Array:
    """Each element is its own index along `dimension`."""
    return creation.iota(as_shape(shape), as_axis(dimension, len(shape)), dtype)


@operation
def broadcast(operand: Array, sizes: Sequence[int]) -> Array:
    """Repeats an array along new leading axes."""
    return jnp.broadcast_to(operand, (*sizes, *operand.shape))


@operation
def broadcast_in_dim(
    operand: Array, shape: Sequence[int], broadcast_dimensions: Sequence[int]
) -> Array:
    """Repeats an array to fill `shape`. Its axis `i` becomes `broadcast_dimensions[i]`."""
    return bind(tensor.broadcast, operand, shape=as_shape(shape), axes=broadcast_dimensions)


@operation
def reshape(
    operand: Array, new_sizes: Sequence[int], dimensions: Sequence[int] | None = None
) -> Array:
    """The same elements in another shape, read in the axis order `dimensions`."""
    x = operand if dimensions is None else transpose(operand, dimensions)
    return jnp.reshape(x, as_shape(new_sizes))


def collapse(operand: Array, start_dimension: int, stop_dimension: int | None = None) -> Array:
    """Merges a run of axes into one."""
    start, stop, _ = slice(start_dimension, stop_dimension).indices(operand.ndim)
    shape = operand.shape
    return jnp.reshape(operand, (*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


def transpose(operand: Array, permutation: Sequence[int]) -> Array:
    """Result axis `i` is axis `permutation[i]`."""
    return jnp.transpose(operand, permutation)


def squeeze(array: Array, dimensions: Sequence[int]) -> Array:
    """Drops these axes, which have size 1."""
    return jnp.squeeze(array, dimensions)


def expand_dims(array: Array, dimensions: Sequence[int]) -> Array:
    """Adds axes of size 1, at these places of the result."""
    return jnp.expand_dims(array, dimensions)


def rev(operand: Array, dimensions: Sequence[int]) -> Array:
    """Reverses these axes."""
    return jnp.flip(operand, dimensions)


@operation
def concatenate(operands: Sequence[Array], dimension: int) -> Array:
    """Joins arrays of one type along an axis."""
    return jnp.concatenate(operands and same_type("concatenate", *operands), dimension)


@operation
def split(operand: Array, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    """Cuts an array along an axis into pieces of these sizes."""
    along, sizes = as_axis(axis, operand.ndim), as_ints(sizes)
    if sum(sizes) != operand.shape[along] or min(sizes, default=0) < 0:
        raise ValueError(f"split: sizes {sizes} do not make up axis {axis} of {operand.shape}")
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [bind(tensor.slice_axis, operand, axis=along, start=a, stop=b) for a, b in bounds]


@operation
def pad(operand: Array, padding_value: Array, padding_config: Sequence[Sequence[int]]) -> Array:
    """Pads each axis by its `(low, high, interior)`. Negative edges crop."""
    if any(len(amounts) != 3 for amounts in padding_config):
        raise ValueError(f"pad: each axis needs (low, high, interior), got {padding_config}")
    low, high, interior = ([amounts[i] for amounts in padding_config] for i in range(3))
    operands = same_type("pad", operand, padding_value)
    return bind(tensor.pad, *operands, low=low, high=high, interior=interior)


@operation
def dot(
    lhs: Array,
    rhs: Array,
    *,
    dimension_numbers: Any = None,
    precision: Any = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """The product of vectors and matrices, or `dot_general` if the axes are named."""
    if dimension_numbers is not None:
        return dot_general(lhs, rhs, dimension_numbers, precision, preferred_element_type)
    if not {lhs.ndim, rhs.ndim} <= {1, 2}:
        raise ShapeError(f"dot: expected vectors or matrices, got {lhs.shape} and {rhs.shape}")
    return jnp.dot(lhs, rhs, precision=precision, preferred_element_type=preferred_element_type)


def batch_matmul(lhs: Array, rhs: Array, precision: Any = None) -> Array:
    """The matrix product over the last two axes."""
    return jnp.matmul(lhs, rhs, precision=precision)


def _reduction(kind: str) -> Callable[..., Array]:
    def reduce(operand: Array, axes: Sequence[int]) -> Array:
        """Combines the elements along `axes`, in their own type."""
        return reductions.reduce(operand, kind, axes)

    return operation(reduce)


reduce_sum, reduce_prod, reduce_max, reduce_min = map(_reduction, ("add", "mul", "max", "min"))
reduce_and, reduce_or, reduce_xor = map(_reduction, ("and", "or", "xor"))


def _cumulative(kind: str) -> Callable[..., Array]:
    def cumulative(operand: Array, axis: int = 0, reverse: bool = False) -> Array:
        """Combines each element with all before it along `axis`, or all after it."""
        return reductions.accumulate(operand, kind, axis, reverse)

    return operation(cumulative)


cumsum, cumprod, cummax, cummin = map(_cumulative, ("add", "mul", "max", "min"))


@operation
def cumlogsumexp(operand: Array, axis: int = 0, reverse: bool = False) -> Array:
    """`log(cumsum(exp(operand)))`, even where the powers would overflow."""
    result: Array = associative_scan(jnp.logaddexp, operand, reverse, axis)
    return result


@operation
def argmax(operand: Array, axis: int, index_dtype: DTypeLike) -> Array:
    """The index of the first greatest element."""
    return jnp.argmax(operand, axis).astype(index_dtype)


@operation
def argmin(operand: Array, axis: int, index_dtype: DTypeLike) -> Array:
    """The index of the first least element."""
    return jnp.argmin(operand, axis).astype(index_dtype)


def sort(operand: Any, dimension: int = -1, is_stable: bool = True, num_keys: int = 1) -> Any:
    """Sorts an array, or several alike by the first `num_keys` of them. It is always stable."""
    if isinstance(operand, Sequence):
        return tuple(sort_together(operand, dimension, num_keys))
    return sort_together([operand], dimension, num_keys)[0]


def sort_key_val(keys: Array, values: Array, dimension: int = -1, is_stable: bool = True) -> Any:
    """Sorts keys, and moves values along with them."""
    return sort((keys, values), dimension)


_NARROWEST_BLOCK = 4
"""Blocks of this width halve the number of elements that `top_k` sorts."""


@operation
def top_k(operand: Array, k: int, *, axis: int = -1) -> tuple[Array, Array]:
    """The `k` greatest elements, greatest first, and their indices. Ties keep their order."""
    along = as_axis(axis, operand.ndim)
    if not 0 <= k <= operand.shape[along]:
        raise ValueError(f"top_k: cannot take {k} elements along axis {axis} of {operand.shape}")
    require_category("top_k", operand, alu.ORDERED)
    x = jnp.moveaxis(operand, along, -1)
    places = creation.iota(x.shape, x.ndim - 1)
    if k and (width := math.isqrt(x.shape[-1] // k)) >= _NARROWEST_BLOCK:
        x, places = _best_blocks(x, k, width)
    values, indices = (y[..., :k] for y in sort_together([x, places], -1, descending=True))
    return jnp.moveaxis(values, -1, along), jnp.moveaxis(indices, -1, along)


def _best_blocks(x: Array, k: int, width: int) -> tuple[Array, Array]:
    """The elements of the `k` blocks with the greatest maxima, in their order, and their places.

    The `k` greatest are among them, since each of those maxima beats every other block.
    """
    *batch, length = x.shape
    count = ceil_div(length, width)
    lowest, filler = alu.identity("max", x.dtype), count * width - length
    padded = bind(tensor.pad_axis, x, fill=lowest, axis=len(batch), low=0, high=filler)
    blocks = padded.reshape(*batch, count, width)
    chosen = jnp.sort(top_k(blocks.max(-1), k)[1])[..., None]
    elements = jnp.take_along_axis(blocks, chosen, -2, mode="clip")
    places = chosen * width + creation.iota((width,), 0)
    return elements.reshape(*batch, k * width), places.reshape(*batch, k * width)
