"""Recurrent layers over `x[..., time, features]`.

The input's share of every gate is one large product before the loop, which leaves a `scan` with
only the state's share.
"""

from __future__ import annotations

from typing import Any, ClassVar

from stepwell.frontend import lax, nn, random
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.layers.dense import Linear
from stepwell.frontend.layers.module import Module
from stepwell.frontend.random.keys import KeyLike
from stepwell.frontend.transforms.control import scan

__all__ = ["GRU", "LSTM"]


class _Recurrent(Module):
    gates: ClassVar[int]

    def __init__(
        self,
        inputs: int,
        features: int,
        *,
        key: KeyLike,
        reverse: bool = False,
        dtype: DTypeLike = None,
    ) -> None:
        input_key, hidden_key = random.split(key)
        self.input = Linear(inputs, self.gates * features, key=input_key, dtype=dtype)
        self.hidden = Linear(features, self.gates * features, key=hidden_key, dtype=dtype)
        self.features, self.reverse = features, reverse

    def _split(self, gates: Array) -> list[Array]:
        return lax.split(gates, [self.features] * self.gates, -1)

    def _start(self, zeros: Array) -> Any:
        return zeros

    def _step(self, state: Any, projected: Array) -> tuple[Any, Array]:
        raise NotImplementedError

    def __call__(self, x: Array, state: Any = None) -> tuple[Array, Any]:
        """The output at each time, and the last state. The first one defaults to zeros."""
        projected = self.input(jnp.moveaxis(x, -2, 0))
        if state is None:
            state = self._start(jnp.zeros((*x.shape[:-2], self.features), projected.dtype))
        state, outputs = scan(self._step, state, projected, reverse=self.reverse)
        return jnp.moveaxis(outputs, 0, -2), state


class LSTM(_Recurrent):
    """Long short-term memory. The state is `(hidden, cell)`; the gates are input, forget, cell
    and output, in that order."""

    gates = 4

    def _start(self, zeros: Array) -> Any:
        return zeros, zeros

    def _step(self, state: Any, projected: Array) -> tuple[Any, Array]:
        hidden, cell = state
        write, keep, candidate, read = self._split(projected + self.hidden(hidden))
        cell = nn.sigmoid(keep) * cell + nn.sigmoid(write) * jnp.tanh(candidate)
        hidden = nn.sigmoid(read) * jnp.tanh(cell)
        return (hidden, cell), hidden


class GRU(_Recurrent):
    """A gated recurrent unit. The state is the last output; the gates are reset, update and new."""

    gates = 3

    def _step(self, state: Any, projected: Array) -> tuple[Any, Array]:
        reset, update, new = zip(
            self._split(projected), self._split(self.hidden(state)), strict=True
        )
        candidate = jnp.tanh(new[0] + nn.sigmoid(jnp.add(*reset)) * new[1])
        state = candidate + nn.sigmoid(jnp.add(*update)) * (state - candidate)
        return state, state
