"""DLPack on CUDA, with Stepwell at both ends. tests/backends/cuda/test_hosts.py has other ends."""

import ctypes
import time
import weakref

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.backends.cuda import dlpack

GRID = np.arange(48, dtype=np.float32).reshape(6, 8)


@pytest.fixture(autouse=True)
def cuda():
    with sw.default_device("cuda"):
        yield sw.devices()[0]


class Foreign:
    """Another library's array: the view that `pick` takes of one of ours."""

    def __init__(self, x, pick=lambda x: x):
        host = np.asarray(x)
        self.x, self.expected = x, pick(host)
        self.offset = self.expected.ctypes.data - host.ctypes.data
        self.strides = [stride // x.itemsize for stride in self.expected.strides]

    def __dlpack_device__(self):
        return self.x.__dlpack_device__()

    def __dlpack__(self, stream):
        type = self.x.type.with_shape(self.expected.shape)
        capsule = dlpack.pack(self.x.buffer.handle + self.offset, type, 0, self)
        self.strides = (ctypes.c_int64 * type.rank)(*self.strides)
        dlpack._contents(capsule, b"dltensor").contents.strides = self.strides
        return capsule


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool", "int8", "complex64"])
def test_memory_goes_out_and_comes_in_without_a_copy(dtype):
    x = jnp.asarray(GRID.astype(dtype))
    assert dlpack.unpack(x.__dlpack__()) == (x.buffer.handle, x.type, None)
    assert dlpack.unpack(x.__dlpack__(copy=True)).address != x.buffer.handle
    y = jnp.from_dlpack(Foreign(x), copy=False)
    assert (y.buffer.handle, y.type, y.tobytes()) == (x.buffer.handle, x.type, x.tobytes())


VIEWS = {
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[1:, 2:7:2],
    "reversed": lambda x: x[::-1, ::-3],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], (2, 6, 3)),
    "overlapping": lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 3),
    "misaligned": lambda x: x.ravel()[1:],
}


@pytest.mark.parametrize("name", VIEWS)
def test_other_layouts_are_copied(name):
    foreign = Foreign(jnp.asarray(GRID), VIEWS[name])
    np.testing.assert_array_equal(jnp.from_dlpack(foreign) + 0, foreign.expected)
    with pytest.raises(ValueError, match="without a copy"):
        jnp.from_dlpack(foreign, copy=False)


def test_an_integer_that_does_not_fit_is_refused():
    with sw.enable_x64():
        foreign = Foreign(jnp.asarray([2**40]))
    with pytest.raises(OverflowError):
        jnp.from_dlpack(foreign)


def test_lent_memory_returns_to_the_pool_only_when_both_are_done(cuda):
    x = jnp.asarray(GRID)
    capsule = x.__dlpack__(stream=1)
    cuda.synchronize()
    used = cuda.pool.used_bytes
    del x
    cuda.synchronize()
    assert cuda.pool.used_bytes == used
    del capsule
    cuda.synchronize()
    assert cuda.pool.used_bytes == used - 256


def test_borrowed_memory_is_held_and_then_given_back(cuda):
    foreign = Foreign(jnp.asarray(GRID))
    x, watch = jnp.from_dlpack(foreign), weakref.ref(foreign)
    del foreign
    cuda.synchronize()
    assert watch() is not None
    del x
    deadline = time.monotonic() + 10
    while watch() is not None and time.monotonic() < deadline:
        cuda.synchronize()
    assert watch() is None


def test_donation_leaves_shared_memory_as_it_is():
    x = jnp.asarray(GRID)
    y = sw.jit(lambda x: x + 1, donate_argnums=0)(jnp.from_dlpack(Foreign(x)))
    np.testing.assert_array_equal([x, y], [GRID, GRID + 1])


def test_the_host_gets_a_copy():
    np.testing.assert_array_equal(np.from_dlpack(jnp.asarray(GRID), device="cpu"), GRID)
