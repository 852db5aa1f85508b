"""Programs with control flow and custom rules, under stacks of transforms, against JAX."""

from functools import partial
from itertools import product

import numpy as np
import pytest

RNG = np.random.default_rng(0)
W = RNG.normal(size=(3, 3)).astype(np.float32) / 2
XS = np.array([[0.5, -1.0, 2.0], [-0.3, 0.2, -0.7], [1.5, 0.1, 0.4], [-2, -1, 0.3]], np.float32)


def recurrence(m, w, x):
    def step(carry, item):
        h, count = carry
        h = m.numpy.tanh(m.numpy.exp(w / 4) @ h + item * count)
        return (h, count + 1), (h, count)

    (h, _), (hs, _) = m.lax.scan(step, (x, 0), w * x, reverse=True)
    return h.sum() + (hs * hs).sum()


def slow_carries(m, w, x):
    """A perturbation takes two steps to reach the last carry, and never reaches the first."""

    def step(carry, _):
        a, b, c, d = carry
        return (a * 1.5, b * a, b + c, c * d), a

    carry, ys = m.lax.scan(step, (1.0, x[0], 0.5, 2.0), length=4)
    return carry[3] * w[0, 0] + ys.sum()


def nested_loops(m, w, x):
    def outer(h, row):
        inner = m.lax.fori_loop(0, 3, lambda i, v: m.numpy.sin(v * x[i] + w[i] ** 2), h * row)
        return inner, inner.max()

    h, peaks = m.lax.scan(outer, x, w)
    return (h * peaks).sum()


def branches(m, w, x):
    jnp = m.numpy
    y, n = m.lax.cond(
        x[0] > 0, lambda v: (jnp.sqrt(v[0]) * (w @ v), 1), lambda v: (jnp.ones(3), 2), x
    )
    options = [jnp.sin, lambda v: v * x, lambda v: jnp.exp(w[0] * v)]
    return m.lax.switch((x[2] * 2).astype(np.int32), options, y).sum() * n


def branch_in_loop(m, w, x):
    def step(h, row):
        return m.lax.cond(row[0] > 0, lambda: m.numpy.cos(h * row), lambda: h @ w), None

    return m.lax.scan(step, x, w)[0].sum()


def custom_tangent(m, w, x):
    @m.custom_jvp
    def f(a, b):
        return m.numpy.sin(a) * b

    @f.defjvp
    def _(primals, tangents):
        (a, b), (da, db) = primals, tangents
        return f(a, b), 3 * f(b, a) * da + a * db

    return f(f(x, w[0]), w[1]).sum()


def checkpoints(m, w, x):
    @partial(m.checkpoint, policy=m.checkpoint_policies.dots_saveable)
    def layer(h, row):
        return m.numpy.sin(m.checkpoint(m.numpy.tanh)(w @ h) * row), m.numpy.cos(row)

    h, ys = m.checkpoint(lambda v: m.lax.scan(layer, v, w))(x)
    return (h * ys).sum()


def prefixes(m, w, x):
    def combine(a, b):
        return a[0] * b[0], b[0] * a[1] + b[1]

    _, states = m.lax.associative_scan(combine, (w.reshape(9)[:7], (w * x).reshape(9)[2:]))
    return m.lax.map(lambda s: m.numpy.sin(s * x).sum(), states, batch_size=3).sum()


def custom_cotangent(m, w, x):
    @m.custom_vjp
    def f(a, b):
        return m.numpy.tanh(b @ a)

    def backward(residuals, ct):
        a, b, y = residuals
        return m.numpy.clip(ct @ b, -0.5, 0.5) * y, ct[:, None] * a

    f.defvjp(lambda a, b: (f(a, b), (a, b, f(a, b))), backward)
    return m.lax.scan(lambda h, row: (f(h + row, w), None), x, w)[0].sum()


def uneven_loop(m, w, x):
    def step(state):
        return state[0] + 1, state[1] * 1.5 + w[0] ** 2

    count, y = m.lax.while_loop(lambda s: abs(s[1]).sum() < 9, step, (0, x))
    return y.sum() * count


def reverse_stacks(m, f, w, xs):
    gradient = m.grad(f, (0, 1))
    return (
        m.vmap(gradient, (None, 0))(w, xs),
        m.grad(lambda w, xs: (m.vmap(f, (None, 1))(w, xs.T) ** 2).sum(), (0, 1))(w, xs),
        m.grad(lambda x: (m.grad(f)(w, x) ** 2).sum())(xs[0]),
    )


def forward_stacks(m, f, w, xs):
    def along(w, x):
        return m.jvp(f, (w, x), (w.T, x * x))

    return (
        m.vmap(along, (0, None))(m.numpy.stack([w, -w]), xs[0]),
        m.jvp(lambda xs: m.vmap(f, (None, 0))(w, xs), (xs,), (xs[::-1],)),
        m.linearize(lambda x: f(w, x), xs[1])[1](xs[2]),
    )


def mixed_stacks(m, f, w, xs):
    return (
        m.vmap(m.hessian(f, 1), (None, 0))(w, xs),
        m.grad(lambda x: m.jvp(lambda v: f(v, x), (w,), (w,))[1])(xs[0]),
    )


BOTH_MODES = [
    recurrence,
    slow_carries,
    nested_loops,
    branches,
    branch_in_loop,
    custom_tangent,
    checkpoints,
    prefixes,
]
QUICK = [
    (reverse_stacks, recurrence),
    (reverse_stacks, slow_carries),
    (reverse_stacks, branches),
    (reverse_stacks, checkpoints),
    (reverse_stacks, custom_cotangent),
    (forward_stacks, nested_loops),
    (forward_stacks, uneven_loop),
    (mixed_stacks, custom_tangent),
]
EVERY = list(product((reverse_stacks, forward_stacks, mixed_stacks), BOTH_MODES))


def compare(like_jax, stacks, program):
    like_jax(lambda m, w, xs: stacks(m, partial(program, m), w, xs), W, XS, atol=2e-5)


@pytest.mark.parametrize(("stacks", "program"), QUICK)
def test_stacks_of_transforms(reference, like_jax, stacks, program):
    compare(like_jax, stacks, program)


@pytest.mark.slow
@pytest.mark.parametrize(("stacks", "program"), EVERY)
def test_every_stack_compiles(device, like_jax, stacks, program):
    compare(like_jax, stacks, program)


@pytest.mark.parametrize("program", [branch_in_loop, custom_cotangent])
def test_per_example_gradients_compile(device, like_jax, program):
    def gradients(m, w, xs):
        return m.vmap(m.value_and_grad(lambda *a: program(m, *a)), (None, 0))(w, xs)

    like_jax(gradients, W, XS, atol=1e-5)


def test_uneven_loop_compiles(device, like_jax):
    like_jax(lambda m, w, xs: m.vmap(m.jacfwd(lambda x: uneven_loop(m, w, x)))(xs), W, XS)


@pytest.mark.parametrize("program", [recurrence, branches, custom_tangent, custom_cotangent])
def test_outside_jit(reference, like_jax, program):
    def gradients(m, w, xs):
        f = m.value_and_grad(lambda *a: program(m, *a), (0, 1))
        return f(w, xs[0]), m.vmap(f, (None, 0))(w, xs)

    like_jax(gradients, W, XS, jit=False, atol=1e-5)
