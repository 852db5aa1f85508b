"""No thread on WebGPU loops for longer than a driver lets it."""

from dataclasses import replace

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.backends import plan
from stepwell.backends.webgpu.capabilities import WEB_LIMITS, WEBGPU, in_software
from stepwell.backends.webgpu.runtime import WebGpuDevice
from stepwell.dialects.context import parse
from stepwell.dialects.kernel.schedule import Factors, Schedule, ScheduleParam
from stepwell.passes import driver, preconditions
from stepwell.passes.pipelines import lowering
from stepwell.passes.schedule.trips import trips
from stepwell.passes.tiling import Tile

LARGE = replace(WEBGPU, max_binding_bytes=2**31, max_buffers=32)
attention = sw.nn.dot_product_attention
attention_gradient = sw.grad(lambda *xs: (attention(*xs) ** 2).sum(), (0, 1, 2))


def centred_often(x):
    for _ in range(8):
        x -= jnp.tanh(x).mean(-1, keepdims=True)
    return x


def heads(queries, keys, features):
    return [(1, queries, 1, features), *[(1, keys, 1, features)] * 2]


def lowered(f, shapes, target, last="tile"):
    module = parse(sw.jit(f).lower(*(sw.ShapeDtypeStruct(x, "f4") for x in shapes)).as_text())
    passes = lowering(target)
    driver.run(module, passes[: [step.name for step in passes].index(last) + 1])
    return module


def most_trips(*arguments):
    return max(map(trips, plan.kernels(lowered(*arguments))))


def test_a_loop_counts_its_steps_and_its_end():
    assert most_trips(lambda x: x.max(1), [(9, 1001)], in_software(WEBGPU)) == 1001 + 1


def test_a_schedule_that_just_fits_is_kept():
    assert most_trips(lambda x: x.max(1), [(9, 65_001)], in_software(WEBGPU)) == 65_001 + 1


LONG = {
    "sum": (lambda x: x.sum(1), [(8, 2**28 - 1)]),
    "two-axes": (lambda x: x.sum((0, 2)), [(2**24 - 1, 9, 3)]),
    "softmax": (sw.nn.softmax, [(8, 2**28 - 1)]),
    "argmax": (lambda x: x.argmax(1), [(8, 2**28 - 1)]),
    "many-passes": (centred_often, [(8, 2**25 - 1)]),
    "matrix-by-vector": (jnp.dot, [(8, 2**28 - 1), (2**28 - 1,)]),
    "flat-product": (jnp.dot, [(8, 2**25 - 1), (2**25 - 1, 64)]),
    "decoding": (attention, heads(1, 2**24 - 1, 128)),
    "attention": (attention, heads(64, 2**23, 64)),
    "attention-gradient": (attention_gradient, heads(16, 2**23, 64)),
}


@pytest.mark.parametrize("target", [LARGE, in_software(LARGE)], ids=["hardware", "software"])
@pytest.mark.parametrize("case", LONG)
def test_the_longest_axes_fit(case, target):
    assert most_trips(*LONG[case], target) <= target.max_trips


@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        (sw.nn.softmax, [(300, 2001)]),
        (attention, heads(1, 9001, 64)),
        (attention_gradient, heads(16, 9001, 64)),
    ],
)
def test_splitting_and_unrolling_keep_the_result(f, shapes):
    device = WebGpuDevice(WEB_LIMITS)
    device.target = replace(device.target, max_trips=40)
    assert most_trips(f, shapes, device.target) <= 40
    arguments = [np.random.default_rng(i).standard_normal(x, "f4") for i, x in enumerate(shapes)]
    results = []
    for each in (device, "reference"):
        with sw.default_device(each):
            results.append([*map(np.asarray, sw.tree.leaves(sw.jit(f)(*arguments)))])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, 0, 1e-4 * np.abs(expected).max())


@pytest.mark.slow
def test_the_last_of_millions_of_keys_is_attended_to():
    query, keys = np.ones((1, 1, 1, 9), "f4"), np.zeros((1, 8_500_000, 1, 9), "f4")
    keys[0, -1] = 20
    with sw.default_device(WebGpuDevice(WEB_LIMITS)):
        result = sw.jit(lambda q, k: attention(q, k, k))(query, keys)
    np.testing.assert_allclose(result, np.full(query.shape, 20), 1e-5)


def test_what_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"would loop [\d,]+ times, but the limit on webgpu is 9"):
        lowered(attention, heads(1, 2**18, 64), replace(WEBGPU, max_trips=9))


@pytest.mark.parametrize(("serial", "fits"), [(50, True), (70, False)])
def test_a_pinned_schedule_must_fit_too(serial, fits):
    module = lowered(lambda x: x.max(1), [(1001, 1001)], WEBGPU, "expand-maths")
    [op] = plan.kernels(module)
    op.schedule = ScheduleParam(Schedule((Factors(serial=serial), Factors())))
    if fits:
        driver.run(module, [Tile(WEBGPU)], admit=preconditions.check)
        assert trips(op) == serial * (1001 + 2) + 1
    else:
        with pytest.raises(MemoryError, match="the limit on webgpu is 65,535"):
            driver.run(module, [Tile(WEBGPU)], admit=preconditions.check)
