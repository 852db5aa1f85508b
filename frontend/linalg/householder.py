"""Householder's reflections, and the reductions to triangular, tridiagonal and bidiagonal form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stepwell.frontend import lax, tree
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.linalg.elimination import exchanged
from stepwell.frontend.linalg.matrices import (
    LAST_STAGE,
    PANEL,
    counting,
    magnitude,
    padded,
    scaled,
    squared_size,
    stage,
    staircase,
    with_diagonal,
)
from stepwell.frontend.linalg.triangular import substitute
from stepwell.frontend.transforms.control import scan
from stepwell.passes.sizes import ceil_div


class Reflections(NamedTuple):
    """The unitary product of `I - tau * outer(v, conj(v))` over the rows `v` of `vectors`."""

    vectors: Array
    taus: Array

    def times(self, c: Array) -> Array:
        k, m = self.vectors.shape
        count = ceil_div(k, 2 * PANEL)
        width = ceil_div(k, count)
        vectors = padded(self.vectors, count * width, m)[::-1].reshape(count, width, m)
        taus = padded(self.taus, count * width)[::-1].reshape(count, width)
        result: Array = scan(lambda c, block: (_reflect(c, *block), None), c, (vectors, taus))[0]
        return result


def _reflect(c: Array, vectors: Array, taus: Array) -> Array:
    """Applies reflections in the order given, all at once: each sees the earlier ones' overlap."""
    overlaps = with_diagonal(taus[:, None] * (vectors.conj() @ vectors.T), 1)
    weights = substitute(overlaps, with_diagonal(jnp.zeros_like(overlaps), taus))
    return c - vectors.T @ (weights @ (vectors.conj() @ c))


def _reflection(x: Array, at: Array) -> tuple[Reflections, Array]:
    """The reflection whose adjoint clears `x` after `at`, and the real number it leaves there."""
    places = counting(len(x))
    x = jnp.where(places >= at, x, 0)
    unit = magnitude(x)
    x = scaled(x, 1 / unit)
    head = jnp.sum(x, where=places == at)
    tail = jnp.sum(squared_size(x), where=places > at)
    is_done = (tail == 0) & (head.imag == 0)
    length = jnp.sqrt(squared_size(head) + tail)
    # The sign is the one that keeps `head - left` from cancelling.
    left = jnp.where(is_done, head.real, jnp.where(jnp.signbit(head.real), length, -length))
    vector = jnp.where(places == at, 1, x * jnp.where(is_done, 0, 1 / (head - left)))
    return Reflections(vector, jnp.where(is_done, 0, (left - head) / left)), left * unit


def _clear_column(transposed: Array, j: Array, at: Array) -> tuple[Array, Reflections]:
    """Reflects every column, so as to clear column `j` below row `at`."""
    (v, tau), left = reflection, _ = _reflection(transposed[j], at)
    reflected = transposed - (tau.conj() * (transposed @ v.conj()))[:, None] * v
    is_pivot = (counting(len(transposed))[:, None] == j) & (counting(len(v)) == at)
    return jnp.where(is_pivot, left, reflected), reflection


def triangularise(a: Array) -> tuple[Reflections, Array]:
    """`q` and `r`, without its rows of zeros, such that `a = q @ r`."""
    m, n = a.shape
    done, width = stage(min(m, n))

    def step(a: Array, start: Array) -> tuple[Array, Reflections]:
        panel = lax.dynamic_slice_in_dim(a, start, width, 1).T
        panel, q = scan(lambda p, j: _clear_column(p, j, start + j), panel, counting(width))
        if width < n:
            a = _reflect(a, q.vectors, q.taus.conj())
        return lax.dynamic_update_slice_in_dim(a, panel.T, start, 1), q

    a, (vectors, taus) = scan(step, a, counting(done, width))
    result = Reflections(vectors.reshape(done, m), taus.ravel()), jnp.triu(a[:done])
    if done < min(m, n):
        result = tree.map(staircase, result, triangularise(a[done:, done:]))
    return result


def triangularise_with_pivots(a: Array) -> tuple[Reflections, Array, Array]:
    """`q`, `r` and `order`, with `a[:, order] = q @ r`. The longest column left goes next."""
    m, n = a.shape

    def step(state: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], Reflections]:
        transposed, order = state
        rest = jnp.where((counting(n)[:, None] >= j) & (counting(m) >= j), transposed, 0)
        lengths = jnp.sum(squared_size(scaled(rest, 1 / magnitude(rest))), 1)
        chosen = jnp.maximum(lax.argmax(lengths, 0, np.int32), j)
        transposed, reflection = _clear_column(exchanged(transposed, j, chosen), j, j)
        return (transposed, exchanged(order, j, chosen)), reflection

    (transposed, order), q = scan(step, (a.T, counting(n)), counting(min(m, n)))
    return q, jnp.triu(transposed.T[: min(m, n)]), order


def _down_the_diagonal(step: Callable[[Array, Array], tuple[Array, Any]], a: Array) -> Any:
    """Scans a square matrix in stages. Step `j` leaves rows and columns up to `j` as garbage."""
    done = len(a) if len(a) <= LAST_STAGE else len(a) // 2
    a, outputs = scan(step, a, counting(done))
    if done == len(a):
        return outputs
    return tree.map(staircase, outputs, _down_the_diagonal(step, a[done:, done:]))


def tridiagonalise(a: Array) -> tuple[Reflections, Array, Array]:
    """`q`, and the real diagonal and subdiagonal of `adjoint(q) @ a @ q` for a Hermitian `a`.

    The subdiagonal ends with a zero, so that the two have one length.
    """

    def step(a: Array, j: Array) -> tuple[Array, Any]:
        (v, tau), below = reflection, _ = _reflection(a[j].conj(), j + 1)
        w = tau * (a @ v)
        w -= 0.5 * tau * jnp.sum(w.conj() * v) * v
        update = v[:, None] * w.conj() + w[:, None] * v.conj()
        return a - update, (reflection, a[j, j].real, below)

    q, diagonal, subdiagonal = _down_the_diagonal(step, a)
    return q, diagonal, subdiagonal


def bidiagonalise(a: Array) -> tuple[Reflections, Reflections, Array]:
    """`q`, `p`, and the real band of the upper bidiagonal `adjoint(q) @ a @ p` for a square `a`.

    Row `j` of the band holds the element on the diagonal, and the one to its right.
    """

    def step(a: Array, j: Array) -> tuple[Array, Any]:
        (v, tau), on = left, _ = _reflection(a[:, j], j)
        y = tau.conj() * (v.conj() @ a)
        (u, pi), beside = right, _ = _reflection((a[j] - y).conj(), j + 1)
        x = pi * (a @ u - v * jnp.sum(y * u))
        return a - v[:, None] * y - x[:, None] * u.conj(), (left, right, jnp.stack([on, beside]))

    q, p, band = _down_the_diagonal(step, a)
    return q, p, band
