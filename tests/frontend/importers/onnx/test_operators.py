"""Old opsets, and corners that ONNX's node tests leave out, against onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import stepwell as sw

rng = np.random.default_rng(0)


def f(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def u8(*shape):
    return rng.integers(0, 256, shape).astype(np.uint8)


def i64(*values):
    return np.array(values, np.int64)


def f32(*values):
    return np.array(values, np.float32)


def one_node(op, opset, inputs, outputs=1, **attributes):
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in zip(names, inputs, strict=True)
        if name
    ]
    results = [f"y{n}" for n in range(outputs)]
    node = helper.make_node(op, names, results, **attributes)
    graph = helper.make_graph(
        [node], op, declared, list(map(helper.make_empty_tensor_value_info, results))
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def case(op, opset, *inputs, **attributes):
    inputs = [None if x is None else np.asarray(x) for x in inputs]
    given = [x for x in inputs if x is not None]
    return pytest.param(one_node(op, opset, inputs, **attributes), given, id=f"{op}-{opset}")


LENGTHS = np.array([4, 1, 3], np.int32)
HUGE = 2**63 - 1

CASES = [
    # What was an attribute, or meant something else, in an old opset.
    case("Softmax", 11, f(2, 3, 4)),
    case("LogSoftmax", 9, f(2, 3, 4), axis=0),
    case("Hardmax", 11, f(2, 3, 4)),
    case("Clip", 9, f(9), min=-0.5),
    case("Slice", 9, f(4, 5), starts=[1, -3], ends=[99, -1]),
    case("Pad", 9, f(2, 3), pads=[1, 0, 0, 2], value=1.5),
    case("Split", 11, f(5, 2), split=[2, 0, 3], outputs=3),
    case("Squeeze", 11, f(1, 3, 1), axes=[-1]),
    case("Unsqueeze", 11, f(3), axes=[2, 0]),
    case("ReduceSum", 11, f(2, 3, 4), axes=[0, -1], keepdims=0),
    case("TopK", 9, f(3, 7), k=2, outputs=2),
    case("Dropout", 7, f(3), ratio=0.3),
    case("Upsample", 7, f(1, 1, 2, 3), scales=[1.0, 1.0, 2.0, 1.5]),
    case("Upsample", 9, f(1, 2, 2, 3), f32(1, 1, 2, 3), mode="linear"),
    case("Resize", 10, f(1, 1, 5, 4), f32(1, 1, 0.6, 1.7)),
    case(
        "Resize",
        11,
        f(1, 1, 5, 4),
        f32(),
        f32(),
        i64(1, 1, 7, 1),
        mode="linear",
        coordinate_transformation_mode="pytorch_half_pixel",
    ),
    case("BatchNormalization", 7, f(2, 3, 4), f(3, 4), f(3, 4), f(3, 4), f(3, 4) ** 2, spatial=0),
    case(
        "RoiAlign",
        10,
        f(2, 3, 9, 8),
        f32([1, 1, 7, 5], [-3, 2, 4, 12]),
        i64(1, 0),
        output_height=2,
        output_width=3,
    ),
    case("DFT", 17, f(2, 6, 1), onesided=1),
    # Integers.
    case("Div", 14, i64(-7, 7, 2**40 + 1), i64(2, -2, 3)),
    case("Pow", 15, i64(3, 10, 4), f32(5, 3, 0.5)),
    case("ReduceMean", 13, np.array([[-3, -4], [3, 4]], np.int32), axes=[1]),
    case("ReduceSum", 13, np.arange(6, dtype=np.int32)),
    case("TopK", 11, i64(-HUGE - 1, 5, HUGE, 5), i64(3), largest=0, outputs=2),
    case("Range", 11, np.int64(2**60), np.int64(2**60 + 7), np.int64(3)),
    case(
        "CumSum",
        14,
        np.arange(6, dtype=np.int32).reshape(2, 3),
        np.int32(-1),
        exclusive=1,
        reverse=1,
    ),
    # Edges.
    case("Slice", 13, f(5), i64(HUGE), i64(-HUGE - 1), i64(0), i64(-2)),
    case("Slice", 13, f(5), i64(-9), i64(-HUGE), i64(0), i64(-1)),
    case("Pad", 19, f(3, 5), i64(-1, 2, 1, -1)),
    case("Pad", 19, f(3, 5), i64(0, 2, 1, -1), mode="reflect"),
    case("Expand", 13, f(3, 1), i64(2, 1, 0)),
    case("NonZero", 13, np.zeros((2, 3), np.float32)),
    case("GatherElements", 13, f(4, 5), i64([-1, 0], [2, 3]), axis=1),
    case("LayerNormalization", 17, f(3, 8) + 100, f(8), f(8)),
    case("Softplus", 21, f32(-100, 0, 100)),
    case("Asinh", 9, f32(-3, 0.5, 1e9)),
    case("DynamicQuantizeLinear", 11, np.zeros(4, np.float32), outputs=3),
    case(
        "Resize",
        19,
        f(1, 1, 14, 10),
        None,
        None,
        i64(1, 1, 46, 6),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    case(
        "Resize",
        19,
        f(1, 2, 9, 7),
        None,
        None,
        i64(1, 2, 4, 3),
        mode="cubic",
        antialias=1,
        exclude_outside=1,
    ),
    case("Resize", 19, f(1, 1, 3, 2), None, f32(1, 1, 1.2, 2), mode="linear"),
    case(
        "GridSample",
        16,
        f(2, 3, 4, 5),
        2 * f(2, 3, 2, 2),
        mode="bicubic",
        padding_mode="reflection",
    ),
    # Windows.
    case(
        "Conv",
        11,
        f(2, 4, 7, 6),
        f(6, 2, 3, 2),
        f(6),
        group=2,
        dilations=[2, 1],
        pads=[1, 0, 2, 1],
        strides=[1, 2],
    ),
    case("Conv", 11, f(1, 2, 8), f(3, 2, 3), auto_pad="SAME_LOWER", strides=[2]),
    case(
        "ConvTranspose",
        11,
        f(2, 4, 3, 4),
        f(4, 3, 3, 2),
        f(6),
        group=2,
        strides=[2, 3],
        pads=[1, 0, 0, 1],
        output_padding=[1, 2],
    ),
    case("ConvTranspose", 11, f(1, 2, 5), f(2, 1, 3), strides=[2], auto_pad="SAME_LOWER"),
    case(
        "AveragePool",
        11,
        f(1, 2, 6, 7),
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1, 1, 1, 1],
        ceil_mode=1,
        count_include_pad=1,
    ),
    case(
        "MaxPool",
        12,
        f(2, 3, 5, 6),
        kernel_shape=[2, 3],
        strides=[2, 2],
        pads=[0, 1, 1, 0],
        outputs=2,
    ),
    case("MaxPool", 12, f(2, 3, 5, 6), kernel_shape=[2, 3], storage_order=1, outputs=2),
    case("ConvInteger", 10, u8(1, 4, 5, 5), u8(2, 2, 3, 3), u8(), u8(), group=2, pads=[1] * 4),
    case("MatMulInteger", 10, u8(2, 3, 2000) | 128, u8(2000, 5) | 128, np.uint8(3), u8(5) // 16),
    # Recurrent layers, with sequences of several lengths.
    case(
        "LSTM",
        14,
        f(4, 3, 2),
        f(2, 20, 2),
        f(2, 20, 5),
        f(2, 40),
        LENGTHS,
        f(2, 3, 5),
        f(2, 3, 5),
        f(2, 15),
        hidden_size=5,
        direction="bidirectional",
        outputs=3,
    ),
    case(
        "LSTM",
        14,
        f(4, 3, 2),
        f(1, 20, 2),
        f(1, 20, 5),
        hidden_size=5,
        input_forget=1,
        clip=0.7,
        outputs=3,
    ),
    case(
        "GRU",
        14,
        f(4, 3, 2),
        f(1, 15, 2),
        f(1, 15, 5),
        f(1, 30),
        LENGTHS,
        hidden_size=5,
        direction="reverse",
        linear_before_reset=1,
        outputs=2,
    ),
    case(
        "GRU",
        7,
        f(4, 3, 2),
        f(1, 15, 2),
        f(1, 15, 5),
        hidden_size=5,
        activations=["HardSigmoid", "LeakyRelu"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
        outputs=2,
    ),
    case(
        "RNN",
        14,
        f(4, 3, 2),
        f(2, 5, 2),
        f(2, 5, 5),
        hidden_size=5,
        direction="bidirectional",
        activations=["Relu", "Tanh"],
        outputs=2,
    ),
    case("NonMaxSuppression", 11, f(2, 30, 4), f(2, 3, 30), i64(HUGE), f32(0.2), f32(0.1)),
]


@pytest.mark.parametrize(("model", "inputs"), CASES)
def test_operator(model, inputs, device, like_onnxruntime):
    like_onnxruntime(model, *inputs)


def test_broadcasting_before_opset_7(reference):
    a, b = f(2, 3, 4), f(3)
    result = sw.onnx.load(one_node("Sub", 6, [a, b], broadcast=1, axis=1))(a, b)["y0"]
    np.testing.assert_array_equal(result, a - b[:, None])


def test_weights_of_four_bits(device, parse, like_onnxruntime):
    model = parse(
        "g (float[2, 2] s) => (float[2, 4] y) { y = DequantizeLinear<axis=1, block_size=2>(w, s) }"
    )
    dtype = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    weights = np.array([[-8, 7, 0, -1], [1, 2, 3, 4]]).astype(dtype)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    like_onnxruntime(model, f(2, 2))


def test_resizing_a_flat_image_of_bytes_keeps_it_flat(reference):
    inputs = np.full((3, 7), 255, np.uint8), None, None, i64(11, 13)
    model = sw.onnx.load(one_node("Resize", 19, inputs, mode="cubic"))
    np.testing.assert_array_equal(model(inputs[0], inputs[3])["y0"], np.full((11, 13), 255))


@pytest.mark.parametrize("places", [i64(1, 5), i64([0, 1], [1, 2])])
def test_a_sparse_constant(places, reference):
    sparse = helper.make_sparse_tensor(*map(numpy_helper.from_array, (f32(7, 8), places)), [2, 3])
    model = sw.onnx.load(one_node("Constant", 13, [], sparse_value=sparse))
    assert model()["y0"].tolist() == [[0, 7, 0], [0, 0, 8]]


def test_an_index_out_of_bounds_reads_nan(device):
    x, indices = f(3, 2), i64(2, 3, -4, 2**32)
    y = np.asarray(sw.onnx.load(one_node("Gather", 13, [x, indices]))(x, indices)["y0"])
    assert (y[0] == x[2]).all() and np.isnan(y[1:]).all()


def test_log_softmax_has_the_usual_gradient(reference, assert_same):
    x, weights = f32([1, 1, -2], [0, 3, 1]), f(2, 3)
    model = sw.onnx.load(one_node("LogSoftmax", 13, [x]))
    ours = sw.grad(lambda x: (model(x)["y0"] * weights).sum())(x)
    assert_same(ours, sw.grad(lambda x: (sw.nn.log_softmax(x) * weights).sum())(x))
