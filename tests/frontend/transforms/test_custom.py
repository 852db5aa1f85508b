from functools import partial

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.passes.inline import Inline
from stepwell.passes.simplify import Simplify

X = np.array([0.5, -1.0, 2.0], np.float32)


def doubling():
    """Claims that the derivative of exp is 2 exp."""
    f = sw.custom_jvp(lambda x: jnp.exp(x))
    f.defjvps(lambda t, y, x: 2 * y * t)
    return f


def clipping():
    f = sw.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, ct: (jnp.clip(ct, -1, 1),))
    return f


def test_a_rule_that_calls_its_function_holds_at_every_order(reference):
    f = sw.jit(doubling())
    for order in range(4):
        assert f(0.0) == 2**order
        f = sw.grad(f)


def test_a_rule_holds_at_second_order_inside_a_scan(reference):
    """JAX 0.10 loses the rule here, so the oracle is the same loop written out."""
    f = doubling()

    def looped(x):
        return sw.lax.scan(lambda h, _: (f(h), None), x, length=2)[0]

    expected = float(sw.grad(sw.grad(lambda x: f(f(x))))(0.1))
    assert float(sw.grad(sw.grad(looped))(0.1)) == pytest.approx(expected)


def test_outside_differentiation_there_is_only_the_function(reference):
    plain = sw.jit(jnp.exp).lower(X).as_text()
    assert sw.jit(lambda x: sw.checkpoint(doubling())(clipping()(x))).lower(X).as_text() == plain


def test_static_arguments_keywords_integers_and_pytrees(reference, like_jax):
    def program(m, x):
        @partial(m.custom_jvp, nondiff_argnums=(0,))
        def apply(g, pair, n=2):
            return {"y": g(pair[0]) * pair[1] * n, "n": n}

        @apply.defjvp
        def _(g, primals, tangents):
            ((da, db), dn) = tangents
            return apply(g, *primals), {"y": g(primals[0][0]) * da + 5 * db, "n": dn}

        @partial(m.custom_vjp, nondiff_argnums=(1,))
        def scale(x, factor, more, n):
            return x * factor + more["a"] * n

        scale.defvjp(
            lambda x, factor, more, n: (scale(x, factor, more, n), n),
            lambda factor, n, ct: (ct * factor * n, None, None),
        )

        def f(x):
            y = apply(m.numpy.sin, pair=(x, x * x), n=m.numpy.int32(3))
            return scale(y["y"], 4.0, {"a": x}, y["n"]).sum()

        return m.value_and_grad(f)(x)

    like_jax(program, X)


def test_rules_may_close_over_what_is_not_differentiated(reference):
    def f(x, limit):
        g = sw.custom_vjp(lambda x: x * limit)
        g.defvjp(lambda x: (g(x), None), lambda _, ct: (jnp.minimum(ct * x, limit),))
        return g(x)

    limits = np.array([1.0, 5.0], np.float32)
    assert sw.vmap(sw.grad(f), (None, 0))(3.0, limits).tolist() == [1.0, 3.0]
    assert sw.grad(lambda x: sw.vmap(f, (None, 0))(x, limits).sum())(3.0) == 4.0
    with pytest.raises(ValueError, match="closes over"):
        sw.grad(f, 1)(3.0, 1.0)


def test_a_rule_may_branch_on_its_arguments_outside_jit(reference):
    f = sw.custom_jvp(lambda x: x if x > 0 else -x)
    f.defjvps(lambda t, y, x: 2 * t if x > 0 else 3 * t)
    assert (sw.grad(f)(1.0), sw.grad(f)(-1.0)) == (2.0, 3.0)


def test_a_residual_may_be_a_pullback(reference):
    f = sw.custom_vjp(jnp.sin)
    f.defvjp(lambda x: sw.vjp(jnp.sin, x), lambda pullback, ct: pullback(2 * ct))
    assert sw.grad(f)(0.0) == 2.0


def test_a_checkpoint_is_computed_again_even_after_simplifying(reference):
    def count_sines(wrap):
        f = sw.value_and_grad(wrap(lambda x: jnp.sin(jnp.sin(x)).sum()))
        module = sw.jit(f).lower(X).compiler_ir()
        for step in (Inline(), Simplify()):
            step.apply(None, module)
        return sum(op.name == "alu.sin" for op in module.walk())

    assert (count_sines(lambda f: f), count_sines(sw.checkpoint)) == (2, 3)


@pytest.mark.parametrize(
    ("policy", "products"),
    [("nothing_saveable", 4), ("dots_with_no_batch_dims_saveable", 3), ("dots_saveable", 2)],
)
def test_a_policy_saves_products(reference, like_jax, policy, products):
    def program(m, x):
        def f(x):
            hidden = m.numpy.sin(x @ np.eye(3, k=1, dtype=np.float32))
            return m.numpy.tanh(m.vmap(m.numpy.dot)(hidden, hidden + 1)).sum()

        return m.value_and_grad(m.checkpoint(f, policy=getattr(m.checkpoint_policies, policy)))(x)

    like_jax(program, np.stack([X, -X]))
    module = sw.jit(partial(program, sw)).lower(np.stack([X, -X])).compiler_ir()
    backward = 3
    assert sum(op.name == "tensor.dot_general" for op in module.walk()) == products + backward


def with_jvp(rule):
    f = sw.custom_jvp(jnp.sin)
    f.defjvp(lambda primals, tangents: rule(*primals, *tangents))
    return sw.grad(f)(1.0)


def with_backward(rule):
    f = sw.custom_vjp(jnp.sin)
    f.defvjp(lambda x: (x, x), rule)
    return sw.grad(f)(1.0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sw.jvp(clipping(), (X,), (X,)), TypeError, "forward-mode"),
        (lambda: sw.grad(sw.custom_jvp(jnp.sin))(1.0), AttributeError, "defjvp"),
        (lambda: with_jvp(lambda x, t: t), TypeError, "must return a pair"),
        (lambda: with_jvp(lambda x, t: (x, t * X)), TypeError, r"float32\[\], got float32\[3\]"),
        (lambda: with_jvp(lambda x, t: (x, t * t)), ValueError, "linear in the tangents"),
        (lambda: with_jvp(lambda x, t: (x + t, t)), ValueError, "depends on the tangents"),
        (lambda: with_backward(lambda x, ct: ct), TypeError, "a tuple of 1 cotangents"),
        (lambda: with_backward(lambda x, ct: (X,)), ValueError, r"got float32\[3\]"),
    ],
)
def test_errors(reference, call, error, message):
    with pytest.raises(error, match=message):
        call()
