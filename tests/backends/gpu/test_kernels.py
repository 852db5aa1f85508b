"""Thread-form kernels give on a GPU what they give in the interpreter."""

import re

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

from stepwell.backends.reference import programs
from stepwell.backends.targets import get_target
from stepwell.dialects import alu, kernel, loops
from stepwell.dialects.builder import build, emit, emit_all
from stepwell.dialects.context import parse
from stepwell.dialects.replay import function
from stepwell.dialects.types import BOOL, F32, I8, I32, U16, U32, buffer, scalar, tensor, vector

FLOATS = np.array([0, -0.0, 1, -1.5, 2.5, np.inf, -np.inf, np.nan], F32)
RANDOM = np.random.default_rng(0)


def run(gpu, *launches, threads, grid=1):
    """Each launch is a kernel's body and its arrays. Returns the arrays after the launches."""
    arrays = [array for _, *given in launches for array in given]
    types = [buffer(array.size, array.dtype) for array in arrays]

    def main(*buffers):
        copies = [emit(kernel.AllocOp, type=type) for type in types]
        for source, target in zip(buffers, copies, strict=True):
            emit_all(kernel.CopyOp, [source, target])
        rest = iter(copies)
        for number, (_, *given) in enumerate(launches):
            emit_all(kernel.LaunchOp, [next(rest) for _ in given], symbol=f"k.{number}")
        return copies

    def define():
        for number, (body, *given) in enumerate(launches):

            def code(*buffers, body=body):
                body(emit(kernel.BlockIdOp) * threads + emit(kernel.ThreadIdOp), *buffers)
                return []

            region = build([buffer(x.size, x.dtype) for x in given], code, kernel.EndOp)
            shape = {"form": "thread", "grid": grid, "threads": threads}
            emit_all(kernel.KernelOp, [], [region], symbol=f"k.{number}", **shape)
        return []

    kernels = list(build([], define).ops)[:-1]
    for op in kernels:
        op.detach()
    module = ModuleOp([*kernels, function("main", build(types, main))])
    results = gpu.load(gpu.build(module))([gpu.upload(array) for array in arrays])
    actual = [
        gpu.download(r, tensor(t.shape, t.dtype)) for r, t in zip(results, types, strict=True)
    ]
    return actual, programs.run(module, arrays)


def check(gpu, *launches, rtol=0, **shape):
    for position, (actual, expected) in enumerate(zip(*run(gpu, *launches, **shape), strict=True)):
        message = f"array {position}"
        if actual.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected, message)
            continue
        np.testing.assert_allclose(actual, expected, rtol, err_msg=message)
        zeros = expected == 0
        np.testing.assert_array_equal(
            np.signbit(actual[zeros]), np.signbit(expected[zeros]), message
        )


def numbers(size, dtype):
    if dtype.kind == "f":
        return RANDOM.uniform(0.5, 4, size).astype(dtype)
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, size, dtype)


def load(source, index, lanes, mask=None, **params):
    type = scalar(source.dtype) if lanes == 1 else vector(lanes, source.dtype)
    return kernel.load(source, index * lanes, mask, type=type, **params)


def apply(row, dtype, xs):
    """A row on operands for which even a partial instruction is right, as a number."""
    like, xs = xs[0], xs[: len(row.partials)]
    if row.name in ("shl", "shr"):
        xs[1] &= 31
    if row.name in ("div", "rem") and dtype.kind != "f":
        xs = [xs[0] & 0xFFFF, xs[1] & 0xFF | 1]
    for position in range(len(xs) if dtype == BOOL else row.conditions):
        xs[position] = xs[position] < (2 if dtype.kind == "f" else 1 << 30)
    y = row(*xs, dtype=np.dtype(f"u{dtype.itemsize}")) if row.is_cast else row(*xs)
    if y.dtype == BOOL:
        return alu.select(y, alu.constant_like(1, like), 0)
    return alu.convert(y, dtype=like.dtype)


@pytest.mark.parametrize("lanes", [1, 8])
def test_every_row_that_a_printer_must_spell(gpu, lanes):
    def launch(dtype):
        partial = ["add", "sub", "mul", "div", "eq", "ne", "lt", "le", "convert"]
        partial = {"b": [], "f": partial}.get(dtype.kind, [*partial, "rem", "shl", "shr"])
        rows = [row for row in alu.ROWS.values() if dtype.kind in row.accepts]
        rows = [r for r in rows if gpu.target.native(r.name, dtype) or r.name in partial]
        stored, size = I32 if dtype == BOOL else dtype, 2 * lanes

        def body(i, source, out):
            xs = [load(source, i, lanes, offset=n * size) for n in range(3)]
            for number, row in enumerate(rows):
                kernel.store(out, i * lanes, apply(row, dtype, xs), offset=number * size)

        return body, numbers(3 * size, stored), np.zeros(len(rows) * size, stored)

    check(gpu, *map(launch, sorted(gpu.target.registers, key=str)), threads=2, rtol=1e-6)


def test_extreme_constants(gpu):
    def launch(dtype):
        if dtype.kind == "f":
            limits = np.finfo(dtype)
            values = [*FLOATS, limits.max, limits.min, limits.smallest_normal, 1e-5, 1e20, 0.1]
        else:
            values = [np.iinfo(dtype).min, np.iinfo(dtype).max, -1, 0]

        def body(i, out):
            for position, value in enumerate(values):
                kernel.store(out, i + 2 * position, alu.constant(value, vector(2, dtype)))

        return body, np.ones(2 * len(values), dtype)

    check(gpu, *map(launch, sorted(gpu.target.registers - {BOOL}, key=str)), threads=1)


def test_floats_are_not_treated_as_real_numbers(gpu):
    def body(i, source, out):
        x, big = load(source, i, 1), alu.constant(2.0**30, scalar(F32))
        for number, y in enumerate([x * 0.0, x - x, x + 0.0, (x + big) - big]):
            kernel.store(out, i, y, offset=8 * number)

    check(gpu, (body, FLOATS, np.ones(32, F32)), threads=8)


@pytest.mark.parametrize("stored", [1, 2, 8])
def test_buffers_accessed_at_several_widths_with_masks(gpu, stored):
    def body(i, source, out, sums):
        value = load(source, i, stored, i < 37, offset=8)
        kernel.store(out, i * stored, value, i < 39)
        wide, pair = load(source, i, 4), load(source, i, 2, i > 3, offset=2)
        last = load(source, i, 1, i < 7, offset=300)
        total = kernel.extract(wide, 3) + kernel.extract(pair, 1) + last
        kernel.store(sums, i * 4, kernel.pack([total, last, i, total]))
        kernel.store(sums, i, total, i < 3, offset=160)

    arrays = numbers(307, I32), numbers(40 * stored, I32), numbers(163, I32)
    check(gpu, (body, *arrays), threads=20, grid=2)


def test_narrow_integers_extend_and_truncate(gpu):
    def launch(dtype, held, lanes):
        def body(i, source, out):
            type = scalar(held) if lanes == 1 else vector(lanes, held)
            kernel.store(out, i * lanes, kernel.load(source, i * lanes, type=type) >> 3)

        stored = gpu.target.stored_as(dtype)
        return body, numbers(32, dtype).astype(stored), np.zeros(32, stored)

    check(gpu, launch(I8, I32, 1), launch(I8, I32, 4), launch(U16, U32, 8), threads=4)


def test_shared_memory_barriers_and_shuffles(gpu):
    target = gpu.target
    size = min(target.shared_bytes, 64 << 10) // 4 - 64

    def body(i, source, out):
        small = emit(kernel.SharedOp, type=buffer(35, F32))
        large = emit(kernel.SharedOp, type=buffer(size, F32))
        thread = emit(kernel.ThreadIdOp)
        kernel.store(small, 31 - thread, load(source, i, 1))
        emit_all(kernel.BarrierOp, [])
        kernel.store(large, thread * 4, load(small, thread & 7, 4), offset=size - 128)
        emit_all(kernel.BarrierOp, [])
        x = load(large, thread * 3, 1, offset=size - 128)
        for mask in range(1, min(target.subgroup_size, 4)):
            is_low = emit(kernel.ShuffleOp, x < 2.0, mask=mask)
            x = alu.select(is_low, emit(kernel.ShuffleOp, x, mask=mask), x)
        kernel.store(out, i, x)

    check(gpu, (body, numbers(64, F32), np.zeros(64, F32)), threads=32, grid=2)


def test_loops_swap_their_carried_values_and_branches_have_results(gpu):
    def body(i, source, out):
        def trip(k, a, b, v):
            odd = alu.eq(k & 1, 1)
            [c] = loops.if_(odd, lambda: [a + load(source, k, 1)], lambda: [kernel.extract(v, 0)])
            lanes = [kernel.extract(v, lane) for lane in (1, 2, 3)]
            return [b, a, kernel.pack([*lanes, c])]

        a, b, v = loops.for_(0, i + 1, [i, i * 7, load(source, i, 4)], trip)
        loops.if_(a < b, lambda: kernel.store(out, i * 4, v) or [])

    check(gpu, (body, numbers(32, I32), np.zeros(32, I32)), threads=8)


def test_every_combiner_is_atomic(gpu):
    def launch(dtype):
        combiners = [name for name, row in alu.COMBINERS.items() if dtype.kind in row.accepts]

        def body(i, source, out):
            for number, name in enumerate(combiners):
                value = load(source, i, 2)
                kernel.store(out, (i & 3) * 2, value, i < 23, combine=name, offset=64 * number)

        values = numbers(48, dtype)
        if dtype.kind == "f":
            # Each of the eight places gets one special value, and otherwise exact arithmetic.
            values = np.concatenate(
                [FLOATS, [-0.0] * 8, np.round(values[16:]) * np.tile([0, 0, 1, -1], 8)]
            )
        return (
            body,
            values.astype(dtype),
            np.ones(64 * len(combiners), dtype) * values[8:9].astype(dtype),
        )

    check(gpu, *map(launch, sorted(gpu.target.atomics, key=str)), threads=8, grid=3)


def test_a_grid_larger_than_one_dimension_allows(gpu):
    def body(i, count):
        kernel.store(count, i & 1, i, combine="add")

    check(gpu, (body, np.zeros(2, I32)), threads=1, grid=65537)


@pytest.mark.slow
def test_chromium_accepts_these_shaders(browser_device):
    for lanes in (1, 8):
        test_every_row_that_a_printer_must_spell(browser_device, lanes)
        test_buffers_accessed_at_several_widths_with_masks(browser_device, lanes)
    test_extreme_constants(browser_device)
    test_floats_are_not_treated_as_real_numbers(browser_device)
    test_shared_memory_barriers_and_shuffles(browser_device)
    test_loops_swap_their_carried_values_and_branches_have_results(browser_device)
    test_every_combiner_is_atomic(browser_device)
    test_a_grid_larger_than_one_dimension_allows(browser_device)
    assert browser_device.complaints() == []
    browser_device.shaders.append({"source": "const x = -3.4028235e38f;", "shuffles": False})
    assert len(browser_device.complaints()) == 1


def test_no_loop_counter_is_named_like_a_type():
    loop = "scf.for %{0} = %zero to %one step %one : i32 {{ scf.yield }}"
    loops = "\n".join(loop.format(f"counter{n}") for n in range(70))
    constants = "%zero = alu.constant 0 : i32\n%one = alu.constant 1 : i32"
    module = parse(f"kernel.func @k form=thread {{\n{constants}\n{loops}\nkernel.end\n}}")
    for target in ("webgpu", "cuda"):
        assert not re.search(r"for \(\w+ [iuf](8|16|32|64) ", get_target(target).print(module))
