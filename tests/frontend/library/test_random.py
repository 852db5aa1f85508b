"""Keys and distributions. Each sample is JAX's own, so no statistics are needed."""

import jax
import numpy as np
import pytest

import stepwell as sw
from stepwell import random
from tests.frontend.library.cases import Case, normal, table

KEY = np.array([0xDEADBEEF, 7], np.uint32)
POSITIVE = np.array([0.5, 1.0, 2.5], np.float32)
HALVES = np.array([0.5, 1.0, 1.5], np.float16)
COVARIANCE = np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]], np.float32)


def draw(name, *args, slow=True, **keywords):
    return Case(f"random.{name}", KEY, *args, slow=slow, **keywords)


def raw(module, keys):
    return module.random.key_data(keys)


def whitened_lengths(module, x):
    """What does not depend on the signs of the factor's columns."""
    return (x @ np.linalg.inv(COVARIANCE) * x).sum(-1)


CASES = [
    Case("random.key", np.array(-5), dtype="threefry2x32", then=raw),
    Case("random.PRNGKey", 2**32 + 5, impl="threefry2x32"),
    Case("random.key_data", KEY),
    Case("random.wrap_key_data", KEY, then=raw),
    draw("split", (2, 3), slow=False),
    draw("fold_in", np.array(-3), slow=False),
    draw("fold_in", 2**32 - 1),
    draw("bits", (3, 5), slow=False),
    draw("bits", (7,), np.uint8),
    draw("uniform", (101,), tol=0, slow=False),
    draw("uniform", (4, 3), None, -POSITIVE, POSITIVE, grad=(3, 4)),
    draw("uniform", (9,), np.float16, tol=0),
    draw("uniform", (9,), sw.numpy.dtype("bfloat16"), tol=0),
    draw("normal", (3, 101), slow=False),
    draw("normal", (5,), np.complex64),
    draw("truncated_normal", -POSITIVE, POSITIVE + 1, (4, 3), grad=(1, 2)),
    draw("lognormal", POSITIVE, (2, 3), grad=1),
    draw("multivariate_normal", POSITIVE, COVARIANCE, (4,), grad=(1, 2)),
    *[
        draw("multivariate_normal", 0 * POSITIVE, COVARIANCE, (4,), method=method,
             then=whitened_lengths, tol=1e-4)
        for method in ("svd", "eigh")
    ],
    *[draw(name, (11,)) for name in ("exponential", "laplace", "logistic", "maxwell", "gumbel")],
    draw("cauchy", (11,), tol=1e-4),
    draw("gumbel", (11,), mode="high"),
    *[draw(name, POSITIVE, (4, 3), grad=1) for name in ("pareto", "rayleigh")],
    draw("weibull_min", POSITIVE, POSITIVE + 1, (4, 3), grad=(1, 2)),
    draw("triangular", -POSITIVE, POSITIVE, 3 * POSITIVE, (4, 3), grad=(1, 2, 3)),
    draw("double_sided_maxwell", POSITIVE, POSITIVE, (4,), grad=(1, 2)),
    *[
        draw(name, *parameters, (4, 3), dtype=np.float16, tol=4e-3)
        for names, parameters in [
            ("normal exponential laplace logistic maxwell gumbel", ()),
            ("lognormal rayleigh", (HALVES,)),
            ("pareto", (4 * HALVES,)),  # A small exponent would magnify the last bit.
            ("truncated_normal", (-HALVES, HALVES)),
            ("triangular", (-HALVES, HALVES, 3 * HALVES)),
        ]
        for name in names.split()
    ],
    draw("rademacher", (11,), np.int16),
    draw("geometric", POSITIVE / 9, (5, 3), np.int16),
    draw("ball", 3, shape=(9,)),
    draw("ball", 2, p=1, shape=(9,)),
    draw("bernoulli", POSITIVE / 3, (9, 3), slow=False),
    draw("bernoulli", shape=(31,), mode="high"),
    draw("rademacher", (11,)),
    draw("geometric", POSITIVE / 9, (5, 3)),
    draw("randint", (9, 3), -5, np.array([1000003, -5, 7]), slow=False),
    draw("randint", (31,), -300, 300, np.int8),
    draw("randint", (9,), -(2**31), np.array(2**31, np.uint32)),
    draw("categorical", normal(4, 9), slow=False),
    draw("categorical", normal(9, 4), axis=0, shape=(3, 4), mode="high"),
    draw("categorical", normal(4, 9), shape=(3, 4), replace=False),
    draw("permutation", 2000, slow=False),
    draw("permutation", normal(3, 7), axis=1, grad=1),
    draw("permutation", normal(7, 3), independent=True),
    draw("choice", 9, (2, 3)),
    draw("choice", normal(2, 7), (2, 2), replace=False, axis=1, grad=1),
    draw("choice", 3, (17,), p=POSITIVE),
    draw("choice", normal(3), (2,), replace=False, p=POSITIVE / 4, mode="high"),
]  # fmt: skip

test_table = table(CASES)


@pytest.mark.parametrize("jit", [True, False])
def test_typed_keys_pass_through_transforms_like_arrays(reference, like_jax, jit):
    def program(m, seed):
        first, second = m.random.split(m.random.key(seed))
        keys = m.vmap(m.random.split, out_axes=-1)(m.random.split(first, 3))
        last, draws = m.lax.scan(
            lambda key, own: (m.random.fold_in(key, 1), m.random.uniform(own)), second, keys[1]
        )
        return raw(m, keys.reshape(6)), raw(m, last), draws, keys == keys[0, 1], keys != last

    like_jax(program, np.array(3), jit=jit)


def test_wide_seeds_and_samples(reference, assert_same):
    def program(m):
        key = m.random.key(2**40 + 3)
        with_bounds = m.random.randint(key, (5,), -(2**40), 2**50)
        return m.random.bits(key, (3,)), m.random.normal(key, (5,)), with_bounds

    with sw.enable_x64(), jax.enable_x64():
        assert_same(program(sw), program(jax), rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: random.normal(0), TypeError, r"normal: expected one key, got int32\[\]"),
        (lambda: random.split(random.split(random.key(0))), ValueError, r"shape \(2,\)"),
        (lambda: random.key(1.5), TypeError, "one integer"),
        (lambda: random.key(1, dtype="rbg"), ValueError, "only generator"),
        (lambda: random.uniform(KEY, (), int), ValueError, "cannot draw int32"),
        (lambda: random.bernoulli(KEY, POSITIVE, ()), ValueError, "do not fit shape"),
        (lambda: random.choice(KEY, 3, (4,), replace=False), ValueError, "cannot draw 4 of 3"),
    ],
)
def test_mistakes_are_named(reference, call, error, message):
    with pytest.raises(error, match=message):
        call()
