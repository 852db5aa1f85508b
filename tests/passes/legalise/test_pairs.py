"""Programs on pairs give the bytes, or for complex functions the values, of the originals."""

from dataclasses import replace

import numpy as np
import pytest

from stepwell.backends.device import CALLBACKS, Callback
from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import emit_all
from stepwell.dialects.replay import entry
from stepwell.dialects.types import (
    C64,
    C128,
    DTYPES,
    F32,
    F64,
    I32,
    I64,
    U32,
    U64,
    real_dtype,
    type_of,
)
from stepwell.passes.decompose import Decompose
from stepwell.passes.legalise import LegaliseTypes
from stepwell.passes.simplify import Simplify

from ..graphs import CPU, GPU, assert_same, cond, module_of, run, sample, scan, transform, while_

DOUBLES = replace(GPU, registers=GPU.registers | {F64})
PAIRED = (I64, U64, C64, C128)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def packed(x):
    if x.dtype not in PAIRED:
        return x
    half = real_dtype(x.dtype) if x.dtype.kind == "c" else U32
    return x.flatten().view(half).reshape(*x.shape, 2)


def before_and_after(function, *arrays):
    module = module_of(function, *arrays)
    expected = run(module, *arrays)
    transform(module, Decompose(DOUBLES), LegaliseTypes(DOUBLES), Simplify())
    assert not any(type_of(x).dtype in PAIRED for op in module.walk() for x in op.results)
    for actual, wanted in zip(run(module, *map(packed, arrays)), expected, strict=True):
        assert (actual.shape, actual.dtype) == (packed(wanted).shape, packed(wanted).dtype)
        yield actual.flatten().view(wanted.dtype).reshape(wanted.shape), wanted


def check(function, *arrays, rtol=0.0):
    for actual, expected in before_and_after(function, *arrays):
        assert_same(actual, expected, rtol)


def integers(rng, dtype):
    """Numbers of every length, and those next to where a word, a digit or a float's bits end."""
    edges = [
        (1 << k) + d for k in (0, 5, 6, 15, 16, 24, 31, 32, 33, 47, 48, 63) for d in (-1, 0, 1)
    ]
    edges += [(1 << 60) + (1 << 36) + d for d in (-1, 0, 1)] + [0x8000FFFF, 0x7FFF800000000000]
    spread = rng.integers(0, 2**64, 128, U64) >> np.arange(128, dtype=U64) % 64
    numbers = np.concatenate([np.array(edges, U64), spread])
    return np.concatenate([numbers, -numbers]).view(dtype)


def rows_on(category):
    rows = [row for row in alu.ROWS.values() if category in row.accepts]
    return [row for row in rows if not row.is_cast and not row.conditions]


@pytest.mark.parametrize("dtype", [I64, U64], ids=str)
@pytest.mark.parametrize("row", rows_on("i"), ids=lambda row: row.name)
def test_integer_rows(row, dtype, rng):
    check(row, *np.meshgrid(*[integers(rng, dtype)] * len(row.partials)))


@pytest.mark.parametrize("wide", PAIRED, ids=str)
@pytest.mark.parametrize("other", DTYPES, ids=str)
def test_conversions(wide, other, rng):
    def numbers(dtype):
        floats = [-0.0, 0.9, -0.9, -1.5, 2.0**64, -(2.0**64), 1e30, np.inf, -np.inf, np.nan]
        parts = [integers(rng, I64), integers(rng, U64), np.array(floats), np.array([2j, 1 - 1j])]
        return np.concatenate([alu.convert.evaluate(part, dtype=dtype) for part in parts])

    check(lambda x: alu.convert(x, dtype=other), numbers(wide))
    check(lambda x: alu.convert(x, dtype=wide), numbers(other))


@pytest.mark.parametrize("dtype", [I64, U64], ids=str)
@pytest.mark.parametrize("kind", alu.COMBINERS)
def test_integer_combiners(kind, dtype, rng):
    x = rng.choice(integers(rng, dtype), (7, 3, 45)) | dtype.type(kind == "mul")
    starts = rng.integers(-1, 8, 7).astype(I32)

    def program(x, starts):
        updates = tensor.reshape(x, (7, 1, 3, 45))
        return [
            *(tensor.reduce(x, kind, axes) for axes in ([0], [0, 2], [0, 1, 2])),
            tensor.cumulative(x, kind, 2),
            tensor.scatter(x, updates, [starts], [0], kind),
            tensor.scatter(x, updates, [6 - tensor.iota([7], 0)], [0], kind, unique=True),
        ]

    check(program, x, starts)


def test_a_long_sum_keeps_its_carries():
    check(lambda x: tensor.reduce(x, "add", [0]), np.full(2**17, 2**32 - 1, U64))


@pytest.mark.parametrize("dtype", PAIRED, ids=str)
def test_structure(dtype, rng):
    x = (
        sample(rng, (3, 4), dtype)
        if dtype.kind == "c"
        else rng.choice(integers(rng, dtype), (3, 4))
    )
    table = x[::-1].copy()

    def program(x, none, i):
        y = alu.select(tensor.iota(x.shape, 1) < 2, x, tensor.dense(table)) + table[0, 1]
        row = tensor.reduce(y, "add", [0])
        index = tensor.reduce(i, "max", [0])
        return [
            none,
            tensor.pad(tensor.transpose(y, (1, 0)), table[0, 0], (1, -1), (0, 2), (1, 0)),
            tensor.concatenate([x, y] * 3, 1),
            tensor.scatter(x, tensor.gather(y, [i], [1], (2, 2)), [i], [1]),
            tensor.scatter(x, tensor.gather(y, [i], [1], (2, 2)), [i], [1], "mul"),
            tensor.reduce(y, "mul", [0]),
            tensor.dot_general(x, y, ([1], [1])),
            tensor.dot_general(x, y, ([0], [0]), ([1], [1])),
            tensor.sort([tensor.reverse(tensor.iota(x.shape, 1), [1]), y], 1)[1],
            *scan(lambda w, n, c, r: [n + 1, c * w + r, c], [row], [index, row], [x], 3),
            *while_(lambda w, c, n: n < 4, lambda w, c, n: [c + w, n + 1], [x], [y, index]),
            *cond(index, [lambda a, b: [a - b], lambda a, b: [a * b]], x, y),
        ]

    for actual, expected in before_and_after(program, x, x[:0], np.array([1, 0, 1, 2], I32)):
        np.testing.assert_array_equal(actual, expected)


def test_iota_sort_and_bitcast(rng):
    def program(x):
        return [*tensor.sort([x, tensor.iota(x.shape, 0, I64)], 0), alu.bitcast(x, dtype=U64)]

    check(program, integers(rng, I64))


@pytest.mark.parametrize(("dtype", "rtol"), [(C64, 1e-5), (C128, 1e-13)], ids=str)
@pytest.mark.parametrize("row", rows_on("c"), ids=lambda row: row.name)
def test_complex_rows(row, dtype, rtol, rng):
    points = rng.normal(size=60) + 1j * rng.normal(size=60)
    points = np.concatenate([points, [1, -2, 1j, -3j, complex(-2, -0.0), 0.5 + 0.5j]]).astype(dtype)
    check(row, *np.meshgrid(*[points] * len(row.partials)), rtol=rtol)


@pytest.mark.parametrize(
    ("row", "points"),
    [
        (alu.abs_, [3e30 + 4e30j, 3e-30 - 4e-30j, 0, complex(np.inf, np.nan), complex(1, np.nan)]),
        (alu.sqrt, [0, 3e38 + 3e38j, -1e-30 + 1e-30j, -np.inf, np.inf, complex(1, np.inf)]),
        (alu.log, [0, 3e38 + 3e38j, 1e-30j, 1 + 1e-10j, np.inf]),
        (alu.log1p, [1e-10 + 1e-10j, 1e30j, -1 + 1e-5j]),
        (alu.exp, [89 + 0.8j, 200, np.inf, -np.inf, -200 + 1j]),
        (alu.expm1, [1e-10 + 1e-10j, 200, -200 + 1j]),
        (alu.sin, [1e-10j, 200j, 0.8 + 89.5j]),
        (alu.cos, [1e-10j, 200j, 0.8 - 89.5j]),
        (alu.tanh, [200 + 1j, -200 + 1j, 1e-10 + 1e-10j, 1.5707963j, np.inf]),
        (alu.logistic, [200 + 1j, -200 + 1j, -50 + 1j]),
        (lambda z: z / (z * 2), [3e30 + 4e30j, 3e-30 - 4e-30j]),
        (lambda z: z / 0, [1 + 1j, -1 + 2j]),
        (lambda z: alu.pow_(z * 0, z), [0, 2, 1 + 1j]),
    ],
)
def test_complex_extremes(row, points):
    check(row, np.array(points, C64), rtol=1e-5)


def test_callbacks_see_the_same_bytes(monkeypatch):
    def successor(x):
        return [packed(x.flatten().view(I64) + 1)]

    def program(x):
        return emit_all(tensor.CallbackOp, [x * x], callee="successor", types=(x.type,))

    monkeypatch.setitem(CALLBACKS, "successor", Callback(successor, (), ()))
    x = np.array([2**31 + 1, -7], I64)
    (result,) = run(transform(module_of(program, x), LegaliseTypes(GPU)), packed(x))
    assert_same(result, packed(x * x + 1))


@pytest.mark.parametrize("dtype", [F64, C128], ids=str)
def test_doubles_are_refused(dtype):
    module = module_of(lambda x: alu.convert(x, dtype=dtype), np.zeros(3, F32))
    with pytest.raises(TypeError, match=f"the gpu device has no {dtype}\n.*float32"):
        transform(module, LegaliseTypes(GPU))


def test_legal_functions_are_not_rebuilt():
    module = module_of(lambda x: x * x, np.zeros(3, I64))
    body = entry(module).body
    assert entry(transform(module, LegaliseTypes(CPU))).body is body
