"""Layers around one matrix."""

from __future__ import annotations

import math
from typing import Any

from stepwell.dialects.types import I8, Shape
from stepwell.frontend import numpy as jnp
from stepwell.frontend import random, tree
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import DTypeLike, accumulator
from stepwell.frontend.layers.module import Module
from stepwell.frontend.random.keys import KeyLike

__all__ = ["Embedding", "Linear", "QuantizedLinear", "quantize"]


def initial_weight(key: KeyLike, shape: Shape, inputs: int, dtype: DTypeLike) -> Array:
    """Uniform within `1 / sqrt(inputs)` of zero, for sums of `inputs` terms."""
    bound = 1 / math.sqrt(max(inputs, 1))
    return random.uniform(key, shape, dtype, -bound, bound)


class Linear(Module):
    """`x @ weight + bias`, with `weight[inputs, outputs]`."""

    def __init__(
        self, inputs: int, outputs: int, *, key: KeyLike, bias: bool = True, dtype: DTypeLike = None
    ) -> None:
        self.weight = initial_weight(key, (inputs, outputs), inputs, dtype)
        self.bias = jnp.zeros(outputs, dtype) if bias else None

    def __call__(self, x: Array) -> Array:
        y = jnp.matmul(x, self.weight)
        return y if self.bias is None else y + self.bias


class QuantizedLinear(Module):
    """A `Linear` whose weight is int8, with a scale for each output.

    The product converts the weight as it loads it, and the scale applies to the sums.
    """

    def __init__(self, linear: Linear) -> None:
        weight = jnp.asarray(linear.weight, accumulator(linear.weight.dtype))
        self.scale = jnp.max(abs(weight), 0, initial=0) / 127
        self.weight = jnp.round(weight / jnp.where(self.scale == 0, 1, self.scale)).astype(I8)
        self.bias = linear.bias

    def __call__(self, x: Array) -> Array:
        dtype = jnp.result_type(x, float)
        sums = jnp.matmul(x, self.weight.astype(dtype), preferred_element_type=accumulator(dtype))
        y = (sums * self.scale).astype(dtype)
        return y if self.bias is None else y + self.bias


def quantize(model: Any) -> Any:
    """A model, or any pytree, with each `Linear` replaced by a `QuantizedLinear`."""

    def is_linear(x: Any) -> bool:
        return type(x) is Linear

    return tree.map(lambda x: QuantizedLinear(x) if is_linear(x) else x, model, is_leaf=is_linear)


class Embedding(Module):
    """A learnt vector for each of `count` integers. One out of range gives NaN."""

    def __init__(
        self,
        count: int,
        features: int,
        *,
        key: KeyLike,
        stddev: float = 1.0,
        dtype: DTypeLike = None,
    ) -> None:
        self.weight = stddev * random.normal(key, (count, features), dtype)

    def __call__(self, indices: Array) -> Array:
        return jnp.take(self.weight, indices, axis=0)

    def attend(self, x: Array) -> Array:
        """The product of `x` with every vector: the logits of an output layer tied to this one."""
        return jnp.matmul(x, self.weight.T)
