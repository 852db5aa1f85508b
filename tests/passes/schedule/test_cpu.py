"""The forms that only a CPU gets, and most of them only for large arrays, give exact results."""

import itertools

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp


@pytest.fixture(autouse=True)
def on_wasm():
    with sw.default_device("wasm"):
        yield


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


def conv(stride):
    return lambda x, w: sw.lax.conv_general_dilated(x, w, (stride, stride), "SAME")


EXACT = {
    "matvec": (jnp.matmul, (1, 2051), (2051, 1029)),
    "few-rows": (jnp.matmul, (7, 333), (333, 515)),
    "inner-products": (jnp.matmul, (1031, 517), (517,)),
    "short-last-strip": (jnp.matmul, (64, 300), (300, 500)),
    "column-sums": (lambda x: x.sum(0), (1003, 301)),
    "row-sums": (lambda x: x.sum(1), (1031, 517)),
    "rows-in-place": (lambda x: x - x.sum(1, keepdims=True), (1031, 517)),
    "conv": (conv(1), (1, 5, 12, 12), (14, 5, 3, 3)),
    "strided-conv": (conv(2), (2, 7, 41, 41), (10, 7, 5, 5)),
}


@pytest.mark.parametrize("name", EXACT)
def test_each_element_is_taken_once(name):
    f, *shapes = EXACT[name]
    arguments = [whole(*shape) for shape in shapes]
    with sw.default_device("reference"):
        expected = np.asarray(f(*arguments))
    np.testing.assert_array_equal(sw.jit(f, donate_argnums=0)(*arguments), expected)


@pytest.mark.filterwarnings("ignore:invalid value")  # NumPy's, for a signalling NaN.
@pytest.mark.parametrize("kind", ["max", "min"])
def test_a_row_s_extreme_keeps_nan_and_the_sign_of_zero(kind, assert_same):
    numbers = np.float32([0, 1.5, 1e-30, 3e38, np.inf, np.nan]).view(np.uint32)
    bits = np.uint32([*numbers, 0x7F800001, 0x7FFFFFFF])
    values = np.concatenate([bits, bits | 1 << 31]).view(np.float32)
    rows = np.tile(np.array([*itertools.product(values, repeat=3)]), 3)
    with sw.default_device("reference"):
        expected = np.asarray(getattr(jnp, kind)(rows, 1))
    assert_same(getattr(jnp, kind)(rows, 1), expected)


def test_a_shifted_exponential_is_as_accurate_as_any():
    x = -np.random.default_rng(0).uniform(0, 87, (100, 1000)).astype(np.float32)
    x[:, 0], x[:, 1] = 0, -np.inf
    y = sw.jit(lambda x: jnp.exp(x - x.max(1, keepdims=True)))(x)
    np.testing.assert_array_max_ulp(np.asarray(y), np.exp(x, dtype="f8").astype("f4"), 2)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("shape", [(16, 16, 16), (37, 131, 19)])
def test_bytes_are_multiplied_in_pairs(dtype, shape):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    a, b = (rng.integers(limits.min, limits.max + 1, s, dtype) for s in (shape[:2], shape[1:]))
    wide = np.dtype(f"{np.dtype(dtype).kind}4")
    actual = jnp.matmul(a, b, preferred_element_type=wide)
    np.testing.assert_array_equal(actual, a.astype(wide) @ b.astype(wide))
    centred = sw.jit(lambda a, b: (a.astype(int) - 200) @ (b.astype(int) - b[0].astype(int)))
    np.testing.assert_array_equal(centred(a, b), (a.astype(int) - 200) @ (b.astype(int) - b[0]))


def test_attention_over_values_that_are_packed():
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((1, n, 1, 70), np.float32) for n in (1030, 1001, 1001))
    with sw.default_device("reference"):
        expected = np.asarray(sw.nn.dot_product_attention(q, k, v, is_causal=True))
    np.testing.assert_allclose(
        sw.nn.dot_product_attention(q, k, v, is_causal=True), expected, 0, 1e-5
    )
