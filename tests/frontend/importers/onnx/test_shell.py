"""`stepwell run` and `stepwell export`."""

import json

import numpy as np
import onnx
import pytest

from stepwell.cli import main

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, parse):
    monkeypatch.chdir(tmp_path)
    text = """g (float[batch, 3] x, int64[1] shape) => (float[] file) {
      twice = Add(x, x)  file = Reshape(twice, shape)
    }"""
    onnx.save(parse(text), "m.onnx")
    np.save("x.npy", X)
    np.save("shape.npy", [-1])
    np.savez("both.npz", x=X, shape=[6])
    np.save("pickle.npy", np.array([{}]))


@pytest.mark.parametrize("inputs", ["x.npy shape.npy", "shape=shape.npy x.npy", "both.npz"])
def test_run(inputs, capsys):
    assert main(f"run m.onnx {inputs} -o out.npz --device wasm".split()) == 0
    assert capsys.readouterr().out == "file: float32[6]\n"
    with np.load("out.npz") as outputs:
        np.testing.assert_array_equal(outputs["file"], 2 * X.ravel())


def test_run_prints_what_it_does_not_save(capsys):
    assert main(["run", "m.onnx", "both.npz"]) == 0
    assert "8. 10.]" in capsys.readouterr().out


def test_export_for_several_sizes(tmp_path):
    assert (
        main(["export", "m.onnx", "-o", "web", "--dim", "batch=1,2", "--fix", "shape=shape.npy"])
        == 0
    )
    cases = json.loads((tmp_path / "web/recorded.json").read_text())["cases"]
    assert [case["results"][0]["shape"] for case in cases] == [[3], [6]]
    assert "(x: Float32Array" in (tmp_path / "web/index.d.ts").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run gone.onnx", "No such file"),
        ("run x.npy", "x.npy is not a valid ONNX model"),
        ("run m.onnx x.npy", "missing inputs ['shape']"),
        ("run m.onnx both.npz x.npy", "too many"),
        ("run m.onnx shape.npy x.npy", "'x' must be float32[batch, 3]"),
        ("run m.onnx m.onnx", "not a whole .npy"),
        ("run m.onnx pickle.npy", "not a whole .npy"),
        ("export m.onnx -o web", "needs --dim batch=N"),
        ("export m.onnx x.npy -o web", "'shape' decide a shape"),
    ],
)
def test_mistakes(command, message, capsys, tmp_path):
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "web").exists()
