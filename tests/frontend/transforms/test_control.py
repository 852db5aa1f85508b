import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import lax

X = np.array([0.5, -1.0, 2.0, 4.0, -3.0], np.float32)


@pytest.mark.parametrize("jit", [True, False])
def test_loops_and_branches(device, like_jax, jit):
    def program(m, x, n):
        lax, options = m.lax, [m.numpy.negative, m.numpy.square]
        return (
            lax.scan(lambda c, v: (c + v["a"], {"b": c * n}), 0, {"a": x}, reverse=True),
            lax.scan(lambda c, v: (c + v, c), x[0], x[:0]),
            lax.fori_loop(1, n, lambda i, v: v * i + x, x),
            lax.fori_loop(4, 2, lambda i, v: v + 1, x),
            lax.cond(x[1], lambda a, b: a + b, lambda a, b: a * x, x, x[0]),
            [lax.switch(i, options, x) for i in (n, -n, n.astype(np.uint8))],
        )

    like_jax(program, X, np.int32(4), jit=jit)


@pytest.mark.parametrize("length", [0, 1, 2, 5])
def test_prefixes_and_maps_of_any_length(reference, like_jax, length):
    def program(m, x):
        matrices = m.numpy.stack([x, x * x, x + 1, -x], -1).reshape(length, 2, 2)
        return (
            m.lax.associative_scan(m.numpy.matmul, matrices, reverse=True),
            m.lax.associative_scan(m.numpy.maximum, matrices.T, axis=-1),
            m.lax.map(lambda a: (a @ a, a.sum()), matrices, batch_size=2),
        )

    like_jax(program, X[:length])


def test_finished_items_stay_put(device, like_jax):
    def halvings(m, n):
        return m.lax.while_loop(lambda s: s[0] > 0, lambda s: (s[0] // 2, s[1] + s[0]), (n, 0))

    like_jax(lambda m, n: m.vmap(lambda n: halvings(m, n))(n), np.array([0, 1, 1000], np.int32))


def test_code_size_does_not_depend_on_the_trip_count(reference):
    def size(count):
        f = sw.vmap(sw.grad(lambda x: lax.fori_loop(0, count, lambda i, v: jnp.sin(v * i), x)))
        return len(sw.jit(f).lower(X).as_text().splitlines())

    assert size(3) == size(1_000_000)


def test_a_loop_that_is_not_differentiated_does_not_stop_reverse_mode(reference):
    def f(x):
        bound = lax.while_loop(lambda v: v < 9, lambda v: v * 2, lax.stop_gradient(x))
        return x * bound, lax.while_loop(lambda v: v < 5, lambda v: v + x, x)

    assert sw.grad(f, has_aux=True)(2.0) == (16.0, 6.0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lax.scan(lambda c, x: (X, x), 0.0, X), TypeError, r"float32\[\], got float32\[5"),
        (lambda: lax.scan(lambda c, x: (c + x, x), jnp.int32(0), X), TypeError, r"be int32\[\]"),
        (lambda: lax.scan(lambda c, x: ((c, c), x), 0.0, X), TypeError, "structure"),
        (lambda: lax.scan(lambda c, x: c, 0.0, X), TypeError, "must return a pair"),
        (lambda: lax.scan(lambda c, x: (c, x), 0, (X, X[:2])), ValueError, r"\[5\], float32\[2\]"),
        (lambda: lax.scan(lambda c, x: (c, x), 0, 1.0), ValueError, "leading axes"),
        (lambda: lax.scan(lambda c, x: (c, x), 0), ValueError, "no length"),
        (lambda: lax.while_loop(lambda v: v > 0, jnp.sin, X), TypeError, r"scalar, got bool\[5\]"),
        (lambda: lax.fori_loop(0, 2.5, lambda i, v: v, X), TypeError, "must be integers"),
        (lambda: lax.cond(X > 0, jnp.sin, jnp.cos, X), TypeError, "must be a scalar"),
        (lambda: lax.cond(True, jnp.sin, jnp.sum, X), TypeError, "branches must agree"),
        (lambda: lax.switch(0.5, [jnp.sin], X), TypeError, "must be an integer"),
        (lambda: lax.switch(0, [], X), ValueError, "at least one branch"),
        (lambda: lax.associative_scan(jnp.add, (X, X[:2])), ValueError, "sizes differ"),
    ],
)
def test_errors(reference, call, error, message):
    with pytest.raises(error, match=message):
        call()
