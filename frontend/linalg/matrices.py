"""What the factorisations share: masks, scaling, blocking and batching.

Shapes are static, so each step of a loop works on the whole matrix and masks what is finished.
A large matrix is therefore factored in *stages*. Each is a loop over half of the columns that are
left, and hands a smaller matrix to the next.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stepwell.dialects.types import C64, C128, F32, F64, category
from stepwell.frontend import lax, tree
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.config import default_matmul_precision
from stepwell.frontend.promotion import ShapeError, convert, promote_inexact
from stepwell.frontend.transforms.vmap import vmap
from stepwell.passes.sizes import ceil_div

LAST_STAGE = 256
"""With this many columns left, a further stage would save less time than it takes to compile."""

PANEL = 32
"""The columns that are factored one by one, before a product applies them to the others."""


def stage(columns: int) -> tuple[int, int]:
    """How many of the remaining columns the next stage takes, and the width of its panels."""
    width = min(columns, PANEL)
    return (columns if columns <= LAST_STAGE else columns // 2) // width * width, width


def counting(stop: int, step: int = 1) -> Array:
    """The i32 numbers of `range(0, stop, step)`."""
    return lax.iota(np.int32, ceil_div(stop, step)) * step


def with_diagonal(a: Array, value: Array | float) -> Array:
    """`value` is a number, or broadcasts against `a`."""
    return jnp.where(counting(a.shape[-2])[:, None] == counting(a.shape[-1]), value, a)


def adjoint(a: Array) -> Array:
    return a.mT.conj()


def product(*factors: Array) -> Array:
    """A matrix product, in full precision whatever the default is."""
    return functools.reduce(functools.partial(jnp.matmul, precision="highest"), factors)


def is_complex(x: Array) -> bool:
    return category(x.dtype) == "c"


def squared_size(x: Array) -> Array:
    return x.real * x.real + x.imag * x.imag if is_complex(x) else x * x


def scaled(x: Array, factor: Array | float) -> Array:
    """`x` times a real factor, which costs half of a complex product and keeps infinities."""
    return lax.complex(x.real * factor, x.imag * factor) if is_complex(x) else x * factor


def bits(x: Array) -> Array:
    """Integers that are ordered as these floats are, if those are not negative."""
    return lax.bitcast_convert_type(x, f"i{x.itemsize}")


def power_of_two(x: Array) -> Array:
    """`x`, rounded down to a positive number by which scaling is exact, both up and down."""
    limits = np.finfo(x.dtype)
    normal = jnp.clip(x, float(limits.tiny), 1 / float(limits.tiny))
    return lax.bitcast_convert_type(bits(normal) >> limits.nmant << limits.nmant, x.dtype)


def magnitude(x: Array) -> Array:
    """A power of two near the largest element. In these units, sums of squares stay in range."""
    return power_of_two(jnp.max(jnp.maximum(abs(x.real), abs(x.imag)) if is_complex(x) else abs(x)))


def padded(a: Array, *shape: int) -> Array:
    """`a`, with zeros after the end of each of its last axes so that those have this shape."""
    target = (*a.shape[: a.ndim - len(shape)], *shape)
    return lax.pad(a, 0, [(0, new - old, 0) for old, new in zip(a.shape, target, strict=True)])


def staircase(first: Array, rest: Array) -> Array:
    """The rows of `first`, and below them the shorter ones of `rest`, with zeros on their left."""
    indents = [(a - b, 0, 0) for a, b in zip(first.shape[1:], rest.shape[1:], strict=True)]
    return jnp.concatenate([first, lax.pad(rest, 0, [(0, 0, 0), *indents])])


def matrices(name: str, a: Array, *, square: bool = False) -> Array:
    """An argument as a stack of matrices, in a type that can be factored."""
    if a.ndim < 2 or (square and a.shape[-2] != a.shape[-1]):
        expected = "(..., n, n)" if square else "(..., m, n)"
        raise ShapeError(f"{name}: expected matrices of shape {expected}, got {a.shape}")
    (a,) = promote_inexact(a)
    if a.dtype not in (F32, F64, C64, C128):
        raise TypeError(f"{name}: cannot factor {a.spec}\n  hint: convert it to float32 first")
    return convert(a, a.dtype)


def for_each(algorithm: Callable[..., Any], *stacks: Array) -> Any:
    """Applies an algorithm to each matrix of the first stack, and to the others' matching items."""
    batch = stacks[0].shape[:-2]
    with default_matmul_precision("highest"):
        if not batch:
            return algorithm(*stacks)
        flat = [x.reshape(math.prod(batch), *x.shape[len(batch) :]) for x in stacks]
        return tree.map(lambda y: y.reshape(batch + y.shape[1:]), vmap(algorithm)(*flat))
