"""Convolutions and pooling, over arrays of (batch, channels, *space)."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepwell.dialects.types import I32, Shape
from stepwell.frontend import lax, tree
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import accumulator
from stepwell.frontend.importers.onnx.operators.reductions import value_range
from stepwell.frontend.importers.onnx.values import (
    Rules,
    aligned,
    ints,
    unsupported,
)
from stepwell.frontend.linalg.norms import vector_norm

Edges: TypeAlias = list[tuple[int, int]]


class Window:
    """The attributes that place a window on the spatial axes."""

    def __init__(
        self,
        kernel_shape: Sequence[int],
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
        pads: Sequence[int] = (),
        auto_pad: Literal["", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"] = "NOTSET",
        ceil_mode: int = 0,
    ) -> None:
        rank = len(kernel_shape)
        self.sizes, self.auto_pad, self.ceil_mode = (
            tuple(kernel_shape),
            auto_pad or "NOTSET",
            ceil_mode,
        )
        self.strides, self.dilations = (tuple(x) or (1,) * rank for x in (strides, dilations))
        self.spans = tuple((n - 1) * d + 1 for n, d in zip(self.sizes, self.dilations, strict=True))
        self.pads = list(zip(pads[:rank], pads[rank:], strict=True)) or [(0, 0)] * rank

    def edges(self, space: Shape) -> Edges:
        if self.auto_pad == "NOTSET":
            return self.pads
        padding = self.auto_pad.removesuffix("_UPPER")
        return lax.padtype_to_pads(space, self.spans, self.strides, padding)

    def overhang(self, space: Shape) -> list[int]:
        """How far `ceil_mode` lets the last window reach beyond the padding."""
        extra = []
        for size, (low, high), span, stride in zip(
            space, self.edges(space), self.spans, self.strides, strict=True
        ):
            room = size + low + high - span
            last = room + -room % stride
            extra.append(last - room if self.ceil_mode and last < size + low else 0)
        return extra

    def pool(
        self, x: Any, initial: Any, combine: Callable[..., Any], edges: Edges | None = None
    ) -> Any:
        """Reduces each window. `edges` is for an array that has its padding already."""
        if edges is None:
            space = tree.leaves(x)[0].shape[2:]
            edges = [
                (low, high + n)
                for (low, high), n in zip(self.edges(space), self.overhang(space), strict=True)
            ]
        sizes, strides, dilations = ((1, 1, *x) for x in (self.sizes, self.strides, self.dilations))
        return lax.reduce_window(
            x, initial, combine, sizes, strides, [(0, 0), (0, 0), *edges], None, dilations
        )

    def taps(self, counts: Sequence[int]) -> list[NDArray[Any]]:
        """Each axis's coordinate, by place in the window and by which of `counts` it is."""
        grid, rank = np.indices((*self.sizes, *counts), I32, sparse=True), len(self.sizes)
        return [
            grid[n] * self.dilations[n] + grid[rank + n] * self.strides[n] - self.pads[n][0]
            for n in range(rank)
        ]


def windowed(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a rule accept a window's attributes, which it collects as `**window`."""
    *own, _ = inspect.signature(rule, eval_str=True).parameters.values()
    shared = [
        p.replace(kind=p.KEYWORD_ONLY)
        for p in inspect.signature(Window, eval_str=True).parameters.values()
    ]
    rule.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return rule


def with_bias(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + aligned(bias, 1, y.ndim)


@windowed
def conv(
    x: Array, filters: Array, bias: Array | None = None, *, group: int, **window: Any
) -> Array:
    window["kernel_shape"] = filters.shape[2:]
    w = Window(**window)
    edges = w.edges(x.shape[2:])
    return with_bias(
        lax.conv_general_dilated(x, filters, w.strides, edges, None, w.dilations, None, group), bias
    )


@windowed
def conv_transpose(
    x: Array,
    filters: Array,
    bias: Array | None = None,
    *,
    group: int,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    **window: Any,
) -> Array:
    window["kernel_shape"] = filters.shape[2:]
    w = Window(**window)
    rank, edges = len(w.sizes), []
    for axis, size in enumerate(x.shape[2:]):
        (low, high), stride, reach = w.pads[axis], w.strides[axis], w.spans[axis] - 1
        extra = output_padding[axis] if output_padding else 0
        if output_shape or w.auto_pad.startswith("SAME"):
            wanted = output_shape[axis - rank] if output_shape else size * stride
            total = stride * (size - 1) + extra + reach + 1 - wanted
            low = max(total // 2 if w.auto_pad == "SAME_UPPER" else total - total // 2, 0)
            high = total - low
        edges.append((reach - low, reach - high + extra))
    swapped = filters.reshape(group, len(filters) // group, *filters.shape[1:]).swapaxes(1, 2)
    filters = jnp.flip(lax.collapse(swapped, 0, 2), tuple(range(2, x.ndim)))
    y = lax.conv_general_dilated(
        x, filters, (1,) * rank, edges, w.strides, w.dilations, None, group
    )
    return with_bias(y, bias)


@windowed
def max_pool(x: Array, *, outputs: int, storage_order: int = 0, **window: Any) -> tuple[Array, ...]:
    w, (least, _) = Window(**window), value_range(x.dtype)
    y = w.pool(x, least, lax.max)
    if outputs == 1:
        return (y,)
    order = (0, 1, *range(x.ndim - 1, 1, -1)) if storage_order else range(x.ndim)
    places = jnp.arange(x.size).reshape([x.shape[axis] for axis in order]).transpose(order)

    def first_greatest(a: tuple[Array, Array], b: tuple[Array, Array]) -> Any:
        return tree.map(functools.partial(jnp.where, (b[0] > a[0]) | (a[1] < 0)), b, a)

    return y, w.pool((x, places), (least, -1), first_greatest)[1]


@windowed
def average_pool(x: Array, *, count_include_pad: int = 0, **window: Any) -> Array:
    w, space, dtype = Window(**window), x.shape[2:], accumulator(x.dtype)
    if count_include_pad and any(w.overhang(space)) and w.spans != w.sizes:
        # ONNX's evaluator counts the overhang as padding and onnxruntime does not. PyTorch, whose
        # exports settle the question for undilated windows, does not either.
        raise unsupported("AveragePool with dilations, ceil_mode and count_include_pad at once")
    total: Array = w.pool(x.astype(dtype), 0, lax.add)
    if not any(w.overhang(space)) and (count_include_pad or not np.any(w.edges(space))):
        return (total / math.prod(w.sizes)).astype(x.dtype)
    counted = jnp.pad(jnp.ones(space, dtype), w.edges(space), constant_values=count_include_pad)
    counts: Array = w.pool(counted[None, None], 0, lax.add, [(0, n) for n in w.overhang(space)])
    return (total / counts).astype(x.dtype)


@windowed
def lp_pool(x: Array, *, p: float, **window: Any) -> Array:
    powers = jnp.abs(x).astype(accumulator(x.dtype)) ** p
    total: Array = Window(**window).pool(powers, 0, lax.add)
    return (total ** (1 / p)).astype(x.dtype)


@windowed
def max_unpool(x: Array, places: Array, output_shape: Array | None = None, **window: Any) -> Array:
    w = Window(**window)
    axes = zip(x.shape[2:], w.strides, w.sizes, w.pads, strict=True)
    shape = (*x.shape[:2], *[(n - 1) * stride + size - sum(pads) for n, stride, size, pads in axes])
    if output_shape is not None:
        shape = tuple(ints(output_shape))
    return jnp.zeros(math.prod(shape), x.dtype).at[places].set(x).reshape(shape)


@windowed
def columns_to_image(x: Array, image_shape: Array, block_shape: Array, **window: Any) -> Array:
    w, space = Window(ints(block_shape), **window), ints(image_shape)
    axes = zip(space, w.pads, w.spans, w.strides, strict=True)
    counts = [(n + sum(pads) - span) // stride + 1 for n, pads, span, stride in axes]
    blocks = x.reshape(len(x), x.shape[1] // math.prod(w.sizes), *w.sizes, *counts)
    image = jnp.zeros((*blocks.shape[:2], *space), x.dtype)
    return image.at[..., *w.taps(counts)].add(blocks, wrap_negative_indices=False)


def _space(x: Array) -> Shape:
    return tuple(range(2, x.ndim))


RULES: Rules = {
    "AveragePool": average_pool,
    "Col2Im": columns_to_image,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "GlobalAveragePool": lambda x: x.mean(_space(x), keepdims=True),
    "GlobalLpPool": lambda x, *, p: vector_norm(x, axis=_space(x), keepdims=True, ord=p),
    "GlobalMaxPool": lambda x: x.max(_space(x), keepdims=True),
    "LpPool": lp_pool,
    "MaxPool": max_pool,
    "MaxUnpool": max_unpool,
}
