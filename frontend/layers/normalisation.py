"""Layers that bring activations to unit scale. Narrow floats are normalised in f32."""

from __future__ import annotations

from typing import Any, Self

from stepwell.frontend import lax, nn
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import DTypeLike, accumulator
from stepwell.frontend.layers.module import Module
from stepwell.frontend.promotion import ShapeError
from stepwell.frontend.random.keys import KeyLike
from stepwell.frontend.transforms.derivatives import stop_gradient

__all__ = ["BatchNorm", "GroupNorm", "InstanceNorm", "LayerNorm", "RMSNorm"]


class _Norm(Module):
    """A normalisation, and then a learnt `weight` and `bias` for each feature."""

    axis = -1
    """Where the features are."""

    def __init__(
        self, features: int, *, epsilon: float = 1e-5, bias: bool = True, dtype: DTypeLike = None
    ) -> None:
        self.weight = jnp.ones(features, dtype)
        self.bias = jnp.zeros(features, dtype) if bias else None
        self.epsilon = epsilon

    def _normalise(self, x: Array) -> Array:
        raise NotImplementedError

    def _along_features(self, vector: Array, x: Array) -> Array:
        return vector.reshape(-1, *[1] * (x.ndim - 1 - self.axis % x.ndim))

    def _widened(self, x: Array) -> Array:
        if x.shape[self.axis :][:1] != self.weight.shape:
            raise ShapeError(
                f"{type(self).__name__}: expected {len(self.weight)} features along axis "
                f"{self.axis}, got shape {x.shape}"
            )
        return jnp.asarray(x, accumulator(jnp.result_type(x, float)))

    def _affine(self, normalised: Array, x: Array) -> Array:
        y = normalised * self._along_features(self.weight, x)
        y = y if self.bias is None else y + self._along_features(self.bias, x)
        return y.astype(jnp.result_type(x, self.weight))

    def __call__(self, x: Array) -> Array:
        return self._affine(self._normalise(self._widened(x)), x)


class LayerNorm(_Norm):
    """Mean zero and variance one along the last axis."""

    def _normalise(self, x: Array) -> Array:
        return nn.standardize(x, epsilon=self.epsilon)


class RMSNorm(_Norm):
    """Root mean square one along the last axis. It has no bias."""

    def __init__(self, features: int, *, epsilon: float = 1e-6, dtype: DTypeLike = None) -> None:
        super().__init__(features, epsilon=epsilon, bias=False, dtype=dtype)

    def _normalise(self, x: Array) -> Array:
        return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + self.epsilon)


class GroupNorm(_Norm):
    """Standardises each group of channels, in each item of `x[batch, channels, space...]`."""

    axis = 1

    def __init__(self, groups: int, channels: int, **options: Any) -> None:
        if channels % groups:
            raise ValueError(f"GroupNorm: {channels} channels do not make {groups} equal groups")
        super().__init__(channels, **options)
        self.groups = groups

    def _normalise(self, x: Array) -> Array:
        grouped = x.reshape(len(x), self.groups, x.shape[1] // self.groups, *x.shape[2:])
        return nn.standardize(grouped, range(2, x.ndim + 1), epsilon=self.epsilon).reshape(x.shape)


class InstanceNorm(GroupNorm):
    """A `GroupNorm` in which each channel is a group."""

    def __init__(self, channels: int, **options: Any) -> None:
        super().__init__(channels, channels, **options)


class BatchNorm(_Norm):
    """Standardises each channel of `x[batch, channels, space...]`.

    A call uses the running statistics, which have no gradient. `train` uses the batch's own, and
    moves the running ones towards them by the fraction `momentum`.
    """

    axis = 1

    def __init__(self, channels: int, *, momentum: float = 0.1, **options: Any) -> None:
        super().__init__(channels, **options)
        self.running_mean = jnp.zeros(channels, accumulator(self.weight.dtype))
        self.running_var = jnp.ones(channels, accumulator(self.weight.dtype))
        self.momentum = momentum

    def _standardise(self, x: Array, mean: Array, variance: Array) -> Array:
        gain = lax.rsqrt(variance + self.epsilon)
        return (x - self._along_features(mean, x)) * self._along_features(gain, x)

    def _normalise(self, x: Array) -> Array:
        return self._standardise(x, *stop_gradient((self.running_mean, self.running_var)))

    def _differs_in_training(self) -> bool:
        return True

    def train(self, x: Any, key: KeyLike | None = None) -> tuple[Any, Self]:
        wide = self._widened(x)
        axes, count = (0, *range(2, x.ndim)), x.size // x.shape[1]
        if count < 2:
            raise ValueError(f"BatchNorm: shape {x.shape} has too few values a channel to train")
        mean = wide.mean(axes)
        variance = jnp.square(wide - self._along_features(mean, x)).mean(axes)

        def moved(old: Array, new: Array) -> Any:
            return stop_gradient(old + self.momentum * (new.astype(old.dtype) - old))

        return self._affine(self._standardise(wide, mean, variance), x), self.replace(
            running_mean=moved(self.running_mean, mean),
            running_var=moved(self.running_var, variance * (count / (count - 1))),
        )
