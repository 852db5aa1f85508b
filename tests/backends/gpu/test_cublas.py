"""`STEPWELL_CUBLAS`, on a GPU or against the stand-ins of tests/backends/cuda/host."""

import dataclasses
import math
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.backends.cuda import substitutes
from stepwell.dialects.kernel.schedule import Factors, Schedule

F32, F16, BF16 = np.float32, np.float16, ml_dtypes.bfloat16
RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def cuda(monkeypatch):
    """The device with the option on for products of any size, and with nothing measured yet."""
    with sw.default_device("cuda"):
        device = sw.devices()[0]
        monkeypatch.setenv("STEPWELL_CUBLAS", "1")
        monkeypatch.setattr(substitutes, "LEAST_WORK", 0)
        monkeypatch.setattr(device, "substitutes", substitutes.Substitutes(device))
        yield device


@pytest.fixture
def library(monkeypatch):
    """Counts the library's `calls` and the `trials`, and has each call made `repeats` times."""
    from stepwell.backends.cuda import cublas

    state = SimpleNamespace(calls=0, trials=0, repeats=1)
    run, measure = cublas.Matmul.run, substitutes.Substitutes._measure

    def counted(*arguments):
        state.calls += 1
        for _ in range(state.repeats):
            run(*arguments)

    def trial(*arguments):
        calls, times = state.calls, measure(*arguments)
        state.calls, state.trials = calls, state.trials + 1
        return times

    monkeypatch.setattr(cublas.Matmul, "run", counted)
    monkeypatch.setattr(substitutes.Substitutes, "_measure", trial)
    return state


@pytest.fixture
def favoured(library, monkeypatch):
    """The library, which wins whatever it takes."""
    monkeypatch.setattr(substitutes, "MARGIN", math.inf)
    return library


def integers(*shapes, dtype=F32):
    """Their products are exact in every format, and their sums in f32."""
    return [RANDOM.integers(-3, 4, shape).astype(dtype) for shape in shapes]


def check(f, *arguments):
    with sw.default_device("reference"):
        expected = np.asarray(sw.jit(lambda *xs: f(*xs))(*arguments))
    np.testing.assert_array_equal(sw.jit(lambda *xs: f(*xs))(*arguments), expected, strict=True)


LAYOUTS = {
    "plain": (jnp.matmul, (24, 40), (40, 32)),
    "left-transposed": (lambda a, b: a.T @ b, (40, 24), (40, 32)),
    "right-transposed": (lambda a, b: a @ b.T, (24, 40), (32, 40)),
    "result-transposed": (lambda a, b: (a @ b).T, (24, 40), (40, 32)),
    "odd": (lambda a, b: a.T @ b.T, (37, 21), (19, 37)),
    "batched": (jnp.matmul, (2, 3, 24, 40), (2, 3, 40, 16)),
    "shared-weights": (jnp.matmul, (3, 24, 40), (40, 16)),
    "heads": (lambda a, b: jnp.einsum("qhd,khd->hqk", a, b), (24, 3, 16), (32, 3, 16)),
    "sliced": (lambda a, b: a[1:25, 3:43] @ b[8:, :32], (26, 45), (48, 40)),
    "gram": (lambda a: a @ a.T, (24, 40)),
}


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [
        *((layout, F32) for layout in LAYOUTS),
        *((layout, dtype) for layout in ("plain", "batched", "sliced") for dtype in (F16, BF16)),
    ],
)
def test_the_library_gives_the_product(layout, dtype, favoured):
    f, *shapes = LAYOUTS[layout]
    check(f, *integers(*shapes, dtype=dtype))
    assert favoured.calls == 1


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_halves_are_summed_in_f32(dtype, favoured):
    a, b = np.ones((16, 200), dtype), np.full((200, 16), 127, dtype)
    b[0] = 2
    check(lambda a, b: jnp.matmul(a, b, preferred_element_type=F32), a, b)
    assert favoured.calls == 1


@pytest.mark.parametrize(("precision", "error"), [(None, 0), ("tf32", 2**-10), ("bfloat16", 2**-7)])
def test_factors_are_rounded_only_as_the_precision_allows(precision, error, favoured):
    a = RANDOM.standard_normal((64, 64), F32)
    with sw.default_matmul_precision(precision):
        result = sw.jit(lambda a, b: a @ b)(a, np.eye(64, dtype=F32))
    np.testing.assert_allclose(result, a, error)
    assert favoured.calls == 1


def test_a_graph_follows_its_buffers(favoured):
    def step(x, w):
        for _ in range(3):
            x = (x @ w)[::-1].T @ w
        return x

    def chain(x, w):
        return sw.lax.fori_loop(0, 6, lambda _, x: x @ w, x)

    w = np.eye(16, dtype=F32)[RANDOM.permutation(16)]
    for f, expected in [(step, step), (chain, lambda x, w: x @ np.linalg.matrix_power(w, 6))]:
        favoured.calls, compiled = 0, sw.jit(f)
        inputs, weights = [*map(jnp.asarray, integers(*[(16, 16)] * 9))], jnp.asarray(w)
        results = [compiled(x, weights) for x in inputs * 2]  # All alive, so at new addresses.
        for x, result in zip(inputs * 2, results, strict=True):
            np.testing.assert_array_equal(result, expected(np.asarray(x), w))
        assert favoured.calls >= len(results)


def test_a_replayed_graph_does_not_call_the_library(favoured):
    f, (x, w) = sw.jit(lambda x, w: x @ w @ w @ w), map(jnp.asarray, integers((16, 16), (16, 16)))
    for _ in range(6):
        result = np.asarray(f(x, w))
    assert favoured.calls == 2 * 3  # One by one at first, and then to be recorded.
    np.testing.assert_array_equal(result, np.asarray(x) @ np.linalg.matrix_power(w, 3))


def test_a_slower_library_is_not_used(library):
    library.repeats = 2000
    check(jnp.matmul, *integers((16, 16), (16, 16)))
    assert (library.trials, library.calls) == (1, 0)


def test_a_faster_library_is_used(cuda, library, monkeypatch):
    def one_thread(domain, _):
        parts = (n if axis in domain.parallel else 1 for axis, n in enumerate(domain.extents))
        yield Schedule(tuple(Factors(serial=n) for n in parts))

    target = dataclasses.replace(cuda.target, propose_schedules=one_thread)
    monkeypatch.setattr(cuda, "target", target)
    check(jnp.matmul, *integers((64, 64), (64, 64), dtype=F16))
    assert (library.trials, library.calls) == (1, 1)


def test_a_problem_is_timed_once(cuda, favoured, monkeypatch, tmp_path):
    arguments = integers((16, 24), (24, 16))
    check(jnp.matmul, *arguments)
    check(jnp.matmul, *arguments)
    assert favoured.trials == 1
    monkeypatch.setenv("STEPWELL_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("STEPWELL_CACHE_BYTES", str(2**30))
    for _ in range(2):
        cuda.substitutes = substitutes.Substitutes(cuda)  # As in a new process.
        check(jnp.matmul, *arguments)
    assert (favoured.trials, favoured.calls) == (2, 4)


def test_the_tuner_times_generated_kernels(favoured, monkeypatch):
    monkeypatch.setattr("stepwell.backends.tuning.CANDIDATES", 2)
    with sw.tuning():
        sw.jit(lambda a, b: a @ b)(*integers((32, 32), (32, 32)))
    assert (favoured.trials, favoured.calls) == (1, 1)


def test_it_is_off_by_default(favoured, monkeypatch):
    monkeypatch.delenv("STEPWELL_CUBLAS")
    check(jnp.matmul, *integers((16, 16), (16, 16)))
    assert (favoured.trials, favoured.calls) == (0, 0)


def test_a_small_product_is_not_tried(favoured, monkeypatch):
    monkeypatch.setattr(substitutes, "LEAST_WORK", 16**3 + 1)
    check(jnp.matmul, *integers((16, 16), (16, 16)))
    assert (favoured.trials, favoured.calls) == (0, 0)


def test_a_problem_that_the_library_refuses_is_left_to_the_kernel(favoured, monkeypatch):
    # It then reports no algorithm.
    monkeypatch.setattr("nvmath.bindings.cublasLt.matmul_algo_get_heuristic", lambda *_: None)
    check(jnp.matmul, *integers((16, 16), (16, 16)))
    assert favoured.calls == 0


def test_without_the_library_the_kernel_is_used(monkeypatch):
    monkeypatch.delitem(sys.modules, "stepwell.backends.cuda.cublas", raising=False)
    monkeypatch.setitem(sys.modules, "nvmath", None)
    with pytest.warns(UserWarning, match=r"cannot be loaded.*stepwell\[cublas\]"):
        check(jnp.matmul, *integers((16, 16), (16, 16)))


def test_the_switch_is_0_or_1(monkeypatch):
    monkeypatch.setenv("STEPWELL_CUBLAS", "yes")
    with pytest.raises(ValueError, match="STEPWELL_CUBLAS must be 0 or 1, got 'yes'"):
        check(jnp.matmul, *integers((16, 16), (16, 16)))
