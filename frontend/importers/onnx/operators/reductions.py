"""Reductions, running totals and selections along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stepwell.dialects.types import BOOL, I64, DType, Shape, category
from stepwell.frontend import lax, nn
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import accumulator, is_inexact
from stepwell.frontend.importers.onnx.values import (
    Ints,
    Rules,
    ints,
    number,
)
from stepwell.frontend.promotion import as_axis


def _reduction(function: Callable[[Array, Shape], Array]) -> Callable[..., Array]:
    def rule(
        x: Array, axes: Ints | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Array:
        chosen = [] if axes is None else [as_axis(axis, x.ndim) for axis in ints(axes)]
        along = tuple(set(chosen) if chosen or noop_with_empty_axes else range(x.ndim))
        result = function(x.astype(accumulator(x.dtype)), along).astype(x.dtype)
        return jnp.expand_dims(result, along) if keepdims else result

    return rule


def _sum(x: Array, axes: Shape) -> Array:
    return jnp.sum(x, axes, dtype=x.dtype)


def _mean(x: Array, axes: Shape) -> Array:
    if is_inexact(x.dtype):
        return jnp.mean(x, axes)
    total = jnp.sum(x, axes)
    return lax.div(total, jnp.full_like(total, math.prod(x.shape[axis] for axis in axes)))


def _extreme(function: Callable[..., Array], end: int) -> Callable[[Array, Shape], Array]:
    """Over no elements, the result is one end of the type's range."""

    def reduce(x: Array, axes: Shape) -> Array:
        if all(x.shape[axis] for axis in axes):
            return function(x, axes)
        return function(x, axes, initial=value_range(x.dtype)[end])

    return reduce


def value_range(dtype: DType) -> tuple[Any, Any]:
    if category(dtype) in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype == BOOL else (-math.inf, math.inf)


def _position(function: Callable[..., Array]) -> Callable[..., Array]:
    def rule(x: Array, *, axis: int, keepdims: int, select_last_index: int = 0) -> Array:
        found = function(
            jnp.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims)
        )
        return (x.shape[axis] - 1 - found if select_last_index else found).astype(I64)

    return rule


def _running(function: Callable[..., Array]) -> Callable[..., Array]:
    def rule(x: Array, axis: Array, *, exclusive: int, reverse: int) -> Array:
        along = as_axis(number(axis), x.ndim)
        flipped = (along,) if reverse else ()
        totals = function(
            jnp.flip(x, flipped), axis=along, dtype=x.dtype, include_initial=bool(exclusive)
        )
        return jnp.flip(lax.slice_in_dim(totals, 0, x.shape[along], axis=along), flipped)

    return rule


def log_cumulative_sum_exp(x: Array, *, axis: int) -> Array:
    return lax.cumlogsumexp(x.astype(accumulator(x.dtype)), as_axis(axis, x.ndim)).astype(x.dtype)


def top_k(
    x: Array, k: Array | int, *, axis: int, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    """The results are sorted even where they need not be."""
    turn = jnp.negative if is_inexact(x.dtype) else jnp.invert  # Reverses the order exactly.
    values, indices = lax.top_k(x if largest else turn(x), number(k), axis=axis)
    return values if largest else turn(values), indices.astype(I64)


RULES: Rules = {
    "ArgMax": _position(jnp.argmax),
    "ArgMin": _position(jnp.argmin),
    "CumProd": _running(jnp.cumulative_prod),
    "CumSum": _running(jnp.cumulative_sum),
    "LogCumSumExp": log_cumulative_sum_exp,
    "ReduceL1": _reduction(lambda x, axes: _sum(jnp.abs(x), axes)),
    "ReduceL2": _reduction(lambda x, axes: jnp.sqrt(jnp.sum(x * x, axes))),
    "ReduceLogSum": _reduction(lambda x, axes: jnp.log(jnp.sum(x, axes))),
    "ReduceLogSumExp": _reduction(nn.logsumexp),
    "ReduceMax": _reduction(_extreme(jnp.max, 0)),
    "ReduceMean": _reduction(_mean),
    "ReduceMin": _reduction(_extreme(jnp.min, 1)),
    "ReduceProd": _reduction(lambda x, axes: jnp.prod(x, axes, dtype=x.dtype)),
    "ReduceSum": _reduction(_sum),
    "ReduceSumSquare": _reduction(lambda x, axes: _sum(x * x, axes)),
    "TopK": top_k,
}
