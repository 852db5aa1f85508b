"""Runs `tensor` programs in the reference interpreter, before and after graph passes."""

from dataclasses import replace
from unittest import mock

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from stepwell.backends.reference import tensors
from stepwell.dialects import tensor, types
from stepwell.dialects.builder import build, emit_all
from stepwell.dialects.replay import entry, trace
from stepwell.dialects.types import BOOL, F32, F64, I32, I64, U32, U64, category
from stepwell.dialects.verifier import verify
from stepwell.passes.capabilities import Capabilities

WORDS = frozenset({I32, U32, F32})
CPU = Capabilities(
    name="cpu",
    registers=WORDS | {BOOL, I64, U64, F64},
    storage={},
    native=lambda row, dtype: True,
    max_threads=1,
    processors=1,
    shared_bytes=0,
    max_buffers=8,
    propose_schedules=None,
)
GPU = replace(CPU, name="gpu", registers=WORDS | {BOOL}, max_threads=256, atomics=WORDS)


def module_of(function, *arrays):
    def body(*xs):
        results = function(*xs)
        return results if isinstance(results, list | tuple) else [results]

    module = ModuleOp([trace("main", [types.tensor(x.shape, x.dtype) for x in arrays], body)])
    verify(module)
    return module


def transform(module, *passes):
    for step in passes:
        step.apply(None, module)
        verify(module)
    return module


def _garbage(type):
    return np.full(type.shape, 77).astype(type.dtype)


def _scatter_keeping_promises(x, updates, *starts, axes, kind, unique):
    if unique:
        zeros, ones = np.zeros(x.shape, int), np.ones(updates.shape, int)
        assert (
            tensors._scatter(zeros, ones, *starts, axes=axes, kind="add", unique=False).max() <= 1
        )
    return tensors._scatter(x, updates, *starts, axes=axes, kind=kind, unique=unique)


def run(module, *arrays):
    """`empty` gives garbage here, and a `unique` scatter whose windows overlap is an error."""
    strict = {tensor.EmptyOp: _garbage, tensor.ScatterOp: _scatter_keeping_promises}
    with mock.patch.dict(tensors.MEANINGS, strict):
        return tensors.run(entry(module).body, arrays)


def assert_same(actual, expected, rtol=0.0):
    """Without a tolerance, zeros must have the same sign too."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if category(expected.dtype) not in "fc":
        np.testing.assert_array_equal(actual, expected)
        return
    actual, expected = tensors.widened(actual), tensors.widened(expected)
    np.testing.assert_allclose(actual, expected, rtol=rtol)
    if not rtol and expected.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def check(passes, function, *arrays, rtol=0.0):
    """Asserts that `passes` keep the results of `function`, and returns what they make of it."""
    module = module_of(function, *arrays)
    expected = tensors.run(entry(module).body, arrays)
    for actual, wanted in zip(run(transform(module, *passes), *arrays), expected, strict=True):
        assert_same(actual, wanted, rtol)
    return module


def names(module):
    return [op.name for op in entry(module).body.walk()]


def sample(rng, shape, dtype):
    """Small whole numbers, whose sums and products are exact in any order."""
    values = rng.integers(-3, 4, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.integers(-3, 4, shape)
    return np.asarray(values > 0 if dtype == BOOL else values).astype(dtype)


def scan(body, consts, carries, sequences, length, reverse=False):
    taken = [x.type for x in consts + carries] + [x.type.with_shape(x.shape[1:]) for x in sequences]
    counts = {"consts": len(consts), "carries": len(carries), "length": length}
    operands = consts + carries + sequences
    return emit_all(tensor.ScanOp, operands, [build(taken, body)], reverse=reverse, **counts)


def while_(condition, body, consts, carries):
    taken = [x.type for x in consts + carries]
    regions = [build(taken, lambda *xs: [condition(*xs)]), build(taken, body)]
    return emit_all(tensor.WhileOp, consts + carries, regions, consts=len(consts))


def cond(index, branches, *xs):
    regions = [build([x.type for x in xs], branch) for branch in branches]
    return emit_all(tensor.CondOp, [index, *xs], regions)
