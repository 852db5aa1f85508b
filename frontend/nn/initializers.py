"""Initial values for parameters. An initializer is a function of `(key, shape, dtype)`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from stepwell.dialects.types import DType, Shape
from stepwell.frontend import numpy as jnp
from stepwell.frontend import random
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.random.keys import KeyLike
from stepwell.frontend.specs import as_ints, as_shape

# fmt: off
__all__ = [
    "Initializer", "constant", "glorot_normal", "glorot_uniform", "he_normal", "he_uniform",
    "kaiming_normal", "kaiming_uniform", "lecun_normal", "lecun_uniform", "normal", "ones",
    "truncated_normal", "uniform", "variance_scaling", "xavier_normal", "xavier_uniform", "zeros",
]
# fmt: on

Fan: TypeAlias = int | Sequence[int]


class Initializer(Protocol):
    def __call__(self, key: KeyLike, shape: Sequence[int], dtype: DTypeLike = None) -> Array: ...


def _initializer(draw: Callable[[KeyLike, Shape, DType], Array], default: DTypeLike) -> Initializer:
    def initialize(key: KeyLike, shape: Sequence[int], dtype: DTypeLike = None) -> Array:
        return draw(key, as_shape(shape), canonical(default if dtype is None else dtype))

    return initialize


def zeros(key: KeyLike, shape: Sequence[int], dtype: DTypeLike = None) -> Array:
    """All zeros, whatever the key."""
    return jnp.zeros(shape, dtype)


def ones(key: KeyLike, shape: Sequence[int], dtype: DTypeLike = None) -> Array:
    """All ones, whatever the key."""
    return jnp.ones(shape, dtype)


def constant(value: Any, dtype: DTypeLike = None) -> Initializer:
    """`value`, broadcast to the shape."""
    return _initializer(lambda key, shape, dtype: jnp.full(shape, value, dtype), dtype)


def uniform(scale: float = 0.01, dtype: DTypeLike = None) -> Initializer:
    """Uniform on `[0, scale)`."""
    return _initializer(lambda *what: random.uniform(*what) * scale, dtype)


def normal(stddev: float = 0.01, dtype: DTypeLike = None) -> Initializer:
    """Normal, with mean zero."""
    return _initializer(lambda *what: random.normal(*what) * stddev, dtype)


def truncated_normal(
    stddev: float = 0.01, dtype: DTypeLike = None, lower: float = -2.0, upper: float = 2.0
) -> Initializer:
    """`stddev` times a standard normal that lies between `lower` and `upper`."""
    return _initializer(
        lambda key, *what: random.truncated_normal(key, lower, upper, *what) * stddev, dtype
    )


_TRUNCATED_STDDEV = math.sqrt(1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(2**0.5))
"""The standard deviation of a standard normal between -2 and 2."""

_MODES: dict[str, Callable[[float, float], float]] = {
    "fan_in": lambda inputs, outputs: inputs,
    "fan_out": lambda inputs, outputs: outputs,
    "fan_avg": lambda inputs, outputs: (inputs + outputs) / 2,
    "fan_geo_avg": lambda inputs, outputs: math.sqrt(inputs * outputs),
}
_UNIT_VARIANCE: dict[str, Callable[..., Array]] = {
    "normal": random.normal,
    "truncated_normal": truncated_normal(1 / _TRUNCATED_STDDEV),
    "uniform": lambda *what: random.uniform(*what, -1.0) * math.sqrt(3),
}


def variance_scaling(
    scale: float,
    mode: str,
    distribution: str,
    in_axis: Fan = -2,
    out_axis: Fan = -1,
    batch_axis: Fan = (),
    dtype: DTypeLike = None,
) -> Initializer:
    """Mean zero and variance `scale / fan`, where `mode` says which fan of the weights counts.

    Axes that are none of input, output and batch are a filter's, and add to both fans.
    """
    for given, known in ((mode, _MODES), (distribution, _UNIT_VARIANCE)):
        if given not in known:
            raise ValueError(f"variance_scaling: expected one of {', '.join(known)}; got {given!r}")

    def draw(key: KeyLike, shape: Shape, dtype: DType) -> Array:
        if len(shape) < 2 and in_axis == -2:
            raise ValueError(f"variance_scaling: weights of shape {shape} have no input axis")
        inputs, outputs, batch = (
            math.prod(shape[axis] for axis in as_ints(axes))
            for axes in (in_axis, out_axis, batch_axis)
        )
        size = math.prod(shape)
        fan = _MODES[mode](size / batch / outputs, size / batch / inputs) if size else 1
        return _UNIT_VARIANCE[distribution](key, shape, dtype) * math.sqrt(scale / fan)

    return _initializer(draw, dtype)


def _scheme(scale: float, mode: str, distribution: str) -> Callable[..., Initializer]:
    def scheme(
        in_axis: Fan = -2, out_axis: Fan = -1, batch_axis: Fan = (), dtype: DTypeLike = None
    ) -> Initializer:
        return variance_scaling(scale, mode, distribution, in_axis, out_axis, batch_axis, dtype)

    scheme.__doc__ = f"`variance_scaling({scale}, {mode!r}, {distribution!r})`."
    return scheme


lecun_normal = _scheme(1, "fan_in", "truncated_normal")
lecun_uniform = _scheme(1, "fan_in", "uniform")
he_normal = kaiming_normal = _scheme(2, "fan_in", "truncated_normal")
he_uniform = kaiming_uniform = _scheme(2, "fan_in", "uniform")
xavier_normal = glorot_normal = _scheme(1, "fan_avg", "truncated_normal")
xavier_uniform = glorot_uniform = _scheme(1, "fan_avg", "uniform")
