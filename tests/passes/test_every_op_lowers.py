"""Every op of `tensor` and `alu` reaches each target's source, in one program that has them all."""

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import lax
from stepwell.backends.targets import TARGETS
from stepwell.dialects import alu, tensor
from stepwell.dialects.context import dialects
from stepwell.frontend.config import using
from stepwell.frontend.dispatch import bind
from stepwell.passes.pipelines import lower

MADE_BY_LOWERING = {tensor.ForOp, tensor.CounterOp, tensor.EmptyOp}
NOT_FOR_A_DEVICE = {tensor.CustomLinearOp, tensor.CallbackOp}
"""The first is transposed or refused, and the second calls Python."""


own_tangent, own_cotangent = sw.custom_jvp(lambda x: x + 1), sw.custom_vjp(lambda x: x + 1)
own_tangent.defjvp(lambda xs, ts: (xs[0] + 1, ts[0]))
own_cotangent.defvjp(lambda x: (x + 1, None), lambda _, ct: (ct,))


def each_row(x, i):
    samples = {"f": x, "i": i, "c": x + 1j}
    for row in alu.ROWS.values():
        operand = next(samples[kind] for kind in samples if kind in row.accepts)
        others = [operand[::-1]] * (len(row.partials) - row.conditions - 1)
        params = {"dtype": np.dtype(np.uint32)} if row.is_cast else {}
        yield bind(row, *[i > 0] * row.conditions, operand, *others, **params)


def everything(x, i):
    square = x.reshape(2, 2).T
    return (
        list(each_row(x, i)),
        jnp.concatenate([jnp.pad(x[1:], 1), jnp.arange(3), np.array([2.0, 7.0])]),
        (x.sum(), x.cumsum(), x.sort(), square @ square + x[:2], x[i], x.at[i].add(x)),
        lax.conv(x[None, None], x[None, None, :2], (1,), "SAME"),
        lax.reduce_window(x, 0.0, lax.add, (2,), (1,), "VALID"),
        lax.scan(lambda total, y: (total + y, total), x[0], x),
        lax.while_loop(lambda y: y < 9, lambda y: y + 1, x[0]),
        lax.cond(i[0] > 0, jnp.negative, jnp.abs, x),
        (lax.stop_gradient(x), bind(tensor.opaque, x), sw.checkpoint(jnp.square)(x)),
        (own_tangent(x), own_cotangent(x)),
    )


@pytest.fixture
def module(reference):
    with using(differentiation_depth=1):  # Otherwise custom derivatives leave no op.
        return sw.jit(everything).lower(np.ones(4, np.float32), np.ones(4, np.int32)).compiler_ir()


def test_the_program_has_every_op(module):
    ops = {op for d in dialects() if d.name in ("tensor", "alu") for op in d.operations}
    assert ops - {type(op) for op in module.walk()} == MADE_BY_LOWERING | NOT_FOR_A_DEVICE


@pytest.mark.parametrize("name", TARGETS)
def test_it_lowers_and_prints(module, name):
    lower(module, TARGETS[name].capabilities())
    # PTX's bulk copy has the dialect's name in its own.
    assert "tensor." not in TARGETS[name].print(module).replace("cp.async.bulk.tensor.", "")
