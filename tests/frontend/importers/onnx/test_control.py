"""If, Loop and Scan stay rolled where shapes allow, and are right where they do not."""

import numpy as np
import pytest

import stepwell as sw

X = np.array([0.5, -1.5, 2.0], np.float32)

BRANCH = """g (bool c, float[3] x) => (float[] y) {
  y = If (c) <then_branch = a () => (float[] r) { r = Mul(x, x) },
              else_branch = b () => (float[] r) { r = %s }>
}"""

LOOP = """g (int64 n, float[3] x) => (float[] y %(out)s) <bool go = {1}, float most = {30}> {
  y %(name)s = Loop (n, go, x) <body = b (int64 i, bool c, float[] v)
      => (bool again, float[] w %(row)s) {
    w = %(step)s
    peak = ReduceMax<keepdims=0>(w)
    again = %(again)s
  }>
}"""


def loop(step="Add(v, v)", again="Identity(c)", rows=False):
    extra = {"out": ", float[] peaks", "name": ", peaks", "row": ", float peak"}
    return LOOP % {"step": step, "again": again, **{k: x * rows for k, x in extra.items()}}


def ir(function, *args):
    return sw.jit(function).lower(*args).as_text()


@pytest.mark.parametrize("choice", [True, False])
def test_branches_of_one_shape_are_chosen_on_the_device(choice, device, parse, like_onnxruntime):
    model = like_onnxruntime(parse(BRANCH % "Neg(x)"), choice, X)
    assert "tensor.cond" in ir(model, choice, X)


def test_branches_of_two_shapes_are_specialised(device, parse, oracle):
    proto = parse(BRANCH % "Concat<axis=0>(x, x)")
    model = sw.onnx.load(proto)
    for choice in map(np.array, (True, False, True)):
        np.testing.assert_array_equal(
            model(choice, X)["y"], oracle(proto, {"c": choice, "x": X})[0]
        )


def test_a_counted_loop_is_a_scan_with_a_gradient(device, parse, like_onnxruntime):
    model = like_onnxruntime(parse(loop(rows=True)), np.int64(4), X)
    assert "tensor.scan" in ir(lambda x: model(4, x), X)
    np.testing.assert_array_equal(sw.grad(lambda x: model(4, x)["y"].sum())(X), [16] * 3)


def test_a_fixed_count_without_rows_has_a_gradient(reference, parse):
    text = loop().replace("int64 n, ", "").replace("<bool go", "<int64 n = {3}, bool go")
    model = sw.onnx.load(parse(text))
    np.testing.assert_array_equal(sw.grad(lambda x: model(x)["y"].sum())(X), [8] * 3)


@pytest.mark.parametrize("count", [0, 2, 2**62])
def test_a_loop_with_a_condition_runs_on_the_device(count, device, parse, like_onnxruntime):
    model = like_onnxruntime(parse(loop(again="Less(peak, most)")), np.int64(count), X)
    assert "tensor.while" in ir(model, 5, X)


def test_a_condition_decides_the_number_of_rows(device, parse, like_onnxruntime):
    like_onnxruntime(parse(loop(again="Less(peak, most)", rows=True)), np.int64(99), X)


def test_a_growing_value_unrolls_the_loop(device, parse, like_onnxruntime):
    like_onnxruntime(parse(loop(step="Concat<axis=0>(v, x)", rows=True)), np.int64(3), X)


def test_no_iterations_give_no_rows(reference, parse):
    outputs = sw.onnx.load(parse(loop(rows=True)))(0, X)
    assert outputs["peaks"].shape == (0,) and outputs["y"].tolist() == X.tolist()


def test_scan_along_any_axis_in_any_direction(device, parse, like_onnxruntime):
    text = """g (float[2] s, float[2, 3] x) => (float[] t, float[] y) {
      t, y = Scan (s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1], scan_output_directions = [1],
        body = b (float[2] a, float[2] e) => (float[2] c, float[2] r) {
          c = Add(a, e)  r = Mul(c, s)
        }>
    }"""
    like_onnxruntime(parse(text), X[:2], np.stack([X, -2 * X]))


def test_sequences(reference, parse, like_onnxruntime):
    text = """g (float[3] x) => (float[] y) <int64 at = {-2}> {
      parts = SplitToSequence(x)
      fewer = SequenceErase(parts, at)
      y = ConcatFromSequence<axis = 1, new_axis = 1>(fewer)
    }"""
    like_onnxruntime(parse(text), X)
