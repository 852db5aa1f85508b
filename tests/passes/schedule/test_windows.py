"""What the bulk copy engine fetches: on the GPU with `--devices=cuda`, and else interpreted."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import lax
from stepwell.backends.cuda.capabilities import CUDA
from stepwell.backends.devices import get_device
from stepwell.backends.reference.interpreted import InterpretedDevice


def product(a, b):
    return jnp.matmul(a, b, preferred_element_type=np.float32)


def over_layers(a, stack):
    return lax.scan(lambda total, b: (total + product(a, b), None), jnp.zeros((72, 80)), stack)[0]


def in_padded_parts(a, b):
    a, b = (jnp.pad(x, ((0, 0), (0, 56))).reshape(-1, 3, 128).swapaxes(0, 1) for x in (a, b))
    return product(a, b.mT)


# A function, its operands' shapes, and how many of its factors are windows.
CASES = {
    "edges": (product, [(70, 200), (200, 136)], 2),
    "transposed": (lambda a, b: product(a.T, b.T), [(200, 72), (70, 200)], 2),
    "sliced": (lambda a, b: product(a[3:, 8:138], b[1:131, 16:]), [(70, 200), (140, 96)], 2),
    "every-other-row": (lambda a, b: product(a[::2], b), [(140, 136), (136, 72)], 2),
    "batched": (lambda a, b: product(a.swapaxes(0, 1), b), [(70, 3, 136), (3, 136, 72)], 2),
    "padded": (lambda a, b: product(jnp.pad(a, ((0, 9), (0, 24))), b), [(70, 136), (160, 72)], 2),
    "padded-parts": (in_padded_parts, [(70, 328), (72, 328)], 2),
    "loop": (over_layers, [(72, 136), (3, 136, 80)], 2),
    "misaligned": (lambda a, b: product(a[:, 1:137], b), [(70, 144), (136, 72)], 1),
    "reversed": (lambda a, b: product(a[::-1], b), [(70, 136), (136, 72)], 1),
    "padded-in-front": (
        lambda a, b: product(jnp.pad(a, ((2, 0), (0, 0))), b),
        [(70, 136), (136, 72)],
        1,
    ),
}


@pytest.fixture
def hopper(request, monkeypatch):
    """A device that takes the first schedule with bulk copies, and notes how many it has."""
    is_real = "cuda" in request.config.getoption("devices").split(",")
    device = get_device("cuda") if is_real else InterpretedDevice(CUDA)
    target, counts = device.target, []

    def propose(domain, _):
        schedules = list(target.propose_schedules(domain, target))
        chosen = max(schedules, key=lambda schedule: any(x.bulk for x in schedule.stages))
        counts.append(sum(stage.bulk for stage in chosen.stages))
        yield chosen

    monkeypatch.setattr(device, "target", dataclasses.replace(target, propose_schedules=propose))
    return device, counts


@pytest.mark.parametrize("case", CASES)
def test_products_of_small_integers_are_exact(case, hopper):
    (f, shapes, windows), (device, counts) = CASES[case], hopper
    random, jitted, kept = np.random.default_rng(0), sw.jit(lambda *xs: f(*xs)), []
    for _ in range(3):  # Each call has its operands at new addresses.
        arguments = [random.integers(-4, 5, x).astype(ml_dtypes.bfloat16) for x in shapes]
        kept.append(sw.device_put(arguments, device))
        with sw.default_device("reference"):
            np.testing.assert_array_equal(jitted(*kept[-1]), f(*map(jnp.asarray, arguments)))
    assert max(counts) == windows
