"""Small programs that between them use each kind of kernel, loop and emulated type."""

import numpy as np

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.dialects.context import parse


def _normal(*shape, dtype=np.float32):
    return np.random.default_rng(len(shape) + sum(shape)).standard_normal(shape).astype(dtype)


def _loss(weights, x, labels):
    scores = sw.nn.log_softmax(jnp.tanh(x @ weights))
    return -jnp.take_along_axis(scores, labels[:, None], axis=1).mean()


def _loops(xs):
    total, partial = sw.lax.scan(lambda total, x: (total + x, total * x), xs[0], xs)
    return sw.lax.while_loop(lambda x: (x * x).sum() < 500, lambda x: x * 2, total), partial


LABELS = np.array([0, 3, 9, 3, 1, 2, 7], np.int32)

SPECIMENS = {
    "dense": (
        lambda a, b, bias: sw.nn.relu(a @ b + bias),
        [_normal(67, 33), _normal(33, 70), _normal(70)],
    ),
    "softmax": (sw.nn.softmax, [_normal(5, 257)]),
    "gradient": (sw.value_and_grad(_loss), [_normal(12, 10), _normal(7, 12), LABELS]),
    "long_sum": (lambda x: jnp.abs(x).sum(), [_normal(100_003)]),
    "loops": (_loops, [_normal(4, 6)]),
    "scatter": (lambda x, at: jnp.zeros((10, 3)).at[at].add(x), [_normal(7, 3), LABELS]),
    "sort": (jnp.sort, [_normal(2, 11)]),
    "narrow": (lambda x: (-x, x > 0, x.astype(jnp.int8)), [_normal(9, dtype=np.float16)]),
    "complex": (lambda z: z * z, [_normal(6).view(np.complex64)]),
}


def traced(name):
    """A specimen's `tensor` IR, and its arguments."""
    function, arguments = SPECIMENS[name]
    with sw.default_device("reference"):
        return parse(sw.jit(function).lower(*arguments).as_text()), arguments
