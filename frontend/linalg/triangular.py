"""Forward substitution and Cholesky's factorisation.

Both find a matrix from the top down, a block of rows at a time. One product takes the finished
rows out of a block, which is then the same problem again, with smaller blocks.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.linalg.matrices import (
    LAST_STAGE,
    PANEL,
    adjoint,
    counting,
    padded,
    scaled,
    staircase,
    with_diagonal,
)
from stepwell.frontend.transforms.control import scan
from stepwell.passes.sizes import ceil_div


def _blocks(rows: int) -> tuple[int, int]:
    """The count and the height of blocks that cover the rows, with little to spare."""
    count = rows if rows <= PANEL else ceil_div(rows, 16 if rows <= 128 else 128)
    return count, ceil_div(rows, count)


def _top_down(find: Callable[..., Array], given: Array, *items: Array) -> Array:
    """`find(found, start, block, *item)` makes each block of the result from one of `given`.

    The rows that are still to come are zeros in `found`.
    """
    (rows, columns), (count, height) = given.shape, _blocks(len(given))

    def step(found: Array, item: Any) -> tuple[Array, None]:
        return lax.dynamic_update_slice_in_dim(found, find(found, *item), item[0], 0), None

    given = padded(given, count * height, columns)
    sequences = (counting(count * height, height), given.reshape(count, height, columns), *items)
    found: Array = scan(step, jnp.zeros_like(given), sequences)[0]
    return found[:rows]


def substitute(a: Array, b: Array) -> Array:
    """Solves `a @ x = b`, reading only the lower triangle of `a`."""
    n = len(a)
    if n < 2 or not b.size:
        return b / a if b.size else b
    count, height = _blocks(n)
    size = count * height

    def find(x: Array, start: Array, block: Array, rows: Array) -> Array:
        corner = lax.dynamic_slice_in_dim(rows, start, height, 1)
        return substitute(corner, block - jnp.where(counting(size) < start, rows, 0) @ x)

    if size > n:
        a = padded(a, size, size)
        a = jnp.where(counting(size) < n, a, with_diagonal(a, 1))
    return _top_down(find, b, a.reshape(count, height, size))


def _factor_rows(rows: Array, first: Array | int) -> Array:
    """Rows of the upper factor, from those of the matrix less what earlier rows account for.

    Their diagonal starts in column `first`. Rows past the end of the matrix come out as garbage.
    """
    if len(rows) == 1:
        columns = counting(rows.shape[1])
        pivot = lax.dynamic_index_in_dim(rows.real, first, 1)
        root = jnp.sqrt(jnp.where(pivot > 0, pivot, math.nan))
        beyond = jnp.where(columns > first, scaled(rows, 1 / root), 0)
        return jnp.where(columns == first, root, beyond)

    def find(found: Array, start: Array, block: Array) -> Array:
        above = jnp.take(found, first + start + counting(len(block)), 1, mode="clip")
        return _factor_rows(block - adjoint(above) @ found, first + start)

    return _top_down(find, rows)


def _upper_factor(a: Array) -> Array:
    if len(a) <= LAST_STAGE:
        return _factor_rows(a, 0)
    half = len(a) // 2
    top = _factor_rows(a[:half], 0)
    return staircase(top, _upper_factor(a[half:, half:] - adjoint(top[:, half:]) @ top[:, half:]))


def cholesky(a: Array) -> Array:
    """The lower factor, from the lower triangle. It is NaN unless `a` is positive definite."""
    if not a.size:
        return a
    factor = _upper_factor(jnp.triu(a.T))
    # A failure at any pivot spreads to the last one.
    return jnp.tril(jnp.where(jnp.isnan(factor[-1, -1]), math.nan, factor.T))
