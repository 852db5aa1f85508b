"""What `web.export` writes, and what it refuses."""

import os
import re
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import stepwell as sw
from stepwell import web

X = np.arange(3, dtype="f4")
SCALE = web.Function(lambda state, x: state * x, X)


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def export(directory, state=X, function=SCALE, **options):
    return web.export(directory, state=state, functions={"f": function}, **options)


def test_the_state_is_saved_by_name_and_left_untouched(tmp_path):
    matrix = np.arange(6, dtype="f4").reshape(2, 3)
    state = {"layers": [{"w": sw.device_put(X)}], "strided": matrix.T, "rate": 0.5}
    step = web.Function(lambda s: (sw.tree.map(lambda x: x + 1, s), None), updates_state=True)
    export(tmp_path, state, step)
    saved = {name: x.tolist() for name, x in load_file(tmp_path / "weights.safetensors").items()}
    assert saved == {"layers.0.w": [0, 1, 2], "strided": matrix.T.tolist(), "rate": 0.5}
    assert state["layers"][0]["w"].tolist() == [0, 1, 2]
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


def test_it_needs_no_other_program_and_no_gpu(tmp_path):
    script = f"""if True:
        import sys, numpy as np
        from stepwell import web
        big = np.ones(1000, "f4")
        web.export({str(tmp_path)!r}, functions={{"f": web.Function(lambda x: x + big, big)}})
        assert not {{"wgpu", "playwright", "cuda"}} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "PATH": ""}, check=True)
    assert {".js", ".ts", ".wasm", ".wgsl", ".safetensors"} <= {
        p.suffix for p in tmp_path.iterdir()
    }


def test_arrays_that_functions_close_over_are_stored_once(tmp_path):
    table = np.arange(1000, dtype="f4")
    functions = {name: web.Function(lambda x: x * table, 1.0) for name in "fg"}
    web.export(tmp_path, functions=functions, devices=["wasm"])
    assert len(load_file(tmp_path / "constants.safetensors")) == 1


def test_declarations(tmp_path):
    def f(state, new, batch):
        return {"a*/b": new * state["w"], "n": [batch[0].sum()]}

    export(tmp_path, {"w": X}, web.Function(f, 1.0, [np.ones(2, "i4")]), devices=["wasm"])
    text = (tmp_path / "index.d.ts").read_text()
    assert 'export type State = { "w": Float32Array<ArrayBuffer> };' in text
    assert (
        "($1: Float32Array | number | DeviceArray<Float32Array>, "
        "batch: [Int32Array | DeviceArray<Int32Array>]): "
        'Promise<{ "a*/b": Float32Array<ArrayBuffer>; "n": [Int32Array<ArrayBuffer>] }>;'
    ) in text


def test_exporting_again_removes_only_its_own_files(tmp_path):
    first = contents(export(tmp_path))
    assert contents(export(tmp_path)) == first
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "kernels.wgsl").write_text("edited")
    after = contents(export(tmp_path, devices=["wasm"]))
    assert "webgpu.js" in first.keys() - after.keys()
    assert (after["notes.txt"], after["kernels.wgsl"]) == (b"mine", b"edited")


def test_it_overwrites_nothing_of_another(tmp_path):
    (tmp_path / "package.json").write_text("mine")
    with pytest.raises(FileExistsError, match=r"would overwrite package\.json"):
        export(tmp_path)
    assert contents(tmp_path) == {"package.json": b"mine"}


@pytest.mark.parametrize("failing", [0, 5, 20])
def test_a_failed_export_leaves_the_previous_one(tmp_path, monkeypatch, failing):
    before, replace, moves = contents(export(tmp_path, devices=["wasm"])), Path.replace, []

    def unreliable(source, target):
        moves.append(source)
        if len(moves) == failing + 1:
            raise OSError("the disk is full")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", unreliable)
    with pytest.raises(OSError, match="the disk is full"):
        export(tmp_path, X + 1, devices=["wasm"])
    assert contents(tmp_path) == before


def updating(function):
    return {"function": web.Function(function, updates_state=True)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"function": abs}, "f must be a web.Function"),
        ({"function": [SCALE, SCALE]}, r"two variants of f both take \(Float32Array\(3\)\)"),
        (updating(lambda s: s), r"must return \(state, result\)"),
        (updating(lambda s: ([s], 0)), "turns the state"),
        (updating(lambda s: (s[:2], 0)), r"turns state from float32\[3\] into float32\[2\]"),
        ({"state": None, **updating(lambda: (None, 0))}, "there is no `state`"),
        ({"function": web.Function(lambda s: sw.pure_callback(abs, s, s))}, "calls back into"),
        ({"state": {"a.b": X, "a": {"b": X}}}, "'a.b' is taken twice"),
        ({"state": {"a": "text"}}, r"the state at \['a'\] is not valid"),
        ({"state": sw.ShapeDtypeStruct((3,), "f4")}, "has no elements"),
        ({"devices": ["cuda"]}, "devices must be a list of"),
    ],
)
def test_mistakes_are_explained(tmp_path, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        export(tmp_path / "site", **options)
    assert not (tmp_path / "site").exists()


@pytest.mark.parametrize("name", ["then", "dispose", "device", "getState", 3])
def test_a_function_cannot_hide_a_member_of_the_model(tmp_path, name):
    with pytest.raises(ValueError, match="a function cannot be called"):
        web.export(tmp_path, state=X, functions={name: SCALE})


def test_the_serve_command(tmp_path):
    (tmp_path / "a.js").write_text("1")
    command = [sys.executable, "-m", "stepwell.cli", "serve", tmp_path, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            connection = HTTPConnection(re.search(r"//(.*)/", server.stdout.readline())[1])
            connection.request("GET", "/a.js")
            headers = connection.getresponse().headers
        finally:
            server.terminate()
    assert headers["Content-Type"] == "text/javascript"
    assert headers["Cross-Origin-Embedder-Policy"] == "require-corp"
