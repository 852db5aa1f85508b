"""Linear algebra against JAX.

A factorisation compiles a few dozen kernels, so the table is run in full by the interpreter, and
the devices run its first part, which reaches every algorithm, and one row of each other function.
"""

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from tests.frontend.library.cases import Case, grouped, normal, table

C64 = np.complex64
EXACT = {"precision": "highest", "preferred_element_type": np.float32}
SQUARE, TALL, WIDE = normal(4, 4), normal(5, 3), normal(3, 5)
STACK, COMPLEX = normal(2, 4, 4), normal(4, 4, dtype=C64)
COMPLEX_TALL = normal(5, 3, dtype=C64)
DOMINANT, COMPLEX_DOMINANT = (x + 4 * np.eye(4, dtype=np.float32) for x in (STACK, COMPLEX))
DEFINITE, COMPLEX_DEFINITE = (x @ x.mT.conj() for x in (DOMINANT, COMPLEX_DOMINANT))
SINGULAR = np.array([[1, 2, 0, 1], [2, 4, 1, 3], [4, 8, 2, 2], [0, 0, 1, 5]], np.float32)


def case(name, *args, tol=1e-4, **keywords):
    return Case(name if "." in name else f"numpy.linalg.{name}", *args, tol=tol, **keywords)


def phaseless(module, result):
    """What the choice of each vector's sign or phase does not change."""
    return [abs(x) for x in result]


def thin(module, result):
    u, s, vh = result
    return abs(u[:, : len(s)]), s, abs(vh[: len(s)]), u @ u.conj().T, vh @ vh.conj().T


CORE = [
    case("lax.linalg.triangular_solve", DOMINANT, normal(2, 3, 4), grad=(0, 1)),
    case("lax.linalg.cholesky", DEFINITE, grad=0),
    case("lax.linalg.lu", TALL),
    case("lax.linalg.qr", TALL),
    case("lax.linalg.eigh", SQUARE, then=phaseless),
    case("solve", SQUARE, normal(4), grad=(0, 1)),
    case("norm", TALL, grad=0),
    case("lax.linalg.svd", WIDE, full_matrices=False, then=phaseless, grad=0, slow=True),
    case("lax.linalg.eigh", normal(2, 3, 3, dtype=C64), then=phaseless, slow=True),
]

test_table = pytest.mark.slow_on("webgpu")(table(CORE))

FLAGS = ("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal")
VARIANTS = [
    *(
        case(
            "lax.linalg.triangular_solve",
            COMPLEX_DOMINANT,
            COMPLEX,
            grad=(0, 1),
            **{flag: digit == "1" for flag, digit in zip(FLAGS, digits, strict=True)},
        )
        for digits in ("10010", "01001", "11100", "00111", "10101", "01100")
    ),
    case("lax.linalg.triangular_solve", DOMINANT, normal(2, 4), lower=True),
    case("lax.linalg.cholesky", COMPLEX_DEFINITE + np.triu(COMPLEX, 1), symmetrize_input=False),
    case("lax.linalg.lu", COMPLEX_TALL, grad=0),
    case("lax.linalg.lu", WIDE, grad=0),
    case("lax.linalg.lu", STACK, grad=0),
    case("lax.linalg.lu", SINGULAR),
    case("lax.linalg.qr", TALL, pivoting=True, full_matrices=False, grad=0),
    case("lax.linalg.eigh", COMPLEX, lower=False, symmetrize_input=False, then=phaseless),
    case("lax.linalg.svd", STACK, compute_uv=False, grad=0),
    case("cholesky", COMPLEX_DEFINITE, upper=True, grad=0),
    case("cholesky", np.stack([DEFINITE[0], SQUARE])),
    case("qr", COMPLEX_TALL, grad=0),
    case("qr", STACK, mode="r", grad=0),
    case("qr", WIDE, mode="complete"),
    case("qr", COMPLEX_TALL, mode="raw"),
    case("eigh", COMPLEX, then=phaseless, grad=0),
    case("eigvalsh", STACK, grad=0),
    case("eigvalsh", SQUARE, UPLO="U", symmetrize_input=False),
    case("svd", COMPLEX_TALL, then=thin),
    case("svd", COMPLEX_TALL, full_matrices=False, then=lambda m, r: r.U @ r.Vh, grad=0),
    case("svd", SQUARE, hermitian=True, then=phaseless),
    case("svdvals", WIDE, grad=0),
    case("solve", COMPLEX, normal(3, 4, 2), grad=(0, 1)),
    case("solve", DOMINANT[:, None], normal(3, 4, 2)),
    case("inv", DOMINANT, grad=0),
    case("inv", np.array([[2, 1], [1, 1]], np.int32)),
    case("det", STACK, grad=0),
    case("det", COMPLEX, grad=0),
    case("slogdet", COMPLEX, grad=0),
    case("slogdet", SINGULAR),
    case("slogdet", STACK, method="qr"),
    case("pinv", WIDE, grad=0),
    case("pinv", COMPLEX_TALL, rtol=0.5),
    case("pinv", COMPLEX_DOMINANT + COMPLEX_DOMINANT.conj().T, hermitian=True, grad=0),
    case("lstsq", TALL, normal(5, 2), grad=(0, 1)),
    case("lstsq", SINGULAR, normal(4), rcond=1e-4, numpy_resid=True, eager=True),
    case("matrix_rank", SINGULAR),
    case("matrix_rank", np.diag(np.float32([0.5, -1, 0.1])), rtol=0.3, hermitian=True),
    case("pinv", TALL, rcond=0.5),
    case("cholesky", DEFINITE + np.triu(SQUARE, 1), symmetrize_input=False),
    case("eigh", SQUARE, UPLO="U", symmetrize_input=False, then=phaseless),
    case("svd", TALL, compute_uv=False, subset_by_index=(0, 3)),
    case("lax.linalg.svd", TALL, compute_uv=False, subset_by_index=(0, 3)),
    case("lax.linalg.eigh", SQUARE, sort_eigenvalues=True, subset_by_index=(0, 4), then=phaseless),
    *(case("matrix_power", STACK, n, grad=0) for n in (0, 1, 5)),
    case("matrix_power", DOMINANT, -2),
    *(case("norm", COMPLEX[0], order) for order in (0, 1, -1, 3, np.inf, -np.inf)),
    *(case("norm", STACK, order, (2, 0), True, grad=0) for order in ("fro", 1, -1, np.inf)),
    case("norm", TALL, -2),
    case("matrix_norm", TALL, ord="nuc", keepdims=True, grad=0),
    case("vector_norm", STACK, axis=(0, 2), keepdims=True, ord=1.5, grad=0),
    case("cross", TALL.T, WIDE, axis=0, grad=(0, 1)),
    case("diagonal", STACK, offset=1, grad=0),
    case("trace", STACK, offset=-1, dtype=np.float32, grad=0),
    case("matmul", TALL, WIDE, grad=(0, 1), **EXACT),
    case("matrix_transpose", STACK),
    case("outer", normal(3), normal(4), grad=(0, 1)),
    case("tensordot", STACK, SQUARE, axes=1, grad=(0, 1), **EXACT),
    case("vecdot", TALL, TALL, **EXACT),
    case("vecdot", COMPLEX, COMPLEX.T, axis=0, grad=(0, 1)),
    case("multi_dot", normal(5), TALL, WIDE, TALL, call=lambda m, f, *xs: f(xs), grad=(0, 2)),
    *(case(name, normal(0, 0)) for name in ("cholesky", "det", "eigh", "inv", "slogdet")),
    *(case(name, normal(3, 0)) for name in ("lax.linalg.lu", "pinv", "qr", "svdvals")),
    case("inv", normal(0, 3, 3)),
]


@pytest.mark.parametrize("case", VARIANTS, ids=str)
def test_variants(reference, assert_same, case):
    assert_same(case.run(sw), case.expected(), **case.tolerances)


FIRST_OF_EACH = {c.name: c for c in reversed([*CORE, *VARIANTS])}
OTHERS = {"others": [c for c in FIRST_OF_EACH.values() if c not in CORE]}

test_group = grouped(OTHERS, slow=OTHERS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["inv", "det", "cholesky"])
def test_second_derivatives(reference, like_jax, name):
    def curvature(m, a):
        slope = m.grad(lambda a: (getattr(m.numpy.linalg, name)(a) ** 2).sum())
        return m.grad(lambda a: (slope(a) * SQUARE).sum())(a)

    like_jax(curvature, DEFINITE[0] / 16, rtol=1e-3, atol=1e-3)


def test_gradient_of_a_singular_determinant_is_the_cofactors(reference):
    minors = [[np.delete(np.delete(SINGULAR, i, 0), j, 1) for j in range(4)] for i in range(4)]
    cofactors = np.linalg.det(minors) * (-1) ** np.add.outer(range(4), range(4))
    np.testing.assert_allclose(sw.jit(sw.grad(jnp.linalg.det))(SINGULAR), cofactors, atol=1e-4)


def test_the_rank_does_not_depend_on_the_scale(reference):
    assert jnp.linalg.matrix_rank(np.diag(np.float32([50, 100, 10])), rtol=0.3) == 2


def test_a_solve_transposes(reference):
    b = normal(4)
    (actual,) = sw.linear_transpose(lambda b: jnp.linalg.solve(SQUARE, b), b)(b)
    np.testing.assert_allclose(actual, np.linalg.solve(SQUARE.T, b), rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jnp.linalg.inv(TALL), r"inv: .* \(\.\.\., n, n\), got \(5, 3\)"),
        (lambda: jnp.linalg.qr(normal(3)), r"got \(3,\)"),
        (lambda: jnp.linalg.qr(TALL, "thin"), "got 'thin'"),
        (lambda: jnp.linalg.solve(STACK, normal(2, 4)), "for a stack of vectors"),
        (lambda: jnp.linalg.cholesky(SQUARE.astype(np.float16)), "convert it to float32"),
        (lambda: jnp.linalg.norm(STACK, 1), "one axis or two"),
        (lambda: jnp.linalg.norm(SQUARE, 3), "got 3"),
        (lambda: sw.lax.linalg.eigh(SQUARE, subset_by_index=(2, 5)), "below 4"),
        (lambda: sw.lax.linalg.triangular_solve(SQUARE, TALL), r"shape \(5, 3\)"),
    ],
)
def test_errors(reference, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
