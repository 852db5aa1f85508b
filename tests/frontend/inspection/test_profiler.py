import gzip
import inspect
import itertools
import json
import threading

import jax
import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import lax, profiler
from stepwell.backends.wasm import engine
from stepwell.frontend.inspection import profile as profiles

X, W = np.ones((8, 16), np.float32), np.ones((16, 4), np.float32)


@pytest.fixture
def timed(device):
    if device.platform in ("reference", "cuda-interpreted"):
        pytest.skip("an interpreter has no clock")


@pytest.fixture
def wasm():
    with sw.default_device("wasm"):
        yield


def sources(kernel):
    return [line.text for line in kernel.lines]


def layer(x, w):
    y = x @ w
    return jnp.tanh(y)


def test_a_kernel_has_its_time_work_and_lines(timed):
    f = sw.jit(layer)
    expected = f(X, W)  # What was compiled before is timed too.
    with profiler.trace() as profile:
        results = [f(X, W) for _ in range(3)]
    f(X, W)
    (kernel,) = profile.kernels
    assert (kernel.launches, kernel.flops) == (3, 2 * 8 * 16 * 4 + 8 * 4)
    assert kernel.bytes == 4 * (8 * 16 + 16 * 4 + 8 * 4)
    assert kernel.seconds > 0
    assert sources(kernel) == ["y = x @ w", "return jnp.tanh(y)"]
    np.testing.assert_array_equal(results[-1], expected)
    assert kernel.name in str(profile) and "test_profiler.py:" in str(profile)


def test_kernels_that_are_shared_or_merged_have_all_their_lines(timed):
    @sw.jit
    def f(x, y):
        a = jnp.exp(x)
        b = jnp.exp(y)
        return a, b

    with profiler.trace() as profile:
        f(X, X + 1)
    (kernel,) = profile.kernels
    assert sources(kernel) == ["a = jnp.exp(x)", "b = jnp.exp(y)"]
    assert kernel.launches * kernel.flops == 2 * X.size


def test_each_trip_of_a_loop_counts_and_a_callback_runs_once_in_each(timed):
    seen = []

    def body(x):
        sw.debug.callback(seen.append, x[0])
        return x * 2

    with profiler.trace() as profile:
        result = sw.jit(lambda x: lax.while_loop(lambda x: x[0] < 20, body, x))(X[0])
    assert [k.launches for k in profile.kernels if "return x * 2" in sources(k)] == [5]
    assert seen == [1, 2, 4, 8, 16] and result[0] == 32


def test_a_gather_is_charged_for_the_rows_that_it_reads(wasm):
    table, rows = np.ones((1000, 16), np.float32), np.int32([3, 5])
    with profiler.trace() as profile:
        sw.jit(lambda table, rows: table[rows])(table, rows)
    assert sum(kernel.bytes for kernel in profile.kernels) == 8 + 2 * (2 * 16 * 4)


def test_eager_calls_are_charged_to_their_own_lines(wasm):
    with profiler.trace() as profile:
        jnp.negative(X)  # First.
        jnp.negative(X)  # Second.
    assert sorted(sources(k)[0].split("# ")[1] for k in profile.kernels) == ["First.", "Second."]


def test_a_warm_cache_gives_no_stale_lines_and_gets_no_clock(wasm, tmp_path, monkeypatch):
    monkeypatch.setenv("STEPWELL_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("STEPWELL_CACHE_BYTES", str(2**24))
    texts, compile = [], engine.compile
    engine.identity()
    monkeypatch.setattr(engine, "compile", lambda text: texts.append(text) or compile(text))
    sw.jit(lambda x, w: jnp.tanh(x @ w))(X, W)
    with profiler.trace() as profile:
        sw.jit(layer)(X, W)
    sw.jit(layer)(X, W)
    assert sources(profile.kernels[0]) == ["y = x @ w", "return jnp.tanh(y)"]
    assert ["$clock" in text for text in texts] == [False, True]


def test_other_threads_and_compiled_functions_are_timed(wasm):
    compiled = sw.jit(layer).lower(X, W).compile()
    with profiler.trace() as profile:
        thread = threading.Thread(target=compiled, args=(X, W))
        thread.start()
        thread.join()
    compiled(X, W)
    assert [kernel.launches for kernel in profile.kernels] == [1]


def test_starting_and_stopping_need_not_nest_with_other_settings():
    with sw.default_device("wasm"):
        profiler.start_trace(None)
    with sw.default_device("wasm"), sw.enable_x64():
        jnp.negative(X)
        profile = profiler.stop_trace()
        assert jnp.zeros(1).dtype == np.float64
    assert len(profile.kernels) == 1 and jnp.zeros(1).dtype == np.float32


def test_the_trace_has_a_slice_for_each_launch(timed, tmp_path, monkeypatch):
    monkeypatch.setattr(profiles, "MOST_EVENTS", 4)
    f = sw.jit(layer)
    profiler.start_trace(tmp_path)
    for _ in range(5):
        f(X, W)
    profile = profiler.stop_trace()
    events = json.loads(gzip.decompress(profile.path.read_bytes()))["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert (len(slices), profile.kernels[0].launches) == (4, 5)
    assert all(a["ts"] + a["dur"] < b["ts"] for a, b in itertools.pairwise(slices))
    assert slices[0]["args"]["flops"] == 1056 and __file__ in slices[0]["args"]["source"]


def test_a_files_name_is_not_markup(wasm):
    f = eval(compile("lambda x: -x", "[bold]a[b].py", "eval"))
    with profiler.trace() as profile:
        sw.jit(f)(X)
    assert "[bold]a[b].py:1" in str(profile)


@pytest.mark.parametrize("name", ["start_trace", "stop_trace", "trace"])
def test_the_parameters_are_those_of_jax(name):
    ours, theirs = (inspect.signature(getattr(m, name)) for m in (profiler, jax.profiler))
    assert list(ours.parameters) == list(theirs.parameters)


def test_misuse_is_refused_and_leaves_the_profiler_off(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError):
        profiler.start_trace(tmp_path / "file")
    with pytest.raises(NotImplementedError, match="create_perfetto_link"):
        profiler.start_trace(tmp_path, create_perfetto_link=True)
    with pytest.raises(RuntimeError, match="already running"), profiler.trace() as profile:
        profiler.start_trace(None)
    assert "0 launches" in str(profile)
    with pytest.raises(ValueError, match="no clock"), profiler.trace():
        jnp.negative(sw.device_put(X, "reference"))
    with pytest.raises(RuntimeError, match="not running"):
        profiler.stop_trace()
