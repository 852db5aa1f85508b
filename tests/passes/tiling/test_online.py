"""The running softmax of one query, over keys that take several steps of several tiles."""

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp

KEYS = 1111
BIASES = {
    "rising": np.linspace(-200, 200, KEYS),
    "falling": np.linspace(200, -200, KEYS),
    "masked_at_first": np.where(np.arange(KEYS) < 900, -np.inf, 0),
    "all_masked": np.full(KEYS, -np.inf),
    "one_nan": np.where(np.arange(KEYS) == 700, np.nan, 0),
}


@sw.jit
def attend(q, k, v, bias):
    return jnp.einsum("hk,hkd->hd", sw.nn.softmax(jnp.einsum("hd,hkd->hk", q, k) + bias), v)


@pytest.mark.parametrize("name", BIASES)
def test_sums_follow_the_maximum(device, name):
    random = np.random.default_rng(0)
    q, k, v = (random.normal(size=(2, *keys, 40)).astype("f4") for keys in ([], [KEYS], [KEYS]))
    bias = BIASES[name].astype("f4")
    scores = np.einsum("hd,hkd->hk", q, k, dtype="f8") + bias
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(1, keepdims=True))
    expected = np.einsum("hk,hkd->hd", weights / weights.sum(1, keepdims=True), v)
    np.testing.assert_allclose(attend(q, k, v, bias), expected, rtol=1e-4, atol=1e-4)
