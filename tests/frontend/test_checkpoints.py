import os

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import checkpoints, layers, optim, random
from stepwell.checkpoints import CheckpointError

TREE = {"w": np.arange(6, dtype=np.float32).reshape(2, 3), "rest": [np.int32(7)]}
TYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16"


@pytest.fixture
def path(tmp_path, reference):
    checkpoints.save(path := tmp_path / "state.safetensors", TREE)
    return path


def assert_equal(actual, expected):
    assert sw.tree.structure(actual) == sw.tree.structure(expected)
    for x, y in zip(sw.tree.leaves(actual), sw.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(np.asarray(x), np.asarray(y), strict=True)


def test_a_training_state_comes_back(path):
    def make(seed):
        key = random.key(seed)
        model = layers.Sequential(layers.Linear(2, 3, key=key), sw.nn.relu, layers.BatchNorm(3))
        return {"model": model, "optimizer": optim.adam(0.1).init(model), "key": key}

    checkpoints.save(path, make(1))
    assert_equal(checkpoints.load(path, sw.eval_shape(make, 2)), make(1))
    assert {"model.layers.0.weight", "optimizer.0.mu.layers.2.bias"} < load_file(path).keys()


def test_a_loaded_state_needs_no_new_executable(path, compiled):
    step = sw.jit(lambda state: sw.tree.map(lambda x: x + 1, state))
    state = step({"weak": jnp.asarray(1.5), "strong": jnp.ones(3, int)})
    checkpoints.save(path, state)
    compiled.clear()
    assert float(step(checkpoints.load(path, state))["weak"]) == 3.5
    assert not compiled


@pytest.mark.parametrize("dtype", [*TYPES.split(), ml_dtypes.bfloat16])
def test_every_type_and_shape_comes_back(path, dtype):
    x = np.arange(12).astype(dtype).reshape(3, 4)
    tree = {"transposed": x.T, "strided": x[::-1, ::2], "scalar": x[1, 1], "empty": x[:0]}
    checkpoints.save(path, tree)
    with sw.enable_x64():
        assert_equal(checkpoints.load(path, tree), tree)


def test_a_lone_array_and_an_empty_tree_come_back(path):
    for tree in (np.float32([-0.0, np.nan, np.inf]), {"nothing": None}):
        checkpoints.save(path, tree)
        assert_equal(checkpoints.load(path, tree), tree)


def test_floats_take_the_width_of_the_tree(path):
    like = TREE | {"w": sw.ShapeDtypeStruct((2, 3), jnp.bfloat16)}
    assert_equal(checkpoints.load(path, like)["w"], TREE["w"].astype(jnp.bfloat16))


def test_an_integer_that_does_not_fit_is_named(path):
    checkpoints.save(path, {"count": np.int64(2**40)})
    with pytest.raises(CheckpointError, match=r"(?s)state\.safetensors.*count.*1099511627776"):
        checkpoints.load(path, {"count": 0})


def test_a_file_cut_anywhere_is_named(path):
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(CheckpointError, match=r"state\.safetensors is truncated"):
            checkpoints.load(path, TREE)


@pytest.mark.parametrize(
    ("name", "error"), [("absent", FileNotFoundError), ("", IsADirectoryError)]
)
def test_a_path_that_is_no_file_is_named(tmp_path, name, error):
    with pytest.raises(error, match=tmp_path.name):
        checkpoints.read(tmp_path / name)


@pytest.mark.parametrize(
    ("like", "message"),
    [
        (TREE | {"b": 1.0}, "missing: b"),
        (TREE | {"w": TREE["w"].T}, r"w is float32\[2, 3\], but should be float32\[3, ?2\]"),
        (TREE | {"rest": [1.0]}, r"rest\.0 is int32"),
        ({"w": TREE["w"]}, r"unexpected: rest\.0"),
    ],
)
def test_an_array_that_does_not_fit_is_named(path, like, message):
    with pytest.raises(CheckpointError, match=rf"(?s)state\.safetensors.*{message}"):
        checkpoints.load(path, like)


def test_extra_arrays_can_be_ignored(path):
    assert_equal(checkpoints.load(path, {"w": TREE["w"]}, strict=False), {"w": TREE["w"]})


@pytest.mark.parametrize(
    ("tree", "error", "message"),
    [
        ({"name": "text"}, TypeError, "cannot save 'name'"),
        ({"names": np.array(["text"])}, TypeError, "cannot save 'names'"),
        ({"a.b": 1, "a": {"b": 2}}, CheckpointError, "both be named 'a.b'"),
        ({"__metadata__": 1}, CheckpointError, "__metadata__"),
    ],
)
def test_a_tree_that_cannot_be_saved_leaves_the_old_file(path, tree, error, message):
    with pytest.raises(error, match=message):
        checkpoints.save(path, tree)
    assert_equal(checkpoints.load(path, TREE), TREE)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def fail(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="no space"):
        checkpoints.save(path, {"other": 1})
    assert list(path.parent.iterdir()) == [path]
    assert_equal(checkpoints.load(path, TREE), TREE)


def test_a_save_goes_through_a_link_and_keeps_the_permissions(path):
    (plain := path.with_name("plain")).touch()
    assert path.stat().st_mode == plain.stat().st_mode
    (link := path.with_name("latest")).symlink_to(path)
    path.chmod(0o640)
    checkpoints.save(link, {"other": 1})
    assert link.is_symlink()
    assert (list(checkpoints.read(path)), path.stat().st_mode & 0o777) == (["other"], 0o640)
