"""Tracing and `jit`: caching, closure conversion, donation, and the errors."""

import functools
import inspect
import re

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.frontend.dispatch import call_traced
from stepwell.frontend.execution import Cache, run_stepwise
from stepwell.frontend.tracing import trace

pytestmark = pytest.mark.usefixtures("reference")
ONES = np.ones(3, np.float32)


def test_traces_once_for_each_kind_of_arguments():
    seen = []
    f = sw.jit(lambda x: seen.append(None) or x)
    for x in (ONES, ONES * 2, ONES[:2], 1.0, 2.0, 1, [1.0], {"a": 1.0}, {"a": 2.0}):
        f(x)
    assert len(seen) == 6
    with sw.enable_x64():
        assert f(1.0).dtype == np.float64


def test_static_arguments_by_position_or_name():
    @functools.partial(sw.jit, static_argnames="mode")
    def f(x, mode, *, bias=0):
        return (x * 2 if mode == "double" else x * mode) + bias

    assert [f(3, "double"), f(3, mode="double"), f(x=3, mode=5, bias=1)] == [6, 6, 16]
    assert [f(True, s).dtype for s in (1, 1.0)] == [np.int32, np.float32]
    assert sw.jit(lambda *xs: xs[0] * len(xs[-1]), static_argnums=-1)(2, "abc") == 6
    with pytest.raises(ValueError, match="static argument 1 of f must be hashable"):
        f(3, [1])
    with pytest.raises(ValueError, match=r"f\(x, mode, bias\) has no static arguments \[2\]"):
        sw.jit(f, static_argnums=2)


def test_keywords_are_not_confused_with_positional_containers():
    f = sw.jit(lambda *args, **kwargs: len(args))
    assert [f(1, a=1), f((1,), {"a": 1})] == [1, 2]


def test_methods():
    class Scaler:
        factor = 3

        @sw.jit(static_argnums=0)
        def scale(self, x):
            return x * self.factor

    assert Scaler().scale(2) == 6


def test_dictionaries_are_seen_and_returned_in_sorted_order():
    result = sw.jit(lambda d: {"z": next(iter(d.values())), "y": None})({"b": 1, "a": 2})
    assert list(result.items()) == [("y", None), ("z", 2)]


def test_weights_are_arguments_and_small_constants_are_not():
    on_device, large, small = jnp.ones(3), np.arange(900.0).reshape(300, 3), np.arange(3.0)
    f = sw.jit(lambda x: (x * on_device + large + large) * small)
    text = f.lower(2.0).as_text()
    assert re.search(r"@main\(\S+ tensor<3xf32>, \S+ tensor<300x3xf32>, \S+ tensor<f32>\)", text)
    assert text.count("tensor.dense") == 1
    np.testing.assert_array_equal(f(2.0), (2 + 2 * large) * small)


def test_a_nested_jit_is_inlined_and_may_capture_tracers():
    box = []
    inner = sw.jit(lambda y: sw.jit(lambda z: z + box[-1])(y) * box[-1])

    def outer(x):
        box.append(x + 1)
        return inner(x)

    assert sw.jit(outer)(2) == 15 and sw.jit(lambda x: outer(x * 2))(2) == 45


def test_ops_carry_the_users_line():
    line = inspect.currentframe().f_lineno + 1
    text = sw.jit(lambda x: sw.nn.softmax(x)).lower(ONES).as_text(debug_info=True)
    assert re.search(rf'alu.exp .* loc\(".*test_jit.py":{line}:', text)


def test_precision_reaches_the_ir():
    f = sw.jit(lambda x: x @ x)
    assert "precision" not in f.lower(ONES).as_text()
    with sw.default_matmul_precision("tensorfloat32"):
        assert "precision=tf32" in f.lower(ONES).as_text()


def test_ahead_of_time():
    f = sw.jit(lambda n, x: {"y": x[:n]}, static_argnums=0)
    lowered = f.lower(2, sw.ShapeDtypeStruct((3,), jnp.float32))
    executable = lowered.compile()
    assert executable(ONES)["y"].tolist() == executable(jnp.ones(3))["y"].tolist() == [1, 1]
    assert "tensor.slice" in lowered.as_text()
    with pytest.raises(TypeError, match=r"float32\[3\].*float32\[2\]"):
        executable(ONES[:2])


def test_eval_shape_computes_nothing(compiled):
    huge = sw.ShapeDtypeStruct((10**5, 10**5), jnp.bfloat16)
    assert sw.eval_shape(lambda x: [x @ x], huge) == [huge] and not compiled


def test_donation(device):
    weights = jnp.ones(3)
    f = sw.jit(lambda a, b, c: (a["x"] + b * weights, c), donate_argnames=("a", "c"))
    a, b, c = {"x": jnp.ones(3)}, jnp.ones(3), jnp.ones(3)
    assert "donated = #tensor.ints<[1, 3]>" in f.lower(a, b, c=c).as_text()
    assert f(a, b, c=c)[0].tolist() == [2, 2, 2]
    assert [x.is_deleted() for x in (a["x"], b, c, weights)] == [True, False, True, False]
    with pytest.raises(RuntimeError, match="donated"):
        f(a, b, c)


def test_a_donated_buffer_is_never_shared(device):
    f = sw.jit(lambda a, b: (a + 1, b * 3), donate_argnums=0)
    x = jnp.ones(2)
    assert [y.tolist() for y in f(x, x)] == [[2, 2], [3, 3]]
    assert [f(5.0, 5.0) for _ in range(2)] == [(6, 15)] * 2


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (lambda x: 1 if x > 0 else 2, sw.errors.TracerBoolConversionError),
        (lambda x: jnp.zeros(x + 1), sw.errors.TracerIntegerConversionError),
        (lambda x: np.asarray(x + 1), sw.errors.TracerArrayConversionError),
        (lambda x: float(x + 1), sw.errors.ConcretizationTypeError),
    ],
)
def test_a_tracer_has_no_elements(use, error):
    with pytest.raises(error, match=r"(?s)\[\] from .*test_jit.py:\d+ cannot be used.*hint"):
        sw.jit(use)(1)
    assert jnp.add(1, 1) == 2  # The failed trace left nothing behind.


def test_a_leaked_tracer_is_refused():
    leaked = []
    sw.jit(lambda x: leaked.append(x * 2))(1.0)
    for use in (jnp.sin, float, sw.jit(jnp.sin), lambda x: sw.jit(lambda: x)()):
        with pytest.raises(sw.errors.UnexpectedTracerError, match="escaped from <lambda>"):
            use(leaked[0])


def test_what_is_not_an_array_is_named():
    with pytest.raises(TypeError, match=r"argument of <lambda> at \[1\]\['name'\].*'text'"):
        sw.jit(lambda x, y: x)(1, {"name": "text"})
    with pytest.raises(TypeError, match=r"result of <lambda> at \[1\]"):
        sw.jit(lambda x: (x, "text"))(1)


def test_a_concrete_trace_follows_pythons_branches():
    def collatz(x, scale):
        while x != 1:
            x, scale = x // 2 if x % 2 == 0 else 3 * x + 1, scale * 2
        return scale

    traced = trace(collatz, [6, 1.0], concrete=True)
    assert call_traced(traced, [6, 0.5]) == run_stepwise(traced.region, [6, 0.5])[0] == 128
    with pytest.raises(sw.errors.ConcretizationTypeError, match="drop its derivative"):
        trace(lambda x: float(x * 2), [1.0], concrete=True)


def test_equal_regions_share_an_executable(compiled):
    for _ in range(3):
        assert call_traced(trace(lambda x: x * 7 + 1, [2]), [2]) == np.int32(15)
    count = len(compiled)
    assert call_traced(trace(lambda x: x * 7 + 2, [2]), [2]) == np.int32(16)
    assert count <= 2 and len(compiled) == count + 1


def test_caches_are_bounded():
    cache = Cache(2)
    for key in "abc":
        cache.add(key, key)
    assert list(cache) == ["b", "c"]
