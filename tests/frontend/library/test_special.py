"""Special functions, against JAX and against their values in double precision."""

import mpmath
import numpy as np
import pytest
import scipy.special

import stepwell as sw
from tests.frontend.library.cases import Case, grouped, normal


def floats(*xs):
    return np.array(xs, np.float32)


ANY = floats(-7.3, -2.5, -0.4, 0.01, 0.5, 1, 1.7, 2, 3.2, 8.9, 9, 20)
EDGES = floats(-np.inf, -3, -1, -0.0, 0, 1, np.inf, np.nan)
FRACTIONS = floats(1e-6, 0.1, 0.4, 0.5, 0.7, 0.99)


def case(name, *args, **keywords):
    return Case(f"scipy.special.{name}", *args, **keywords)


CASES = [
    *(case(name, ANY, grad=0) for name in ("erf", "erfc", "expit", "gammaln", "digamma", "gamma")),
    *(case(name, EDGES) for name in ("erfinv", "logit", "gammaln", "digamma", "gamma", "gammasgn")),
    case("gammaln", np.arange(1, 6, dtype=np.int32)),
    case("erfinv", FRACTIONS, grad=0),
    Case("lax.erf_inv", -FRACTIONS, grad=0),
    case("logit", FRACTIONS, grad=0),
    case("xlogy", ANY[:, None], FRACTIONS, grad=(0, 1)),
    case("xlogy", floats(0, 0, 0, 2), floats(0, -1, np.inf, 0)),
    case("xlog1py", ANY[:, None], FRACTIONS, grad=(0, 1)),
    case("softmax", normal(3, 4), axis=1, grad=0),
    case("log_softmax", normal(3, 4), axis=0, grad=0),
    case("logsumexp", normal(3, 4), axis=1, keepdims=True, grad=0),
    case("logsumexp", normal(3, 4), 1, normal(4), return_sign=True, where=normal(4) > -1, grad=2),
]

test_group = grouped({"special functions": CASES})

WIDE = np.geomspace(1e-30, 1e30, 301)
NEGATIVE = -np.linspace(0.013, 20.3, 301)
TRUE_VALUES = {
    "erfinv": scipy.special.erfinv,
    "digamma": scipy.special.digamma,
    # Near its zeros, SciPy's is itself off by more than the bound.
    "gammaln": np.vectorize(lambda x: float(mpmath.loggamma(float(x)).real)),
}
ACCURACY = [
    # The function, where, its error in units of eps, and the size below which that is absolute.
    ("erfinv", np.r_[np.linspace(-1, 1, 2001)[1:-1], WIDE[:150], 1 - WIDE[115:150]], 4, 1e-35),
    ("gammaln", np.r_[np.linspace(0.01, 20, 2000), WIDE], 4, 0.1),
    ("gammaln", NEGATIVE, 8, 1),
    ("digamma", np.r_[np.linspace(0.01, 20, 2000), WIDE], 8, 1),
]


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "x", "units", "floor"), ACCURACY)
def test_accuracy(dtype, name, x, units, floor):
    x = x.astype(dtype)
    expected = TRUE_VALUES[name](x.astype(np.float64))
    with sw.default_device("wasm"), sw.enable_x64(True):
        error = abs(np.asarray(getattr(sw.scipy.special, name)(x)) - expected)
    assert (error / np.maximum(abs(expected), floor)).max() < units * np.finfo(dtype).eps


def test_second_derivative_of_gammaln(reference, like_jax):
    like_jax(lambda m, x: m.vmap(m.grad(m.grad(m.scipy.special.gammaln)))(x), ANY)
