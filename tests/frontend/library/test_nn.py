"""Activations, normalisations, attention and initializers, against JAX."""

import numpy as np
import pytest

import stepwell as sw
from tests.frontend.library.cases import Case, grouped, normal, table

# Every activation's kinks, and both tails.
EDGES = np.array([-200, -20, -3, -1, -0.3, 0, 1e-4, 0.7, 1, 3, 6, 20, 200], np.float32)
X, KEPT = normal(3, 6), normal(3, 6, seed=2) > -0.7
KEY = np.array([1, 2], np.uint32)
Q, K, V = normal(2, 5, 4, 3), normal(2, 7, 2, 3), normal(2, 7, 2, 3, seed=1)


def attention(*args, **keywords):
    return Case("nn.dot_product_attention", *args, grad=(0, 1, 2), **keywords)


def initializer(name, *args, **keywords):
    def call(module, make, key, *args, **keywords):
        return make(*args, **keywords)(key, (3, 4, 5))

    return Case(f"nn.initializers.{name}", KEY, *args, call=call, **keywords)


ACTIVATIONS = """celu elu gelu hard_sigmoid hard_silu hard_swish hard_tanh identity leaky_relu
log_sigmoid mish relu relu6 selu sigmoid silu soft_sign softplus sparse_plus sparse_sigmoid
squareplus swish tanh"""

CASES = [
    Case("nn.celu", EDGES, np.array(0.5, np.float32), grad=(0, 1), slow=True),
    Case("nn.elu", EDGES, alpha=2.0, grad=0, slow=True),
    Case("nn.gelu", EDGES, approximate=False, grad=0),
    Case("nn.leaky_relu", EDGES, negative_slope=0.2, grad=0, slow=True),
    Case("nn.squareplus", EDGES, b=1, grad=0, slow=True),
    Case("nn.softplus", np.arange(-2, 3), slow=True),
    Case("nn.log1mexp", EDGES[6:], grad=0, atol=1e-30),
    Case("nn.glu", X.T, axis=0, grad=0),
    Case("nn.softmax", X * 50, axis=0, where=KEPT, grad=0),
    Case("nn.log_softmax", X * 50, grad=0),
    Case("nn.log_softmax", X, axis=(0, 1), where=KEPT, slow=True),
    Case("nn.logsumexp", X * 50, 1, normal(6), return_sign=True, keepdims=True, grad=(0, 2)),
    Case("nn.logsumexp", X, axis=1, where=KEPT, grad=0, slow=True),
    Case("nn.logmeanexp", X, axis=1, where=KEPT, keepdims=True, grad=0),
    Case("nn.one_hot", np.array([[0, 3, -1, 4]]), 4, dtype=np.int8, axis=1),
    Case("nn.standardize", X, grad=0),
    Case("nn.standardize", X + 1e3, 1, where=KEPT, algorithm="stable", tol=1e-3, slow=True),
    Case("nn.standardize", X, 0, normal(6) / 9, epsilon=0.1, grad=(0, 2), slow=True),
    Case("nn.standardize", X, 0, normal(6), normal(6) ** 2, grad=(0, 2, 3), slow=True),
    attention(Q, K, V, is_causal=True, implementation="xla"),
    attention(Q, K, V, normal(4, 1, 7), normal(5, 7) > 1, scale=0.3, slow=True),
    attention(Q[0], K[0], V[0], local_window_size=(2, 1), return_residual=True, slow=True),
    attention(
        Q, K, V, query_seq_lengths=np.array([3, 5], np.int32),
        key_value_seq_lengths=np.array([7, 2], np.int32), slow=True,
    ),
    Case("nn.initializers.zeros", KEY, (2, 3), np.int32),
    Case("nn.initializers.ones", KEY, (2, 3)),
    initializer("he_normal"),
    initializer("lecun_normal", in_axis=0, out_axis=(1, 2), slow=True),
    initializer("xavier_normal", batch_axis=0, slow=True),
    initializer("xavier_uniform", in_axis=2, out_axis=0, batch_axis=1, slow=True),
    initializer("variance_scaling", 3.0, "fan_geo_avg", "normal", slow=True),
    *[initializer(name, slow=True) for name in ("he_uniform", "lecun_uniform")],
    *[
        initializer(name, dtype=np.float16, tol=4e-3, slow=True)
        for name in ("he_normal", "xavier_uniform", "normal", "uniform", "truncated_normal")
    ],
    initializer("constant", 0.5, slow=True),
    initializer("normal", 0.5, slow=True),
    initializer("uniform", 0.5, slow=True),
    initializer("truncated_normal", 0.5, lower=-1.0, upper=3.0, slow=True),
]  # fmt: skip

test_table = table(CASES)
test_groups = grouped(
    {"activations": [Case(f"nn.{name}", EDGES, grad=0) for name in ACTIVATIONS.split()]}
)


def test_softplus_has_the_right_second_derivative_at_zero(reference):
    assert sw.grad(sw.grad(sw.nn.softplus))(0.0) == 0.25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sw.nn.glu(X, 0), "cannot be halved"),
        (lambda: sw.nn.dot_product_attention(Q[:, :, :3], K, V), "heads must divide"),
        (lambda: sw.nn.dot_product_attention(Q, K, V, normal(7, 5)), "bias"),
        (lambda: sw.nn.initializers.he_normal()(KEY, (3,)), "no input axis"),
    ],
)
def test_mistakes_are_named(reference, call, message):
    with pytest.raises(ValueError, match=message):
        call()
