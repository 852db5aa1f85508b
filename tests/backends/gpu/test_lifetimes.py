"""What outlives a call on a GPU: disk entries, loaded kernels, and arrays when memory is full."""

import gc

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.backends import cache


@pytest.fixture(autouse=True)
def on_the_gpu(gpu):
    with sw.default_device(gpu):
        yield


def test_a_cached_program_is_only_loaded(gpu, tmp_path, monkeypatch):
    def run():
        return sw.jit(lambda x: (x * np.arange(5)).sum())(np.float32(2))

    monkeypatch.setenv("STEPWELL_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("STEPWELL_CACHE_BYTES")
    monkeypatch.setattr(cache, "_STAMPS", cache._source_stamps())
    assert run() == 20
    monkeypatch.setattr(gpu, "build_kernels", None)
    assert run() == 20


def test_kernels_go_with_the_last_program_that_has_them(gpu):
    loaded = gpu._modules if gpu.platform == "cuda" else gpu._compiled
    gc.collect()
    before, x = len(loaded), np.ones(777, np.float32)
    for _ in range(2):
        first, second = sw.jit(lambda x: x * 77), sw.jit(lambda x: x * 77)
        first(x), second(x)
        del first
        gc.collect()
        assert np.asarray(second(x)).min() == 77
        assert len(loaded) == before + 1
        del second
        gc.collect()
        assert len(loaded) == before


def test_full_memory_spares_what_was_donated(gpu, monkeypatch):
    def refuse(nbytes):
        raise MemoryError

    x = jnp.arange(4.0)
    f = sw.jit(lambda x: (x + 1, jnp.full(100, x[1])), donate_argnums=0)
    gpu.pool.empty()
    with monkeypatch.context() as patch:
        patch.setattr(gpu.pool, "_create", refuse)
        with pytest.raises(MemoryError, match="cannot allocate"):
            f(x)
    assert np.asarray(f(x)[0]).tolist() == [1, 2, 3, 4]
