"""Kernels on narrow types, expanded and interpreted, against the same ops on those types."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

from stepwell.backends.reference import kernels, tensors
from stepwell.backends.targets import TARGETS
from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import build
from stepwell.dialects.op import Signature
from stepwell.dialects.params import Name
from stepwell.dialects.types import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    U8,
    U16,
    U32,
    buffer,
    category,
    tensor,
    type_of,
)
from stepwell.passes.expand import ExpandMaths, ExpandTypes

INTEGERS, HALVES = (I8, I16, U8, U16), (F16, BF16)
RECORDS = {name: TARGETS[name].capabilities() for name in ("wasm", "webgpu")}
on_targets = pytest.mark.parametrize("name", [*RECORDS])
RECORDS["half"] = replace(RECORDS["webgpu"], instructions=frozenset({"half"}))


def as_bits(dtype):
    return U16 if dtype in HALVES else dtype


def elementwise_kernel(target, function, types, results):
    """The kernel that fusion would make, in a module."""

    def body(*buffers):
        index = kernel.index_value(kernel.coordinate(0, types[0].size, 1))
        xs = [
            alu.bitcast(alu.convert(kernel.load(b, index), dtype=as_bits(t.dtype)), dtype=t.dtype)
            if t.dtype != BOOL
            else alu.convert(kernel.load(b, index), dtype=BOOL)
            for b, t in zip(buffers, types, strict=False)
        ]
        for b, y in zip(buffers[len(types) :], function(*xs), strict=True):
            y = alu.bitcast(y, dtype=U16) if y.dtype in HALVES else y
            kernel.store(b, index, alu.convert(y, dtype=b.dtype))
        return []

    buffers = [buffer(t.size, target.stored_as(t.dtype)) for t in (*types, *results)]
    regions = [build(buffers, body, kernel.EndOp)]
    properties = {"symbol": Name("f"), "form": Name("domain")}
    return ModuleOp([kernel.KernelOp.build(properties=properties, regions=regions)])


def check(name, function, *arrays, bitwise=False):
    target, types = RECORDS[name], [tensor(x.shape, x.dtype) for x in arrays]
    meaning = build(types, function)
    results = Signature.of(meaning).results
    module = elementwise_kernel(target, function, types, results)
    ExpandTypes(target).apply(None, module)
    ExpandMaths(target).apply(None, module)
    module.verify()
    assert {type_of(x).dtype for op in module.walk() for x in op.results} <= target.registers

    inputs = [x.view(as_bits(x.dtype)).astype(target.stored_as(x.dtype)) for x in arrays]
    outputs = [np.zeros(t.size, target.stored_as(t.dtype)) for t in results]
    kernels.launch(module.ops.first, inputs + outputs)
    for stored, expected in zip(outputs, tensors.run(meaning, arrays), strict=True):
        if category(expected.dtype) == "f" and not bitwise:
            actual = stored.astype(as_bits(expected.dtype)).view(expected.dtype)
            with np.errstate(invalid="ignore"):
                numbers = ~np.isnan(expected)
                np.testing.assert_array_equal(~np.isnan(actual), numbers)
            stored, expected = stored[numbers], expected[numbers]
        bits = expected.view(as_bits(expected.dtype)).astype(stored.dtype)
        np.testing.assert_array_equal(*(x.view(f"u{x.itemsize}") for x in (stored, bits)))


def everything(dtype):
    return np.arange(1 << 8 * dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def pairs(dtype):
    """Random operands, and every pair of some small and extreme ones."""
    values = everything(dtype)
    half = len(values) // 2
    edges = values[[0, 1, 2, 7, 8, 15, 16, 32, half - 1, half, half + 1, -2, -1]]
    random = np.random.default_rng(0).choice(values, (2, 4000))
    return np.concatenate([np.reshape(np.meshgrid(edges, edges), (2, -1)), random], axis=1)


def applied(row, x, y):
    return row(x < y, x, y) if row is alu.select else row(*(x, y)[: len(row.partials)])


@on_targets
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_rows(name, dtype):
    """Each row meets operands that have overflowed, and its result is widened as well as stored."""
    rows = [r for r in alu.ROWS.values() if dtype.kind in r.accepts and not r.is_cast]

    def function(x, y):
        operands = [(x, y), (x * 3 + y - y - x - x, -(~y) - 1), (x * y, y)]
        results = [applied(row, *xs) for row in rows for xs in operands]
        return results + [alu.convert(result, dtype=F32) for result in results]

    check(name, function, *pairs(dtype))


@pytest.mark.parametrize("name", RECORDS)
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_floats_are_rounded_after_each_op(name, dtype):
    names = "neg abs sign floor ceil trunc round add sub mul div rem max min eq lt le select"

    def function(x, y):
        results = [applied(alu.ROWS[row], x * 1.5, y) for row in names.split()]
        return [*results, *(alu.convert(r, dtype=F32) for r in results), alu.sqrt(x * y) + 0.1]

    check(name, function, *pairs(dtype))


@on_targets
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_moves_keep_every_bit(name, dtype):
    def function(x):
        bits = alu.bitcast(x, dtype=I16)
        return [alu.select(bits < 0, x, -x), bits >> 3, alu.bitcast(~bits, dtype=dtype)]

    check(name, function, everything(dtype), bitwise=True)


@on_targets
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_rounding_at_and_beside_every_tie(name, dtype):
    exact = everything(dtype)[: 0x7C00 if dtype == F16 else 0x7F80].astype(F64)
    ties = (exact + np.diff(exact, append=2 * exact[-1] - exact[-2]) / 2).astype(F32)
    others = np.array([0x7F800000, 0x7F800001, 0x7F7FFFFF, 0x7FFFFFFF, 1], U32)
    x = np.concatenate([*(ties.view(U32) + step - 1 for step in range(3)), others]).view(F32)

    def function(x):
        y = alu.convert(x, dtype=dtype)
        return [y, alu.convert(y, dtype=F32)]

    check(name, function, np.concatenate([x, -x]))


def test_f64_is_rounded_to_f16_once():
    x = np.outer(
        [1 + 2**-11, 1 + 3 * 2**-11, -(2**-25), 65520], [1 - 2**-40, 1, 1 + 2**-40]
    ).ravel()
    check("wasm", lambda x: [alu.convert(x, dtype=F16)], np.append(x, [np.inf, np.nan, 1e300, 0]))


@on_targets
@pytest.mark.parametrize("source", [*INTEGERS, *HALVES], ids=str)
def test_conversions(name, source):
    def function(x):
        dtypes = (*INTEGERS, *HALVES, BOOL, I32, U32, F32)
        ys = [alu.convert(v, dtype=dtype) for v, dtype in itertools.product((x, x + x), dtypes)]
        return ys + [alu.convert(y, dtype=F32) for y in ys]

    check(name, function, pairs(source)[0])


def test_f64_is_refused_where_there_is_none():
    with pytest.raises(TypeError, match="webgpu has no float64"):
        check("webgpu", lambda x: [x + x], np.ones(4, F64))
