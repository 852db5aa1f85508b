"""What JAX's functions lower to gives JAX's results. The interpreter runs it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import stepwell as sw
from stepwell.frontend.importers.errors import UnsupportedOpsError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(5, 6)).astype(np.float32)
EDGES = np.array([[0.0, -0.0, np.nan, 2, -np.inf, 2], [1, np.inf, 1, -3, np.inf, 0]], np.float32)
INDICES = np.array([3, -1, 0, 3, 9], np.int32)
IMAGE = RANDOM.normal(size=(2, 6, 7, 4)).astype(np.float32)


def pooled(x, initial, combine):
    return lax.reduce_window(x, initial, combine, (1, 3, 2, 1), (1, 2, 2, 1), "SAME")


def convolved(x):
    layouts = ("NHWC", "HWIO", "NHWC")
    filters = x[:, :3, :2]
    return lax.conv_general_dilated(x, filters, (2, 1), "SAME", None, (1, 2), layouts, 2)


def recurrence(x):
    return lax.scan(lambda c, row: (jnp.tanh(c * row + 1), c), x[0], x, reverse=True)[1].sum()


def sampled(x):
    key, other = jax.random.split(jax.random.key(7))
    return (
        jax.random.normal(key, (7,)),
        jax.random.randint(other, (3,), 0, 10),
        jax.random.permutation(key, 6),
        jax.random.categorical(other, x),
    )


def unary(*names):
    return lambda x: [getattr(jnp, name)(x / 4) for name in names]


CASES = {
    "arithmetic": (lambda x: (x * 2 - 1 / x, x % 0.7, abs(x) ** x, -x, jnp.clip(x, 0, 1)), X),
    "maths": (unary("exp", "expm1", "log1p", "sin", "cos", "tan", "tanh", "floor", "sign"), X),
    "inverses": (unary("arcsin", "arccos", "arctan", "arctanh", "arcsinh", "sinh", "cbrt"), X),
    "special": (lambda x: (lax.erf(x), lax.erfc(x), lax.lgamma(x), lax.logistic(x)), X),
    "rounding": (lambda x: (lax.round(x), jnp.round(x), jnp.nextafter(x, 0)), X.round() + 0.5),
    "integers": (lambda i: (i // 2, i % 4, i >> 1, ~i ^ 5, lax.clz(i), i**3, i > 0), INDICES),
    "types": (lambda x: (x.astype(jnp.bfloat16) * 3, x.astype(jnp.int8), x.view(jnp.uint8)), X),
    "complex": (lambda x: (abs(x + 1j), jnp.fft.rfft(x), jnp.fft.ifft2(x * 1j)), X),
    "constants": (lambda x: (EDGES, EDGES.astype("f2"), np.arange(300) % 3 == 0, x[0] + 1j), X),
    "movement": (lambda x: (x.T[::2, ::-1], jnp.pad(x, 1), jnp.tile(x, 2), jnp.tril(x)), X),
    "reductions": (lambda x: (x.sum(0), x.prod(), x.max(1), (x > 0).any(0), x[:0].sum(0)), X),
    "extremes": (lambda x: (x.argmax(1), x.argmin(1), x.argmax(0), (-x[1]).argmin()), EDGES),
    "any reducer": (lambda x: lax.reduce(x, -np.inf, jnp.logaddexp, (0, 1)), X),
    "cumulative": (lambda x: (x.cumsum(1), lax.cummax(x, 0, True), lax.cumlogsumexp(x)), X),
    "sort": (lambda x: (jnp.sort(x), jnp.argsort(x, descending=True), jnp.lexsort(x)), EDGES),
    "top_k": (lambda x: lax.top_k(x, 2), X),
    "gather": (lambda x: (x[INDICES], x[:, INDICES], jax.vmap(jnp.take)(x, INDICES)), X),
    "scatter": (lambda x: (x.at[INDICES].add(x), x.at[1:3, 2].set(0), x.at[INDICES].max(1)), X),
    "subtract": (
        lambda x: (x.at[INDICES].subtract(x), jax.vmap(lambda r, i: r.at[i].set(0))(x, INDICES)),
        X,
    ),
    "windows": (lambda i: [lax.dynamic_update_slice(X, X[:2], (i[k], 0)) for k in (1, 4)], INDICES),
    "products": (lambda x: (x @ x.T, jnp.einsum("ij,ik->ijk", x, x)), X),
    "conv": (jax.value_and_grad(lambda x: (convolved(x) ** 2).mean()), IMAGE),
    "max pool": (jax.value_and_grad(lambda x: pooled(x, -np.inf, lax.max).sum()), IMAGE.round()),
    "sum pool": (jax.value_and_grad(lambda x: (pooled(x, 0.0, lax.add) ** 2).sum()), IMAGE),
    "any pool": (lambda x: pooled(x, -np.inf, jnp.logaddexp), IMAGE),
    "scan": (jax.value_and_grad(recurrence), X),
    "while": (lambda x: lax.while_loop(lambda y: y.sum() < 99, lambda y: y + abs(x), x), X),
    "switch": (lambda i: [lax.switch(i[k], [jnp.abs, jnp.sign], i) for k in (0, 1)], INDICES),
    "checkpoint": (jax.grad(jax.checkpoint(lambda x: jnp.sin(x @ x.T).sum())), X),
    "random": (sampled, X),
    "solve": (lambda a: (jnp.linalg.solve(a, X), jnp.linalg.cholesky(a)), X @ X.T + np.eye(5)),
    "eigh": (jnp.linalg.eigvalsh, X @ X.T),
}


@pytest.mark.parametrize("name", CASES)
def test_results_are_those_of_jax(name, reference, assert_same):
    function, x = CASES[name]
    assert_same(sw.from_jax(function)(x), jax.jit(function)(x), atol=1e-5)


def test_a_loop_runs_on_every_device(device, assert_same):
    function = jax.value_and_grad(recurrence)
    assert_same(sw.from_jax(function)(X), function(X), atol=1e-5)


def test_stepwell_transforms_an_imported_function(reference, assert_same):
    ours = sw.jit(sw.vmap(sw.grad(sw.from_jax(recurrence))))(IMAGE[0])
    assert_same(ours, jax.vmap(jax.grad(recurrence))(IMAGE[0]), atol=1e-5)


def test_a_sum_of_prefixes_and_a_counted_loop_keep_their_structure(reference):
    text = sw.jit(sw.from_jax(lambda x: recurrence(x.cumsum(0)))).lower(X).as_text()
    assert "tensor.cumulative" in text
    assert "tensor.scan" in text


def test_types_are_those_of_jax_whatever_stepwell_is_set_to(reference):
    with jax.enable_x64():
        wide = sw.from_jax(lambda x: x + 1)(np.array([2**40]))
    with sw.enable_x64():
        narrow = sw.from_jax(lambda x, y: x + y)(np.ones(2), 1.0)
    assert (wide.dtype, wide.tolist(), narrow.dtype) == (np.int64, [2**40 + 1], np.float32)


def test_keys_keywords_and_donation(reference, assert_same):
    def step(state, *, key):
        key, other = jax.random.split(key)
        return {"x": state["x"] + jax.random.uniform(other, (5, 6))}, key

    state, key = {"x": sw.device_put(X)}, jax.random.key(1)
    ours, theirs = sw.from_jax(step, donate_argnums=0)(state, key=key), step({"x": X}, key=key)
    assert_same(ours[0], theirs[0])
    assert ours[1] == theirs[1]
    assert state["x"].is_deleted()


def test_all_unsupported_ops_are_listed_at_once():
    def function(x):
        return lax.rng_uniform(0.0, 1.0, (2,)), x.at[INDICES].apply(jnp.sin), lax.polygamma(x, x)

    with pytest.raises(UnsupportedOpsError, match=r"(?s)chlo.polygamma.*rng.*scatter with a comb"):
        sw.from_jax(function)(X)
