import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import lax
from stepwell.backends.reference.runtime import ReferenceDevice
from stepwell.dialects import alu
from stepwell.errors import DeviceMismatchError

X = np.float32([3, -1, 1])


def nan_message(f, *args):
    with sw.debug_nans(), pytest.raises(FloatingPointError) as caught:
        f(*args)
    return str(caught.value)


def test_the_op_is_named_and_a_masked_nan_is_not(device):
    @sw.jit(donate_argnums=0)
    def f(x):
        y = jnp.where(x > 0, jnp.log(x), 0)
        z = jnp.sqrt(x - 2)
        return y + z

    assert np.isnan(f(X)[1])
    message = nan_message(f, jnp.array(X))
    assert "alu.sqrt" in message and "z = jnp.sqrt(x - 2)" in message and __file__ in message
    assert "element [1] is NaN, from sqrt(-3.0)" in message
    with sw.debug_nans():
        np.testing.assert_array_equal(f(X + 3), f(X + 3))
        with sw.debug_nans(False):
            assert np.isnan(f(X)[1])


def test_a_gradient_is_charged_to_the_line_that_it_comes_from(reference):
    def loss(x):
        length = jnp.sqrt(jnp.sum(x * x))
        return 2 * length

    message = nan_message(sw.jit(sw.grad(loss)), np.zeros(2, np.float32))
    assert "length = jnp.sqrt" in message and "inf" in message


def test_loops_and_branches_are_entered(reference):
    def step(carry, x):
        masked = jnp.log(-x * x)
        carry = lax.cond(x < 0, lambda: jnp.sqrt(x), lambda: carry + x)
        return carry, masked

    assert "alu.sqrt" in nan_message(sw.jit(lambda xs: lax.scan(step, 0.0, xs)[0]), X)
    assert "alu.log" in nan_message(sw.jit(lambda xs: lax.scan(step, 0.0, xs)), X)

    def shrink(x):
        return lax.while_loop(lambda x: x > -5, lambda x: jnp.log(x), x)

    assert "alu.log" in nan_message(sw.jit(shrink), 2.0)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: x * 2, np.float32([0, np.nan]), "already in argument 0, float32[2], at [1]"),
        (lambda x: jnp.where(x < 0, jnp.nan, x), X, "alu.select"),
        (lambda x: jnp.full(2, jnp.nan), X, "alu.constant(nan)"),
        (lambda x: x.sum(), np.float32([np.inf, -np.inf]), "operand 0 holds an infinity"),
        (lambda x: jnp.log(x.astype(jnp.bfloat16)), X, "alu.log"),
        (lambda x: sw.checkpoint(jnp.sqrt)(x), X, "alu.sqrt"),
    ],
)
def test_origins(reference, f, x, expected):
    assert expected in nan_message(sw.jit(f), x)


def test_eager_calls_name_their_own_lines(reference):
    assert "# First." in nan_message(lambda: jnp.log(X))  # First.
    assert "# Second." in nan_message(lambda: jnp.log(X))  # Second.


def test_the_setting_for_all_threads(reference):
    sw.config.update("jax_debug_nans", True)
    try:
        with pytest.raises(FloatingPointError):
            jnp.sqrt(X)
    finally:
        sw.config.update("jax_debug_nans", False)
    assert np.isnan(jnp.sqrt(X)[1])


@pytest.mark.parametrize("has_result", [False, True])
def test_no_callback_runs_twice(reference, has_result):
    seen = []

    def f(x):
        if has_result:
            x = sw.pure_callback(lambda x: seen.append(x) or x, x, x)
        else:
            sw.debug.callback(seen.append, x)
        return jnp.sqrt(x)

    assert "alu.sqrt" in nan_message(sw.jit(f), X)
    with sw.debug.compare_with("reference"):
        np.testing.assert_array_equal(sw.jit(f)(X * X), abs(X))
    assert len(seen) == 2


class Faulty(ReferenceDevice):
    """Computes `sin` for `cos` in programs of at least so many ops."""

    platform = "faulty"

    def __init__(self, fewest):
        self.fewest = fewest

    def compile(self, module):
        ops = [op for op in module.walk() if isinstance(op, alu.AluOp)]
        for op in ops if len(ops) >= self.fewest else ():
            if op.ROW is alu.cos:
                op.__class__ = alu.sin.op_type
        return super().compile(module)


def waves(x):
    a = jnp.exp(x)
    b = jnp.cos(a)
    c = b * a
    return jnp.tanh(c) + x


def test_devices_that_agree_raise_nothing(device):
    x = np.float32([0.5, np.nan, -np.inf, 2])
    with sw.debug.compare_with("reference"):
        result, order = sw.jit(lambda x: (waves(x), jnp.argmax(x)))(x)
    np.testing.assert_allclose(result[0], np.tanh(np.cos(np.exp(0.5)) * np.exp(0.5)) + 0.5, 1e-5)
    assert order == 1


@pytest.mark.parametrize(("fewest", "expected"), [(1, "from cos(20.08"), (2, "agrees by itself")])
def test_the_op_at_which_devices_disagree_is_named(reference, fewest, expected):
    with sw.debug.compare_with(Faulty(fewest)), pytest.raises(DeviceMismatchError) as caught:
        sw.jit(waves)(X)
    message = str(caught.value)
    assert "alu.cos" in message and "b = jnp.cos(a)" in message and expected in message
    assert "on reference and" in message and "on faulty" in message


def test_a_real_difference_in_rounding_is_found():
    """The reference sums in double precision."""

    def f(x):
        total = jnp.sum(x * 2)
        return total + 1

    x = np.float32([1e8, 1, -1e8, 1e8, 1, 1e8, -1e8, -1e8, 1])
    with sw.default_device("wasm"), sw.debug.compare_with():
        with pytest.raises(DeviceMismatchError, match=r"tensor\.reduce(.|\n)*total = jnp\.sum"):
            sw.jit(f)(x)
        with sw.debug.compare_with(tolerance=10):
            assert sw.jit(f)(x).shape == ()


@pytest.mark.parametrize("tolerance", [-1, np.nan, np.inf])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(ValueError, match="tolerance"):
        sw.debug.compare_with(tolerance=tolerance)
