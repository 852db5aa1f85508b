"""Arrays as Python objects: what goes in, what comes out, and where they live."""

import copy
import gc
import pickle
import threading
import weakref

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.backends.reference.runtime import ReferenceDevice

GRID = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize(
    "host",
    [
        GRID[::-1, ::2],
        np.asfortranarray(GRID, np.float32),
        GRID.astype(">f4"),
        GRID.astype(">i8"),
        np.broadcast_to(np.float32(3), (2, 2)),
        np.float64(2.5),
        GRID[:0],
    ],
    ids=["strided", "fortran", "swapped", "swapped-wide", "read-only", "scalar", "empty"],
)
def test_any_numpy_layout_is_read_right(device, assert_same, host):
    expected = np.asarray(host + 1, np.int32 if host.dtype.kind == "i" else np.float32)
    closed_over = sw.jit(lambda: jnp.add(host, 1))()
    results = [jnp.asarray(host) + 1, jnp.add(host, 1), sw.jit(lambda x: x + 1)(host), closed_over]
    assert_same(results, [expected] * 4)


def test_host_memory_is_never_shared(device):
    host = np.zeros(3, np.float32)
    arrays = [jnp.asarray(host), sw.device_put(host), sw.jit(lambda x: x)(host)]
    host += 1
    for x in arrays:
        np.asarray(x)[:] = 2
        assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: jnp.asarray(2**31),
        lambda: jnp.asarray([1, 2**70]),
        lambda: jnp.asarray(np.array([2**40])),
        lambda: jnp.asarray([-1], jnp.uint8),
        lambda: jnp.arange(300, dtype=jnp.int8),
        lambda: jnp.arange(2) + 2**31,
        lambda: sw.jit(lambda x: x)(np.array([2**40])),
        lambda: sw.jit(lambda x: x + 2**31)(1),
    ],
)
def test_an_integer_that_does_not_fit_is_an_error(reference, make):
    with pytest.raises(OverflowError, match="does not fit in"):
        make()


@pytest.mark.parametrize("junk", [None, "abc", [1, None], ["a"], {1: 2}, object()])
def test_only_numbers_make_arrays(reference, junk):
    with pytest.raises(TypeError):
        jnp.asarray(junk)


def test_host_floats_become_integers_as_they_do_on_a_device(reference):
    floats = [np.nan, 1e20, -1e20, -2.7]
    on_host, on_device = jnp.asarray(floats, jnp.int32), jnp.asarray(floats).astype(jnp.int32)
    assert on_host.tolist() == on_device.tolist() == [0, 2**31 - 1, -(2**31), -2]


def test_text(reference):
    x = jnp.arange(4.0).reshape(2, 2)
    assert repr(x) == "Array([[0., 1.],\n       [2., 3.]], dtype=float32)"
    assert repr(jnp.asarray(1)) == "Array(1, dtype=int32, weak_type=True)"
    assert f"{x[0]} {x[1, 1]:.2f} {jnp.bfloat16(1.5):.2f}" == "[0. 1.] 3.00 1.50"


def test_python_protocols(reference):
    x = jnp.arange(3)
    assert (len(x), int(x[2]), float(x[1]), "abc"[x[1]], bool(x[0])) == (3, 2, 1.0, "b", False)
    assert (x == None, x != "a", 2 in x) == (False, True, True)  # noqa: E711
    assert isinstance(np.ones(3) * x, sw.Array) and isinstance(np.float32(2) * x, sw.Array)
    assert np.sum(x) == 3 and x.__array_namespace__() is jnp
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
    with pytest.raises(TypeError, match="unhashable"):
        hash(x)


def test_round_trips(device, assert_same):
    x = jnp.asarray(GRID)
    copies = [pickle.loads(pickle.dumps(x)), copy.deepcopy(x), np.from_dlpack(x, device="cpu")]
    assert_same([*copies, jnp.from_dlpack(GRID)], [np.asarray(x)] * 4)
    assert pickle.loads(pickle.dumps(jnp.asarray(1.0))).weak_type


def test_a_buffer_goes_with_its_last_reference(reference):
    gc.disable()
    try:
        x = sw.jit(lambda x: x * 2)(jnp.ones(3))
        y = x[1:] + x.sum()
        buffer = weakref.ref(x.buffer)
        del x
        assert buffer() is None and y.shape == (2,)
    finally:
        gc.enable()


def test_a_deleted_array_says_so(reference):
    x = jnp.ones(3)
    x + x
    x.delete()
    assert x.is_deleted() and x.shape == (3,) and "deleted" in repr(x)
    for use in (lambda: x + x, x.tolist, lambda: sw.jit(lambda y: y)(x)):
        with pytest.raises(RuntimeError, match=r"float32\[3\] has been deleted"):
            use()


def test_work_follows_committed_arrays(reference):
    other = ReferenceDevice()
    free, committed = jnp.ones(2), sw.device_put(np.ones(2), other)
    assert (free + committed + 1).device is other
    assert jnp.zeros_like(committed).device is other
    with sw.default_device(other):
        assert (free + 1).device is other
    with pytest.raises(ValueError, match="committed to different devices"):
        committed + free.to_device(reference)


def test_arrays_move_between_devices(device):
    moved = sw.device_put({"x": sw.device_put(GRID, "reference")}, device)
    assert sw.block_until_ready(moved)["x"].devices() == {device}
    np.testing.assert_array_equal(sw.device_get(moved)["x"], GRID)


def test_settings_belong_to_their_thread(reference):
    seen = []
    with sw.enable_x64():
        thread = threading.Thread(target=lambda: seen.append(jnp.result_type(1.0)))
        thread.start()
        thread.join()
        assert jnp.sin(1.0).dtype == np.float64
    assert seen == [np.float32] and jnp.sin(1.0).dtype == np.float32


def test_a_python_float_needs_no_f64_on_the_device(device):
    with sw.enable_x64():
        y = jnp.ones(2, np.float32) * 0.1
    assert y.dtype == np.float32 and y.tolist() == [np.float32(0.1)] * 2


def test_a_python_float_keeps_its_digits_beside_f64(reference):
    with sw.enable_x64():
        assert (jnp.ones(()) * 0.1).item() == jnp.positive(0.1).item() == 0.1


def test_eager_calls_compile_once_whatever_the_numbers(compiled):
    x = jnp.asarray(np.arange(77.0).reshape(11, 7))
    for i in range(1, 5):
        results = x * float(i), x[i], x[i : i + 3], x.at[i].set(i), sw.nn.softmax(x, axis=0)
        assert results[2][0, 0] == results[1][0] == 7 * i
        if i == 1:
            first = len(compiled)
    assert len(compiled) == first


def test_a_library_function_is_one_executable(compiled):
    sw.nn.log_softmax(np.ones((13, 3)))
    assert len(compiled) == 1


def test_equal_numbers_are_not_confused(reference):
    x = jnp.ones((), bool)
    assert [(x * s).dtype for s in (1, 1.0, True)] == [np.int32, np.float32, np.bool_]
    assert [bool(jnp.signbit(x * zero)) for zero in (0.0, -0.0)] == [False, True]


@pytest.mark.parametrize("take", [jnp.asarray, jnp.sin, sw.jit(lambda x: x), sw.device_put])
def test_masked_elements_are_refused_and_not_unmasked(reference, take):
    with pytest.raises(ValueError, match="filled"):
        take(np.ma.masked_array([1.0, 2.0], [False, True]))
    assert take(np.ma.masked_array([0.0])).tolist() == [0.0]


def test_methods_that_select(reference):
    x = jnp.array([2, 0, 1])
    assert x.compress(x > 0).tolist() == [2, 1]
    assert x.choose([7, 8, 9]).tolist() == [9, 7, 8]
    assert x.argpartition(1).tolist() == [1, 2, 0]
