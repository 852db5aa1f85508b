"""Calling a model: its inputs, its dynamic shapes, the transforms, and the backend API."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import stepwell as sw
from stepwell import errors

X = np.arange(6, dtype=np.float32).reshape(2, 3)

AFFINE = """g (float[batch, 3] x, float[3] b) => (float[batch, 3] z, float[batch, 3] a)
    <float[3] w = {1, 2, 3}> { a = Mul(x, w)  z = Add(a, b) }"""
RESHAPE = "g (float[2, 3] x, int64[2] shape) => (float[] y) { y = Reshape(x, shape) }"


@pytest.fixture
def affine(parse, reference):
    return sw.onnx.load(parse(AFFINE))


def test_inputs_go_by_position_or_name_and_outputs_keep_their_order(affine):
    for outputs in affine(X, X[0]), affine(b=X[0], x=X), affine(X.tolist(), b=X[0].astype(float)):
        assert list(outputs) == ["z", "a"]
        np.testing.assert_array_equal(outputs["z"], X * [1, 2, 3] + X[0])
    assert affine(X[:1], X[0])["a"].shape == (1, 3)


@pytest.mark.parametrize(
    ("args", "named", "message"),
    [
        ((X,), {}, r"missing inputs \['b'\] in a call of .*x: float32\[batch, 3\]"),
        ((X, X[0]), {"c": X}, r"unknown inputs \['c'\]"),
        ((X, X[0]), {"x": X}, "given twice"),
        ((X, X[0], X), {}, "surplus"),
        ((X.T, X[0]), {}, r"'x' must be float32\[batch, 3\], got the shape \[3, 2\]"),
        ((X.astype(int), X[0]), {}, "'x' must be float32.*got int64"),
    ],
)
def test_bad_calls(affine, args, named, message):
    with pytest.raises(TypeError, match=message):
        affine(*args, **named)


def test_transforms_and_gradients_of_weights(affine):
    def loss(weights, x):
        return affine(x, X[0], **weights)["z"].sum()

    by_weight, by_input = sw.jit(sw.grad(loss, (0, 1)))(affine.initializers, X)
    np.testing.assert_array_equal(by_weight["w"], X.sum(0))
    np.testing.assert_array_equal(by_input, [[1, 2, 3]] * 2)
    assert sw.vmap(affine, (None, 0))(X, X)["z"].shape == (2, 2, 3)


def test_declared_types_hold_without_x64(device, parse):
    model = sw.onnx.load(parse("g (int64[1] x) => (int64[1] y) { y = Mul(x, x) }"))
    for y in model([2**20])["y"], sw.jit(model)(np.array([2**20]))["y"]:
        assert (y.dtype, y.tolist()) == (np.int64, [2**40])


def test_shape_arithmetic_leaves_no_trace(reference, parse):
    text = """g (float[n, m] x) => (float[] y) <int64[1] one = {1}, int64[1] rest = {-1}> {
      shape = Shape(x)  m = Gather(shape, one)  new = Concat<axis=0>(m, rest, one)
      y = Reshape(x, new)
    }"""
    lowered = sw.jit(sw.onnx.load(parse(text))).lower(X).as_text()
    assert "tensor<3x2x1xf32>" in lowered and "i64" not in lowered


def test_an_input_that_decides_a_shape(device, parse):
    model, shape = sw.onnx.load(parse(RESHAPE)), np.array([3, 2])
    assert model(X, shape)["y"].shape == (3, 2)
    shape[:] = 1, 6
    assert model(X, shape)["y"].shape == (1, 6)
    assert sw.jit(lambda x: model(x, [6, 1]))(X)["y"].shape == (6, 1)
    with pytest.raises(errors.ConcretizationTypeError, match="'shape' decide a shape"):
        sw.jit(model)(X, shape)


def test_shapes_that_depend_on_the_data(device, parse, like_onnxruntime):
    text = """g (float[n] x) => (float[] y) <float half = {0.5}> {
      soft = Softplus(x)  big = Greater(soft, half)  kept = Compress(x, big)  y = HardSigmoid(kept)
    }"""
    model = like_onnxruntime(parse(text), np.linspace(-3, 3, 300, dtype=np.float32))
    np.testing.assert_allclose(sw.grad(lambda x: model(x)["y"].sum())(X[0] - 1), [0, 0.2, 0.2])
    with pytest.raises(errors.ConcretizationTypeError, match="in the Compress node"):
        sw.jit(model)(X[0])


def test_an_error_names_its_node(reference, parse):
    with pytest.raises((TypeError, ValueError), match="in the Reshape node 'y'"):
        sw.onnx.load(parse(RESHAPE))(X, [4, 2])


def test_the_models_own_functions(reference, parse, like_onnxruntime):
    text = """g (float[2, 3] x) => (float[] y) { y = local.Leak<slope = 0.25>(x) }
    <domain: "local", opset_import: ["": 21]>
    Leak <slope> (a) => (c) { b = Neg(a)  c = LeakyRelu<alpha: float = @slope>(b) }"""
    like_onnxruntime(parse(text), X)


def test_backend(parse):
    backend = sw.onnx.Backend
    outputs = backend.run_model(parse(AFFINE), {"x": X, "b": X[0]})
    assert outputs["a"] is outputs[1] and isinstance(outputs[1], np.ndarray)
    [y] = backend.run_node(onnx.helper.make_node("Clip", ["x", "", "top"], ["y"]), [X, X[0, 2]])
    np.testing.assert_array_equal(y, X.clip(max=2))
    assert backend.supports_device("CPU") and not backend.supports_device("TPU")
    assert backend.is_compatible(parse(AFFINE))
    assert not backend.is_compatible(parse(AFFINE.replace("Mul", "local.Mul")))


def test_the_onnx_package_is_optional():
    script = """if True:
        import sys
        sys.modules["onnx"] = None
        from stepwell import *
        import stepwell.cli
        stepwell.cli.main(["run", "model.onnx"])
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "pip install 'stepwell[onnx]'" in done.stderr
