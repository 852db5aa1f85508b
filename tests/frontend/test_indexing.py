"""Indexing against NumPy while it stays in bounds, and against JAX beyond them."""

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp

X = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
s_ = np.s_
INDICES = [
    (),
    1,
    s_[-1, 2, 0],
    s_[1:],
    s_[::-1, 3:0:-2, ::3],
    s_[2:0:-1, None, ..., -2],
    s_[2:1],
    s_[[2, 0]],
    s_[:, [[0], [3]], [1, -1]],
    s_[[0, 2], :, [1, 3]],
    s_[1, ::2, [1, 3]],
    s_[:, 1, None, [1, 3]],
    s_[:, [0, 1], ..., [1, 3]],
    s_[::2, np.array([3, 1], np.uint8), 4:0:-2],
    s_[:, []],
    X > 30,
    s_[1:, X[0] % 3 == 0],
    True,
    s_[:, False],
    s_[0, True, 1:3],
]


@pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))
@pytest.mark.parametrize("transform", [sw.jit, lambda f: f], ids=["jit", "eager"])
def test_reads_and_writes_what_numpy_does(reference, assert_same, index, transform):
    values = -np.arange(X[index].size, dtype=np.float32).reshape(X[index].shape)
    replaced, added = X.copy(), X.copy()
    replaced[index] = values
    added[index] += 0.5
    program = transform(lambda x: (x[index], x.at[index].set(values), x.at[index].add(0.5)))
    assert_same(program(jnp.asarray(X)), (X[index], replaced, added))


def out_of_bounds(m, x, i):
    n, row = m.numpy, x[0, 0]
    return (
        row[i],
        x[:, i, 1:3],
        row[i.astype("uint16")],
        row[i.astype("int8")],
        row.at[i].get(mode="fill"),
        row.astype(int).at[i].get(mode="fill"),
        row.at[i].get(mode="fill", fill_value=-1, wrap_negative_indices=False),
        row.at[9].get(mode="fill"),
        row.at[9].set(-1),
        row.at[i].add(1),
        row.at[i].add(1, mode="clip"),
        x.at[i, i].multiply(2),
        x.at[1, ::2, i].subtract(3),
        row.at[i].divide(2),
        row.at[i].power(2),
        row.at[i].min(1.5),
        (row > 2).at[i].max(True),
        row.at[1:3].apply(n.negative),
        [n.take(x, i, 1, mode=mode) for mode in (None, "clip", "wrap")],
        n.take(x, i),
        n.take_along_axis(x, i[None, None], 2),
        n.take_along_axis(x[:1], n.argsort(-x, 1), 1),
    )


def test_out_of_bounds_modes_follow_jax(device, like_jax):
    like_jax(out_of_bounds, X, np.array([0, -1, 2, 2, 5, -6, 2**31 - 1, -(2**31)], np.int32))


def test_an_update_may_be_any_number_that_the_array_holds(reference):
    assert jnp.zeros(2, jnp.uint32).at[0].set(2**32 - 1).tolist() == [2**32 - 1, 0]


def test_a_wide_index_does_not_wrap_into_bounds(reference):
    with sw.enable_x64():
        x = jnp.zeros(4).at[jnp.array([2**32 + 1, -(2**32)])].set(1)
    assert x.tolist() == [0, 0, 0, 0]
    assert jnp.arange(4)[jnp.uint32(2**32 - 1)] == 3


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (lambda x: x[0, 0, 0, 0], IndexError, r"too many indices \(4\).*\(3, 4, 5\)"),
        (lambda x: x[..., 0, ...], IndexError, "more than one ellipsis"),
        (lambda x: x[1.0], TypeError, "integers or booleans"),
        (lambda x: x[[0, 1], [0, 1, 2]], IndexError, r"\(2,\), \(3,\)"),
        (lambda x: x[np.ones(2, bool)], IndexError, r"mask of shape \(2,\)"),
        (lambda x: x[:0][0], IndexError, "empty"),
        (lambda x: x[x > 0], sw.errors.NonConcreteBooleanIndexError, "jnp.where"),
        (lambda x: x[: x.argmax()], IndexError, "dynamic_slice"),
        (lambda x: x.at[0].set(jnp.ones(3)), ValueError, r"\(3,\) to \(4, 5\)"),
        (lambda x: x.at[0].get(mode="wrap"), ValueError, "mode must be one of"),
        (lambda x: x.__setitem__(0, 1), TypeError, r"x.at\[index\].set"),
    ],
)
def test_bad_indices_are_explained(reference, index, error, message):
    with pytest.raises(error, match=message):
        sw.jit(index)(X)


def test_gradient_of_a_read_out_of_bounds(device, like_jax):
    """It is dropped for an array of indices, unless they are clipped. One index is a slice."""
    reads = [
        lambda m, x, i: x[i],
        lambda m, x, i: x[i[0]],
        lambda m, x, i: x[9, i],
        lambda m, x, i: x[m.numpy.arange(3), i],
        lambda m, x, i: x.at[i].get(mode="clip"),
        lambda m, x, i: x.at[i].get(mode="fill", fill_value=0),
        lambda m, x, i: m.vmap(lambda row: row[i])(x),
        lambda m, x, i: m.vmap(lambda row, j: row[j])(x, i[:, None]),
        lambda m, x, i: m.vmap(lambda j: x[j])(i),
    ]

    def gradients(m, x, i):
        return [m.grad(lambda x, read=read: (read(m, x, i) ** 2).sum())(x) for read in reads]

    like_jax(gradients, X, np.array([7, -1, -9], np.int32))
