"""The eigenvalues and eigenvectors of a real symmetric tridiagonal matrix, by divide and conquer.

The matrix is torn into blocks of one element, which are then joined in pairs, all pairs at once.
Joining two adds a matrix of rank one to a diagonal one (Cuppen). The eigenvectors of that sum come
out orthogonal if the rank-one term is first fitted to the computed eigenvalues (Gu and Eisenstat).

Nothing is deflated, since that would make shapes depend on data. Equal diagonal elements are
moved apart instead, and zeros in the rank-one term moved off zero, by less than a rounding error.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.linalg.matrices import bits, counting, padded, power_of_two, with_diagonal
from stepwell.frontend.transforms.control import scan
from stepwell.frontend.transforms.vmap import vmap
from stepwell.passes.sizes import ceil_div

_PARTS = 8
"""The joins in one loop all cost as much as its last. So smaller ones get a loop of their own."""

_SMALL = 64
"""Up to this size, one loop does all the joins."""


class _Blocks(NamedTuple):
    """The eigenvalues of each diagonal block, in ascending order, and its eigenvectors as rows."""

    values: Array
    vectors: Array
    first: Array
    """The first element of each vector within its block. The values need only this and `last`."""
    last: Array


def _bisect(distances: Array, weights: Array, sign: Array, limit: Array) -> Array:
    """For each row, the `x` in `(0, limit]` where `sum(weights / (distances - sign * x)) = -1`.

    Halving the range of bit patterns finds every digit, however close to zero the root is.
    """

    def halve(bounds: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        low, high = bounds
        middle = low + ((high - low) >> 1)
        x = sign * lax.bitcast_convert_type(middle, limit.dtype)
        is_past = sign * (1 + jnp.sum(weights / (distances - x[:, None]), 1)) >= 0
        return (jnp.where(is_past, low, middle), jnp.where(is_past, middle, high)), None

    least = jnp.full_like(limit, float(np.finfo(limit.dtype).eps) ** 5)
    (_, high), _ = scan(halve, (bits(least), bits(limit)), length=8 * limit.itemsize - 2)
    return lax.bitcast_convert_type(high, limit.dtype)


def _rank_one_update(d: Array, z: Array, block: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of `diag(d) + outer(z, z)` within each block.

    In a block `d` ascends, and neither term has a norm of more than four.
    """
    n, eps = len(d), float(np.finfo(d.dtype).eps)
    i, together = counting(n), block[:, None] == block
    following = jnp.minimum(i + 1, n - 1)
    is_top = (following == i) | (block[following] != block)
    weights = jnp.maximum(z * z, eps * eps / (16 * n))

    def gap(start: Array, stop: Array) -> Array:
        # The two terms have one sign, so the sum is accurate even if `d` repeats.
        return (d[stop] - d[start]) + (stop - start).astype(d.dtype) * (eps / (2 * n))

    # Each eigenvalue lies above its element of `d`, and below the next. It is measured from the
    # nearer of the two, so that its distance from every element is accurate.
    gaps, half = gap(i[:, None], i), jnp.where(is_top, 8, gap(i, following) / 2)
    is_low = jnp.sum(weights / (gaps - half[:, None]), 1, where=together) >= -1
    nearest, sign = jnp.where(is_low, i, following), jnp.where(is_low, 1, -jnp.ones_like(d))
    distances = jnp.where(together, gap(nearest[:, None], i), math.inf)
    shift = sign * _bisect(distances, weights, sign, half)
    distances -= shift[:, None]

    others = jnp.prod(with_diagonal(jnp.where(together, distances / gaps, 1), 1), 0)
    fitted = jnp.sqrt(others * (shift - gap(nearest, i)))
    vectors = jnp.where(z < 0, -fitted, fitted) * (shift[:, None] / distances)
    vectors *= lax.rsqrt(jnp.sum(vectors * vectors, 1, keepdims=True))
    return jnp.clip(d[nearest] + shift, d, jnp.where(is_top, math.inf, d[following])), vectors


def _flushed(vectors: Array) -> Array:
    """Without the negligible elements, whose products would be denormal and so slow."""
    return jnp.where(abs(vectors) < float(np.finfo(vectors.dtype).eps) ** 2, 0, vectors)


def _join(blocks: _Blocks, width: Array, subdiagonal: Array) -> _Blocks:
    """Joins blocks of this width in pairs. The last may be narrower, or have no partner."""
    values, n = blocks.values, len(subdiagonal)
    i = counting(n)
    start = i - i % (2 * width)
    cut, together = start + width, start[:, None] == start
    coupling = jnp.where(cut < n, subdiagonal[cut - 1], 0)
    z = jnp.where(i < cut, blocks.last, jnp.sign(coupling) * blocks.first)

    precedes = jnp.where(values == values[:, None], i < i[:, None], values < values[:, None])
    rank = start + jnp.sum(together & precedes, 1, np.int32)
    order = jnp.sum(jnp.where(rank == i[:, None], i, 0), 1, np.int32)
    largest = jnp.max(jnp.where(together, abs(values), 0), 1)
    unit = power_of_two(jnp.maximum(largest, abs(coupling)))
    d, z = values[order], z[order] * jnp.sqrt(abs(coupling) / unit)
    updated, rotation = _rank_one_update(d / unit, z, start)

    # Blocks that were never coupled are only sorted, which is exact.
    is_apart = coupling == 0
    rotation = jnp.where(is_apart[:, None], rank == i[:, None], _flushed(rotation)[:, rank])
    return _Blocks(
        jnp.where(is_apart, d, updated * unit),
        _flushed(rotation @ blocks.vectors),
        rotation @ jnp.where(i < cut, blocks.first, 0),
        rotation @ jnp.where((i >= cut) | (cut >= n), blocks.last, 0),
    )


def _conquer(torn: Array, subdiagonal: Array) -> _Blocks:
    n = len(torn)
    if n <= _SMALL:
        width, ones = 1, jnp.ones_like(torn)
        blocks = _Blocks(torn, jnp.eye(n, dtype=torn.dtype), ones, ones)
    else:
        width, part = n // _PARTS, counting(_PARTS)
        parts = vmap(_conquer)(torn.reshape(_PARTS, width), subdiagonal.reshape(_PARTS, width))
        vectors = jnp.where(
            part[:, None, None, None] == part[:, None], parts.vectors[:, :, None], 0
        )
        blocks = _Blocks(
            parts.values.ravel(), vectors.reshape(n, n), parts.first.ravel(), parts.last.ravel()
        )
    widths = width << counting((n // width - 1).bit_length())
    joined: _Blocks = scan(lambda b, w: (_join(b, w, subdiagonal), None), blocks, widths)[0]
    return joined


def _divisible(n: int) -> int:
    """The least size from `n` on that `_conquer` can split evenly."""
    return n if n <= _SMALL else _PARTS * _divisible(ceil_div(n, _PARTS))


def diagonalise(diagonal: Array, subdiagonal: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues, and eigenvectors as columns. The subdiagonal ends with a zero."""
    n, size = len(diagonal), _divisible(len(diagonal))
    torn = diagonal - abs(subdiagonal) - jnp.roll(abs(subdiagonal), 1)
    # The padding is coupled to nothing, and above every eigenvalue, so it stays at the end.
    above = 4 * jnp.max(jnp.maximum(abs(diagonal), abs(subdiagonal)))
    blocks = _conquer(lax.pad(torn, above, [(0, size - n, 0)]), padded(subdiagonal, size))
    return blocks.values[:n], blocks.vectors[:n, :n].T
