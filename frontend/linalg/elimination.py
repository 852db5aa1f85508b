"""Gaussian elimination with partial pivoting, a panel of columns at a time."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.linalg.matrices import counting, stage, with_diagonal
from stepwell.frontend.linalg.triangular import substitute
from stepwell.frontend.transforms.control import scan

_State: TypeAlias = tuple[Array, Array]
"""A matrix, and the place that each of its rows had at first."""


def exchanged(x: Array, i: Array, j: Array, axis: int = 0) -> Array:
    places = lax.broadcasted_iota(np.int32, x.shape, axis)
    first, second = (lax.dynamic_index_in_dim(x, place, axis) for place in (i, j))
    return jnp.where(places == i, second, jnp.where(places == j, first, x))


def _factor_panel(panel: Array, start: Array) -> tuple[Array, Array, Array]:
    """`lu` for columns whose diagonal begins in row `start`."""
    columns, rows = counting(panel.shape[1])[:, None], counting(len(panel))

    def eliminate(state: _State, j: Array) -> tuple[_State, Array]:
        (transposed, order), top = state, start + j
        column = transposed[j]
        sizes = jnp.where(rows >= top, abs(column.real) + abs(column.imag), -1)
        chosen = lax.argmax(sizes, 0, np.int32)
        pivot = jnp.where(column[chosen] == 0, 1, column[chosen])
        multipliers = exchanged(column, top, chosen) / pivot
        swapped = exchanged(transposed, top, chosen, 1)
        reduced = swapped - transposed[:, chosen, None] * multipliers
        reduced = jnp.where(columns == j, multipliers, reduced)
        transposed = jnp.where((columns >= j) & (rows > top), reduced, swapped)
        return (transposed, exchanged(order, top, chosen)), chosen

    # Transposed, the long axis is the contiguous one.
    (transposed, order), pivots = scan(eliminate, (panel.T, rows), columns[:, 0])
    return transposed.T, pivots, order


def lu(a: Array) -> tuple[Array, Array, Array]:
    """Both factors in one matrix; the row exchanged with each in turn; and the rows' new order."""
    m, n = a.shape
    if not a.size:
        return a, counting(0), counting(m)
    done, width = stage(min(m, n))
    if width == n:
        return _factor_panel(a, jnp.int32(0))

    def step(state: _State, start: Array) -> tuple[_State, Array]:
        a, order = state
        panel, pivots, moved = _factor_panel(lax.dynamic_slice_in_dim(a, start, width, 1), start)
        top = a[lax.dynamic_slice_in_dim(moved, start, width)]
        solved = substitute(with_diagonal(lax.dynamic_slice_in_dim(panel, start, width), 1), top)
        is_below, is_right = counting(m)[:, None] >= start + width, counting(n) >= start + width
        a = a[moved] - jnp.where(is_below, panel, 0) @ jnp.where(is_right, solved, 0)
        a = lax.dynamic_update_slice_in_dim(a, jnp.where(is_right, solved, top), start, 0)
        return (lax.dynamic_update_slice_in_dim(a, panel, start, 1), order[moved]), pivots

    (a, order), pivots = scan(step, (a, counting(m)), counting(done, width))
    if done == min(m, n):
        return a, pivots.ravel(), order
    rest, later, moved = lu(a[done:, done:])
    return (
        jnp.concatenate([a[:done], jnp.concatenate([a[done + moved, :done], rest], 1)]),
        jnp.concatenate([pivots.ravel(), done + later]),
        jnp.concatenate([order[:done], order[done + moved]]),
    )
