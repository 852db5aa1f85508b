"""The usual chains of transformations, and keeping their hyperparameters in the state."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.optim.schedules import Scalar, Schedule
from stepwell.frontend.optim.transformations import (
    GradientTransformation,
    add_decayed_weights,
    chain,
    first_step,
    identity,
    next_step,
    scale_by_adam,
    scale_by_learning_rate,
    trace,
)

__all__ = ["InjectHyperparamsState", "adam", "adamw", "inject_hyperparams", "sgd"]


def sgd(
    learning_rate: Scalar | Schedule,
    momentum: Scalar | None = None,
    nesterov: bool = False,
    accumulator_dtype: DTypeLike = None,
) -> GradientTransformation:
    """Gradient descent, with or without momentum."""
    smoothing = identity() if momentum is None else trace(momentum, nesterov, accumulator_dtype)
    return chain(smoothing, scale_by_learning_rate(learning_rate))


def adam(
    learning_rate: Scalar | Schedule,
    b1: Scalar = 0.9,
    b2: Scalar = 0.999,
    eps: Scalar = 1e-8,
    eps_root: Scalar = 0.0,
    mu_dtype: DTypeLike = None,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """Adam (Kingma and Ba, 2014)."""
    direction = scale_by_adam(b1, b2, eps, eps_root, mu_dtype, nesterov=nesterov)
    return chain(direction, scale_by_learning_rate(learning_rate))


def adamw(
    learning_rate: Scalar | Schedule,
    b1: Scalar = 0.9,
    b2: Scalar = 0.999,
    eps: Scalar = 1e-8,
    eps_root: Scalar = 0.0,
    mu_dtype: DTypeLike = None,
    weight_decay: Scalar | Schedule = 1e-4,
    mask: Any = None,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """Adam, with a weight decay that the learning rate scales but the moments do not see."""
    return chain(
        scale_by_adam(b1, b2, eps, eps_root, mu_dtype, nesterov=nesterov),
        add_decayed_weights(weight_decay, mask),
        scale_by_learning_rate(learning_rate),
    )


class InjectHyperparamsState(NamedTuple):
    count: Array  # type: ignore[assignment]
    hyperparams: dict[str, Any]
    inner_state: Any


def inject_hyperparams(
    inner_factory: Callable[..., GradientTransformation],
    static_args: str | Iterable[str] = (),
    hyperparam_dtype: DTypeLike = None,
) -> Callable[..., GradientTransformation]:
    """Keeps a factory's numeric arguments in `state.hyperparams`, where setting one compiles
    nothing. A function is taken for a schedule, unless it is a `mask` or in `static_args`."""
    signature = inspect.signature(inner_factory)
    static = {"mask", *([static_args] if isinstance(static_args, str) else static_args)}

    def as_array(x: Any) -> Array:
        is_number = isinstance(x, float) or hyperparam_dtype is not None
        return jnp.array(x, (hyperparam_dtype or float) if is_number else None, copy=True)

    @functools.wraps(inner_factory)
    def factory(*args: Any, **kwargs: Any) -> GradientTransformation:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        free = {k: x for k, x in bound.arguments.items() if k not in static}
        free = {k: x for k, x in free.items() if not isinstance(x, bool | type)}
        numbers = {k: x for k, x in free.items() if isinstance(x, int | float | Array | np.number)}
        schedules = {k: x for k, x in free.items() if callable(x)}

        def at(count: Array, values: dict[str, Any]) -> tuple[dict[str, Any], Any]:
            values = values | {name: schedule(count) for name, schedule in schedules.items()}
            values = {name: as_array(x) for name, x in values.items()}
            return values, inner_factory(**bound.arguments | values)

        def init(params: Any) -> InjectHyperparamsState:
            values, inner = at(count := first_step(), numbers)
            return InjectHyperparamsState(count, values, inner.init(params))

        def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
            values, inner = at(state.count, state.hyperparams)
            updates, inner_state = inner.update(updates, state.inner_state, params)
            return updates, InjectHyperparamsState(next_step(state.count), values, inner_state)

        return GradientTransformation(init, update)

    return factory
