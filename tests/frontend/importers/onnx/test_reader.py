"""Files that are corrupt, hostile or beyond the importer are refused, with the reason."""

import contextlib

import numpy as np
import onnx
import pytest

import stepwell as sw
from stepwell.onnx import CorruptModelError, UnsupportedOpsError

W = np.arange(600, dtype=np.float32)


@pytest.fixture
def weighty(parse):
    model = parse("g (float[600] x) => (float[600] y) { s = Add(x, w)  y = Elu<alpha=0.5>(s) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    return model


def test_all_that_is_unsupported_is_listed_at_once(parse):
    text = """g (bool c, string[1] s, float[1, 1, 4] x) => (float[] y) {
      a = local.Fancy(x)
      b = GridSample<mode = "quintic">(a, a)
      y = If (c) <then_branch = t () => (float[] r) { r = RandomNormalLike(b) },
                  else_branch = e () => (float[] r) { r = Bernoulli(b) }>
    }"""
    with pytest.raises(UnsupportedOpsError) as raised:
        sw.onnx.load(parse(text))
    assert raised.value.ops == [
        "Bernoulli",
        "GridSample with mode='quintic'",
        "RandomNormalLike",
        "local.Fancy",
        "tensors of string",
    ]


def test_a_future_opset_is_refused(parse):
    with pytest.raises(UnsupportedOpsError, match="opset 99"):
        sw.onnx.load(parse("g (float x) => (float y) { y = Neg(x) }", 99))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, z)", r"\['z'\] are used before anything defines them"),
        ("y = Neg(z)  z = Neg(y)", "used before"),
        ("y = Add(x)", "the Add node 'y' lacks B"),
        ("y = Neg(x, x)", "2 inputs"),
        ("y = Cast(x)", "lacks to"),
        ('y = Elu<alpha = "big">(x)', "attribute 'alpha' of type string"),
        ("y = other.Neg(x)", "opset that the model does not import"),
        ("y = Cast<to = 7>(x)", "'y' comes out as int64, not the declared float32"),
    ],
)
def test_invalid_graphs(nodes, message, parse, reference):
    with pytest.raises(CorruptModelError, match=message):
        sw.onnx.load(parse(f"g (float x) => (float y) {{ {nodes} }}"))(1.0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no outputs"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<!DOCTYPE html>", "web page"),
        (b"PK\x03\x04", "zip archive"),
        (b"\xff" * 99, "corrupt"),
    ],
)
def test_other_files(content, message, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(CorruptModelError, match=f"model.onnx is not a valid ONNX model.*{message}"):
        sw.onnx.load(path)


def test_a_file_cut_anywhere_is_corrupt(weighty):
    del weighty.opset_import[1:]
    data = weighty.SerializeToString()
    for length in range(len(data)):
        with pytest.raises(CorruptModelError):
            sw.onnx.load(data[:length])


def test_damaged_bytes_raise_nothing_but_the_two_errors(weighty):
    data, refusals = weighty.SerializeToString(), 0
    start = data.index(W.tobytes())
    for place in [*range(start), *range(start + W.nbytes, len(data))]:
        for flip in (1, 2, 4, 8, 16, 64, 128):
            refusals += 1
            with contextlib.suppress(CorruptModelError, UnsupportedOpsError):
                sw.onnx.load(data[:place] + bytes([data[place] ^ flip]) + data[place + 1 :])
                refusals -= 1
    assert refusals > 300


@pytest.fixture
def external(weighty, tmp_path):
    """`external(location)` is the path of a model that looks for its weights there."""
    (folder := tmp_path / "model").mkdir()
    W.tofile(folder / "w.bin")
    W.tofile(tmp_path / "private.bin")
    (folder / "link.bin").symlink_to(tmp_path / "private.bin")
    (folder / "up").symlink_to(tmp_path)
    W[:-1].tofile(folder / "short.bin")

    def write(location):
        [tensor] = weighty.graph.initializer
        onnx.external_data_helper.set_external_data(tensor, location)
        tensor.ClearField("raw_data")
        (folder / "model.onnx").write_bytes(weighty.SerializeToString())
        return folder / "model.onnx"

    return write


def test_external_data(external, device, monkeypatch):
    path = external("w.bin")
    monkeypatch.chdir(path.parent)
    for source in path, "model.onnx":
        np.testing.assert_array_equal(sw.onnx.load(source)(W)["y"], 2 * W)
    with pytest.raises(ValueError, match="pass the model's path"):
        sw.onnx.load(path.read_bytes())


@pytest.mark.parametrize(
    "location",
    ["../private.bin", "{root}/private.bin", "link.bin", "up/private.bin", "gone.bin", "short.bin"],
)
def test_external_data_must_be_whole_and_inside_the_folder(location, external, tmp_path):
    with pytest.raises(CorruptModelError, match=r"\bw\b"):
        sw.onnx.load(external(location.format(root=tmp_path)))
