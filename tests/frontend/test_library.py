"""The core of `numpy`, `lax` and `nn`, function by function, against JAX."""

import itertools

import jax
import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp

rng = np.random.default_rng(0)
A, B = rng.normal(size=(2, 3, 4)).astype(np.float32), rng.normal(size=(4, 5)).astype(np.float32)
FLOATS = np.array([-7.5, -2.0, -0.5, -0.0, 0.0, 0.3, 1.0, 2.5, np.inf, -np.inf, np.nan], np.float32)
INTS = np.array([-(2**31), -7, -1, 0, 1, 2, 5, 33, 2**31 - 1], np.int32)
SAMPLES = {
    "f32": FLOATS,
    "i32": INTS,
    "u8": np.array([0, 1, 2, 7, 200, 255], np.uint8),
    "bool": np.array([False, True]),
    "c64": np.array([1 + 2j, 1 - 2j, -3 + 0.5j, 0.25j], np.complex64),
}

UNARY = {
    "abs conj real imag isnan isinf isfinite logical_not square positive": "f32 i32 u8 bool c64",
    "negative sign round reciprocal": "f32 i32 u8 c64",
    "floor ceil trunc signbit": "f32 i32 u8 bool",
    "sqrt exp expm1 log log1p sin cos tan tanh rint": "f32 u8 c64",
    "invert bitwise_count": "i32 u8 bool",
}
BINARY = {
    "add multiply divide maximum minimum equal not_equal": "f32 i32 u8 bool c64",
    "less less_equal greater greater_equal logical_and logical_or logical_xor": "f32 i32 bool c64",
    "subtract floor_divide remainder fmod divmod arctan2": "f32 i32 u8",
    "bitwise_and bitwise_or bitwise_xor left_shift right_shift": "i32 u8 bool",
}


def families(table):
    return [(names, kind) for names, kinds in table.items() for kind in kinds.split()]


@pytest.mark.parametrize(("names", "kind"), families(UNARY))
def test_unary(reference, like_jax, names, kind):
    like_jax(lambda m, x: [getattr(m.numpy, name)(x) for name in names.split()], SAMPLES[kind])


@pytest.mark.parametrize(("names", "kind"), families(BINARY))
def test_binary(reference, like_jax, names, kind):
    x = SAMPLES[kind]
    like_jax(lambda m, a, b: [getattr(m.numpy, n)(a, b) for n in names.split()], x[:, None], x)


def test_promotion_follows_jax(reference):
    types = [bool, int, float, complex, *map(str, sw.frontend.dtypes.DTYPES)]
    for x64 in (False, True):
        with sw.enable_x64(x64), jax.enable_x64(x64):
            values = [t(1) if isinstance(t, type) else np.ones((), t) for t in types]
            for a, b in itertools.product(values, values):
                dtype, weak = jax.dtypes.result_type(a, b, return_weak_type_flag=True)
                ours = sw.eval_shape(jnp.add, a, b)
                assert (ours.dtype, ours.weak_type) == (dtype, weak), (a, b)


@pytest.mark.parametrize(
    "program",
    [
        lambda m: m.numpy.asarray(2.0),
        lambda m: m.numpy.asarray([2.0]),
        lambda m: m.numpy.full(3, 2),
        lambda m: m.numpy.zeros_like(2.0),
        lambda m: m.numpy.sin(2),
        lambda m: m.numpy.sum(2.0),
        lambda m: m.numpy.max(2.0),
        lambda m: m.numpy.arange(3) * 2.0,
        lambda m: m.numpy.arange(3) / 2,
        lambda m: m.numpy.where(True, 1, 2.0),
        lambda m: m.numpy.asarray(2.0).astype("float32"),
        lambda m: m.numpy.full(3, 2.0)[1],
        lambda m: m.numpy.ones(2, "bfloat16") ** 2.0,
        lambda m: m.numpy.stack([1, 2]),
    ],
)
def test_weak_types_follow_jax(reference, program):
    ours, theirs = program(sw), jax.eval_shape(lambda: program(jax))
    assert (ours.dtype, ours.weak_type) == (theirs.dtype, theirs.weak_type)


def creation(m, a, b):
    n = m.numpy
    return (
        n.array([[1, 2.5], [True, 4]]),
        n.array([a[0, 0], (1, 2, 3, a[1, 1, 1])]),
        n.array(3, ndmin=2),
        n.array([]),
        n.asarray([1, 2], n.uint8),
        n.zeros((2, 0)),
        n.ones(3, bool),
        n.full((2, 4), a[0, 0], n.int8),
        n.ones_like(a, shape=(2,)),
        n.arange(5),
        n.arange(9, -3, -4),
        n.arange(3, 1),
        n.arange(0.5, 2, 0.25),
        n.arange(4, dtype=n.float16),
        n.eye(3, 4, -1),
        n.identity(2, int),
        n.uint32(4_000_000_000),
    )


def shapes(m, a, b):
    n = m.numpy
    return (
        a.reshape(-1, 6),
        a.reshape((4, 6), order="F"),
        a.T,
        a.mT,
        a.transpose(1, -1, 0),
        n.moveaxis(a, (0, 1), (2, 0)),
        n.expand_dims(b, (0, -1)).squeeze(0),
        n.broadcast_arrays(a[..., None], b),
        n.concatenate([b, n.arange(5)[None]]),
        n.concatenate([a, b], axis=None),
        n.concatenate(a, axis=1),
        n.stack([b, -b], -1),
        n.flip(a, (0, 2)),
        b.view(n.uint8),
        b.view(n.uint16).view(n.int32),
        a.view(n.complex64),
        list(b),
    )


def reductions(m, a, b):
    n, small = m.numpy, (a * 50).astype("int8")
    return (
        a.sum((0, -1), keepdims=True),
        n.sum(a, 1, where=a > 0, initial=2),
        n.sum(a > 0),
        small.sum(),
        small.astype("uint8").prod(0),
        a.prod(-1),
        a.max(1),
        n.min(a, where=a > 0, initial=9.0, axis=2),
        a.mean(),
        small.mean(0),
        n.mean(a, 0, where=a[0] > -9),
        n.all(a > -1, 1),
        n.any(small, keepdims=True),
        a.argmax(),
        n.argmin(a, 1, keepdims=True),
        n.argmax(a > 0, -1),
        a.cumsum(),
        small.cumsum(1),
        n.cumprod(a, -1),
        n.cumsum(a > 0, 0),
        n.sum(a[:0], 0),
    )


def products(m, a, b):
    n = m.numpy
    return (
        a @ b,
        a @ b[:, 0],
        b[:, 0] @ a.mT,
        b[0] @ b[1],
        a[:, None] @ a.mT[None],
        a[0] @ a.mT,
        a[:1] @ a.mT,
        (a > 0) @ (b > 0),
        n.dot(a, a.mT),
        n.dot(2, b),
        n.matmul(a.astype("int8"), b.astype("int8"), preferred_element_type=n.int32),
        n.matmul(a.astype("int8"), b.astype("int8"), preferred_element_type=n.float32),
        m.lax.dot_general(a, a, (((2,), (2,)), ((1,), (1,)))),
        m.lax.dot(a[0], b, precision=m.lax.Precision.HIGHEST),
    )


def powers(m, a, b):
    whole = m.numpy.arange(-3, 4)
    rounded = m.numpy.round(a * 10, 1), m.numpy.clip(a, -0.5), a.clip(max=0.1)
    return a**3, a**-2, a**0, 2**a, abs(a) ** 0.5, whole ** abs(whole), a[0, 0, 0] ** whole, rounded


def sorting(m, a, b):
    n, ties = m.numpy, m.numpy.round(a)
    return (
        n.sort(a, 1),
        n.sort(a, None, descending=True),
        n.argsort(ties),
        n.argsort(ties, 0, descending=True),
        n.sort(ties + 1j * a),
        m.lax.sort((ties, -a, a), 1, num_keys=2),
        m.lax.top_k(ties + 9, 3),
    )


def primitives(m, a, b):
    lax, i = m.lax, (b * 100).astype("int32")
    return (
        lax.div(i, 7),
        lax.rem(i, -7),
        lax.shift_right_logical(i, 3),
        lax.shift_right_arithmetic(i.astype("uint32"), np.uint32(3)),
        lax.clz(i),
        lax.rsqrt(abs(a)),
        lax.erf(a),
        lax.erfc(a),
        lax.logistic(a),
        lax.gt(a, 0.0),
        lax.round(i / 2),
        lax.clamp(-0.5, a, 0.5),
        lax.select(a > 0, a, -a),
        lax.select_n(abs(i) % 3, b, -b, 2 * b),
        lax.bitcast_convert_type(a, "uint16"),
        lax.broadcasted_iota("float32", (2, 3), 1),
        lax.broadcast_in_dim(b, (4, 2, 5), (0, 2)),
        lax.reshape(a, (6, 4), (2, 0, 1)),
        lax.pad(b, 9.0, [(1, -1, 1), (0, 2, 0)]),
        lax.split(b, (2, 0, 3), 1),
        lax.rev(a, (1,)),
        lax.cummax(a, 2, reverse=True),
        lax.reduce_xor(i, (0,)),
        lax.argmax(a, 1, "int32"),
    )


def slices(m, a, b):
    lax, i = m.lax, m.numpy.array([[1, 2], [3, 9], [-1, 0]])
    rows = lax.GatherDimensionNumbers((0,), (0,), (0, 1))
    batched = lax.GatherDimensionNumbers((), (1,), (1,), (0,), (0,))
    into_rows = lax.ScatterDimensionNumbers((0,), (0,), (0, 1))
    return (
        lax.slice(a, (0, 1, 0), (2, 3, 4), (1, 1, 2)),
        lax.slice_in_dim(a, -3, None, axis=2),
        lax.index_in_dim(a, -1, 1, keepdims=False),
        lax.dynamic_slice(b, i[1], (2, 2)),
        lax.dynamic_slice_in_dim(a, -2, 2, 2),
        lax.dynamic_index_in_dim(a, i[0, 0], 1, keepdims=False),
        lax.dynamic_update_slice(b, a[0, :2, :2], (-1, i[0, 0])),
        lax.dynamic_update_slice_in_dim(b, a[0, :2, :2], 7, 1),
        lax.dynamic_update_index_in_dim(b, b[0], 2, 0),
        lax.gather(b, i, rows, (1, 2), mode="clip"),
        lax.gather(b, i, rows, (1, 2), mode="fill"),
        lax.gather(b[:3], i[:, :1], batched, (1, 1), mode="clip"),
        lax.scatter_add(b, i, a[:, :, 0], into_rows),
        lax.scatter_max(b, i, a[:, :, 0], into_rows, mode="clip"),
    )


def networks(m, a, b):
    nn, edges = m.nn, m.numpy.array([[-np.inf, -np.inf], [np.inf, 0], [900, 900]])
    return (
        nn.relu(a),
        nn.softmax(a * 50, (0, 2)),
        nn.softmax(a, where=a > 0),
        nn.log_softmax(a * 50),
        nn.log_softmax(a, 1, where=a > 0),
        nn.logsumexp(edges, 1),
        nn.logsumexp(a, 1, b=a, return_sign=True, keepdims=True),
        nn.one_hot(m.numpy.array([[0, 3], [-1, 2]]), 3, axis=1),
    )


PROGRAMS = [creation, shapes, reductions, products, powers, sorting, primitives, slices, networks]


@pytest.mark.parametrize("program", PROGRAMS)
def test_jitted(device, like_jax, program):
    like_jax(program, A, B, atol=1e-5)


@pytest.mark.parametrize("program", PROGRAMS)
def test_eager(reference, like_jax, program):
    like_jax(program, A, B, jit=False, atol=1e-5)


@pytest.mark.parametrize(
    ("program", "error", "message"),
    [
        (lambda: jnp.ones((3, 4)) @ jnp.ones((2, 4)), TypeError, r"\(2, 4\)\n.*\n.*a @ b.T"),
        (lambda: jnp.ones((3, 4)) + jnp.ones(3), TypeError, r"add: .*\(3, 4\), \(3,\)"),
        (lambda: jnp.ones(6).reshape(4, -1), TypeError, r"\(6,\) \(6 elements\) into \(4, -1\)"),
        (lambda: jnp.ones(3).sum(1), ValueError, "axis 1 is out of bounds"),
        (lambda: jnp.ones((0, 2)).max(0), ValueError, "initial="),
        (lambda: jnp.concatenate([A, B]), TypeError, r"\(2, 3, 4\), \(4, 5\)"),
        (lambda: jnp.ones(2) & 1, TypeError, r"bitwise_and: expected booleans.*float32\[2\]"),
        (lambda: jnp.arange(3) ** -1, TypeError, "negative powers"),
        (lambda: jnp.sin("x"), TypeError, "got 'x' of type str"),
        (lambda: sw.lax.add(A, INTS), TypeError, "must have one type"),
        (lambda: sw.lax.slice(B, (0, 0), (9, 1)), TypeError, "^slice: cannot slice"),
        (lambda: sw.lax.dynamic_slice(B, (0, 0), (9, 1)), TypeError, "does not fit in"),
    ],
)
def test_mistakes_are_explained(reference, program, error, message):
    with pytest.raises(error, match=message):
        program()
