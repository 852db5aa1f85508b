"""The factorisations with unitary factors: QR, the Hermitian eigenproblem and the SVD."""

from __future__ import annotations

import math
from typing import Any

from stepwell.frontend import numpy as jnp
from stepwell.frontend import tree
from stepwell.frontend.array import Array
from stepwell.frontend.linalg import householder
from stepwell.frontend.linalg.matrices import (
    adjoint,
    counting,
    magnitude,
    padded,
    scaled,
    staircase,
)
from stepwell.frontend.linalg.tridiagonal import diagonalise
from stepwell.frontend.transforms.vmap import vmap


def qr(a: Array, columns: int, pivoting: bool = False) -> tuple[Array, Array, Array]:
    """`q`, with this many columns, `r` and `order`, such that `a[:, order] = q @ r`."""
    identity, n = jnp.eye(len(a), columns, dtype=a.dtype), a.shape[1]
    if not a.size:
        return identity, jnp.zeros((columns, n), a.dtype), counting(n)
    if pivoting:
        q, r, order = householder.triangularise_with_pivots(a)
    else:
        (q, r), order = householder.triangularise(a), counting(n)
    return q.times(identity), padded(r, columns, n), order


def _if_finite(a: Array, results: Any) -> Any:
    is_finite = jnp.all(jnp.isfinite(a))
    return tree.map(lambda x: jnp.where(is_finite, x, math.nan), results)


def eigh(a: Array) -> Any:
    """The eigenvectors, as columns, and the ascending eigenvalues of a Hermitian matrix."""
    if not a.size:
        return a, jnp.zeros(0, a.real.dtype)
    unit = magnitude(a)
    q, diagonal, subdiagonal = householder.tridiagonalise(scaled(a, 1 / unit))
    values, vectors = diagonalise(diagonal, subdiagonal)
    return _if_finite(a, (q.times(vectors.astype(a.dtype)), values * unit))


def _orthonormalised(a: Array) -> Array:
    """Each column, made orthogonal to those before it. One that depends on them is replaced."""
    q, r, _ = qr(a, len(a))
    return jnp.where(jnp.diagonal(r) < 0, -q, q)


def _square_svd(a: Array) -> tuple[Array, Array, Array]:
    """A bidiagonal matrix's band is the subdiagonal of a tridiagonal one of twice the size (Golub
    and Kahan). That has the eigenvalues `s` and `-s`, and eigenvectors that interleave `v` and `u`.
    """
    n = len(a)
    q, p, band = householder.bidiagonalise(a)
    values, vectors = diagonalise(jnp.zeros(2 * n, band.dtype), band.ravel())
    # Where `s` is near `-s`, the two halves of the vectors are not orthogonal by themselves.
    # Making them so moves a vector by about `eps / s`, and so the product by only `eps`.
    halves = vectors[:, : n - 1 : -1].reshape(n, 2, n).swapaxes(0, 1)

    def restored(reflections: householder.Reflections, half: Array) -> Array:
        return reflections.times(_orthonormalised(half).astype(a.dtype))

    v, u = vmap(restored)(tree.map(lambda *both: jnp.stack(both), p, q), halves)
    return u, jnp.maximum(values[: n - 1 : -1], 0), adjoint(v)


def svd(a: Array, full: bool) -> Any:
    """`u`, the descending singular values, and `vh`. If `full`, both factors are square."""
    m, n = a.shape
    if m < n:
        u, s, vh = svd(a.T, full)
        return vh.T, s, u.T
    columns = m if full else n
    if not n:
        return jnp.eye(m, columns, dtype=a.dtype), jnp.zeros(0, a.real.dtype), a[:0]
    unit = magnitude(a)
    if m == n:
        u, s, vh = _square_svd(scaled(a, 1 / unit))
    else:
        q, r = householder.triangularise(scaled(a, 1 / unit))
        u, s, vh = _square_svd(r)
        u = q.times(staircase(padded(u, n, columns), jnp.eye(m - n, columns - n, dtype=a.dtype)))
    return _if_finite(a, (u, s * unit, vh))
