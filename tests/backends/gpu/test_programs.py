"""Whole functions, through the pipeline and onto a GPU."""

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def loss(weights, x):
    hidden = jnp.tanh(x @ weights[0])
    return -jnp.mean(sw.nn.log_softmax(hidden @ weights[1])[:, 0])


def recurrence(state, xs):
    return sw.lax.scan(lambda h, x: (h * 0.5 + x, h.sum()), state, xs)


PROGRAMS = {
    "elementwise": (lambda x, y: (jnp.exp(x) * y + 1, x < y), normal(257), normal(257)),
    "softmax": (sw.nn.softmax, normal(5, 100)),
    "matmul": (lambda a, b, c: sw.nn.relu(a @ b + c), normal(33, 7), normal(7, 20), normal(20)),
    "gradient": (sw.value_and_grad(loss), [normal(8, 12), normal(12, 4)], normal(16, 8)),
    "scatter": (lambda x, i: x.at[i].add(1.0), normal(9), np.array([1, 8, 1, 3], np.int32)),
    "scan": (recurrence, normal(6), normal(10, 6)),
    "narrow": (lambda x: (x * x, x.astype(jnp.bfloat16)), np.arange(-20, 20, dtype=np.int8)),
    "halves": (lambda x: (x @ x.T, x[1:] * 3), np.arange(35, dtype=np.float16).reshape(5, 7) / 8),
    "empty": (lambda x: (x + 1, x.sum(0)), normal(0, 3)),
}


def run(device, function, *arguments):
    with sw.default_device(device):
        return sw.tree.map(np.asarray, sw.jit(function)(*arguments))


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_agrees_with_the_reference(gpu, name, assert_same):
    assert_same(run(gpu, *PROGRAMS[name]), run("reference", *PROGRAMS[name]), atol=1e-5)


@pytest.mark.slow
def test_chromium_accepts_these_programs(browser_device):
    for program in PROGRAMS.values():
        run(browser_device, *program)
    assert browser_device.complaints() == []
