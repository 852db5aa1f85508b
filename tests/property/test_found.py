"""Programs that once failed, each the smallest of its kind."""

import numpy as np
import pytest

import stepwell as sw
from tests.property.checks import Run, replay
from tests.property.programs import Input


def check(expression, run, *types, x64=False):
    """A type is a shape of f32, or a shape and an element type."""
    types = [type if type and isinstance(type[0], tuple) else (type, "float32") for type in types]
    inputs = [Input(shape, dtype, "normal", seed) for seed, (shape, dtype) in enumerate(types)]
    names = ", ".join(f"x{number}" for number in range(len(inputs)))
    replay(f"def program({names}):\n    v0 = {expression}\n    return [v0]", inputs, run, x64=x64)


@pytest.mark.parametrize("name", ["cuda-interpreted", "webgpu"])
def test_the_gradient_of_attention_whose_keys_take_one_step(name):
    gradient = "sw.vjp(lambda q: nn.dot_product_attention(q, x1, x2), x0)[1](x3)[0]"
    few, many = (1, 3, 2, 16), (1, 16, 2, 16)
    check(gradient, Run(name), few, many, many, few)


def test_attention_under_a_mask_of_64_bit_integers(device):
    scores = "jnp.where(jnp.arange(16) // 8 <= jnp.arange(16)[:, None] // 8, x0 @ x1.mT, -1e9)"
    check(f"nn.softmax({scores}) @ x1", Run(device.platform), (2, 16, 8), (2, 16, 8), x64=True)


def test_a_kept_row_of_booleans():
    wide = "jnp.broadcast_to(nn.standardize(x0)[:, None], (31, 3))"
    check(f"nn.log_softmax({wide}, 0)", Run("wasm"), ((31,), "float16"))


def test_a_product_with_a_mask_that_a_driver_can_work_out(device):
    check("(x0 < x0).astype('float32') * jnp.log(x1) * x0", Run(device.platform), (64,), (64,))


def test_a_factor_that_is_computed_from_another_that_is_fetched_ahead(device):
    for name in (device.platform, "cuda-interpreted"):
        check("(x0 @ x1) * ((x0 * 0.5) @ x1)", Run(name), (9, 264), (264, 33))


def test_a_divisor_whose_reciprocal_is_denormal(device):
    x, y = np.float32([3e38, 1e30, -2e38]), np.float32([3.2e38, 1e38, 9e37])
    np.testing.assert_allclose(sw.jit(lambda x, y: x / y)(x, y), x / y, rtol=3e-7)
    np.testing.assert_allclose(sw.numpy.arctan2(x, y), np.arctan2(x, y), rtol=3e-7)


def test_a_difference_with_a_multiple_of_itself(device):
    y = np.asarray(sw.jit(lambda x: x - x * 0.5)(np.float32([-0.0, np.inf, 3])))
    np.testing.assert_array_equal(y, [0, np.nan, 1.5])
    assert not np.signbit(y[0])


def test_attention_over_more_keys_than_a_thread_may_loop_over(device):
    keys = np.zeros((1, 300_000, 1, 8), np.float32)
    values = keys.copy()
    values[:, -3000:] = 100
    y = sw.nn.dot_product_attention(np.ones((1, 12, 1, 8), np.float32), keys, values)
    np.testing.assert_allclose(y, 1, rtol=1e-5)
