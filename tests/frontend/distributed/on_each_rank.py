"""Checks that every process of a job runs. The oracle is the whole computation on one process."""

import ml_dtypes
import numpy as np

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import distributed as dist

RANK, SIZE = dist.rank(), dist.size()
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
ALL = np.random.default_rng(0).standard_normal((SIZE, 2, 3), np.float32)


def shift(x):
    return dist.receive(x, PREVIOUS, after=dist.send(x, NEXT))


def from_last(x):
    return dist.broadcast(x if RANK == SIZE - 1 else jnp.zeros_like(x), SIZE - 1, after=x)


def with_integers(x):
    y, count = dist.all_reduce((x, np.int32(1)))
    return y * count


# Each exchange, and what it gives to all ranks as a function of all ranks' arguments.
CASES = [
    (dist.all_reduce, lambda xs: jnp.stack([xs.sum(0)] * SIZE)),
    (lambda x: dist.all_reduce(x, "mean"), lambda xs: jnp.stack([xs.mean(0)] * SIZE)),
    (lambda x: dist.all_reduce(x, "max"), lambda xs: jnp.stack([xs.max(0)] * SIZE)),
    (dist.all_gather, lambda xs: jnp.stack([xs] * SIZE)),
    (from_last, lambda xs: jnp.stack([xs[-1]] * SIZE)),
    (shift, lambda xs: jnp.roll(xs, 1, 0)),
    (with_integers, lambda xs: jnp.stack([xs.sum(0) * SIZE] * SIZE)),
]


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def check(exchange, whole):
    def own_loss(x):
        return jnp.sin(exchange(x) * (RANK + 1)).sum()

    def total_loss(xs):
        return sum(jnp.sin(y * (rank + 1)).sum() for rank, y in enumerate(whole(xs)))

    def twice(loss):
        return sw.grad(lambda x: jnp.sin(sw.grad(loss)(x)).sum())

    with sw.default_device("reference"):
        value, first, second = (
            f(ALL)[RANK] for f in (whole, sw.grad(total_loss), twice(total_loss))
        )
        close(exchange(ALL[RANK]), value)
        close(sw.grad(own_loss)(ALL[RANK]), first)
        close(sw.jit(twice(own_loss))(ALL[RANK]), second)
    close(sw.jit(sw.grad(own_loss))(ALL[RANK]), first)


def check_types():
    for dtype in (bool, np.int8, np.uint32, np.float16, ml_dtypes.bfloat16, np.complex64):
        for shape in [(), (0, 2), (300, 1001)]:
            xs = (np.arange(SIZE * np.prod(shape)) % 5).reshape(SIZE, *shape).astype(dtype)
            own = xs[RANK].T
            assert np.array_equal(dist.all_reduce(own), xs.sum(0).T)
            assert np.array_equal(dist.all_gather({"x": own})["x"][NEXT], xs[NEXT].T)
            assert np.array_equal(dist.broadcast(own), xs[0].T)
            assert np.array_equal(shift(own), xs[PREVIOUS].T)
            assert dist.broadcast(own).dtype == dtype
    assert np.isnan(dist.all_reduce(np.nan if RANK == 0 else 1.0, "max"))
    close(sw.vmap(dist.all_reduce)(ALL[RANK]), ALL.sum(0))


for case in CASES:
    check(*case)
with sw.default_device("reference"):
    check_types()
if dist.all_reduce(1) == SIZE and RANK == 0:
    print("done")
