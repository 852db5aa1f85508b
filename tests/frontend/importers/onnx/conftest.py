"""Models written in ONNX's text format, and onnxruntime as their oracle."""

import numpy as np
import onnx
import onnxruntime
import pytest

import stepwell as sw


def _parse(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(f"{header}\n{text}")


def _onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


@pytest.fixture(scope="session")
def parse():
    """`parse(text, opset=21)` is a `ModelProto`."""
    return _parse


@pytest.fixture(scope="session")
def oracle():
    """`oracle(model, inputs)` is the list of onnxruntime's outputs, from the graph as written."""
    return _onnxruntime


@pytest.fixture
def like_onnxruntime(assert_same):
    """`like_onnxruntime(model, *inputs)` compares the outputs, and returns the loaded model."""

    def check(proto, *inputs, **tolerances):
        model, inputs = sw.onnx.load(proto), [np.asarray(x) for x in inputs]
        expected = _onnxruntime(proto, dict(zip(model.inputs, inputs, strict=True)))
        assert_same(list(model(*inputs).values()), expected, **{"atol": 1e-5, **tolerances})
        return model

    return check
