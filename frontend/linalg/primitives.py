"""The factorisations of `jax.lax.linalg`, for stacks of matrices, each with its derivative."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.lax.elementwise import same_type
from stepwell.frontend.linalg import elimination, spectral, triangular
from stepwell.frontend.linalg import matrices as mx
from stepwell.frontend.linalg.matrices import adjoint, for_each, matrices, product, with_diagonal
from stepwell.frontend.promotion import ShapeError
from stepwell.frontend.transforms.custom import custom_jvp
from stepwell.frontend.transforms.staging import nothing

__all__ = ["cholesky", "eigh", "lu", "qr", "svd", "triangular_solve"]


def _differentiable(function: Callable[..., Any], tangent: Callable[..., Any], *xs: Array) -> Any:
    """`function(*xs)`, whose derivative is `tangent(result, *tangents)`."""
    custom = custom_jvp(function)
    custom.defjvp(lambda xs, ts: (result := custom(*xs), tangent(result, *ts)))
    return custom(*xs)


def _diagonal(a: Array) -> Array:
    return jnp.diagonal(a, axis1=-2, axis2=-1)


def _hermitian_part(a: Array) -> Array:
    return mx.scaled(a, 0.5) + mx.scaled(adjoint(a), 0.5)


@operation
def triangular_solve(
    a: Array,
    b: Array,
    *,
    left_side: bool = False,
    lower: bool = False,
    transpose_a: bool = False,
    conjugate_a: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Solves `x @ a = b`, or `a @ x = b` with `left_side`, after transposing or conjugating `a`.

    Only the triangle that `lower` names is read, and with `unit_diagonal` not its diagonal.
    `b` is a stack of matrices or of vectors, with the leading axes of `a`.
    """
    name, given = "triangular_solve", b.shape
    a, b = same_type(name, matrices(name, a, square=True), b)
    is_vector = b.ndim == a.ndim - 1
    b = b[..., None] if is_vector else b if left_side or b.ndim < 2 else b.mT
    if b.shape[:-1] != a.shape[:-1]:
        raise ShapeError(f"{name}: cannot solve for shape {given} with matrices of {a.shape}")
    # Every case is forward substitution, once it is transposed and turned round.
    if transpose_a == left_side:
        a, lower = a.mT, not lower
    if not lower:
        a, b = jnp.flip(a, (-2, -1)), jnp.flip(b, -2)
    a = a.conj() if conjugate_a else a
    a = with_diagonal(a, 1) if unit_diagonal else a
    x: Array = _substitute(a, b)
    x = x if lower else jnp.flip(x, -2)
    return x[..., 0] if is_vector else x if left_side else x.mT


@custom_jvp
def _substitute(a: Array, b: Array) -> Any:
    return for_each(triangular.substitute, a, b)


@_substitute.defjvp
def _substitute_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    (a, b), (da, db) = primals, tangents
    x = _substitute(a, b)
    return x, _substitute(a, db - product(jnp.tril(da), x))


def _cholesky_tangent(factor: Array, da: Array) -> Array:
    inner = triangular_solve(adjoint(factor), _substitute(factor, da))
    return product(factor, with_diagonal(jnp.tril(inner), inner / 2))


@operation
def cholesky(x: Array, *, symmetrize_input: bool = True) -> Array:
    """The lower triangular `l` with `l @ adjoint(l) = x`, or NaN if `x` is not positive definite.

    Without `symmetrize_input`, only the lower triangle is read.
    """
    x = matrices("cholesky", x, square=True)
    x = _hermitian_part(x) if symmetrize_input else x
    factor: Array = _differentiable(
        lambda a: for_each(triangular.cholesky, a), _cholesky_tangent, x
    )
    return factor


def _lu_tangent(result: Sequence[Array], da: Array) -> tuple[Any, ...]:
    both, pivots, order = result
    *_, m, n = both.shape
    k = min(m, n)
    low, high = with_diagonal(jnp.tril(both[..., :k]), 1), jnp.triu(both[..., :k, :])
    da = jnp.take_along_axis(da, order[..., None], -2, mode="clip")
    # Within the leading square, `inner` is the sum of `low \ dlow` and `dhigh / high`.
    top = _substitute(low[..., :k, :], da[..., :k, :])
    inner = triangular_solve(high[..., :k], top[..., :k])
    dhigh = top - product(jnp.tril(inner, -1), high)
    dlow = triangular_solve(high[..., :k], da[..., :k]) - product(low, jnp.triu(inner))
    dboth = mx.padded(jnp.tril(dlow, -1), m, n) + mx.padded(jnp.triu(dhigh), m, n)
    return dboth, nothing(pivots.spec), nothing(order.spec)


@operation
def lu(x: Array) -> tuple[Array, Array, Array]:
    """`lu`, `pivots` and `permutation`, such that `x[permutation] = l @ u`.

    `u` is the upper triangle of `lu`. Below it is `l`, whose diagonal is all ones. Exchanging each
    row `i` in turn with row `pivots[i]` gives the permutation.
    """
    factor = functools.partial(for_each, elimination.lu)
    both, pivots, permutation = _differentiable(factor, _lu_tangent, matrices("lu", x))
    return both, pivots, permutation


def _completed(basis: Array, tangent: Array) -> Array:
    """The tangent of all of a basis, given that of its first columns. The others turn with those,
    and not among themselves, so this suits any function of the space that they span."""
    k = tangent.shape[-1]
    if k == basis.shape[-1]:
        return tangent
    rest = -product(basis[..., :k], product(adjoint(tangent), basis[..., k:]))
    return jnp.concatenate([tangent, rest], -1)


def _qr_tangent(result: Sequence[Array], da: Array) -> tuple[Any, ...]:
    basis, tall, order = result
    k = min(da.shape[-2:])
    q, r = basis[..., :k], tall[..., :k, :]
    da = jnp.take_along_axis(da, order[..., None, :], -1, mode="clip")
    moved = triangular_solve(r[..., :k], da[..., :k])
    inner = product(adjoint(q), moved)
    spin = with_diagonal(jnp.tril(inner) - adjoint(jnp.tril(inner)), inner - inner.real)
    dq = moved + product(q, spin - inner)
    dr = jnp.triu(product(adjoint(q), da) - product(spin, r))
    return _completed(basis, dq), mx.padded(dr, *tall.shape[-2:]), nothing(order.spec)


@operation
def qr(
    x: Array, *, pivoting: bool = False, full_matrices: bool = True, use_magma: bool | None = None
) -> tuple[Array, ...]:
    """`q` with orthonormal columns and an upper triangular `r`, such that `x = q @ r`.

    With `full_matrices`, `q` is square. With `pivoting`, the diagonal of `r` descends in size, and
    a third result `p` orders the columns: `x[:, p] = q @ r`. `use_magma` has no effect.
    """
    x = matrices("qr", x)
    columns = x.shape[-2] if full_matrices else min(x.shape[-2:])
    factor = functools.partial(for_each, lambda a: spectral.qr(a, columns, pivoting))
    return tuple(_differentiable(factor, _qr_tangent, x)[: 2 + bool(pivoting)])


def _subset(name: str, subset_by_index: Sequence[int] | None, count: int) -> slice:
    if subset_by_index is None:
        return slice(None)
    if len(subset_by_index) != 2 or not 0 <= subset_by_index[0] < subset_by_index[1] <= count:
        raise ValueError(f"{name}: {subset_by_index} is not a range of indices below {count}")
    return slice(*subset_by_index)


def _inverse_gaps(values: Array) -> Array:
    """`1 / (values[j] - values[i])` at `[i, j]`, with zeros on the diagonal."""
    return with_diagonal(1 / with_diagonal(values[..., None, :] - values[..., None], 1), 0)


def _eigh_tangent(result: Sequence[Array], da: Array) -> tuple[Array, Array]:
    vectors, values = result
    moved = product(da, vectors)
    spin = mx.scaled(product(adjoint(vectors), moved), _inverse_gaps(values))
    return product(vectors, spin), jnp.sum((vectors.conj() * moved).real, -2)


def _eigh_of_lower(a: Array) -> Any:
    return spectral.eigh(with_diagonal(jnp.tril(a) + adjoint(jnp.tril(a)), a.real))


@operation
def eigh(
    x: Array,
    *,
    lower: bool = True,
    symmetrize_input: bool = True,
    sort_eigenvalues: bool = True,
    subset_by_index: tuple[int, int] | None = None,
    implementation: Any = None,
) -> tuple[Array, Array]:
    """The eigenvectors, as columns, and then the eigenvalues of Hermitian matrices.

    The values always ascend, and `subset_by_index` keeps a range of them. Without
    `symmetrize_input`, only the triangle that `lower` names is read. There is one `implementation`.
    """
    x = matrices("eigh", x, square=True)
    kept = _subset("eigh", subset_by_index, x.shape[-1])
    x = _hermitian_part(x) if symmetrize_input else x

    def factor(a: Array) -> Any:
        return for_each(_eigh_of_lower, a if lower else adjoint(a))

    vectors, values = _differentiable(factor, _eigh_tangent, x)
    return vectors[..., kept], values[..., kept]


def _svd_tangent(result: Sequence[Array], da: Array) -> tuple[Array, Array, Array]:
    left, s, right = result[0], result[1], adjoint(result[2])
    k = s.shape[-1]
    u, v, across = left[..., :k], right[..., :k], s[..., None, :]
    inverse = jnp.where(across == 0, 0, 1 / jnp.where(across == 0, 1, across))
    moved = product(da, v)
    inner = product(adjoint(u), moved)
    # In two factors, `1 / (s[j]^2 - s[i]^2)` neither cancels nor overflows.
    gaps, sums = _inverse_gaps(s), with_diagonal(across + across.mT, 1)
    du, dv = (mx.scaled(inner, weights / sums) for weights in (across, across.mT))
    du, dv = (mx.scaled(half + adjoint(half), gaps) for half in (du, dv))
    du, dv = product(u, with_diagonal(du, (inner - inner.real) * inverse)), product(v, dv)
    if u.shape[-2] > k:
        du += (moved - product(u, inner)) * inverse
    if v.shape[-2] > k:
        dv += (product(adjoint(da), u) - product(v, adjoint(inner))) * inverse
    return _completed(left, du), _diagonal(inner).real, adjoint(_completed(right, dv))


@operation
def svd(
    x: Array,
    *,
    full_matrices: bool = True,
    compute_uv: bool = True,
    subset_by_index: tuple[int, int] | None = None,
    algorithm: Any = None,
) -> Any:
    """`u`, the descending singular values `s`, and `vh`, such that `x = (u * s) @ vh`; or only `s`.

    With `full_matrices`, `u` and `vh` are square. `subset_by_index` keeps a range of the values,
    and their vectors. There is one `algorithm`.
    """
    x = matrices("svd", x)
    kept = _subset("svd", subset_by_index, count := min(x.shape[-2:]))
    full = full_matrices and compute_uv
    if full and subset_by_index is not None and tuple(subset_by_index) != (0, count):
        raise ValueError(f"svd: subset_by_index={subset_by_index} needs full_matrices=False")
    factor = functools.partial(for_each, lambda a: spectral.svd(a, full))
    u, s, vh = _differentiable(factor, _svd_tangent, x)
    if not compute_uv:
        return s[..., kept]
    return (u, s, vh) if full else (u[..., kept], s[..., kept], vh[..., kept, :])
