import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import lax

X = np.array([1.0, 2.0, 3.0], np.float32)


def host_sine(x):
    return sw.pure_callback(np.sin, sw.ShapeDtypeStruct(x.shape, x.dtype), x)


def test_a_pure_callback_runs_alone_jitted_and_batched(device):
    for f in (host_sine, sw.jit(host_sine), sw.jit(sw.vmap(host_sine))):
        np.testing.assert_allclose(f(X), np.sin(X), rtol=1e-6)


def test_a_custom_rule_gives_a_callback_a_derivative(reference):
    with pytest.raises(ValueError, match="callback has no derivative"):
        sw.grad(host_sine)(1.0)
    f = sw.custom_jvp(host_sine)
    f.defjvps(lambda t, y, x: t * f(x + np.pi / 2))
    np.testing.assert_allclose(sw.vmap(sw.grad(sw.grad(f)))(X), -np.sin(X), rtol=1e-5)


def test_a_callback_must_return_what_it_promised(reference):
    with pytest.raises(TypeError, match=r"must be float32\[3\], got float32\[\]"):
        sw.jit(lambda x: sw.pure_callback(np.sum, x, x))(X)


def test_prints_run_once_each_and_in_order(device, capsys):
    def f(x):
        def step(total, item):
            sw.debug.print("{} {total}", "at", total=total)
            return total + item * item, None

        sw.debug.print("start")
        return lax.scan(step, 0.0, x)[0]

    for gradient in (sw.grad(f), sw.jit(sw.grad(f))):
        assert gradient(X).tolist() == [2.0, 4.0, 6.0]
        assert capsys.readouterr().out == "start\nat 0.0\nat 1.0\nat 5.0\n"


def test_a_callback_of_invariants_is_not_moved_out_of_its_loop(reference):
    seen = []

    def f(x):
        return lax.fori_loop(0, 3, lambda i, v: (sw.debug.callback(seen.append, x), v * x)[1], x)

    assert sw.grad(f)(2.0) == 32.0
    assert seen == [2.0] * 3


def test_a_callback_sees_cotangents_from_a_backward_rule(reference):
    seen = []
    spy = sw.custom_vjp(lambda x: x)
    spy.defvjp(lambda x: (x, None), lambda _, ct: (sw.debug.callback(seen.append, ct), (ct,))[1])
    sw.jit(sw.vmap(sw.grad(lambda x: jnp.square(spy(x)))))(X)
    assert seen == [2.0, 4.0, 6.0]
