"""The steps from which optimizers are chained. Any hyperparameter may be a traced array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stepwell.frontend import numpy as jnp
from stepwell.frontend import tree
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.optim.schedules import Scalar, Schedule
from stepwell.frontend.optim.tree_utils import (
    map_present,
    squared_magnitude,
    tree_bias_correction,
    tree_cast,
    tree_norm,
    tree_update_moment,
    tree_zeros_like,
)

# fmt: off
__all__ = [
    "EmptyState", "GradientTransformation", "ScaleByAdamState", "ScaleByScheduleState",
    "TraceState", "add_decayed_weights", "apply_updates", "chain", "clip", "clip_by_global_norm",
    "identity", "scale", "scale_by_adam", "scale_by_learning_rate", "scale_by_schedule",
    "set_to_zero", "trace",
]
# fmt: on


class GradientTransformation(NamedTuple):
    """`state = init(params)`, and then `updates, state = update(gradients, state, params)`."""

    init: Callable[[Any], Any]
    update: Callable[..., tuple[Any, Any]]


class EmptyState(NamedTuple):
    """The state of a transformation that needs none."""


class ScaleByScheduleState(NamedTuple):
    count: Array  # type: ignore[assignment]


class TraceState(NamedTuple):
    trace: Any


class ScaleByAdamState(NamedTuple):
    count: Array  # type: ignore[assignment]
    mu: Any
    nu: Any


def first_step() -> Array:
    return jnp.zeros((), np.int32)


def next_step(count: Array) -> Array:
    """The count stops at its greatest value instead of wrapping around."""
    return jnp.minimum(count, np.iinfo(count.dtype).max - 1) + 1


def _stateless(change: Callable[[Any, Any], Any]) -> GradientTransformation:
    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        return change(updates, params), state

    return GradientTransformation(lambda params: EmptyState(), update)


def _scheduled(
    step: Callable[[Scalar], GradientTransformation], schedule: Schedule
) -> GradientTransformation:
    """A stateless transformation whose one hyperparameter follows a schedule."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        updates, _ = step(schedule(state.count)).update(updates, EmptyState(), params)
        return updates, ScaleByScheduleState(next_step(state.count))

    return GradientTransformation(lambda params: ScaleByScheduleState(first_step()), update)


def apply_updates(params: Any, updates: Any) -> Any:
    """`params + updates`, in the types of `params`."""
    return map_present(lambda p, u: jnp.astype(p + u, jnp.result_type(p)), params, updates)


def chain(*args: GradientTransformation) -> GradientTransformation:
    """Applies transformations from left to right. Its state is the tuple of theirs."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        if len(state) != len(args):
            raise ValueError(f"a chain of {len(args)} transformations got {len(state)} states")
        states = []
        for step, own in zip(args, state, strict=True):
            updates, own = step.update(updates, own, params)
            states.append(own)
        return updates, tuple(states)

    return GradientTransformation(lambda params: tuple(step.init(params) for step in args), update)


def identity() -> GradientTransformation:
    """Leaves the updates as they are."""
    return _stateless(lambda updates, params: updates)


def set_to_zero() -> GradientTransformation:
    """Freezes the parameters."""
    return _stateless(lambda updates, params: tree_zeros_like(updates))


def scale(step_size: Scalar) -> GradientTransformation:
    """Multiplies the updates by `step_size`."""
    return _stateless(lambda updates, params: tree.map(lambda g: step_size * g, updates))


def scale_by_schedule(step_size_fn: Schedule) -> GradientTransformation:
    """Multiplies the updates, in their own types, by a function of the step's number."""

    def by(size: Scalar) -> GradientTransformation:
        return _stateless(lambda gs, _: tree.map(lambda g: jnp.asarray(size, g.dtype) * g, gs))

    return _scheduled(by, step_size_fn)


def scale_by_learning_rate(
    learning_rate: Scalar | Schedule | None = None, *, flip_sign: bool = True
) -> GradientTransformation:
    """Turns gradients into steps: downhill, unless `flip_sign` is false."""
    if learning_rate is None:
        return identity()
    sign = -1 if flip_sign else 1
    if callable(learning_rate):
        return scale_by_schedule(lambda count: sign * learning_rate(count))
    return scale(sign * learning_rate)


def clip(max_delta: Scalar) -> GradientTransformation:
    """Limits each element to `[-max_delta, max_delta]`."""
    return _stateless(lambda gs, _: tree.map(lambda g: jnp.clip(g, -max_delta, max_delta), gs))


def clip_by_global_norm(max_norm: Scalar) -> GradientTransformation:
    """Shrinks all updates alike, if need be, to a joint 2-norm of `max_norm`."""

    def change(updates: Any, params: Any) -> Any:
        # In f16, the square of a norm of 256 already overflows.
        wide = tree.map(lambda g: jnp.asarray(g) * np.float32(1), updates)
        norm = tree_norm(wide)
        factor = jnp.where(norm <= max_norm, 1, max_norm / norm)
        return tree.map(lambda g, w: (w * factor).astype(jnp.result_type(g)), updates, wide)

    return _stateless(change)


def add_decayed_weights(
    weight_decay: Scalar | Schedule = 0.0, mask: Any = None
) -> GradientTransformation:
    """Adds `weight_decay` times the parameters.

    `mask` is a prefix of their tree with True where that applies, or a function that makes one.
    """
    if callable(weight_decay):
        return _scheduled(lambda decay: add_decayed_weights(decay, mask), weight_decay)

    def decayed(applies: bool, updates: Any, params: Any) -> Any:
        return (
            map_present(lambda g, p: g + weight_decay * p, updates, params) if applies else updates
        )

    def change(updates: Any, params: Any) -> Any:
        if params is None:
            raise ValueError("weight decay needs the parameters: `update(grads, state, params)`")
        # A module full of flags can be called too, but is not a function.
        is_function = callable(mask) and all(map(callable, tree.leaves(mask)))
        flags = True if mask is None else mask(params) if is_function else mask
        return tree.map(decayed, flags, updates, params)

    return _stateless(change)


def trace(
    decay: Scalar, nesterov: bool = False, accumulator_dtype: DTypeLike = None
) -> GradientTransformation:
    """Momentum: the sum of all updates so far, each shrunk by `decay` once for every step since."""

    def accumulate(updates: Any, past: Any) -> Any:
        return map_present(lambda g, t: g + decay * t, updates, past)

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        total = accumulate(updates, state.trace)
        result = accumulate(updates, total) if nesterov else total
        return result, TraceState(tree_cast(total, accumulator_dtype))

    return GradientTransformation(
        lambda params: TraceState(tree_zeros_like(params, accumulator_dtype)), update
    )


def scale_by_adam(
    b1: Scalar = 0.9,
    b2: Scalar = 0.999,
    eps: Scalar = 1e-8,
    eps_root: Scalar = 0.0,
    mu_dtype: DTypeLike = None,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """The moving average of the updates, over the root of that of their squares."""

    def init(params: Any) -> ScaleByAdamState:
        moments = tree_zeros_like(params, mu_dtype), tree_zeros_like(params)
        return ScaleByAdamState(first_step(), *moments)

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        count = next_step(state.count)
        mu = tree_update_moment(updates, state.mu, b1, 1)
        nu = tree_update_moment(tree.map(squared_magnitude, updates), state.nu, b2, 1)
        mean = tree_bias_correction(mu, b1, next_step(count) if nesterov else count)
        if nesterov:
            mean = tree_update_moment(tree_bias_correction(updates, b1, count), mean, b1, 1)
        square = tree_bias_correction(nu, b2, count)
        result = tree.map(lambda m, v: m / (jnp.sqrt(v + eps_root) + eps), mean, square)
        return result, ScaleByAdamState(count, tree_cast(mu, mu_dtype), nu)

    return GradientTransformation(init, update)
