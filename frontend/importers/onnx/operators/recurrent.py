"""RNN, GRU and LSTM: a cell each, and one scan over time for all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from stepwell.dialects.types import I32
from stepwell.frontend import numpy as jnp
from stepwell.frontend import tree
from stepwell.frontend.array import Array
from stepwell.frontend.importers.onnx.operators.elementwise import RULES as ELEMENTWISE
from stepwell.frontend.importers.onnx.values import (
    Rules,
)
from stepwell.frontend.transforms.control import scan

Activation: TypeAlias = Callable[[Array], Array]

_ACTIVATIONS: dict[str, tuple[Callable[..., Array], dict[str, float]]] = {
    "affine": (lambda x, alpha, beta: alpha * x + beta, {"alpha": 1.0, "beta": 0.0}),
    "scaledtanh": (lambda x, alpha, beta: alpha * jnp.tanh(beta * x), {"alpha": 1.0, "beta": 1.0}),
    "hardsigmoid": (ELEMENTWISE["HardSigmoid"], {"alpha": 0.2, "beta": 0.5}),
    "leakyrelu": (ELEMENTWISE["LeakyRelu"], {"alpha": 0.01}),
    **{name.lower(): (ELEMENTWISE[name], {"alpha": 1.0}) for name in ("Elu", "ThresholdedRelu")},
    **{
        name.lower(): (ELEMENTWISE[name], {})
        for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")
    },
}
"""Each function, with the defaults of the parameters that it takes."""


class _Direction(NamedTuple):
    """What a cell needs, besides its state and the input's share of its gates."""

    recurrence: Array
    """Of shape (hidden, gates * hidden)."""
    bias: Array
    activations: Sequence[Activation]
    peepholes: Array | None
    variant: int
    """LSTM's `input_forget`, or GRU's `linear_before_reset`."""
    clip: Activation


def _simple(d: _Direction, x: Array, h: Array) -> list[Array]:
    return [d.activations[0](d.clip(x + h @ d.recurrence + d.bias))]


def _gated(d: _Direction, x: Array, h: Array) -> list[Array]:
    (f, g), cut = d.activations, 2 * h.shape[-1]
    update, reset = jnp.split(
        f(d.clip(x[:, :cut] + h @ d.recurrence[:, :cut] + d.bias[:cut])), 2, -1
    )
    weights, bias = d.recurrence[:, cut:], d.bias[cut:]
    memory = reset * (h @ weights + bias) if d.variant else (reset * h) @ weights + bias
    return [(1 - update) * g(d.clip(x[:, cut:] + memory)) + update * h]


def _long_short_term(d: _Direction, x: Array, h: Array, c: Array) -> list[Array]:
    f, g, squash = d.activations
    enter, leave, forget, new = jnp.split(x + h @ d.recurrence + d.bias, 4, -1)

    def gate(total: Array, position: int, cell: Array) -> Array:
        return f(
            d.clip(
                total
                if d.peepholes is None
                else total + d.peepholes.reshape(3, -1)[position] * cell
            )
        )

    entering = gate(enter, 0, c)
    c = (1 - entering if d.variant else gate(forget, 2, c)) * c + entering * g(d.clip(new))
    return [gate(leave, 1, c) * squash(c), c]


def _activations(names: Sequence[str], **given: Sequence[float]) -> list[Activation]:
    """The lists of parameters are used up, in order, by the functions that take them."""
    left = {key: iter(values) for key, values in given.items()}
    return [
        functools.partial(function, **{key: next(left[key], x) for key, x in defaults.items()})
        for function, defaults in (_ACTIVATIONS[name.lower()] for name in names)
    ]


def _unroll(
    cell: Callable[..., list[Array]],
    state: list[Array],
    xs: Array,
    lengths: Array | None,
    reverse: bool,
) -> tuple[Array, ...]:
    """Past a sequence's length its state stands still, and its output is zero."""

    def step(old: list[Array], item: tuple[Array, Array]) -> tuple[list[Array], Array]:
        new = cell(item[0], *old)
        if lengths is None:
            return new, new[0]
        choose = functools.partial(jnp.where, (item[1] < lengths)[:, None])
        return tree.map(choose, new, old), choose(new[0], 0)

    state, ys = scan(step, state, (xs, jnp.arange(len(xs), dtype=I32)), reverse=reverse)
    return ys, *state


def _layer(
    cell: Callable[..., list[Array]], states: int, usual: Sequence[str]
) -> Callable[..., Any]:
    def rule(
        x: Array,
        weights: Array,
        recurrence: Array,
        biases: Array | None = None,
        lengths: Array | None = None,
        initial_h: Array | None = None,
        initial_c: Array | None = None,
        peepholes: Array | None = None,
        *,
        direction: Literal["forward", "reverse", "bidirectional"],
        hidden_size: int = 0,
        layout: int = 0,
        clip: float | None = None,
        activations: Sequence[str] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        input_forget: int = 0,
        linear_before_reset: int = 0,
    ) -> tuple[Array, ...]:
        x, hidden, count = x.swapaxes(0, layout), recurrence.shape[-1], len(usual)
        zeros = jnp.zeros((len(weights), x.shape[1], hidden), x.dtype)
        initial = [
            zeros if s is None else s.swapaxes(0, layout) for s in (initial_h, initial_c)[:states]
        ]
        biases = (
            jnp.zeros((len(weights), 2 * weights.shape[1]), x.dtype) if biases is None else biases
        )
        functions = _activations(
            activations or [*usual] * 2, alpha=activation_alpha, beta=activation_beta
        )
        passes = []
        for n in range(len(weights)):
            input_bias, bias = jnp.split(biases[n], 2)
            d = _Direction(
                recurrence[n].T,
                bias,
                functions[n * count :][:count],
                None if peepholes is None else peepholes[n],
                input_forget or linear_before_reset,
                lambda x: x if clip is None else jnp.clip(x, -clip, clip),
            )
            xs, reverse = x @ weights[n].T + input_bias, n == 1 or direction == "reverse"
            passes.append(
                _unroll(functools.partial(cell, d), [s[n] for s in initial], xs, lengths, reverse)
            )
        ys, *finals = zip(*passes, strict=True)
        y = jnp.stack(ys, 1)
        return jnp.moveaxis(y, 2, 0) if layout else y, *[jnp.stack(s, layout) for s in finals]

    return rule


RULES: Rules = {
    "GRU": _layer(_gated, 1, ["Sigmoid", "Tanh"]),
    "LSTM": _layer(_long_short_term, 2, ["Sigmoid", "Tanh", "Tanh"]),
    "RNN": _layer(_simple, 1, ["Tanh"]),
}
