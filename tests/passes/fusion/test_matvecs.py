"""On a GPU, a small matrix-vector product takes in the norm before it and the scatters after it."""

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.backends.targets import TARGETS
from stepwell.dialects import kernel
from stepwell.passes.pipelines import lower

RECORDS = [TARGETS["cuda"].capabilities("sm_80"), TARGETS["webgpu"].capabilities("desktop")]


def rms_norm(x):
    return x * sw.lax.rsqrt((x * x).mean() + 1e-5)


def cached(cache, at, q, k, v):
    """Attention over a cache of two heads, once it has the new key and value."""
    q, k, v = (part.reshape(1, 1, 2, -1) for part in (q, k, v))
    keys, values = (
        sw.lax.dynamic_update_slice(old, new, (0, at, 0, 0))
        for old, new in zip(cache, (k, v), strict=True)
    )
    y = sw.nn.dot_product_attention(q, keys, values, key_value_seq_lengths=at[None] + 1)
    return keys, values, y


def rotated(x):
    low, high = jnp.split(x, 2)
    return jnp.concatenate([low - high, low + high])


# Each with its launches. `x` has n elements, `w` is n by n, and `wide` is n by 3n.
PROGRAMS = {
    "layer_norm": (1, lambda x, w, **_: (sw.nn.standardize(x) * x[::-1] + 1) @ w),
    "rms_norm": (1, lambda x, w, **_: w @ rms_norm(x)),
    "softmax": (1, lambda x, w, **_: sw.nn.softmax(x) @ w),
    "scaled_after": (1, lambda x, wide, **_: 1 / jnp.abs(x).max() * (x @ wide)),
    "residual": (1, lambda x, w, **_: x + rms_norm(x) @ w),
    "gated": (1, lambda x, w, **_: jnp.tanh(rms_norm(x) @ w) * (rms_norm(x) @ (2 * w))),
    "in_a_chain": (2, lambda x, w, **_: rms_norm(x + rms_norm(x) @ w) @ w),
    "norm_is_a_result": (2, lambda x, w, **_: (rms_norm(x), rms_norm(x) @ w)),
    "other_length": (2, lambda x, w, **_: 1 / jnp.abs(x[1:]).sum() * (x @ w)),
    "two_rows": (2, lambda x, w, **_: sw.nn.standardize(w[:2]) @ w),
    "split": (2, lambda x, wide, cache, at, **_: cached(cache, at, *jnp.split(x @ wide + 1, 3))),
    "split_by_index": (
        2,
        lambda x, wide, cache, at, **_: cached(cache, at, *(rms_norm(x) @ wide).reshape(3, 2, -1)),
    ),
    "split_and_rotated": (
        3,
        lambda x, wide, cache, at, **_: cached(cache, at, *map(rotated, jnp.split(x @ wide, 3))),
    ),
}


def inputs(n):
    def normal(*shape, scale=1):
        return (np.random.default_rng(shape).standard_normal(shape) * scale).astype(np.float32)

    cache = [normal(1, 40, 2, n // 2), -normal(1, 40, 2, n // 2)]
    weights = {"w": normal(n, n, scale=n**-0.5), "wide": normal(n, 3 * n, scale=n**-0.5)}
    return {"x": normal(n), "cache": cache, "at": np.int32(17), **weights}


def jitted(name):
    return sw.jit(lambda given: PROGRAMS[name][1](**given), donate_argnums=0)


def launches(function, record, *arguments):
    lower(module := function.lower(*arguments).compiler_ir(), record)
    return sum(isinstance(op, kernel.LaunchOp) for op in module.walk())


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
@pytest.mark.parametrize("name", PROGRAMS)
def test_launches(reference, record, name):
    assert launches(jitted(name), record, inputs(128)) == PROGRAMS[name][0]


def test_a_large_matrix_leaves_the_norm_to_a_kernel_of_its_own(reference):
    x, w = (sw.ShapeDtypeStruct(shape, np.float32) for shape in [(768,), (768, 50257)])
    assert launches(sw.jit(lambda x, w: rms_norm(x) @ w), RECORDS[0], x, w) == 2


@pytest.mark.parametrize("n", [20, 204])
@pytest.mark.parametrize("name", PROGRAMS)
def test_results(device, name, n, assert_same):
    with sw.default_device("reference"):
        expected = sw.tree.map(np.asarray, jitted(name)(inputs(n)))
    assert_same(jitted(name)(sw.device_put(inputs(n))), expected, atol=1e-5)
