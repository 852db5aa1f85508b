"""Layers over `x[batch, channels, space...]`.

A size, stride, dilation or padding is one number for all spatial axes, or one for each. Padding
may also be "SAME", "VALID", or a `(low, high)` for each axis.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from stepwell.dialects import alu
from stepwell.dialects.types import Shape
from stepwell.frontend import image, lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.layers.dense import initial_weight
from stepwell.frontend.layers.module import Module
from stepwell.frontend.promotion import ShapeError
from stepwell.frontend.random.keys import KeyLike
from stepwell.passes.sizes import ceil_div

# fmt: off
__all__ = [
    "AdaptiveAvgPool", "AdaptiveMaxPool", "AvgPool", "Conv1d", "Conv2d", "Conv3d",
    "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d", "MaxPool", "Upsample",
]
# fmt: on

Sizes: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int | tuple[int, int]]


def _frozen(setting: Any) -> Any:
    return tuple(map(_frozen, setting)) if isinstance(setting, list | tuple) else setting


def _each(setting: Any, rank: int) -> tuple[Any, ...]:
    each = _frozen(setting) if isinstance(setting, list | tuple) else (setting,) * rank
    if len(each) != rank:
        raise ShapeError(f"expected one setting, or one for each of {rank} axes; got {setting}")
    return each


def _pairs(padding: Padding, rank: int) -> Any:
    return padding if isinstance(padding, str) else tuple(_each(n, 2) for n in _each(padding, rank))


def _rank(layer: Module, x: Array, expected: int | None = None) -> int:
    if x.ndim < 3 or expected not in (None, x.ndim - 2):
        layout = f"(batch, channels, {expected or 'some'} spatial axes)"
        raise ShapeError(f"{type(layer).__name__}: expected {layout}, got shape {x.shape}")
    return x.ndim - 2


class _Conv(Module):
    """A convolution, with `weight[outputs, inputs / groups, size...]`."""

    rank: ClassVar[int]

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        key: KeyLike,
        bias: bool = True,
        dtype: DTypeLike = None,
    ) -> None:
        if inputs % groups or outputs % groups:
            raise ValueError(f"{inputs} inputs and {outputs} outputs do not make {groups} groups")
        shape = (*self._channels(inputs, outputs, groups), *_each(size, self.rank))
        self.weight = initial_weight(key, shape, math.prod(shape[1:]), dtype)
        self.bias = jnp.zeros(outputs, dtype) if bias else None
        self.stride, self.dilation = _each(stride, self.rank), _each(dilation, self.rank)
        self.padding, self.groups = _pairs(padding, self.rank), groups

    @staticmethod
    def _channels(inputs: int, outputs: int, groups: int) -> Shape:
        return outputs, inputs // groups

    def _convolve(self, x: Array, weight: Array) -> Array:
        return lax.conv_general_dilated(
            x, weight, self.stride, self.padding, None, self.dilation, None, self.groups
        )

    def __call__(self, x: Array) -> Array:
        _rank(self, x, self.rank)
        dtype = jnp.result_type(x, self.weight)
        y = self._convolve(jnp.asarray(x, dtype), jnp.asarray(self.weight, dtype))
        return y if self.bias is None else y + self.bias.reshape(-1, *[1] * self.rank)


class _ConvTranspose(_Conv):
    """The transpose of a convolution, with `weight[inputs, outputs / groups, size...]`.

    Several sizes stride down to the same one; `output_padding` says how far above the least to go.
    """

    def __init__(self, *args: Any, output_padding: Sizes = 0, **options: Any) -> None:
        super().__init__(*args, **options)
        self.output_padding = _each(output_padding, self.rank)

    @staticmethod
    def _channels(inputs: int, outputs: int, groups: int) -> Shape:
        return inputs, outputs // groups

    def _convolve(self, x: Array, weight: Array) -> Array:
        inputs, outputs, *size = weight.shape
        filters = weight.reshape(self.groups, -1, outputs, *size).swapaxes(1, 2)
        filters = jnp.flip(filters.reshape(-1, inputs // self.groups, *size), range(2, x.ndim))
        reach = [(n - 1) * dilation for n, dilation in zip(size, self.dilation, strict=True)]
        forward = self.padding
        if isinstance(forward, str):  # Any whole number of strides is padded alike.
            window = tuple(n + 1 for n in reach)
            forward = lax.padtype_to_pads(self.stride, window, self.stride, forward)
        axes = zip(reach, self.stride, forward, self.output_padding, strict=True)
        is_same = self.padding in ("SAME", "SAME_LOWER")
        padding = [
            (n - low, n - high + extra + is_same * max(stride - 1 - n, 0))
            for n, stride, (low, high), extra in axes
        ]
        return lax.conv_general_dilated(
            x, filters, (1,) * self.rank, padding, self.stride, self.dilation, None, self.groups
        )


class Conv1d(_Conv):
    rank = 1


class Conv2d(_Conv):
    rank = 2


class Conv3d(_Conv):
    rank = 3


class ConvTranspose1d(_ConvTranspose):
    rank = 1


class ConvTranspose2d(_ConvTranspose):
    rank = 2


class ConvTranspose3d(_ConvTranspose):
    rank = 3


class _Pool(Module):
    def __init__(self, size: Sizes, stride: Sizes | None = None, padding: Padding = 0) -> None:
        self.size, self.padding = _frozen(size), _frozen(padding)
        self.stride = _frozen(size if stride is None else stride)

    def _reduce(self, x: Array, initial: Any, combine: Any) -> Array:
        rank = _rank(self, x)
        size, stride = ((1, 1, *_each(setting, rank)) for setting in (self.size, self.stride))
        padding = _pairs(self.padding, rank)
        padding = padding if isinstance(padding, str) else ((0, 0), (0, 0), *padding)
        pooled: Array = lax.reduce_window(x, initial, combine, size, stride, padding)
        return pooled


class MaxPool(_Pool):
    """The greatest element of each window. By default, windows lie side by side."""

    def __call__(self, x: Array) -> Array:
        return self._reduce(x, alu.identity("max", x.dtype), lax.max)


class AvgPool(_Pool):
    """The mean of each window, in which padding counts as zeros."""

    def __call__(self, x: Array) -> Array:
        x = jnp.asarray(x, jnp.result_type(x, float))
        return self._reduce(x, 0, lax.add) / math.prod(_each(self.size, x.ndim - 2))


class _AdaptivePool(Module):
    """Cuts each spatial axis into `size` windows, which overlap where that does not divide it."""

    def __init__(self, size: Sizes) -> None:
        self.size = _frozen(size)

    def _reduce(self, windows: Array, axis: int, where: Any) -> Array:
        raise NotImplementedError

    def __call__(self, x: Array) -> Array:
        for axis, new in enumerate(_each(self.size, _rank(self, x)), 2):
            before, (old, *after) = x.shape[:axis], x.shape[axis:]
            if old % new == 0:
                x = self._reduce(x.reshape(*before, new, old // new, *after), axis + 1, None)
                continue
            number = np.arange(new)[:, None]
            starts, stops = number * old // new, ceil_div((number + 1) * old, new)
            places = starts + np.arange((stops - starts).max())
            inside = (places < stops).reshape(*places.shape, *[1] * len(after))
            x = self._reduce(jnp.take(x, places, axis, mode="clip"), axis + 1, inside)
        return x


class AdaptiveAvgPool(_AdaptivePool):
    """Means that leave the spatial axes with the sizes `size`, whatever they were."""

    def _reduce(self, windows: Array, axis: int, where: Any) -> Array:
        return jnp.mean(windows, axis, where=where)


class AdaptiveMaxPool(_AdaptivePool):
    """Maxima that leave the spatial axes with the sizes `size`, whatever they were."""

    def _reduce(self, windows: Array, axis: int, where: Any) -> Array:
        return jnp.max(windows, axis, initial=alu.identity("max", windows.dtype), where=where)


class Upsample(Module):
    """Enlarges the spatial axes by `factor`, with a method of `image.resize`."""

    def __init__(self, factor: float | Sequence[float], method: str = "nearest") -> None:
        self.factor, self.method = _frozen(factor), method

    def __call__(self, x: Array) -> Array:
        factors = (1, 1, *_each(self.factor, _rank(self, x)))
        shape = [int(size * factor) for size, factor in zip(x.shape, factors, strict=True)]
        return image.resize(x, shape, self.method)
