"""Arithmetic on all the leaves of a pytree."""

from __future__ import annotations

import functools
import math
from typing import Any

from stepwell.frontend import numpy as jnp
from stepwell.frontend import tree as trees
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import DTypeLike

# fmt: off
__all__ = [
    "tree_bias_correction", "tree_cast", "tree_max", "tree_norm", "tree_ones_like", "tree_sum",
    "tree_update_moment", "tree_zeros_like",
]
# fmt: on


def map_present(f: Any, tree: Any, *rest: Any) -> Any:
    """`tree.map`, in which None in `tree` stays None, whatever the others have there."""
    return trees.map(
        lambda x, *others: None if x is None else f(x, *others),
        tree,
        *rest,
        is_leaf=lambda x: x is None,
    )


def tree_zeros_like(tree: Any, dtype: DTypeLike = None) -> Any:
    """Zeros in the shape of each leaf."""
    return trees.map(lambda x: jnp.zeros_like(x, dtype), tree)


def tree_ones_like(tree: Any, dtype: DTypeLike = None) -> Any:
    """Ones in the shape of each leaf."""
    return trees.map(lambda x: jnp.ones_like(x, dtype), tree)


def tree_cast(tree: Any, dtype: DTypeLike) -> Any:
    """Each leaf in the type `dtype`, or as it is if that is None."""
    return tree if dtype is None else trees.map(lambda x: jnp.astype(x, dtype), tree)


def tree_sum(tree: Any, associative_reduction: bool = False) -> Array:
    """The sum of all elements. The order of the additions is always the compiler's to choose."""
    return jnp.asarray(sum(jnp.sum(x) for x in trees.leaves(tree)))


def tree_max(tree: Any) -> Array:
    """The greatest of all elements, or -inf if there are none."""
    peaks = [jnp.max(x) for x in trees.leaves(tree) if jnp.size(x)]
    return functools.reduce(jnp.maximum, peaks) if peaks else jnp.asarray(-math.inf)


def squared_magnitude(x: Any) -> Array:
    square: Array = (jnp.conj(x) * x).real
    return square


def tree_norm(tree: Any, ord: float | str | None = None, squared: bool = False) -> Array:
    """The 2-norm, 1-norm or "inf" norm of all elements, as of one long vector."""
    if ord in (None, 2):
        total = tree_sum(trees.map(squared_magnitude, tree))
        return total if squared else jnp.sqrt(total)
    if ord not in (1, "inf", "infinity", math.inf):
        raise ValueError(f"tree_norm: ord must be 1, 2 or 'inf', got {ord!r}")
    norm = (tree_sum if ord == 1 else tree_max)(trees.map(jnp.abs, tree))
    return norm * norm if squared else norm


def tree_update_moment(updates: Any, moments: Any, decay: Array | float, order: int) -> Any:
    """One step of the exponential moving average of `updates ** order`."""
    return map_present(lambda g, m: (1 - decay) * g**order + decay * m, updates, moments)


def tree_bias_correction(moment: Any, decay: Array | float, count: Array | int) -> Any:
    """Undoes the pull towards zero of a moving average that began there `count` steps ago."""
    weight = 1 - jnp.asarray(decay) ** count
    return trees.map(lambda m: m / weight.astype(m.dtype), moment)
