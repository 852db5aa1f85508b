"""With `shader-f16` and without, f16 gives the reference's results. Mesa's lavapipe offers it."""

from functools import cache

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.backends.webgpu.capabilities import WEB_LIMITS
from stepwell.backends.webgpu.runtime import WebGpuDevice
from stepwell.dialects.types import F16, F32, U16, U32

EVERY = np.arange(2**16, dtype=U16).view(F16)
PAGED = WEB_LIMITS | {"max-storage-buffer-binding-size": 2**17}


@cache
def opened(*features):
    return WebGpuDevice(PAGED, features)


@pytest.fixture(params=[("shader-f16",), ()], ids=["native", "emulated"])
def gpu(request):
    device = opened(*request.param)
    if request.param and "shader-f16" not in device.gpu.adapter.features:
        pytest.skip("the adapter has no shader-f16")
    assert device.target.stored_as(F16) == (F16 if request.param else U32)
    return device


def check(gpu, function, *arrays):
    """All bits must agree, but those of a NaN."""
    results = []
    for device in (gpu, "reference"):
        with sw.default_device(device):
            results.append([*map(np.asarray, sw.jit(function)(*arrays))])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
        np.testing.assert_array_equal(*(np.signbit(x[x == 0]) for x in (actual, expected)))


def test_every_number_is_loaded_and_stored(gpu):
    check(gpu, lambda x: [x.astype(F32), x[::-1], -x, x.reshape(256, 256).T, x[3:]], EVERY)


def test_ties_go_to_even_and_overflow_to_infinity(gpu):
    exact = EVERY[:0x7C00].astype(F32)
    ties = exact + np.diff(exact, append=F32.type(2**16)) / 2
    x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), [1e30, np.nan]])
    check(gpu, lambda x: [x.astype(F16), (-x).astype(F16)], x.astype(F32))


def test_each_op_is_rounded(gpu):
    y = np.random.default_rng(0).permutation(EVERY)
    check(gpu, lambda x, y: [x + y, x - y, x * y, jnp.maximum(x, y)], EVERY, y)


def test_arithmetic_is_neither_fused_nor_rearranged(gpu):
    def function(x, y):
        scaled, masked = x * 1000 * 0.001, jnp.where(y < y, x, 0) * x
        return [x * y + x, (x + y) - y, x - x, x * 0, x + 0, scaled, masked, x * np.inf]

    check(gpu, function, EVERY, np.random.default_rng(1).permutation(EVERY))


@pytest.mark.parametrize("size", [1, 7, 2**16 + 1])
def test_an_odd_size_is_moved_whole(gpu, size):
    def function(x):
        doubled = sw.lax.fori_loop(0, 3, lambda _, y: y[::-1] * 2, x)
        return [x, doubled, x.at[size // 2].set(np.inf), x[:3] + np.arange(3, dtype=F16)[:size]]

    check(gpu, function, (np.arange(size) % 1000).astype(F16))


def test_a_product_is_summed_in_f32(gpu):
    """In f16, these sums would stop growing at 2048."""
    a = np.ones((20, 3000), F16)
    check(gpu, lambda a: [a @ a.T, a.sum(1)], a)
