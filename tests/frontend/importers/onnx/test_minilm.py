"""Xenova/all-MiniLM-L6-v2, plain and quantised, against onnxruntime."""

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

import stepwell as sw
from stepwell.cli import main

pytestmark = pytest.mark.slow


def download(name):
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")


def tokens(batch, length):
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    mask = np.arange(length) < length - 5 * np.arange(batch)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids % 2}


def test_plain(device, like_onnxruntime):
    like_onnxruntime(onnx.load(download("model")), *tokens(2, 19).values())


def test_quantised_stage_by_stage(device, oracle):
    """A last bit can flip a rounding to 8 bits, and flips snowball, even from one of onnxruntime's
    optimisation levels to another. So each quantiser is fed onnxruntime's values, and then the
    integer products must be equal, and what arrives at the next quantiser as close as floats are.
    """
    proto, inputs = onnx.load(download("model_quantized")), tokens(2, 19)
    graph = proto.graph
    quantisers = [node for node in graph.node if node.op_type == "DynamicQuantizeLinear"]
    products = [node.output[0] for node in graph.node if node.op_type == "MatMulInteger"]
    names = [*products, *(node.input[0] for node in quantisers)]
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    expected = dict(zip([x.name for x in graph.output], oracle(proto, inputs), strict=True))
    for node in quantisers:
        inputs[fed := f"fed {node.input[0]}"] = expected[node.input[0]]
        graph.input.append(onnx.helper.make_tensor_value_info(fed, onnx.TensorProto.FLOAT, None))
        node.input[0] = fed

    assert len(products) == 36
    for name, actual in sw.onnx.load(proto)(**inputs).items():
        if name in products:
            np.testing.assert_array_equal(actual, expected[name], name)
        else:
            np.testing.assert_allclose(actual, expected[name], 1e-4, 1e-5, err_msg=name)


def test_quantised_whole(device, oracle):
    """Stepwell is nearer to onnxruntime than the quantised model is to the plain one."""
    inputs = tokens(2, 19)
    [plain], [quantised] = (
        oracle(onnx.load(download(x)), inputs) for x in ("model", "model_quantized")
    )
    actual = np.asarray(sw.onnx.load(download("model_quantized"))(**inputs)["last_hidden_state"])
    assert np.abs(actual - quantised).mean() < np.abs(plain - quantised).mean()


def test_the_layers_do_no_work_in_64_bits():
    lowered = sw.jit(sw.onnx.load(download("model"))).lower(**tokens(1, 16)).as_text()
    layers = lowered[lowered.index("tensor.dot_general") :]
    assert layers.count("tensor.dot_general") == 6 * 8
    assert not any(word in layers for word in ("i64", "f64", "gather", "concatenate", "pow"))


@pytest.mark.parametrize("name", ["model", "model_quantized"])
def test_export_runs_in_chromium(name, tmp_path):
    np.savez(example := tmp_path / "tokens.npz", **tokens(1, 16))
    assert main(["export", download(name), str(example), "-o", str(tmp_path / "web")]) == 0
    assert main(["verify", str(tmp_path / "web")]) == 0
