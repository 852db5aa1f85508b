"""Fusion, bufferisation and memory planning: what they save, and that results stay right."""

from collections import defaultdict

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.backends.targets import TARGETS
from stepwell.dialects import kernel
from stepwell.dialects.types import type_of
from stepwell.passes import driver
from stepwell.passes.memory import PlanMemory
from stepwell.passes.pipelines import lowering

SQUARE = sw.ShapeDtypeStruct((512, 512), np.float32)
SQUARE_BYTES = 512 * 512 * 4


def normal(*shape):
    return np.random.default_rng(len(shape) + sum(shape)).standard_normal(shape).astype(np.float32)


def dense(a, b, bias):
    return sw.nn.relu(a @ b + bias)


class HostProgram:
    """A function, lowered until its memory is planned."""

    def __init__(self, target, function, *arguments, donate=()):
        self.module = sw.jit(function, donate_argnums=donate).lower(*arguments).compiler_ir()
        passes = lowering(target.capabilities())
        driver.run(self.module, passes[: [*map(type, passes)].index(PlanMemory) + 1])

    def ops(self, kind):
        return [op for op in self.module.walk() if isinstance(op, kind)]

    @property
    def peak_bytes(self):
        """The memory that a call takes beyond its arguments."""
        ends = defaultdict(int)
        for alloc in self.ops(kernel.AllocOp):
            memory = alloc.arena.data if alloc.arena.data >= 0 else alloc
            ends[memory] = max(ends[memory], alloc.offset.data + type_of(alloc.result).nbytes)
        return sum(ends.values())


@pytest.fixture(params=TARGETS)
def target(request, reference):
    return TARGETS[request.param]


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        *[(size, size, size) for size in (1, 7, 257)],
        (1, 1000, 7),
        (1000, 1, 257),
        (7, 257, 1000),
        pytest.param(1000, 1000, 1000, marks=pytest.mark.slow),
    ],
)
def test_a_dense_layer_at_awkward_sizes(device, m, k, n):
    # Sums of small integers are exact in any order.
    a, b, bias = (np.round(3 * x) for x in (normal(m, k), normal(k, n), normal(n)))
    np.testing.assert_array_equal(sw.jit(dense)(a, b, bias), np.maximum(a @ b + bias, 0))


@pytest.mark.parametrize("size", [1, 7, 257, 1000])
def test_a_dense_layer_is_one_launch_and_allocates_only_its_result(target, size):
    program = HostProgram(target, dense, normal(size, size), normal(size, size), normal(size))
    assert len(program.ops(kernel.LaunchOp)) == 1
    assert program.peak_bytes == 4 * size * size


@pytest.mark.parametrize(
    "function",
    [sw.nn.softmax, sw.nn.log_softmax, sw.nn.standardize, sw.nn.gelu],
    ids=lambda function: function.__name__,
)
def test_the_library_s_row_wise_functions_are_one_launch(target, function):
    assert len(HostProgram(target, function, SQUARE).ops(kernel.LaunchOp)) == 1


def test_a_chain_of_products_needs_two_temporaries_however_long(target):
    def chain(x, weights):
        for _ in range(12):
            x = jnp.tanh(x @ weights)
        return x

    program = HostProgram(target, chain, SQUARE, SQUARE)
    assert len(program.ops(kernel.LaunchOp)) == 12
    assert len(program.ops(kernel.KernelOp)) == 1
    assert program.peak_bytes <= 3 * SQUARE_BYTES


IN_PLACE = {
    "map": lambda x: x * 2 + 1,
    "set": lambda x: x.at[jnp.array([3, 1])].set(7.0),
    "add": lambda x: x.at[jnp.array([3, 1, 3])].add(1.0),
    "loop": lambda x: sw.lax.fori_loop(0, 5, lambda i, x: x.at[i].add(1.0), x),
}
HAZARDS = {
    "reverse": lambda x: x[::-1],
    "transpose": lambda x: x.T + x,
    "product": lambda x: x @ x,
    "old_and_new": lambda x: (x.at[0].set(1.0), x * 2),
    "row_from_row": lambda x: x.at[1:].set(x[:-1]),
    "twice": lambda x: (x + 1,) * 2,
}


@pytest.mark.parametrize("name", IN_PLACE)
def test_an_update_of_a_donated_array_takes_no_second_one(target, name):
    assert HostProgram(target, IN_PLACE[name], SQUARE).peak_bytes >= SQUARE_BYTES
    assert HostProgram(target, IN_PLACE[name], SQUARE, donate=0).peak_bytes < SQUARE_BYTES // 10


def on_reference(function, *arguments):
    with sw.default_device("reference"):
        return sw.tree.map(np.asarray, sw.jit(function)(*arguments))


@pytest.mark.parametrize("name", IN_PLACE | HAZARDS)
def test_donation_changes_no_result_and_nothing_else_changes_an_argument(device, name, assert_same):
    function, original = (IN_PLACE | HAZARDS)[name], np.round(3 * normal(67, 67))
    expected, x = on_reference(function, original), sw.device_put(original)
    assert_same(sw.jit(function)(x), expected)
    np.testing.assert_array_equal(x, original)
    assert_same(sw.jit(function, donate_argnums=0)(x), expected)
    assert x.is_deleted()


STEPS = {
    "in_place": lambda i, a, b: (a + i, b * 2),
    "swap": lambda i, a, b: (b, a),
    "fibonacci": lambda i, a, b: (b, a + b),
    "shift": lambda i, a, b: (jnp.roll(a, 1) + i, b - a),
}


@pytest.mark.parametrize("count", [0, 1, 4, 5])
@pytest.mark.parametrize("name", STEPS)
def test_a_loop_s_carries_do_not_overwrite_each_other(device, name, count, assert_same):
    def loop(*state):
        return sw.lax.fori_loop(0, count, lambda i, state: STEPS[name](i, *state), state)

    state = np.arange(2 * 5003, dtype=np.int32).reshape(2, -1)
    assert_same(sw.jit(loop)(*state), on_reference(loop, *state))


@pytest.mark.parametrize("name", STEPS)
def test_nor_do_they_when_the_count_is_an_argument(device, name, assert_same):
    def loop(count, *state):
        return sw.lax.fori_loop(0, count, lambda i, state: STEPS[name](i, *state), state)

    state, compiled = np.arange(2 * 5003, dtype=np.int32).reshape(2, -1), sw.jit(loop)
    for count in (0, 3):
        assert_same(compiled(count, *state), on_reference(loop, count, *state))


def test_a_loop_s_memory_does_not_grow_with_its_count(target):
    def peak_bytes(count):
        def power(x):
            return sw.lax.fori_loop(0, count, lambda _, y: y @ x, x)

        return HostProgram(target, power, SQUARE).peak_bytes

    assert peak_bytes(1000) == peak_bytes(10) <= 2 * SQUARE_BYTES
