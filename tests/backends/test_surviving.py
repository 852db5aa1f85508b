"""Threads, forks, interrupts and running out of memory. A test that could hang has a process."""

import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.backends.devices import get_device
from stepwell.backends.webgpu.capabilities import WEBGPU
from stepwell.passes.pipelines import lower

PRELUDE = """
import multiprocessing, os, signal, sys, threading, time
import numpy as np, stepwell as sw, stepwell.numpy as jnp

square = sw.jit(lambda x: x @ x)

def work(n):
    return float(square(np.ones((n, n), np.float32))[0, 0])

# A shell starts its background jobs with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)

def soon(number=signal.SIGINT):
    threading.Timer(0.3, os.kill, [os.getpid(), number]).start()
"""


@pytest.fixture
def script(tmp_path):
    def run(text, device="wasm"):
        (path := tmp_path / "script.py").write_text(PRELUDE + text)
        environment = os.environ | {
            "STEPWELL_DEVICE": device,
            "STEPWELL_THREADS": "3",
            "STEPWELL_VERIFY": "0",
        }
        result = subprocess.run(
            [sys.executable, path], env=environment, capture_output=True, text=True, timeout=900
        )
        assert result.returncode == 0, result.stderr
        assert "Traceback" not in result.stderr
        return result.stdout.splitlines()

    return run


@pytest.fixture
def wasm():
    with sw.default_device("wasm"):
        yield sw.devices()[0]


def test_threads_compile_and_call_at_once(device):
    shared, start = sw.jit(lambda x: (x @ x).sum(0)), threading.Barrier(6)

    def work(number):
        size = 150 + number % 2
        with sw.default_device(device):
            start.wait()
            for step in range(20):
                result = shared(jnp.full((size, size), float(number + step)))
                np.testing.assert_allclose(result, (size * (number + step)) ** 2, rtol=1e-5)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))


def test_a_callback_runs_on_the_calling_thread_and_may_call_its_own_program(device):
    def on_host(n):
        assert threading.current_thread() is threading.main_thread()
        return np.asarray(factorial(n - 1)) if n > 1 else np.int32(1)

    factorial = sw.jit(lambda n: n * sw.pure_callback(on_host, n, n))
    assert factorial(np.int32(5)) == 120


def test_a_callback_may_wait_for_another_thread_on_wasm(wasm):
    x = sw.device_put(np.float32(3), wasm)
    with ThreadPoolExecutor(1) as other:
        f = sw.jit(lambda y: sw.pure_callback(lambda: other.submit(jnp.square, x).result(60), y))
        assert f(x) == 9


def test_a_call_that_is_cut_short_deletes_what_was_donated(device):
    def fail(x):
        raise KeyError("from the callback")

    f = sw.jit(lambda x: sw.pure_callback(fail, x, x + 1), donate_argnums=0)
    x = jnp.ones(4)
    with pytest.raises(KeyError, match="from the callback"):
        f(x)
    assert x.is_deleted()
    assert jnp.ones(4).sum() == 4


def test_forked_and_spawned_processes_compute(script):
    text = """
def keep_busy():
    while not done.is_set():
        assert work(200) == 200

if __name__ == "__main__":
    inherited, done = square(jnp.ones((200, 200))), threading.Event()
    (busy := threading.Thread(target=keep_busy)).start()
    for method in ("fork", "fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(work, [200, 201]), pool.apply(np.max, [inherited]))
    done.set()
    busy.join()
    if not (child := os.fork()):
        print(float(square(inherited)[0, 0]), threading.active_count() >= 3)
        sys.exit()
    print(os.waitpid(child, 0)[1], work(200))
"""
    assert script(text) == [*["[200.0, 201.0] 200.0"] * 3, "8000000.0 True", "0 200.0"]


def test_a_gpu_that_was_opened_before_a_fork_is_refused(script):
    text = """
work(8)
if not (child := os.fork()):
    try:
        work(8)
    except sw.errors.DeviceUnavailableError as error:
        print("spawn" in str(error))
    with sw.default_device("wasm"):
        print(work(9))
    sys.exit()
print(os.waitpid(child, 0)[1], work(8))
"""
    assert script(text, "webgpu") == ["True", "9.0", "0 8.0"]


@pytest.mark.parametrize("platform", ["wasm", "webgpu"])
def test_ctrl_c_ends_a_call_and_the_next_is_right(script, platform):
    text = """
def step(x):
    return jnp.tanh(x @ x)

def chatty(x):
    sw.debug.callback(lambda _: None, x[0, 0])
    return step(x)

x = np.ones((200, 200), np.float32)
for endless in (
    lambda x: sw.lax.while_loop(lambda x: x[0, 0] > 0, step, x),
    lambda x: sw.lax.while_loop(lambda x: x[0, 0] > 0, chatty, x),
    lambda x: sw.lax.fori_loop(0, 10**9, lambda _, x: step(x), x),
)[: 3 if sw.default_backend() == "wasm" else 2]:
    compiled = sw.jit(endless).lower(x).compile()
    try:
        soon()
        compiled(x)
    except KeyboardInterrupt:
        print(work(200))
"""
    assert script(text, platform) == ["200.0"] * (3 if platform == "wasm" else 2)


def test_a_handler_that_does_not_raise_lets_the_call_finish(script):
    text = """
def wait_for_the_signal(x):
    soon()
    while not handled:
        time.sleep(0.01)

def f(x):
    sw.debug.callback(wait_for_the_signal, x[0, 0])
    return sw.lax.fori_loop(0, 100, lambda _, x: x + 1, x).sum()

handled = []
signal.signal(signal.SIGINT, lambda *_: handled.append(work(100)))
print(sw.jit(f)(np.zeros((10, 10), np.float32)), handled)
"""
    assert script(text) == ["10000.0 [100.0]"]


def test_passing_4_gib_raises_and_spares_what_was_donated(wasm):
    def f(x):
        return x + 1, jnp.full((2**15, 2**14), x[0]), jnp.full((2**15, 2**14), x[1])

    x = jnp.arange(4.0)
    with pytest.raises(MemoryError, match="Wasm has 4 GiB"):
        sw.jit(f, donate_argnums=0)(x)
    with pytest.raises(MemoryError, match="Wasm has 4 GiB"):
        sw.device_put(np.broadcast_to(np.float32(1), (2**30 + 1,)))
    assert x.sum() == 6


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_a_full_webgpu_device_raises_and_spares_what_was_donated(script):
    if not get_device("webgpu").is_emulated:
        pytest.skip("a real GPU's memory is not the process's own")
    text = """
import resource
f = sw.jit(lambda x, n: (x + 1, jnp.full(n, x[1])), donate_argnums=0, static_argnums=1)
x, host = f(jnp.arange(4.0), 1)[0].block_until_ready(), np.zeros(2**28, np.float32)
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + 2**29, held + 2**29))
for attempt in (lambda: f(x, 2**28), lambda: sw.device_put(host)):
    try:
        attempt()
    except MemoryError as error:
        print("cannot allocate 1,073,741,824 bytes" in str(error))
print(f(x, 100)[0])
"""
    assert script(text, "webgpu") == ["True", "True", "[2. 3. 4. 5.]"]


def test_arrays_past_a_kernels_bindings_are_refused():
    def lowered(size):
        module = sw.jit(jnp.sin).lower(sw.ShapeDtypeStruct((size,), "f4")).compiler_ir()
        lower(module, WEBGPU)

    lowered(2**27)
    with pytest.raises(MemoryError, match="need 10 bindings, but webgpu has 8"):
        lowered(2**27 + 1)


def test_programs_run_above_2_gib(script):
    text = """
heap = sw.devices()[0].heap
below = heap.allocate(3 * 2**30)
print(work(200), jnp.ones(1000).buffer.address > 2**31)
cycle = [below]
cycle.append(cycle)
del below, cycle
print(heap.allocate(2**31).address < 2**31)
"""
    assert script(text) == ["200.0 True", "True"]


def test_a_program_is_freed_with_its_function(wasm):
    gc.collect()
    before = len(wasm.workers._modules)
    for size in range(3):
        sw.jit(lambda x: sw.pure_callback(np.sin, x, x) + 1)(np.ones(size, np.float32))
    gc.collect()
    assert len(wasm.workers._modules) == before


GROWTH = """
import gc

def resident():
    sw.devices()[0].synchronize()
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

def growth(step, warm, count):
    for number in range(warm + count):
        if number == warm:
            before = resident()
        step(number)
    print(resident() - before)
"""


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["wasm", "webgpu"])
def test_memory_is_flat_over_100_000_calls(script, platform):
    text = """
f, x = sw.jit(lambda x, y: x * y + 1), jnp.ones(1000)
growth(lambda n: f(x, float(n)) if n % 50 else np.asarray(x), 5_000, 100_000)
"""
    assert int(*script(GROWTH + text, platform)) < 4 * 2**20


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "mebibytes"), [("wasm", 4), ("webgpu", 9)])
def test_memory_is_flat_over_1_000_shapes(script, platform, mebibytes):
    """Once the caches are full. A software driver's compiler goes on fragmenting the heap."""
    text = """
f = sw.jit(lambda x: x * 2 + 1)
growth(lambda n: f(np.ones(n + 300, np.float32)), 600, 1_000)
"""
    assert int(*script(GROWTH + text, platform)) < mebibytes * 2**20
