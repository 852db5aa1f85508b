"""Each decomposition gives the reference's results, and leaves only what the pass promises."""

import random

import numpy as np
import pytest

from stepwell.dialects import alu, tensor
from stepwell.dialects.replay import entry
from stepwell.dialects.types import (
    BF16,
    BOOL,
    C64,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U32,
    U64,
    real_dtype,
    type_of,
)
from stepwell.passes.decompose import Decompose
from stepwell.passes.simplify import Simplify

from ..graphs import CPU, GPU, check, cond, module_of, names, sample, scan, transform, while_

targets = pytest.mark.parametrize("target", [CPU, GPU], ids=["cpu", "gpu"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def decomposed(target, function, *arrays, rtol=0.0):
    check([Decompose(target), Simplify()], function, *arrays, rtol=rtol)
    module = check([Decompose(target)], function, *arrays, rtol=rtol)
    for op in entry(module).body.walk():
        assert not isinstance(op, tensor.ConvOp | tensor.ScanOp | tensor.SortOp)
        assert not isinstance(op, tensor.CumulativeOp)
        if op.name not in ("func.return", "tensor.empty"):
            assert all(type_of(x).size for x in (*op.operands, *op.results))
        if isinstance(op, tensor.ConcatenateOp):
            assert len(op.parts) <= 4
        if isinstance(op, tensor.ScatterOp) and not op.unique.data and target.has_threads:
            assert op.kind.data != "set"
            assert real_dtype(type_of(op.x).dtype) in target.atomics
    return module


@pytest.mark.parametrize("seed", range(40))
def test_convolutions(seed, rng):
    choose = random.Random(seed).choice
    space = range(choose([1, 2, 2, 3]))
    groups, features = choose([1, 2]), choose([1, 3])
    x = sample(rng, (2, groups, features, *(choose([4, 5]) for _ in space)), F32)
    filters = sample(rng, (groups, 2, features, *(choose([1, 2, 3, 4]) for _ in space)), F32)
    x.flat[5] = np.inf  # It must reach the outputs that it touches, and no others.
    options = {"strides": [1, 1, 2], "dilations": [1, 1, 1, 2], "input_dilations": [1, 2, 3]}
    options |= {"low": [-1, 0, 1, 4], "high": [-1, 0, 2, 5]}
    lists = {name: [choose(values) for _ in space] for name, values in options.items()}
    decomposed(CPU, lambda x, f: tensor.conv(x, f, **lists) + 0.0, x, filters)


def test_a_transposed_convolution_does_not_multiply_by_holes(rng):
    def transposed(x, filters):
        ones = {"strides": (1, 1), "dilations": (1, 1)}
        return tensor.conv(x, filters, low=(2, 2), high=(2, 2), input_dilations=(2, 2), **ones)

    module = decomposed(CPU, transposed, *(sample(rng, (1, 1, 1, n, n), I32) for n in (8, 4)))
    (dot,) = (op for op in module.walk() if isinstance(op, tensor.DotOp))
    assert [type_of(dot.lhs).shape[axis] for axis in dot.lhs_contract.data] == [1, 2, 2]


@targets
@pytest.mark.parametrize("length", [1, 2, 8, 9, 33, 64, 65, 1025])
@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("add", F32), ("add", BF16), ("mul", I8), ("max", F16), ("min", U32), ("xor", BOOL)],
    ids=str,
)
def test_cumulative(target, length, kind, dtype, rng):
    def both_ways(x):
        return [tensor.cumulative(x, kind, 1, reverse=reverse) for reverse in (False, True)]

    decomposed(target, both_ways, sample(rng, (2, length, 3), dtype))


def test_cumulative_spreads_nan_only_forwards():
    x = np.ones(100, F32)
    x[[40, 70]] = np.inf, np.nan
    decomposed(CPU, lambda x: [tensor.cumulative(x, kind, 0) for kind in ("add", "max")], x)


def extremes(rng, shape, dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        pool = [limits.min, limits.max, limits.max // 2, limits.max // 2 + 1, 0, 1]
        pool = np.array(pool + list(rng.integers(limits.min, limits.max, 20, dtype)), dtype)
    else:
        pool = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, *rng.normal(size=20)])
    return rng.choice(pool, shape).astype(dtype)


@targets
@pytest.mark.parametrize("length", [1, 2, 31, 32, 33, 64, 65, 200, 256, 515])
def test_sort_is_stable_at_any_length(target, length, rng):
    def argsort(x):
        return tensor.sort([x, tensor.iota(x.shape, 0)], 0)

    decomposed(target, argsort, extremes(rng, (length, 2), F32))


@targets
@pytest.mark.parametrize("dtype", [BOOL, I8, U8, I32, U32, I64, U64, F16, BF16, F64], ids=str)
def test_sort_by_several_keys(target, dtype, rng):
    shape = (1, 259, 2)
    arrays = [extremes(rng, shape, dtype), sample(rng, shape, I16), sample(rng, shape, C64)]
    decomposed(target, lambda *xs: tensor.sort(xs, 1, keys=2), *arrays)


@targets
def test_code_grows_with_the_logarithm_of_the_length(target):
    def size(length):
        x = np.broadcast_to(np.float32(0), (length,))
        module = module_of(lambda x: [*tensor.sort([x], 0), tensor.cumulative(x, "add", 0)], x)
        return len(names(transform(module, Decompose(target))))

    assert size(2**24) < 2.5 * size(2**12)


@targets
@pytest.mark.parametrize("window", [(1, 2, 1), (2, 3, 3)], ids=["points", "overlapping"])
@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        *[("set", dtype) for dtype in (F32, I64, BOOL)],
        *[("add", dtype) for dtype in (F32, BF16, I8, I64, F64, C64)],
        *[("max", U8), ("min", U64), ("mul", I64), ("or", BOOL), ("xor", BOOL)],
    ],
    ids=str,
)
def test_colliding_scatters(target, window, kind, dtype, rng):
    arrays = [sample(rng, shape, dtype) for shape in ((4, 3, 5), (5, 9, *window))]
    starts = rng.integers(-1, 6, (2, 5, 9)).astype(I32)
    starts[:, 0, :2] = [[2**31 - 1, 0], [0, -(2**31)]]
    decomposed(target, lambda x, u, *s: tensor.scatter(x, u, s, (2, 0), kind), *arrays, *starts)


def test_unique_narrow_scatters_leave_the_rest_alone(rng):
    def update(x, u, i):
        return tensor.scatter(x, u, [i], [0], "add", unique=True)

    arrays = [sample(rng, shape, F16) for shape in ((5, 2), (3, 1, 2))]
    assert "alu.convert" not in names(decomposed(GPU, update, *arrays, np.array([4, 7, 0], I32)))


@pytest.mark.parametrize("dtype", [I8, U8, I16, F16, BF16], ids=str)
def test_narrow_sums(dtype, rng):
    wide = {"i": I64, "u": U32}.get(dtype.kind, F32)

    def sums(x):
        dots = [tensor.dot_general(x, x, ([1], [1]), dtype=d) for d in (dtype, wide)]
        return [tensor.reduce(x, "add", [1]), *dots]

    decomposed(CPU, sums, sample(rng, (3, 700), dtype))


@pytest.mark.parametrize("rows", [2, 3000])
def test_many_parts(rows, rng):
    parts = [sample(rng, (rows, i % 5), F32) for i in range(14)]
    decomposed(GPU, lambda *xs: tensor.concatenate(xs, 1), *parts)


@pytest.mark.parametrize("length", [0, 1, 5])
@pytest.mark.parametrize("reverse", [False, True])
def test_scan(length, reverse, rng):
    def program(w, c, xs):
        def step(w, c, x):
            return [c * w + x, tensor.cumulative(c, "add", 0), tensor.reduce(x, "max", [0])]

        return scan(step, [w], [c], [xs], length, reverse)

    decomposed(CPU, program, *(sample(rng, shape, I32) for shape in ((3,), (3,), (length, 3))))


@targets
def test_zero_sizes_disappear(target, rng):
    def program(none, x, i, n):
        def step(none, n):
            return [-none, n + 1 + tensor.reduce(none, "add", [0, 1])]

        return [
            *(tensor.reduce(none, kind, [1]) for kind in ("add", "mul", "max")),
            tensor.dot_general(none, none, ([1], [1])),
            tensor.pad(none, 4, (0, 1), (1, 1)),
            tensor.concatenate([none, x, none], 1),
            tensor.scatter(x, tensor.gather(x, [i], [0], (1, 2)), [i], [0]),
            *tensor.sort([none], 1),
            *while_(lambda none, n: n < 3, step, [], [none, n]),
            *scan(lambda a, b, row: [*step(a, b), row], [], [none, n], [none], 3),
            *cond(n, [step, lambda *xs: xs], none, n),
        ]

    decomposed(target, program, *(sample(rng, s, I32) for s in ((3, 0), (3, 2), (0,), ())))


def test_nothing_changes_without_need(rng):
    def program(x):
        return tensor.reduce(alu.exp(tensor.dot_general(x, x, ([0], [0]))), "add", [1])

    x = sample(rng, (3, 4), F32)
    assert names(decomposed(GPU, program, x)) == names(module_of(program, x))
