"""`pad`. Each mode but the constant one says what lies before the start of an axis."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from stepwell.dialects import tensor
from stepwell.dialects.types import category
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.numpy.creation import asarray, iota
from stepwell.frontend.numpy.functional import apply_along_axis
from stepwell.frontend.numpy.shapes import broadcast_to, concatenate, moveaxis
from stepwell.frontend.numpy.statistics import median
from stepwell.frontend.numpy.ufuncs import floor
from stepwell.frontend.promotion import convert
from stepwell.passes.sizes import ceil_div

__all__ = ["pad"]

Margin: TypeAlias = Callable[[Array, int, Any], Array]
"""`margin(x, width, option)` goes before `x` on its last axis. It broadcasts to `width` there."""


def _wrapped(x: Array, width: int, option: None) -> Array:
    return concatenate([x] * ceil_div(width, x.shape[-1]), -1)[..., -width:]


def _mirrored(skip: int, x: Array, width: int, reflect_type: str) -> Array:
    """`skip` is 1 if the mirror stands on the first element, and 0 if it stands before it."""
    if reflect_type not in ("even", "odd"):
        raise ValueError(f"pad: reflect_type must be 'even' or 'odd', got {reflect_type!r}")
    size = x.shape[-1]
    if size == skip:
        return x
    while x.shape[-1] < size + width:
        image = x[..., skip:size][..., ::-1]
        x = concatenate([image if reflect_type == "even" else 2 * x[..., :1] - image, x], -1)
    return x[..., -size - width : -size]


def _ramp(x: Array, width: int, end: Array) -> Array:
    ramp = end + (x[..., :1] - end.astype(float)) * iota((width,), 0) / width
    return floor(ramp) if category(x.dtype) in "iu" else ramp


def _statistic(function: Callable[..., Array]) -> Margin:
    def margin(x: Array, width: int, length: int | None) -> Array:
        value = function(x[..., :length], -1, keepdims=True)
        return value.round() if category(x.dtype) in "iu" else value

    return margin


# Each mode's margin, and the name and the default of its option.
_MODES: dict[str, tuple[Margin | None, str, Any]] = {
    "constant": (None, "constant_values", 0),
    "empty": (None, "", 0),
    "edge": (lambda x, width, _: x[..., :1], "", None),
    "wrap": (_wrapped, "", None),
    "reflect": (functools.partial(_mirrored, 1), "reflect_type", "even"),
    "symmetric": (functools.partial(_mirrored, 0), "reflect_type", "even"),
    "linear_ramp": (_ramp, "end_values", 0),
    "maximum": (_statistic(Array.max), "stat_length", None),
    "minimum": (_statistic(Array.min), "stat_length", None),
    "mean": (_statistic(Array.mean), "stat_length", None),
    "median": (_statistic(median), "stat_length", None),
}


def _pairs(name: str, value: Any, rank: int) -> Any:
    """A static option as a `[before, after]` for each axis."""
    try:
        return np.broadcast_to(np.asarray(value), (rank, 2)).tolist()
    except ValueError:
        raise ValueError(f"pad: {name} must broadcast to shape ({rank}, 2), got {value}") from None


@operation
def _pad_constant(x: Array, values: Array, widths: Any) -> Array:
    values = convert(values, x.dtype, x.weak_type)
    if not values.ndim:
        low, high = np.reshape(widths, (x.ndim, 2)).T.tolist()
        return bind(tensor.pad, x, values, low=low, high=high)
    values = broadcast_to(values, (x.ndim, 2))
    for axis, (low, high) in enumerate(widths):
        x = bind(tensor.pad_axis, x, values[axis, 0], axis=axis, low=low, high=0)
        x = bind(tensor.pad_axis, x, values[axis, 1], axis=axis, low=0, high=high)
    return x


@operation
def _pad_margins(
    x: Array, values: Array | None, margin: Margin, widths: Any, options: Any
) -> Array:
    """The options are either traced `values` or static."""
    options = options if values is None else broadcast_to(values, (x.ndim, 2))

    def before(x: Array, width: int, option: Any) -> Array:
        part = convert(margin(x, width, option), x.dtype, x.weak_type) if width else x[..., :0]
        return broadcast_to(part, (*x.shape[:-1], width))

    for axis, (low, high) in enumerate(widths):
        if not x.shape[axis] and (low or high):
            raise ValueError(f"pad: only a constant can extend the empty axis {axis} of {x.shape}")
        x = moveaxis(x, axis, -1)
        last = before(x[..., ::-1], high, options[axis][1])[..., ::-1]
        parts = [moveaxis(part, -1, axis) for part in (before(x, low, options[axis][0]), x, last)]
        x = concatenate(parts, axis)
    return x


def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    """Extends each axis by `(before, after)` elements.

    The modes, with their options, are "constant" (`constant_values`), "empty", "edge", "wrap",
    "reflect" and "symmetric" (`reflect_type`), "linear_ramp" (`end_values`), and "maximum",
    "minimum", "mean" and "median" (`stat_length`). A function `mode(row, widths, axis, kwargs)`
    returns each row with its padding filled in.
    """
    x = asarray(array)
    widths = _pairs("pad_width", pad_width, x.ndim)
    if not all(isinstance(width, int) and width >= 0 for pair in widths for width in pair):
        raise ValueError(f"pad: the widths must be integers and not negative, got {pad_width}")
    if callable(mode):
        x = _pad_constant(x, 0, widths)
        for axis, pair in enumerate(widths):
            x = apply_along_axis(mode, axis, x, tuple(pair), axis, kwargs)
        return x
    if mode not in _MODES:
        raise NotImplementedError(f"pad: the modes are {', '.join(_MODES)}; got {mode!r}")
    margin, name, default = _MODES[mode]
    option = kwargs.pop(name, default)
    if kwargs:
        raise ValueError(f"pad: mode {mode!r} does not take {', '.join(kwargs)}")
    if margin is None:
        return _pad_constant(x, asarray(option, x.dtype), widths)
    if name == "end_values":
        return _pad_margins(x, option, margin, widths, None)
    return _pad_margins(x, None, margin, widths, _pairs(name, option, x.ndim))
