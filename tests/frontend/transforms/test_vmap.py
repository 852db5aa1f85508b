import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp

A = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize("jit", [True, False])
def test_axes(reference, like_jax, jit):
    def program(m, a):
        def f(pair, shared, *, bias):
            return {"y": pair["x"] * pair["y"].sum() + bias, "shared": shared * 2, "one": 1}

        out_axes = {"y": -1, "shared": None, "one": 0}
        mapped = m.vmap(f, ({"x": 1, "y": -2}, None), out_axes)
        return (
            mapped({"x": a, "y": a[0]}, a[1], bias=a[0, :, 0]),
            m.vmap(m.vmap(m.numpy.dot, (None, 0)), [0, None], 1)(a[0], a[1]),
            m.vmap(lambda: a, axis_size=2, out_axes=2)(),
            m.vmap(lambda x: x[1:] @ x[:3])(a[0, :0]),
        )

    like_jax(program, A, jit=jit)


def test_what_is_not_mapped_stays_as_it_was_passed(reference):
    result = sw.vmap(lambda x, name, n: getattr(jnp, name)(x[:n]), (0, None, None))(A, "sum", 2)
    assert result.tolist() == A[:, :2].sum((1, 2)).tolist()


def test_a_shared_matrix_makes_one_product(reference):
    text = sw.jit(sw.vmap(jnp.matmul, (0, None))).lower(A[0], A[0].T).as_text()
    assert "lhs_contract=[1] rhs_contract=[0] : tensor<3x3xf32>" in text
    assert "broadcast" not in text


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sw.vmap(jnp.add)(A, A[0]), ValueError, r"(?s)\[0\].*size 2.*\[1\].*size 3"),
        (lambda: sw.vmap(jnp.sin, axis_size=5)(A), ValueError, "axis_size is 5"),
        (lambda: sw.vmap(jnp.sin)(1.0), ValueError, "axis 0 of argument .0., which has 0 axes"),
        (lambda: sw.vmap(jnp.sin, None)(A), ValueError, "at least one mapped"),
        (lambda: sw.vmap(jnp.sin, (0, 0))(A), ValueError, "not a prefix"),
        (lambda: sw.vmap(jnp.sin, out_axes=None)(A), ValueError, "varies"),
        (lambda: sw.vmap(jnp.sin, out_axes=3)(A), ValueError, "axis 3 of a result"),
        (lambda: sw.vmap(jnp.sin, "rows"), TypeError, "integer or None"),
        (lambda: sw.vmap(bool)(A[0, 0]), sw.errors.TracerBoolConversionError, "bool"),
    ],
)
def test_errors(reference, call, error, message):
    with pytest.raises(error, match=message):
        call()
