"""The factorisations, in the forms that `numpy.linalg` gives them."""

from __future__ import annotations

from typing import Any, NamedTuple

from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.linalg import householder, primitives
from stepwell.frontend.linalg import matrices as mx
from stepwell.frontend.linalg.matrices import adjoint, matrices

__all__ = ["cholesky", "eigh", "eigvalsh", "qr", "svd", "svdvals"]


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@operation
def cholesky(a: Array, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The lower triangular `l` with `l @ adjoint(l) = a`, or with `upper` its adjoint.

    It is NaN if `a` is not positive definite.
    """
    factor = primitives.cholesky(a, symmetrize_input=symmetrize_input)
    return adjoint(factor) if upper else factor


@operation
def eigh(a: Array, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """The ascending eigenvalues of Hermitian matrices, and their eigenvectors as columns.

    Without `symmetrize_input`, only the lower ("L") or the upper ("U") triangle is read.
    """
    if UPLO not in (None, "L", "U"):
        raise ValueError(f'eigh: UPLO must be "L" or "U", got {UPLO!r}')
    vectors, values = primitives.eigh(a, lower=UPLO != "U", symmetrize_input=symmetrize_input)
    return EighResult(values, vectors)


@operation
def eigvalsh(a: Array, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Array:
    """The eigenvalues of `eigh`, which take less time by themselves."""
    return eigh(a, UPLO, symmetrize_input).eigenvalues


def _reflections(a: Array) -> QRResult:
    if not a.size:
        return QRResult(a.T, jnp.zeros(0, a.dtype))
    (vectors, taus), r = householder.triangularise(a)
    return QRResult(mx.padded(r, *a.shape).T + mx.padded(jnp.triu(vectors, 1), *a.T.shape), taus)


@operation
def qr(a: Array, mode: str = "reduced") -> Any:
    """`q` with orthonormal columns and an upper triangular `r`, such that `a = q @ r`.

    `q` has `min(m, n)` columns in mode "reduced" and is square in "complete". Mode "r" gives only
    `r`, and "raw" gives LAPACK's packed reflections, transposed, and their scales.
    """
    if mode == "raw":
        return mx.for_each(_reflections, matrices("qr", a))
    if mode not in ("reduced", "full", "complete", "r"):
        raise ValueError(f'qr: mode must be "reduced", "complete", "r" or "raw", got {mode!r}')
    q, r = primitives.qr(a, full_matrices=mode == "complete")
    return r if mode == "r" else QRResult(q, r)


def _hermitian_svd(a: Array, subset_by_index: tuple[int, int] | None) -> SVDResult:
    vectors, values = primitives.eigh(a, subset_by_index=subset_by_index)
    order = jnp.argsort(abs(values))[..., ::-1]
    values = jnp.take_along_axis(values, order, -1)
    u = jnp.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, abs(values), adjoint(jnp.where(values[..., None, :] < 0, -u, u)))


@operation
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: tuple[int, int] | None = None,
) -> Any:
    """`u`, the descending singular values `s`, and `vh`, such that `a = (u * s) @ vh`; or only `s`.

    With `full_matrices`, `u` and `vh` are square. Saying that `a` is `hermitian` saves time.
    """
    if hermitian:
        result = _hermitian_svd(a, subset_by_index)
    else:
        full = full_matrices and compute_uv
        result = SVDResult(*primitives.svd(a, full_matrices=full, subset_by_index=subset_by_index))
    return result if compute_uv else result.S


def svdvals(x: Array, /) -> Array:
    """The singular values, in descending order."""
    values: Array = svd(x, compute_uv=False)
    return values
