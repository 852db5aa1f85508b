"""ONNX's own node tests, which the onnx package generates. Each passes or is refused."""

import re
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

import stepwell as sw

COMMON_TYPES = {getattr(onnx.TensorProto, x) for x in ("FLOAT", "INT32", "INT64", "BOOL")}

EXPECTS_MORE_DIGITS = re.compile(r"(logsoftmax_small_log_probability_.*)_expanded")
"""These spell out log(sum(exp(x))), in which a tiny term is lost to rounding, but keep the results
of the whole operator. ONNX's evaluator misses those too, so it is the oracle here."""

EXPECTS_NOISE = re.compile(r"test_dft_inverse(_opset19)?$")
"""These record one FFT's rounding error, above their own tolerance, where the answer is zero."""


def arrays(values):
    is_proto = lambda x: isinstance(x, onnx.TensorProto)  # noqa: E731
    return sw.tree.map(
        lambda x: onnx.numpy_helper.to_array(x) if is_proto(x) else np.asarray(x), list(values)
    )


def agree(case, actual, expected):
    try:
        flat = [sw.tree.leaves(list(x)) for x in (expected, actual)]
        Runner.assert_similar_outputs(*flat, case.rtol, case.atol)
    except AssertionError:
        return False
    return True


def outcome(case):
    [(inputs, expected)] = case.data_sets
    try:
        prepared = sw.onnx.Backend.prepare(case.model)
        actual = prepared.run(inputs := arrays(inputs))
    except sw.onnx.UnsupportedOpsError:
        return "refused"
    if agree(case, actual, arrays(expected)):
        return "passed"
    if EXPECTS_MORE_DIGITS.search(case.name):
        feeds = dict(zip(prepared.model.inputs, inputs, strict=True))
        if agree(case, actual, ReferenceEvaluator(case.model).run(None, feeds)):
            return "right by another oracle"
    if EXPECTS_NOISE.match(case.name):
        exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
        if (
            np.abs(actual[0] @ [1, 1j] - exact).max()
            < np.spacing(np.float32(np.abs(exact).max())) * 2
        ):
            return "right by another oracle"
    return f"WRONG: {case.name}"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def has_common_types(case):
    values = [*case.model.graph.input, *case.model.graph.output]
    return all(x.type.tensor_type.elem_type in COMMON_TYPES for x in values)


@pytest.mark.slow
def test_cases_of_the_common_types(cases):
    counts = Counter(outcome(case) for case in cases if has_common_types(case))
    assert counts == {"passed": 1521, "right by another oracle": 8, "refused": 24}


@pytest.mark.slow
def test_cases_of_other_types(cases):
    counts = Counter(outcome(case) for case in cases if not has_common_types(case))
    assert counts == {"passed": 454, "right by another oracle": 12, "refused": 209}
