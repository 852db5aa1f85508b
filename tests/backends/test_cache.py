"""The disk cache, by itself and under each device."""

import dataclasses
import io
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import stepwell as sw
from stepwell.backends import cache, compilation, progress
from stepwell.backends.targets import TARGETS
from stepwell.backends.wasm.capabilities import WASM

KEY = cache.key("a name")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("STEPWELL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("STEPWELL_CACHE_BYTES")
    monkeypatch.setattr(cache, "_STAMPS", cache._source_stamps())
    return tmp_path / "cache"


def entries(folder):
    return sorted(folder.rglob("*.stepwell"))


def test_values_come_back_and_only_to_their_owner(folder):
    assert cache.get(KEY) is None
    cache.put(KEY, {"tile": (4, 8)})
    assert cache.get(KEY) == {"tile": (4, 8)}
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.rglob("*")]} == {0}


def test_the_parts_of_a_key_do_not_run_together():
    assert len({cache.key("ab", "c"), cache.key("a", "bc"), cache.key("abc")}) == 3


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: b + b"\0", lambda b: b.replace(b"right", b"wrong")],
)
def test_a_damaged_entry_is_missing(folder, damage):
    cache.put(KEY, "right")
    [path] = entries(folder)
    path.write_bytes(damage(path.read_bytes()))
    assert cache.get(KEY) is None


def test_an_entry_under_another_name_is_missing():
    other = cache.key("another name")
    cache.put(KEY, 1)
    cache.put(other, 2)
    cache._path(KEY).replace(cache._path(other))
    assert cache.get(other) is None


def test_an_entry_that_others_could_have_written_is_missing(folder, monkeypatch):
    cache.put(KEY, 1)
    [path] = entries(folder)
    path.chmod(0o620)
    assert cache.get(KEY) is None
    path.chmod(0o600)
    assert cache.get(KEY) == 1
    monkeypatch.setattr(os, "getuid", lambda: path.stat().st_uid + 1)
    assert cache.get(KEY) is None


def test_the_least_recently_used_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setenv("STEPWELL_CACHE_BYTES", str(cache.SHARDS * 3500))
    first, second, third, fourth = (f"{cache.SHARDS * n:064x}" for n in range(4))
    for age, key in enumerate([first, second, third]):
        cache.put(key, bytes(1000))
        os.utime(cache._path(key), (age, age))
    (notes := cache._path(first).with_name("notes.txt")).write_bytes(bytes(9000))
    cache.get(first)
    cache.put(fourth, bytes(1000))
    assert [key for key in (first, second, third, fourth) if not cache.get(key)] == [second]
    for size in range(0, 5000, 25):
        cache.put(cache.key(str(size)), bytes(size))
    assert 0 < sum(path.stat().st_size for path in entries(folder)) <= cache.capacity()
    assert notes.exists()


def test_no_room_turns_it_off(folder, monkeypatch):
    monkeypatch.setenv("STEPWELL_CACHE_BYTES", "0")
    cache.put(KEY, 1)
    assert not folder.exists()
    monkeypatch.setenv("STEPWELL_CACHE_BYTES", "1G")
    with pytest.raises(ValueError, match="STEPWELL_CACHE_BYTES must be a whole number"):
        cache.get(KEY)


def test_a_folder_that_cannot_be_made_costs_only_a_warning(folder):
    folder.write_text("a file")
    with pytest.warns(UserWarning, match="cannot write to Stepwell's cache"):
        cache.put(KEY, 1)
    assert cache.get(KEY) is None


def test_nothing_is_kept_once_the_source_has_changed(monkeypatch):
    monkeypatch.setattr(cache, "_STAMPS", [0])
    cache.put(KEY, 1)
    assert cache.get(KEY) is None


def test_readers_see_whole_values_while_writers_race_and_are_killed():
    script = (
        "import sys; from stepwell.backends import cache\n"
        "while True: cache.put(sys.argv[1], sys.argv[2] * 2_000_000)"
    )
    whole, seen = {"a" * 2_000_000, "b" * 2_000_000}, set()
    cache.put(KEY, min(whole))
    writers = [subprocess.Popen([sys.executable, "-c", script, KEY, letter]) for letter in "ab"]
    try:
        changes, last, deadline = 0, None, time.monotonic() + 60
        while changes < 10 and time.monotonic() < deadline:
            seen.add(value := cache.get(KEY))
            changes, last = changes + (value != last), value
    finally:
        for writer in writers:
            writer.kill()
    assert [writer.wait() for writer in writers] == [-signal.SIGKILL] * 2
    assert seen | {cache.get(KEY)} == whole


def test_a_new_process_imports_no_pass(device):
    script = """
import sys, numpy, stepwell as sw
def f(x):
    sw.debug.print("{}", x[0, 0])
    return (x @ x + numpy.arange(200.0)).sum(0)
print(sw.jit(f)(numpy.ones((200, 200)))[3], "stepwell.passes.pipelines" in sys.modules)
"""
    environment = os.environ | {"STEPWELL_DEVICE": device.platform}
    for is_cold in (True, device.platform == "cuda-interpreted"):
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        assert output == f"1.0\n40600.0 {is_cold and device.platform != 'reference'}\n"


def test_a_damaged_program_is_compiled_again(folder):
    def run():
        with sw.default_device("wasm"):
            return np.asarray(sw.jit(lambda x: x * 3)(np.float32(2)))

    assert run() == 6
    [path] = entries(folder)
    good = path.read_bytes()
    path.write_bytes(good[:500] + bytes(len(good) - 500))
    assert run() == 6
    assert path.read_bytes() == good


def key_of(f=lambda x: x * 0.0, shape=(4,), target=WASM, toolchain="", **options):
    module = sw.jit(f, **options).lower(np.zeros(shape, np.float32)).compiler_ir()
    return compilation._key(module, target, toolchain)


def test_all_that_affects_the_code_is_in_the_key(monkeypatch):
    keys = [
        key_of(),
        key_of(lambda x: x * -0.0),
        key_of(lambda x: x + np.arange(4.0)),
        key_of(lambda x: x + np.arange(4.0)[::-1]),
        key_of(shape=(5,)),
        key_of(donate_argnums=0),
        key_of(toolchain="newer"),
        key_of(target=dataclasses.replace(WASM, processors=3)),
        key_of(target=TARGETS["webgpu"].capabilities()),
        key_of(target=TARGETS["cuda"].capabilities("sm_80")),
        key_of(target=TARGETS["cuda"].capabilities("sm_90a")),
    ]
    assert key_of(lambda y: y * 0.0) == keys[0]
    monkeypatch.setattr(cache, "_COMPILER", cache.hashlib.sha256(b"other source"))
    keys.append(key_of())
    assert None not in keys
    assert len(set(keys)) == len(keys)


def test_a_record_with_code_of_the_user_has_no_key():
    target = dataclasses.replace(WASM, propose_schedules=lambda *xs: WASM.propose_schedules(*xs))
    assert key_of(target=target) is None


@pytest.mark.parametrize(("is_terminal", "patience"), [(True, 0), (False, 0), (True, 600)])
def test_a_long_compile_shows_progress_on_a_terminal(is_terminal, patience, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    with sw.default_device("wasm"):
        sw.jit(lambda x: x + 1)(np.float32(1))
    if is_terminal and not patience:
        _, first, *_, wiped, end = stream.getvalue().split("\r")
        assert first.startswith("Compiling for wasm: inline (1/")
        assert wiped.isspace() and not end
    else:
        assert not stream.getvalue()
