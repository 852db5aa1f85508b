"""Linear systems, inverses and determinants, by LU; and their least-squares kin, by the SVD."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.linalg import matrices as mx
from stepwell.frontend.linalg.factors import qr, svd
from stepwell.frontend.linalg.matrices import adjoint, matrices, product
from stepwell.frontend.linalg.primitives import lu, triangular_solve
from stepwell.frontend.promotion import ShapeError, common_shape, promote_inexact
from stepwell.frontend.transforms.custom import custom_jvp
from stepwell.frontend.transforms.derivatives import stop_gradient

__all__ = ["det", "inv", "lstsq", "matrix_power", "matrix_rank", "pinv", "slogdet", "solve"]


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _identity(a: Array) -> Array:
    return mx.with_diagonal(jnp.zeros_like(a), 1)


def _lu_solve(both: Array, order: Array, b: Array) -> Array:
    b = jnp.take_along_axis(b, order[..., None], -2, mode="clip")
    b = triangular_solve(both, b, left_side=True, lower=True, unit_diagonal=True)
    return triangular_solve(both, b, left_side=True)


@custom_jvp
def _solve(a: Array, b: Array) -> Array:
    both, _, order = lu(a)
    return _lu_solve(both, order, b)


@_solve.defjvp
def _solve_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    (a, b), (da, db) = primals, tangents
    both, _, order = lu(a)
    x = _lu_solve(both, order, b)
    return x, _lu_solve(both, order, db - product(da, x))


@operation
def solve(a: Array, b: Array) -> Array:
    """The `x` with `a @ x = b`, for one vector `b` or for matrices. The leading axes broadcast.

    If `a` is singular, the result is not finite.
    """
    a, b = promote_inexact(a, b)
    a, columns = matrices("solve", a, square=True), b[:, None] if b.ndim == 1 else b
    if columns.shape[-2:-1] != a.shape[-1:]:
        raise ShapeError(
            f"solve: cannot solve for shape {b.shape} with matrices of shape {a.shape}\n"
            "  hint: for a stack of vectors, write `solve(a, b[..., None])[..., 0]`"
        )
    batch = common_shape(a.shape[:-2], columns.shape[:-2], name="solve")
    a = a.reshape((1,) * (len(batch) + 2 - a.ndim) + a.shape)
    columns = jnp.broadcast_to(columns, batch + columns.shape[-2:])
    # Right-hand sides that share a matrix become further columns, so that it is factored once.
    shared = [axis for axis, size in enumerate(batch) if a.shape[axis] != size]
    last = range(-len(shared), 0)
    a, columns = jnp.squeeze(a, shared), jnp.moveaxis(columns, shared, last)
    x = _solve(a, columns.reshape(*a.shape[:-1], math.prod(columns.shape[a.ndim - 1 :])))
    x = jnp.moveaxis(x.reshape(columns.shape), last, shared)
    return x[..., 0] if b.ndim == 1 else x


@operation
def inv(a: Array) -> Array:
    """The inverse, which is not finite for a singular matrix. `solve` is faster for a system."""
    a = matrices("inv", a, square=True)
    return solve(a, _identity(a))


def _determinant_factors(both: Array, pivots: Array) -> Array:
    """The diagonal of `u`, with a change of sign for each exchange of rows."""
    diagonal = jnp.diagonal(both, axis1=-2, axis2=-1)
    return jnp.where(pivots == mx.counting(pivots.shape[-1]), diagonal, -diagonal)


@custom_jvp
def _det(a: Array) -> Array:
    return jnp.prod(_determinant_factors(*lu(a)[:2]), -1)


@_det.defjvp
def _det_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    """The derivative is the adjugate, `det(a) * inv(a)`. That is a polynomial in the elements, so
    a pivot of zero can be replaced by a rounding error, which then cancels."""
    (a,), (da,) = primals, tangents
    both, pivots, order = lu(a)
    size = jnp.max(abs(stop_gradient(a)), -2, keepdims=True, initial=0)
    nudge = float(np.finfo(a.dtype).eps) * mx.power_of_two(jnp.where(size == 0, 1, size))
    regular = mx.with_diagonal(both, both + jnp.where(both == 0, nudge, 0))
    scale = jnp.prod(_determinant_factors(regular, pivots), -1)
    inverse = _lu_solve(regular, order, _identity(a))
    determinant = jnp.prod(_determinant_factors(both, pivots), -1)
    return determinant, scale * jnp.sum(inverse.mT * da, (-2, -1))


@operation
def det(a: Array) -> Array:
    """The determinant. It has a derivative even where it is zero."""
    determinant: Array = _det(matrices("det", a, square=True))
    return determinant


@operation
def slogdet(a: Array, *, method: str | None = None) -> SlogdetResult:
    """The sign of the determinant and the logarithm of its size, which cannot overflow.

    `method` names the factorisation: "lu", which is the default, or "qr".
    """
    a = matrices("slogdet", a, square=True)
    if method == "qr":
        packed, taus = qr(a, "raw")
        reflections = jnp.where(taus == 0, 1, -taus / jnp.where(taus == 0, 1, taus.conj()))
        factors = jnp.diagonal(packed, axis1=-2, axis2=-1) * reflections
    elif method in (None, "lu"):
        factors = _determinant_factors(*lu(a)[:2])
    else:
        raise ValueError(f'slogdet: method must be "lu" or "qr", got {method!r}')
    return SlogdetResult(jnp.prod(jnp.sign(factors), -1), jnp.sum(jnp.log(abs(factors)), -1))


@operation
def matrix_power(a: Array, n: int) -> Array:
    """A product of `n` copies of `a`, or of `-n` copies of its inverse, by repeated squaring."""
    if a.ndim < 2 or a.shape[-2] != a.shape[-1]:
        raise ShapeError(f"matrix_power: expected matrices of shape (..., n, n), got {a.shape}")
    n = operator.index(n)
    if n == 0:
        return jnp.broadcast_to(jnp.eye(a.shape[-1], dtype=a.dtype), a.shape)
    power = base = inv(a) if n < 0 else a
    for digit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if digit == "1" else power @ power
    return power


def _rounding(a: Array) -> float:
    """The size, relative to the largest, below which a singular value may be a rounding error."""
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def _inverted(s: Array, is_kept: Array) -> Array:
    return jnp.where(is_kept, 1 / jnp.where(is_kept, s, 1), 0)


@operation
def pinv(
    a: Array, rtol: Array | None = None, hermitian: bool = False, *, rcond: Array | None = None
) -> Array:
    """The Moore-Penrose inverse. Singular values up to `rtol` times the largest count as zero.

    `rcond` is another name for `rtol`. The derivative holds wherever the rank stays the same.
    """
    a = matrices("pinv", a)
    if rtol is not None and rcond is not None:
        raise ValueError("pinv: give rtol or rcond, but not both")
    given = rcond if rtol is None else rtol
    cutoff = jnp.asarray(10 * _rounding(a) if given is None else given, a.real.dtype)

    @custom_jvp
    def invert(a: Array, cutoff: Array) -> Array:
        u, s, vh = svd(a, full_matrices=False, hermitian=hermitian)
        inverses = _inverted(s, ~(s <= cutoff[..., None] * s[..., :1]))
        return product(adjoint(vh), mx.scaled(adjoint(u), inverses[..., None]))

    def tangent(da: Array, p: Array, a: Array, _: Array) -> Array:
        da = (da + adjoint(da)) / 2 if hermitian else da
        if a.shape[-2] < a.shape[-1]:  # The products below are small for a tall matrix.
            return tangent(da.mT, p.mT, a.mT, _).mT
        left, right = product(p, adjoint(p), adjoint(da)), product(adjoint(da), adjoint(p), p)
        return left + right - product(product(p, da) + product(left, a), p) - product(p, a, right)

    invert.defjvps(tangent, None)
    inverse: Array = invert(a, cutoff)
    return inverse


@operation
def _lstsq(a: Array, b: Array, rcond: Array | None) -> tuple[Array, Array, Array, Array]:
    a, b = promote_inexact(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise ShapeError(f"lstsq: cannot fit shape {b.shape} with a matrix of shape {a.shape}")
    u, s, vh = svd(a, full_matrices=False)
    cutoff = _rounding(a) if rcond is None else jnp.where(rcond < 0, np.finfo(s.dtype).eps, rcond)
    is_kept = ~((s <= 0) | (s < cutoff * s[:1]))
    columns = b[:, None] if b.ndim == 1 else b
    x = product(adjoint(vh), _inverted(s, is_kept)[:, None] * product(adjoint(u), columns))
    residuals = jnp.sum(mx.squared_size(columns - product(a, x)), 0)
    return x[:, 0] if b.ndim == 1 else x, residuals, jnp.sum(is_kept), s


def lstsq(
    a: Array, b: Array, rcond: float | None = None, *, numpy_resid: bool = False
) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that minimises `|a @ x - b|`; the squared residuals; the rank; and the
    singular values, of which those below `rcond` times the largest count as zero.

    With `numpy_resid`, the residuals are empty unless `a` is tall and of full rank, as in NumPy.
    That shape depends on data, so it does not work under `jit`.
    """
    x, residuals, rank, s = _lstsq(a, b, rcond)
    if numpy_resid and (jnp.shape(a)[0] <= len(x) or rank < len(x)):
        residuals = residuals[:0]
    return x, residuals, rank, s


@operation
def matrix_rank(
    M: Array, rtol: Array | None = None, *, hermitian: bool = False, tol: Array | None = None
) -> Array:
    """How many singular values exceed `tol`, or `rtol` times the largest."""
    if rtol is not None and tol is not None:
        raise ValueError("matrix_rank: give rtol or tol, but not both")
    if M.ndim < 2:
        return jnp.any(M != 0).astype(np.int32)
    a = matrices("matrix_rank", M)
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is None:
        tol = jnp.max(s, -1, initial=0) * (_rounding(a) if rtol is None else rtol)
    return jnp.sum(s > tol[..., None], -1)
