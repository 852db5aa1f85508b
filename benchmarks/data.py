"""Inputs that every process can make for itself, and the comparison of results."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Tree: TypeAlias = Any
"""A leaf, or a list or tuple of trees."""

Samples: TypeAlias = list[list[float]]
"""Some elements of each array of a result."""

PERIOD = 1_048_573
"""Large inputs repeat after so many elements. It is prime, so that no two rows are alike."""

SAMPLES, SAMPLE_STRIDE = 1 << 16, 2_654_435_761


@dataclass(frozen=True)
class Normal:
    shape: tuple[int, ...]
    deviation: float = 1.0
    mean: float = 0.0


@dataclass(frozen=True)
class Integers:
    shape: tuple[int, ...]
    stop: int
    start: int = 0


def map_tree(function: Callable[[Any], Any], tree: Tree) -> Tree:
    if isinstance(tree, list | tuple):
        return [map_tree(function, child) for child in tree]
    return function(tree)


def leaves(tree: Tree) -> list[Any]:
    found: list[Any] = []
    map_tree(found.append, tree)
    return found


def generate(inputs: Tree, *, bf16: bool = False) -> Tree:
    """Arrays of f32 and i32 for a tree of descriptions. With `bf16`, that type holds them too."""
    seeds = itertools.count()

    def array(leaf: Normal | Integers) -> NDArray[Any]:
        random = np.random.default_rng(next(seeds))
        if isinstance(leaf, Integers):
            return random.integers(leaf.start, leaf.stop, leaf.shape, np.int32)
        start = random.integers(PERIOD)
        values = _noise()[start : start + min(math.prod(leaf.shape), PERIOD)]
        values = values * leaf.deviation + leaf.mean
        if bf16:
            values = (values.view(np.uint32) & 0xFFFF0000).view(np.float32)
        return np.resize(values, leaf.shape)

    return map_tree(array, inputs)


@cache
def _noise() -> NDArray[np.float32]:
    return np.tile(np.random.default_rng(0).standard_normal(PERIOD, np.float32), 2)


def sample(result: Tree, pick: Callable[[Any, NDArray[np.int64]], list[float]]) -> Samples:
    """Elements spread over each array, from the last on. `pick` takes them by flat position."""
    arrays = leaves(result)
    steps = np.arange(SAMPLES // len(arrays)) * SAMPLE_STRIDE
    sizes = [math.prod(array.shape) for array in arrays]
    return [pick(x, n - 1 - steps[:n] % n) for x, n in zip(arrays, sizes, strict=True)]


def relative_error(actual: Sequence[Sequence[float | None]], expected: Samples) -> float:
    """The largest of |actual - expected| / |expected| over the arrays, in the Euclidean norm."""
    if list(map(len, actual)) != list(map(len, expected)):
        return math.inf
    errors = [
        np.linalg.norm(np.array(x, float) - y) / max(float(np.linalg.norm(y)), 1e-300)
        for x, y in zip(actual, expected, strict=True)
    ]
    return float(max(errors)) if np.isfinite(errors).all() else math.inf
