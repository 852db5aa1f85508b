"""The factorisations on hard matrices, at sizes that take several panels and stages.

Each test checks what defines its factors, for every kind of matrix, with one executable.
"""

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.frontend.linalg import householder, matrices, triangular, tridiagonal
from tests.frontend.library.cases import normal

SIZES = [
    pytest.param(21, np.float32),
    pytest.param(13, np.complex128, marks=pytest.mark.slow),
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Small matrices take the paths of large ones, on the interpreter."""
    for module in (householder, matrices, triangular):
        monkeypatch.setattr(module, "PANEL", 16 if module is triangular else 4)
        monkeypatch.setattr(module, "LAST_STAGE", 18)
    monkeypatch.setattr(tridiagonal, "_SMALL", 16)
    with sw.default_device("reference"), sw.enable_x64(True):
        yield


def hard(m, n, dtype):
    """A stack of matrices: badly scaled, rank deficient, or with clustered singular values."""
    a, k = normal(m, n, dtype=dtype), min(m, n)
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    wilkinson = np.eye(m, n) * abs(np.arange(n) - n // 2) + np.eye(m, n, 1) + np.eye(m, n, -1)
    spectra = [np.geomspace(1, 1e-12, k), np.arange(k) % 2, 1 + 1e-6 * np.arange(k)]
    others = [a, a * 1e30, a * 1e-25, 0 * a, np.ones((m, n)), np.eye(m, n)[::-1], wilkinson]
    return np.stack([*others, *(u * s @ (u.conj().T if m == n else vh) for s in spectra)]).astype(
        dtype
    )


def run(function, *args):
    return [x.astype(complex) for x in map(np.asarray, sw.tree.leaves(sw.jit(function)(*args)))]


def assert_near(actual, expected, dtype):
    """Each matrix agrees to a few rounding errors of its own norm."""
    expected = np.broadcast_to(expected, actual.shape).astype(complex)
    error, size = (np.linalg.norm(x, 2, (-2, -1)) for x in (actual - expected, expected))
    assert (error <= 30 * np.finfo(dtype).eps * size).all(), error / np.maximum(size, 1e-300)


def assert_orthonormal(q, dtype):
    assert_near(q.mT.conj() @ q, np.eye(q.shape[-1]), dtype)


@pytest.mark.parametrize(("n", "dtype"), SIZES)
@pytest.mark.parametrize("extra", [-3, 5])
def test_lu(n, dtype, extra):
    a, k = hard(n + extra, n, dtype), min(n + extra, n)
    both, pivots, order = run(sw.lax.linalg.lu, a)
    low = np.tril(both[..., :k], -1) + np.eye(n + extra, k)
    permuted = np.take_along_axis(a, order.real.astype(int)[..., None], 1)
    assert_near(low @ np.triu(both[:, :k]), permuted, dtype)
    assert abs(low).max() <= (1 if dtype == np.float32 else 2**0.5)
    rows = np.arange(n + extra)
    for i, j in enumerate(pivots[0].real.astype(int)):
        rows[[i, j]] = rows[[j, i]]
    np.testing.assert_array_equal(rows, order[0])


@pytest.mark.parametrize(("n", "dtype"), SIZES)
@pytest.mark.parametrize("extra", [-3, 5])
def test_qr(n, dtype, extra):
    a = hard(n + extra, n, dtype)
    q, r = run(sw.lax.linalg.qr, a)
    assert_near(q @ np.triu(r), a, dtype)
    assert_orthonormal(q, dtype)


@pytest.mark.parametrize(("n", "dtype"), SIZES)
def test_eigh(n, dtype):
    a = hard(n, n, dtype)
    a = a + a.mT.conj()
    w, v = run(jnp.linalg.eigh, a)
    assert_near(v * w[:, None] @ v.mT.conj(), a, dtype)
    assert_orthonormal(v, dtype)
    assert (np.diff(w.real) >= 0).all()


@pytest.mark.parametrize(("n", "dtype"), SIZES)
@pytest.mark.parametrize("extra", [0, 5])
def test_svd(n, dtype, extra):
    a = hard(n + extra, n, dtype)
    u, s, vh = run(jnp.linalg.svd, a)
    assert_near(u[..., :n] * s[:, None] @ vh, a, dtype)
    assert_orthonormal(u, dtype)
    assert_orthonormal(vh, dtype)
    assert (np.diff(s.real) <= 0).all() and (s.real >= 0).all()


@pytest.mark.parametrize("n", [21, 37, pytest.param(131, marks=pytest.mark.slow)])
def test_cholesky_and_substitution(n):
    a = normal(n, n, dtype=np.complex64)
    a = a @ a.conj().T + np.eye(n, dtype=np.float32)
    factor = np.asarray(jnp.linalg.cholesky(a))
    assert_near(factor.astype(complex) @ factor.conj().T, a, a.dtype)
    solved = sw.lax.linalg.triangular_solve(factor, a, left_side=True, lower=True)
    assert_near(factor.astype(complex) @ np.asarray(solved), a, a.dtype)
    a[3, 3] = -1
    assert np.isnan(np.asarray(jnp.linalg.cholesky(a))[np.tril_indices(n)]).all()


def test_a_diagonal_matrix_keeps_its_eigenvalues_exactly():
    values = np.array([1, 1e-20, 0, -3, 1], np.float32)
    np.testing.assert_array_equal(jnp.linalg.eigvalsh(np.diag(values)), np.sort(values))


@pytest.mark.parametrize("function", [jnp.linalg.eigh, jnp.linalg.svd])
def test_what_is_not_finite_gives_nan(function):
    a = np.stack([np.diag([1, x, 2]) for x in (np.inf, np.nan)]).astype(np.float32)
    assert all(np.isnan(x).all() for x in run(function, a))


@pytest.mark.parametrize("function", [jnp.linalg.cholesky, jnp.linalg.inv, jnp.linalg.eigh])
def test_code_grows_with_the_logarithm_of_the_size(monkeypatch, function):
    monkeypatch.undo()
    shapes = [sw.ShapeDtypeStruct((n, n), np.float32) for n in (512, 4096)]
    small, large = (sw.jit(function).lower(x).as_text().count("\n") for x in shapes)
    assert large < 3 * small
