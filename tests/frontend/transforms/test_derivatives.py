import jax
import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import lax
from stepwell.dialects import tensor
from stepwell.frontend.dispatch import bind

X = np.array([3.0, 0.0, 3.0, -1.0, 3.0, 0.0], np.float32)
Z = np.array([1 + 2j, -0.5 + 0.25j], np.complex64)


def ops(function, *args):
    return [op.name for op in sw.jit(function).lower(*args).compiler_ir().walk()]


def test_ties_and_zeros(device, like_jax):
    def program(m, x):
        jnp, weights = m.numpy, np.arange(1, 7, dtype=np.float32)
        functions = [
            jnp.max,
            lambda v: jnp.maximum(v, 0.0).sum(),
            lambda v: m.nn.relu(v).sum(),
            lambda v: jnp.prod(v[:3]) + jnp.prod(v[1:]) + jnp.prod(v[2:5]),
            lambda v: jnp.cumprod(v) @ weights,
            lambda v: m.lax.cummax(v) @ weights,
            lambda v: jnp.sort(v) @ weights,
            lambda v: v[:2].at[np.array([0, 0, 1, 1])].max(v[2:]) @ weights[:2],
        ]
        return [m.grad(f)(x) for f in functions]

    like_jax(program, X)


def test_pooling_gives_a_tie_to_the_first_even_in_a_batch(device, assert_same):
    def pool(x):
        return bind(tensor.windows, x, sizes=(3,), strides=(2,), dilations=(1,)).max(1)

    def jax_pool(x):
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (3,), (2,), "VALID")

    xs = np.stack([X, -X])
    actual = sw.jit(sw.grad(lambda xs: sw.vmap(pool)(xs).sum()))(xs)
    assert_same(actual, jax.grad(lambda xs: jax.vmap(jax_pool)(xs).sum())(xs))


def test_complex_numbers(reference, like_jax):
    def program(m, z, x):
        jnp = m.numpy
        return (
            m.grad(lambda z: (abs(jnp.exp(z)) + jnp.imag(z * z) + jnp.real(jnp.conj(z))).sum())(z),
            m.grad(lambda z: jnp.sin(z).sum(), holomorphic=True)(z),
            m.vjp(lambda x: x[:2] * z, x)[1](z),
            m.jacfwd(lambda z: z * z[::-1], holomorphic=True)(z),
        )

    like_jax(program, Z, X)


def test_products_into_a_wider_type(reference, like_jax):
    def program(m, a):
        def f(a):
            return m.numpy.matmul(a, a.T, preferred_element_type=np.float32).sum()

        return m.grad(f)(a.astype(m.numpy.bfloat16))

    like_jax(program, X.reshape(2, 3))


@pytest.mark.parametrize("jit", [True, False])
def test_pytrees_argnums_and_aux(reference, like_jax, jit):
    def program(m, x):
        def f(params, scale, shift=0.0):
            y = (params["w"] * params["b"][0] * scale + shift) ** 2
            return y.sum(), {"y": y, "best": y.argmax()}

        def g(params, scale):
            return {"y": f(params, scale)[1]["y"], "z": (scale * scale,)}, scale

        params = {"w": x, "b": [x[0], x[:2]]}
        return (
            m.value_and_grad(f, (1, 0), has_aux=True)(params, 2.0, shift=x),
            m.grad(f, -1, has_aux=True)(params, 2.0),
            m.jacfwd(g, (0, 1), has_aux=True)(params, 2.0),
            m.jacrev(g, (0, 1), has_aux=True)(params, 2.0),
            m.hessian(f, has_aux=True)(params, 2.0),
            m.grad(lambda s: m.grad(f, has_aux=True)(params, s)[1]["y"].sum())(2.0),
        )

    like_jax(program, X, jit=jit)


def test_nested_derivatives_keep_their_perturbations_apart(reference):
    assert sw.grad(lambda x: x * sw.grad(lambda y: x + y)(1.0))(1.0) == 1.0
    assert sw.grad(sw.grad(sw.grad(lambda x: x**4)))(2.0) == 48.0


def test_python_control_flow_outside_jit(device):
    def f(x):
        while x < 10:
            x = x * x if x > 1 else x + 1
        return x

    assert [float(sw.grad(f)(x)) for x in (2.0, 4.0, 1.0)] == [32.0, 8.0, 32.0]
    assert sw.grad(sw.grad(f))(2.0) == 48.0
    with pytest.raises(sw.errors.TracerBoolConversionError):
        sw.jit(sw.grad(f))(2.0)


def test_new_data_outside_jit_compiles_nothing(reference, monkeypatch):
    def gradient(data, scale):
        return sw.grad(lambda x: (jnp.sin(x * data) * scale).sum())(X)

    gradient(X + 1, 2.0)
    monkeypatch.setattr(type(reference), "compile", None)
    np.testing.assert_allclose(gradient(X + 2, 3.0), 3 * (X + 2) * np.cos(X * (X + 2)), rtol=1e-5)


def test_integers_have_empty_tangents(reference):
    by_x, by_n = sw.grad(lambda x, n: x * n, (0, 1), allow_int=True)(2.0, 3)
    assert (by_x, by_n.dtype) == (3.0, jax.dtypes.float0)
    _, (_, tangent) = sw.jvp(lambda x, n: (x * n, n), (2.0, 3), (1.0, by_n))
    assert tangent.dtype == sw.float0


def test_a_pullback_is_a_pytree(reference):
    _, pullback = sw.jit(lambda x: sw.vjp(jnp.sin, x))(X)
    np.testing.assert_allclose(sw.jit(lambda f: f(X))(pullback)[0], X * np.cos(X), rtol=1e-6)


def test_linear_transpose(reference, like_jax):
    def program(m, x):
        def f(a, b):
            return {"sum": m.numpy.cumsum(a[::2]) * x[:3] - b, "twice": (a + a).reshape(2, 3)}

        return m.linear_transpose(f, x, x[0])({"sum": x[3:], "twice": x.reshape(2, 3)})

    like_jax(program, X)


def test_the_backward_pass_of_a_layer_is_what_one_would_write(reference):
    def gradient(w, b, x, ct):
        return sw.vjp(lambda w, b, x: x @ w + b, w, b, x)[1](ct)

    shapes = [(4, 5), (5,), (8, 4), (8, 5)]
    names = ops(gradient, *(np.ones(shape, np.float32) for shape in shapes))
    computing = [name for name in names[2:-1] if name != "tensor.reshape"]
    assert sorted(computing) == ["tensor.dot_general", "tensor.dot_general", "tensor.reduce"]


@pytest.mark.parametrize(
    "pick",
    [
        lambda m, x, labels: m.numpy.take_along_axis(x, labels[:, None], 1),
        lambda m, x, labels: x[m.numpy.arange(3), labels],
        lambda m, x, labels: m.vmap(lambda row, label: row[label])(x, labels),
    ],
)
def test_picking_a_label_from_each_row_scatters_nothing(reference, like_jax, pick):
    def gradient(m, x, labels):
        return m.grad(lambda x: pick(m, m.nn.log_softmax(x), labels).sum())(x)

    args = X.reshape(3, 2), np.array([1, 0, -1], np.int32)
    like_jax(gradient, *args)
    assert "tensor.scatter" not in ops(lambda *xs: gradient(sw, *xs), *args)


def test_slices_come_back_as_one_concatenation(reference):
    names = ops(sw.grad(lambda x: x[0:2] @ (x[2:4] * x[4:6])), X)
    assert names.count("tensor.concatenate") == 1
    assert not {"tensor.pad", "alu.add"} & set(names)


def test_a_scan_stacks_neither_invariants_nor_what_is_stacked_already(reference):
    def loss(w, xs):
        def step(h, x):
            h = jnp.exp(jnp.sin(w) * x + h)
            return h, h

        return lax.scan(step, w, xs)[1].sum()

    module = sw.jit(sw.grad(loss)).lower(X, np.ones((9, 6), np.float32)).compiler_ir()
    forward, backward = (op for op in module.walk() if op.name == "tensor.scan")
    assert len(forward.results) == 2
    assert not {"alu.sin", "alu.cos"} & {op.name for s in (forward, backward) for op in s.walk()}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sw.grad(jnp.sin)(X), TypeError, r"scalar-output.*float32\[6\]"),
        (lambda: sw.grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
        (lambda: sw.grad(jnp.sin)(1), TypeError, r"real- or complex-valued inputs, got int32"),
        (lambda: sw.grad(jnp.argmax)(X), TypeError, "real-valued outputs, got int32"),
        (lambda: sw.grad(jnp.sum)(Z), TypeError, "holomorphic=True"),
        (lambda: sw.grad(jnp.sin, 1)(1.0), TypeError, "argnums=1.*1 positional"),
        (lambda: sw.grad(jnp.sin, has_aux=True)(1.0), TypeError, "must return a pair"),
        (lambda: sw.grad(3), TypeError, "expected a function"),
        (lambda: sw.jvp(jnp.sin, X, X), TypeError, "tuples or lists"),
        (lambda: sw.jvp(jnp.sin, (X,), (X[:2],)), ValueError, r"float32\[6\], got float32\[2\]"),
        (lambda: sw.vjp(jnp.sin, X)[1]((X, X)), ValueError, "structure"),
        (lambda: sw.linear_transpose(jnp.sin, X)(X), ValueError, "alu.sin: cannot transpose"),
        (lambda: sw.linear_transpose(lambda x: x * x, X)(X), ValueError, "not linear"),
        (
            lambda: sw.grad(lambda x: lax.while_loop(lambda v: v < 9, lambda v: v * v, x))(2.0),
            ValueError,
            r"test_derivatives.py:\d+.*does not work for while_loop",
        ),
    ],
)
def test_errors(reference, call, error, message):
    with pytest.raises(error, match=message):
        call()
