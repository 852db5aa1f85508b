"""Hyperparameters as functions of the step's number, which are computed on the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array

# fmt: off
__all__ = [
    "Schedule", "constant_schedule", "cosine_decay_schedule", "exponential_decay", "join_schedules",
    "linear_schedule", "piecewise_constant_schedule", "warmup_cosine_decay_schedule",
]
# fmt: on

Scalar: TypeAlias = Array | float
Schedule: TypeAlias = Callable[[Any], Scalar]


def constant_schedule(value: Scalar) -> Schedule:
    """`value` at every step."""
    return lambda count: value


def linear_schedule(
    init_value: Scalar, end_value: Scalar, transition_steps: int, transition_begin: int = 0
) -> Schedule:
    """A line from `init_value` to `end_value`, which starts after `transition_begin` steps."""
    if transition_steps <= 0:
        return constant_schedule(init_value)

    def schedule(count: Any) -> Array:
        done = jnp.clip(count - max(transition_begin, 0), 0, transition_steps) / transition_steps
        return (init_value - end_value) * (1 - done) + end_value

    return schedule


def exponential_decay(
    init_value: Scalar,
    transition_steps: int,
    decay_rate: float,
    transition_begin: int = 0,
    staircase: bool = False,
    end_value: Scalar | None = None,
) -> Schedule:
    """Shrinks by `decay_rate` every `transition_steps`, smoothly or in jumps, to `end_value`."""
    if transition_steps <= 0 or decay_rate == 0:
        return constant_schedule(init_value)

    def schedule(count: Any) -> Array:
        steps = jnp.maximum(count - max(transition_begin, 0), 0)
        periods = steps // transition_steps if staircase else steps / transition_steps
        value = init_value * float(decay_rate) ** periods
        if end_value is None:
            return value
        return (jnp.maximum if decay_rate < 1 else jnp.minimum)(value, end_value)

    return schedule


def cosine_decay_schedule(
    init_value: Scalar, decay_steps: int, alpha: Scalar = 0.0, exponent: float = 1.0
) -> Schedule:
    """Half a cosine wave from `init_value` down to `alpha` times it, in `decay_steps`."""
    if decay_steps <= 0:
        raise ValueError(f"a cosine decay needs a positive number of steps, got {decay_steps}")

    def schedule(count: Any) -> Array:
        wave = (1 + jnp.cos(math.pi * jnp.minimum(count, decay_steps) / decay_steps)) / 2
        return init_value * ((1 - alpha) * wave**exponent + alpha)

    return schedule


def piecewise_constant_schedule(
    init_value: Scalar, boundaries_and_scales: Mapping[int, float] | None = None
) -> Schedule:
    """`init_value`, times the scale of every boundary that the step has reached."""
    scales = sorted((boundaries_and_scales or {}).items())
    if any(scale < 0 for _, scale in scales):
        raise ValueError(f"a schedule's scales cannot be negative, got {boundaries_and_scales}")

    def schedule(count: Any) -> Scalar:
        value = init_value
        for boundary, scale in scales:
            value = jnp.where(count < boundary, value, value * float(scale))
        return value

    return schedule


def join_schedules(schedules: Sequence[Schedule], boundaries: Sequence[int]) -> Schedule:
    """One schedule after another. Each counts its steps from the boundary at which it starts."""

    def schedule(count: Any) -> Scalar:
        value = schedules[0](count)
        for boundary, later in zip(boundaries, schedules[1:], strict=True):
            value = jnp.where(count < boundary, value, later(count - boundary))
        return value

    return schedule


def warmup_cosine_decay_schedule(
    init_value: Scalar,
    peak_value: Scalar,
    warmup_steps: int,
    decay_steps: int,
    end_value: Scalar = 0.0,
    exponent: float = 1.0,
) -> Schedule:
    """A line up to `peak_value`, then a cosine to `end_value`. `decay_steps` counts both."""
    warmup = linear_schedule(init_value, peak_value, warmup_steps)
    wave = cosine_decay_schedule(peak_value - end_value, decay_steps - warmup_steps, 0.0, exponent)
    return join_schedules([warmup, lambda count: wave(count) + end_value], [warmup_steps])
