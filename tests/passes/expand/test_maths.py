"""Expansions, run with NumPy's meanings, as unhelpfully as each target may, and on the devices."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest

import stepwell as sw
from stepwell.backends.reference import tensors
from stepwell.backends.targets import TARGETS
from stepwell.dialects import alu
from stepwell.dialects.builder import build
from stepwell.dialects.replay import live_ops
from stepwell.dialects.types import BOOL, F32, F64, I32, I64, U32, U64, category, tensor, type_of
from stepwell.passes.expand import legal

ulp = runpy.run_path(Path(__file__).parents[3] / "benchmarks" / "ulp.py")

# Without relaxed SIMD, and on some GPU drivers, `fma` rounds twice.
MACHINES = [("wasm", True), ("wasm", False), ("webgpu", False), ("cuda", True)]
BOUNDS = {
    **dict.fromkeys(["exp", "exp2", "log", "log1p", "rsqrt", "sqrt", "div"], 2),
    **dict.fromkeys(["expm1", "pow", "sin", "cos", "atan2", "logistic"], 3),
    **{"tan": 4, "tanh": 7, "erf": 7, "erfc": 5, "rem": 0},
}
PARTIAL = (
    {"add", "sub", "mul", "div", "eq", "ne", "lt", "le", "convert"},
    {"div", "rem", "shl", "shr"},
)


def expanded(target, row, operands, **params):
    """The legal form of a row, as a region. Operands that are not arrays are constants."""
    arrays = [x for x in operands if isinstance(x, np.ndarray)]

    def body(*values):
        remaining = iter(values)
        xs = [
            next(remaining) if isinstance(x, np.ndarray) else alu.constant_like(x, values[0])
            for x in operands
        ]
        return [legal(target, row, *xs, **params)]

    return build([tensor(x.shape, x.dtype) for x in arrays], body), arrays


def step(target, fused, op, xs):
    """One op's result. What a partial instruction leaves open is an error here, or is random."""
    [result] = tensors.evaluate(op, xs)
    if not isinstance(op, alu.AluOp):
        return result
    name, dtype = op.ROW.name, xs[-1].dtype
    assert result.dtype in target.registers
    if name == "fma":
        a, b, c = (x.astype(np.longdouble if fused else dtype) for x in xs)
        return (a * b + c).astype(dtype)
    assert name != "convert" or BOOL not in (dtype, result.dtype)
    if target.native(name, dtype):
        return result
    assert dtype != BOOL and name in PARTIAL[dtype.kind != "f"], f"no {name} on {dtype}"
    unspecified = False
    if name in ("shl", "shr"):
        assert np.all((xs[1] >= 0) & (xs[1] < 8 * dtype.itemsize))
    elif dtype.kind != "f":
        assert np.all(xs[1] != 0) and not np.any((xs[0] == np.iinfo(dtype).min) & (xs[1] == -1))
        assert name == "div" or dtype.kind == "u"
    elif result.dtype == BOOL:
        unspecified = np.isnan(xs[0]) | np.isnan(xs[1])
    elif result.dtype.kind != "f":
        unspecified = np.trunc(xs[0]).astype(np.longdouble) != result
    noise = np.random.default_rng(0).integers(0, 2, result.shape).astype(result.dtype)
    return np.where(unspecified, noise, result)


def run(machine, row, *operands, **params):
    target = TARGETS[machine[0]].capabilities()
    region, arrays = expanded(target, row, operands, **params)
    values = dict(zip(region.block.args, arrays, strict=True))
    with np.errstate(all="ignore"):
        for op in live_ops(region.block):
            values[op.results[0]] = step(target, machine[1], op, [values[x] for x in op.operands])
    return values[region.block.last_op.operands[0]]


def on_machines(*dtypes):
    cases = [(m, d) for m in MACHINES for d in dtypes if m[0] != "webgpu" or d.itemsize < 8]
    ids = [f"{name}-{'fused' if fused else 'unfused'}-{d}" for (name, fused), d in cases]
    return pytest.mark.parametrize(("machine", "dtype"), cases, ids=ids)


def edges(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.5, 1, 2, 3, 2.5, 100, 1e4, 2**24 - 1, 2**31, 2**32, 2**63, 2**64, 1e30, 1e-30]
        sizes = np.array([*sizes, 2**31 - 128, info.tiny, info.max, np.inf, np.nan], dtype)
        return np.concatenate([sizes, -sizes])
    info = np.iinfo(dtype)
    small = np.array([0, 1, 2, 7, 31, 32, 33, 63, 64, 1000, -1, -2, -7, -32]).astype(dtype)
    return np.concatenate([small, np.array([info.min, info.min + 1, info.max], dtype)])


def edge_operands(row, dtype):
    return [x.ravel() for x in np.meshgrid(*[edges(dtype)] * len(row.partials))]


def meaning(row, *operands, dtype=None):
    xs = np.broadcast_arrays(*operands)
    return row.evaluate(*xs, dtype=dtype or row.returns(xs[-1].dtype))


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    if actual.dtype.kind == "f":
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@on_machines(F32, F64)
@pytest.mark.parametrize("name", BOUNDS)
def test_accuracy(machine, dtype, name):
    operands = ulp["arguments"](name, dtype, 8000)
    assert (
        ulp["errors"](name, operands, run(machine, alu.ROWS[name], *operands)).max() <= BOUNDS[name]
    )


@on_machines(F32, F64)
@pytest.mark.parametrize("name", BOUNDS)
def test_zeros_infinities_and_nan(machine, dtype, name):
    row = alu.ROWS[name]
    operands = edge_operands(row, dtype)
    actual, expected = run(machine, row, *operands), meaning(row, *operands)
    special = ~np.isfinite(expected) | (expected == 0)
    assert ulp["errors"](name, operands, actual)[~special].max() <= BOUNDS[name]
    assert_same(actual[special], expected[special])


@pytest.mark.parametrize("name", BOUNDS)
def test_on_devices(device, name):
    row = alu.ROWS[name]
    edge = edge_operands(row, F32)
    operands = list(map(np.append, edge, ulp["arguments"](name, F32, 8000)))
    actual, expected = np.asarray(sw.jit(getattr(sw.lax, name))(*operands)), meaning(row, *edge)
    special = np.flatnonzero(~np.isfinite(expected) | (expected == 0))
    assert_same(actual[special], expected[special])
    # A GPU's division and square root may be 2.5 ULP off, where the correctly rounded are 0.5.
    allowance = 0 if device.platform == "wasm" or name == "rem" else 2
    assert ulp["errors"](name, operands, actual).max() <= BOUNDS[name] + allowance


@on_machines(F32, F64)
def test_functions_saturate_exactly(machine, dtype):
    x = np.geomspace(20, 1e38, 500).astype(dtype)
    for row in (alu.tanh, alu.erf):
        assert_same(run(machine, row, np.stack([x, -x])), np.sign(np.stack([x, -x])))
        assert abs(run(machine, row, np.linspace(2, 20, 5000, dtype=dtype))).max() == 1


@on_machines(F32, F64)
def test_values_at_zero_are_exact(machine, dtype):
    x = np.array([0.0, -0.0], dtype)
    for row in (alu.exp, alu.cos, alu.erfc, alu.logistic):
        assert_same(run(machine, row, x), meaning(row, x))


@on_machines(F32, F64)
def test_whole_powers_are_exact(machine, dtype):
    pairs = [(x, y) for x in range(-40, 41) for y in range(24) if abs(x**y) < 2**24]
    x, y = np.array(pairs, dtype).T
    assert_same(run(machine, alu.pow_, x, y), np.array([x**y for x, y in pairs], dtype))


@pytest.mark.parametrize("machine", MACHINES[:2])
@pytest.mark.parametrize("dtype", [F32, F64])
def test_hardest_angles(machine, dtype):
    """Of all floats, these lie closest to a multiple of pi / 2."""
    x = np.array([16367173 * 2.0**72 if dtype == F32 else 6381956970095103 * 2.0**797], dtype)
    for name in ("sin", "cos", "tan"):
        assert ulp["errors"](name, [x], run(machine, alu.ROWS[name], x)).max() <= BOUNDS[name]


@on_machines(F32, F64)
def test_denormal_operands(machine, dtype):
    x = np.finfo(dtype).smallest_subnormal * np.array([1, 3, 1001, 2**22 + 1], dtype)
    assert ulp["errors"]("log", [x], run(machine, alu.log, x)).max() <= BOUNDS["log"]
    for dividend in (x[::-1], np.full_like(x, np.finfo(dtype).max)):
        assert_same(run(machine, alu.rem, dividend, x), np.fmod(dividend, x))


@on_machines(BOOL, I32, U32, I64, U64, F32, F64)
def test_exact_rows(machine, dtype):
    inexact = {*BOUNDS, "fma", "select", "complex", "convert", "bitcast"} - {"div", "rem"}
    for row in alu.ROWS.values():
        if row.name not in inexact and category(dtype) in row.accepts:
            operands = edge_operands(row, dtype)
            assert_same(run(machine, row, *operands), meaning(row, *operands))


@on_machines(I32, U32, F32)
def test_constant_operands(machine, dtype):
    x = edges(dtype)
    constants = [*x[:3], *x[-4:], *x[len(x) // 2 - 2 : len(x) // 2 + 3]]
    rows = [alu.add, alu.sub, alu.mul, alu.div, alu.max_, alu.min_, alu.eq, alu.ne, alu.lt, alu.le]
    rows += [] if dtype == F32 else [alu.rem, alu.shl, alu.shr]
    for row, constant in itertools.product(rows, constants):
        assert_same(run(machine, row, x, constant), meaning(row, x, constant))
        assert_same(run(machine, row, constant, x), meaning(row, constant, x))


@on_machines(BOOL, I32, U32, I64, U64, F32, F64)
def test_conversions(machine, dtype):
    x = edges(dtype)
    for result in TARGETS[machine[0]].capabilities().registers:
        actual = run(machine, alu.convert, x, dtype=result)
        assert_same(actual, meaning(alu.convert, x, dtype=result))


@pytest.mark.parametrize(
    ("row", "constants", "dtype", "count"),
    [
        (alu.exp, (), F32, 16),
        (alu.logistic, (), F32, 17),
        (alu.tanh, (), F32, 17),
        (alu.erf, (), F32, 19),
        (alu.max_, (0,), F32, 2),
        (alu.div, (7,), I32, 1),
        (alu.rem, (7,), U32, 1),
        (alu.shl, (5,), I32, 1),
        (alu.shr, (5,), I32, 1),
    ],
)
def test_instruction_counts_on_wasm(row, constants, dtype, count):
    """A comparison and its select count as two here, though they print as one `pmin` or `pmax`."""
    region, _ = expanded(TARGETS["wasm"].capabilities(), row, [np.zeros(4, dtype), *constants])
    ops = [op for op in live_ops(region.block) if isinstance(op, alu.AluOp)]
    assert len([op for op in ops if op.ROW is not alu.bitcast]) == count


@pytest.mark.parametrize("name", BOUNDS)
def test_f32_expansions_suit_simd(name):
    """They stay within 32 bits, and shift every lane alike."""
    row = alu.ROWS[name]
    region, _ = expanded(TARGETS["wasm"].capabilities(), row, edge_operands(row, F32))
    for op in live_ops(region.block):
        assert type_of(op.results[0]).dtype.itemsize <= 4
        if op.name in ("alu.shl", "alu.shr"):
            assert isinstance(op.operands[1].owner, alu.ConstantOp)
