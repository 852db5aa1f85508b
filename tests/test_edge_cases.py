"""Programs that tensor compilers are known to get wrong, each compared with JAX.

A case takes `stepwell` or `jax` as `m`. WebGPU runs at the limits that any browser grants.
"""

import functools

import jax
import numpy as np
import pytest

import stepwell as sw
from stepwell.backends.webgpu.capabilities import WEB_LIMITS
from stepwell.backends.webgpu.runtime import WebGpuDevice


@functools.cache
def like_a_browser():
    return WebGpuDevice(WEB_LIMITS)


@pytest.fixture(autouse=True)
def web_limits(device):
    with sw.default_device(like_a_browser() if isinstance(device, WebGpuDevice) else device):
        yield


def case(program):
    expected = functools.cache(lambda: program(jax))

    def test(device, assert_same):
        assert_same(program(sw), expected(), rtol=1e-4, atol=1e-6)

    return test


# Rewrites that hold for real numbers but not for floats.


@case
def test_zero_times_infinity_is_nan(m):
    x = np.array([1.5, np.inf, -np.inf, np.nan, -2.0], np.float32)
    return m.jit(lambda x: (x * 0.0, 0 * x + 1.0, x * m.numpy.zeros_like(x)))(x)


@case
def test_a_value_does_not_cancel_itself(m):
    x = np.array([3.0, 0.0, np.inf, -np.inf, np.nan], np.float32)
    return m.jit(lambda x: (x - x, x / x, x == x, x != x))(x)


@case
def test_the_two_zeros_are_two_constants(m):
    jnp = m.numpy
    x = np.array([2.0, -3.0], np.float32)
    return m.jit(lambda x: (jnp.signbit(x * 0.0), jnp.signbit(x * -0.0), x / 0.0, x / -0.0))(x)


@case
def test_sums_are_not_regrouped(m):
    a = np.array([1e8, 16777216.0, -3e9, 1.0, np.inf], np.float32)
    b = np.array([1.0, 0.5, 7.0, 0.25, 1.0], np.float32)
    return m.jit(lambda a, b: ((a + b) - a, b - ((a + b) - a)))(a, b)


@case
def test_each_conversion_in_a_chain_takes_effect(m):
    x = np.array([-2.9, -0.6, 0.0, 0.3, 0.999, 1.0, 41.7], np.float32)

    def f(x):
        i = x.astype(np.int32)
        return i.astype(np.float32), i.astype(bool), x.astype(bool).astype(np.float32)

    return m.jit(f)(x)


@case
def test_padding_stays_after_the_arithmetic(m):
    jnp = m.numpy
    x = np.array([[0.5, 1.0, 2.0], [3.0, 4.0, 0.25]], np.float32)

    def f(x):
        w = ((1, 0), (2, 1))
        return (
            jnp.pad(jnp.exp(x), w),
            jnp.pad(1.0 / x, w) * 2.0,
            jnp.pad(jnp.log(x), w) + 1.0,
            jnp.sum(jnp.pad(x + 3.0, w), axis=1),
        )

    return m.jit(f)(x)


# Special values, from the source text to the result.


@case
def test_infinite_and_nan_constants_compile(m):
    jnp = m.numpy
    x = np.array([-1.0, 0.0, 2.0], np.float32)

    def f(x):
        return (
            jnp.where(x > 0, x, -np.inf),
            jnp.where(x < 0, np.nan, x),
            jnp.minimum(x, np.inf),
            x + np.inf,
        )

    return m.jit(f)(x)


@case
def test_constants_keep_every_digit(m):
    jnp = m.numpy
    top = float(np.finfo(np.float32).max)
    x = np.array([top, -top, 1.0], np.float32)
    y = np.array([1e30, -2e30, 4e29], np.float32)
    z = np.array([1.0, 1.0000001, 1.0000002], np.float32)

    def f(x, y, z):
        return x == top, jnp.maximum(x, -top), y * 1.25e-30, z - -0.75, z == 1.0000001192092896

    return m.jit(f)(x, y, z)


@case
def test_unselected_elements_leave_no_trace(m):
    jnp = m.numpy
    x = np.array([[1.0, np.inf, 3.0], [np.nan, 5.0, 6.0], [-np.inf, np.nan, 9.0]], np.float32)
    i = np.array([0, 2, 4, 8], np.int32)
    return m.jit(lambda x, i: (x.reshape(-1)[i], jnp.where(jnp.isfinite(x), x, 0.0), jnp.triu(x)))(
        x, i
    )


@case
def test_nan_wins_a_maximum_from_either_side(m):
    jnp = m.numpy
    a = np.array([np.nan, 1.0, np.nan, -2.0, 5.0], np.float32)
    b = np.array([0.0, np.nan, np.nan, 3.0, -np.inf], np.float32)
    return m.jit(
        lambda a, b: (jnp.maximum(a, b), jnp.minimum(a, b), jnp.clip(a, -1.0, 1.0), m.nn.relu(a))
    )(a, b)


@case
def test_nan_is_seen_in_the_kernel_that_made_it(m):
    jnp = m.numpy
    a = np.array([0.0, 1.0, -1.0, np.inf, 6.0], np.float32)
    b = np.array([0.0, 0.0, 0.0, np.inf, 3.0], np.float32)

    def f(a, b):
        q = a / b
        return jnp.isnan(q), jnp.isinf(q), jnp.isfinite(q), jnp.where(jnp.isnan(q), 7.0, q)

    return m.jit(f)(a, b)


@case
def test_argmax_prefers_nan_and_then_the_earliest(m):
    jnp = m.numpy
    x = np.array(
        [
            [2.0, 9.0, 9.0, -4.0, -4.0],
            [1.0, 8.0, np.nan, -8.0, np.nan],
            [np.nan, 3.0, 1.0, 0.0, 7.0],
            [-np.inf] * 5,
        ],
        np.float32,
    )
    return m.jit(lambda x: (jnp.argmax(x, axis=1), jnp.argmin(x, axis=1), jnp.max(x, axis=1)))(x)


@case
def test_sign_passes_nan_and_zero_through(m):
    x = np.array([np.nan, 0.0, -0.0, np.inf, -np.inf, 1e-30, -1e-30], np.float32)
    return m.jit(m.numpy.sign)(x)


@case
def test_sort_is_stable_with_nan_last(m):
    jnp = m.numpy
    x = np.array(
        [np.inf, 2.0, np.nan, -1.0, 2.0, np.inf, -np.inf, np.nan, 0.5, 2.0, np.inf], np.float32
    )
    return m.jit(lambda x: (jnp.sort(x), jnp.argsort(x)))(x)


# Integers, and conversions to and from them.


@case
def test_floored_and_truncated_division_for_all_signs(m):
    a = np.array([7, -7, 7, -7, -1, 0, -6, -2147483647, 2147483647], np.int32)
    b = np.array([2, 2, -2, -2, 640, -5, 3, 10, -10], np.int32)
    return m.jit(lambda a, b: (a // b, a % b, m.lax.div(a, b), m.lax.rem(a, b)))(a, b)


@case
def test_negative_numbers_divided_by_constants(m):
    x = np.concatenate([np.arange(-10, 11), [-2147483648, 2147483647]]).astype(np.int32)

    def f(x):
        return (
            x // 4,
            x % 4,
            x // -4,
            x % -4,
            x // 7,
            m.lax.div(x, np.int32(4)),
            m.lax.rem(x, np.int32(4)),
        )

    return m.jit(f)(x)


@case
def test_division_never_traps(m):
    jnp = m.numpy
    a = np.array([9, 9, -2147483648, 0, -9], np.int32)
    b = np.array([2, 0, -1, 0, 4], np.int32)
    ok = np.array([True, False, False, False, True])
    return m.jit(lambda a, b, ok: (jnp.where(ok, a // b, -77), jnp.where(ok, a % b, -77)))(a, b, ok)


@case
def test_floor_divide_uses_the_exact_quotient(m):
    a = np.array([1.0, 2.0, 3.0, -7.5, 7.5, 111.0], np.float32)
    b = np.array([0.1, 0.2, 0.3, 2.0, -2.0, 37.0], np.float32)
    return m.jit(lambda a, b: (a // b, a % b))(a, b)


@case
def test_overflow_wraps_around(m):
    x = np.array([2147483647, -2147483648, 1073741824, -5], np.int32)
    return m.jit(lambda x: (x + 1, x + 1 > x, (x * 2) // 2, -x, m.numpy.abs(x)))(x)


@case
def test_known_ranges_allow_for_overflow(m):
    jnp = m.numpy
    x = np.arange(12, dtype=np.int32)

    def f(x):
        h = jnp.arange(12, dtype=np.int32) * 700000001
        return x + h % 1000, x + h // 65536, jnp.where(h < 0, x, -x)

    return m.jit(f)(x)


@case
def test_long_shifts_empty_the_word(m):
    x = np.array([1000, -1000, 1, -1, 1000, -1000], np.int32)
    n = np.array([0, 3, 31, 32, 33, 64], np.int32)
    return m.jit(lambda x, n: (x << n, x >> n, x.astype(np.uint32) >> n.astype(np.uint32)))(x, n)


@case
def test_large_unsigned_numbers_are_not_negative(m):
    jnp = m.numpy
    a = np.array([4294967295, 2147483648, 3000000000, 5], np.uint32)
    b = np.array([2, 2147483647, 7, 4000000000], np.uint32)
    return m.jit(
        lambda a, b: (a > b, a // b, a % b, a >> 1, jnp.maximum(a, b), a.astype(np.float32))
    )(a, b)


@case
def test_conversions_reach_the_ends_of_the_range(m):
    s = np.array([2147483520.0, -2147483648.0, 16777218.0, -0.99], np.float32)
    u = np.array([4294967040.0, 2147483648.0, 3e9, 0.99], np.float32)
    return m.jit(lambda s, u: (s.astype(np.int32), u.astype(np.uint32)))(s, u)


@case
def test_halves_round_to_even(m):
    x = np.array([0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 0.49999997, 8388609.0, -8388609.0], np.float32)
    return m.jit(lambda x: m.numpy.round(x).astype(np.int32))(x)


@case
def test_true_counts_as_one(m):
    jnp = m.numpy
    x = np.random.default_rng(1).integers(-1, 4, (3, 401)).astype(np.float32)

    def f(x):
        p = x > 0
        return jnp.sum(p, axis=1), jnp.cumsum(p, axis=1), x * p.astype(np.float32)

    return m.jit(f)(x)


@case
def test_random_integers_use_all_their_bits(m):
    jnp = m.numpy
    lo, hi = np.array(-2000000000, np.int32), np.array(2000000000, np.int32)

    def f(key, lo, hi):
        r = m.random.randint(key, (4001,), lo, hi)
        odd, neg = jnp.sum(r & 1), jnp.sum(r < 0)
        return jnp.all((r >= lo) & (r < hi)), jnp.abs(odd - 2000) < 200, jnp.abs(neg - 2000) < 400

    return m.jit(f)(m.random.PRNGKey(11), lo, hi)


# Addressing: views, padding, ragged tiles and stray indices.


@case
def test_stacked_views_with_negative_strides(m):
    jnp = m.numpy
    x = np.arange(15, dtype=np.float32).reshape(3, 5)

    def f(x):
        y = jnp.flip(jnp.repeat((x.T + 1.0).reshape(-1), 2))
        return y, y.reshape(5, 6)[::-2, ::-1]

    return m.jit(f)(x)


@case
def test_a_whole_slice_keeps_the_transpose(m):
    jnp = m.numpy
    x = np.arange(120, dtype=np.float32)

    def f(x):
        y = jnp.transpose(x.reshape(2, 4, 5, 3), (0, 3, 1, 2))[:, :, 0:4, 0:5]
        return y.reshape(6, 20) + 1.0, jnp.sum(y.reshape(2, 12, 5), axis=1)

    return m.jit(f)(x)


@case
def test_slices_of_padding(m):
    jnp = m.numpy
    x = np.array([4.0, 8.0, 15.0], np.float32)

    def f(x):
        p = jnp.pad(x, (2, 1), constant_values=-3.0)
        return p[5], p[:2], p[1:4], jnp.pad(p, (1, 2), constant_values=6.0)[::-1]

    return m.jit(f)(x)


@case
def test_spare_lanes_hold_the_identity(m):
    jnp = m.numpy
    x = np.random.default_rng(2).uniform(1.001, 1.02, (3, 259)).astype(np.float32)

    def f(x):
        return (
            jnp.max(-x, axis=1),
            jnp.min(x, axis=1),
            jnp.prod(x[:, :37], axis=1),
            jnp.all(x > 1.0, axis=1),
        )

    return m.jit(f)(x)


@case
def test_softmax_ignores_spare_lanes(m):
    rng = np.random.default_rng(3)
    xs = [(rng.integers(-8, 8, (2, n)) / 4 - 200).astype(np.float32) for n in (1, 5, 33)]
    return m.jit(lambda *xs: tuple(m.nn.softmax(x, axis=-1) for x in xs))(*xs)


@case
def test_uneven_same_padding_goes_at_the_end(m):
    rng = np.random.default_rng(4)
    x = rng.integers(-4, 5, (2, 3, 8, 7)).astype(np.float32)
    k = rng.integers(-3, 4, (4, 3, 3, 4)).astype(np.float32)
    return m.jit(lambda x, k: m.lax.conv_general_dilated(x, k, (2, 2), "SAME"))(x, k)


@case
def test_stray_reads_clamp_or_fill(m):
    x = np.array([10.0, 20.0, 30.0, 40.0], np.float32)
    i = np.array([0, -1, -4, 3, 4, 1000, 2147483647], np.int32)
    return m.jit(lambda x, i: (x[i], x.at[i].get(mode="fill", fill_value=-1.0)))(x, i)


@case
def test_stray_writes_do_not_spill_into_the_next_row(m):
    x = np.zeros((3, 4), np.float32)
    r = np.array([0, 1, 2, 3, 1], np.int32)
    c = np.array([4, 6, 1, 0, -1], np.int32)
    v = np.array([1.0, 2.0, 3.0, 4.0, 5.0], np.float32)
    return m.jit(
        lambda x, r, c, v: (x.at[r, c].set(v, mode="drop"), x.at[r, c].add(v, mode="drop"))
    )(x, r, c, v)


@case
def test_colliding_updates_all_count(m):
    rng = np.random.default_rng(7)
    i = rng.integers(0, 5, 5000).astype(np.int32)
    v = rng.integers(1, 9, 5000).astype(np.float32)
    base = np.arange(7, dtype=np.float32)
    return m.jit(lambda b, i, v: (b.at[i].add(v), b.astype(np.int32).at[i].add(1)))(base, i, v)


# Nothing, or next to nothing.


@case
def test_reducing_nothing_gives_the_identity(m):
    jnp = m.numpy
    x = np.zeros((3, 0), np.float32)

    def f(x):
        return (
            jnp.sum(x, axis=1),
            jnp.prod(x, axis=1),
            jnp.all(x > 0, axis=1),
            jnp.any(x > 0, axis=1),
            jnp.sum(x, axis=0),
            jnp.exp(x),
        )

    return m.jit(f)(x)


@case
def test_empty_operands_are_ordinary(m):
    jnp = m.numpy
    a, b = np.zeros((3, 0), np.float32), np.zeros((0, 4), np.float32)
    c = np.arange(8, dtype=np.float32).reshape(2, 4)
    i = np.zeros((0,), np.int32)
    return m.jit(lambda a, b, c, i: (a @ b + 1.0, jnp.concatenate([b, c, b]), c[i]))(a, b, c, i)


@case
def test_a_scan_of_no_steps_keeps_its_carry(m):
    c = np.array([1.0, 2.0], np.float32)
    xs = np.zeros((0, 2), np.float32)
    return m.jit(lambda c, xs: m.lax.scan(lambda c, x: (c + x + 1.0, c * x), c, xs))(c, xs)


@case
def test_arrays_without_axes(m):
    jnp = m.numpy
    x = np.array(2.5, np.float32)

    def f(x):
        return (
            jnp.sum(x),
            jnp.max(x),
            jnp.argmax(x),
            jnp.cumsum(x),
            x.reshape(1, 1),
            jnp.stack([x, -x]),
        )

    return m.jit(f)(x)


# The limits of a device, and those of the compiler.


@case
def test_a_grid_longer_than_one_dispatch_axis(m):
    a = np.arange(4099, dtype=np.int32)
    b = np.arange(4097, dtype=np.int32)
    y = np.asarray(m.jit(lambda a, b: a[:, None] * 4097 + b[None, :])(a, b)).reshape(-1)
    wrong = np.count_nonzero(y != np.arange(y.size, dtype=np.int32))
    return y[::65521].copy(), y[-300:].copy(), np.array(wrong, np.int32)


@case
def test_more_operands_than_bindings(m):
    rng = np.random.default_rng(5)
    xs = [rng.integers(-9, 10, 70).astype(np.float32) for _ in range(20)]
    return m.jit(lambda *xs: sum(xs[i] * xs[i + 1] * float(i + 1) for i in range(0, 20, 2)))(*xs)


@case
def test_more_pieces_than_bindings(m):
    xs = [np.arange(2 * (1 + i % 5), dtype=np.float32).reshape(2, -1) + 100 * i for i in range(40)]
    return m.jit(lambda *xs: m.numpy.concatenate(xs, axis=1))(*xs)


@case
def test_the_gradient_of_a_product_fits_one_binding(m):
    rng = np.random.default_rng(6)
    x = rng.integers(-2, 3, (512, 160)).astype(np.float32)
    w = rng.integers(-2, 3, (160, 512)).astype(np.float32)
    t = rng.integers(-2, 3, (512, 512)).astype(np.float32)
    return m.jit(m.grad(lambda w, x, t: m.numpy.sum((x @ w) * t)))(w, x, t)


@case
def test_shared_values_are_computed_once(m):
    jnp = m.numpy
    x = np.linspace(0.5, 1.5, 8).astype(np.float32)

    def f(x):
        for _ in range(60):
            x = x + 0.01 * x / (1.0 + jnp.abs(x))
        return x

    return m.jit(f)(x)


@case
def test_long_chains_need_no_recursion(m):
    x = np.arange(6, dtype=np.int32)
    y = np.array([3, 5, 7, 11, 13, 17], np.int32)

    def f(x, y):
        for i in range(750):
            x = (x + y) ^ (i % 29 + 1)
        return x

    return m.jit(f)(x, y)


# Accuracy where the textbook formula fails.


@case
def test_saturating_functions_stay_finite(m):
    x = np.array([-1e4, -100.0, -45.0, -14.0, 0.5, 11.0, 14.0, 45.0, 100.0, 1e4], np.float32)
    return m.jit(lambda x: (m.numpy.tanh(x), m.nn.gelu(x), m.nn.sigmoid(x)))(x)


@case
def test_whole_powers_of_negative_numbers(m):
    x = np.array([-2.0, -2.0, -2.0, -0.5, -3.0, -8.0, 0.0, 0.0], np.float32)
    y = np.array([2.0, 3.0, -3.0, 4.0, 0.0, 0.5, 0.0, 2.0], np.float32)
    return m.jit(lambda x, y: (m.numpy.power(x, y), x**3, x**2.0))(x, y)


@case
def test_tiny_arguments_keep_their_digits(m):
    jnp = m.numpy
    x = np.array([1e-20, -1e-10, 3e-8, -2e-6, 1e-4, 0.03], np.float32)
    return m.jit(lambda x: (jnp.log1p(x) / x, jnp.expm1(x) / x))(x)


@case
def test_hypot_of_huge_and_tiny_sides(m):
    jnp = m.numpy
    a = np.array([3e25, -3e-25, 1e30, 5.0], np.float32)
    b = np.array([4e25, 4e-25, 1.0, 0.0], np.float32)
    h = np.asarray(m.jit(jnp.hypot)(a, b))
    return h / np.abs(a)


@case
def test_angles_of_zeros(m):
    y = np.array([0.0, 0.0, -0.0, 0.0, 1.0, -1.0, 0.0, 2.0, -2.0], np.float32)
    x = np.array([0.0, -1.0, -1.0, -0.0, 0.0, 0.0, 3.0, -2.0, -2.0], np.float32)
    return m.jit(m.numpy.arctan2)(y, x)


@case
def test_arcsinh_far_from_zero(m):
    x = np.array([-1e30, -2e4, -700.0, -1.0, 1.0, 3e19, 1e30], np.float32)
    return m.jit(m.numpy.arcsinh)(x)


@case
def test_variance_far_from_zero(m):
    jnp = m.numpy
    x = (np.array([[0.0], [3000.0], [50000.0]]) + np.arange(8)).astype(np.float32)
    return m.jit(lambda x: (jnp.var(x, axis=1), jnp.std(x, axis=1)))(x)


@case
def test_logsumexp_of_infinite_rows(m):
    x = np.array(
        [
            [-np.inf, -np.inf, -np.inf],
            [-np.inf, 2.0, -np.inf],
            [np.inf, 0.0, 1.0],
            [900.0, 900.0, -900.0],
            [-900.0, -901.0, -902.0],
        ],
        np.float32,
    )
    return m.jit(lambda x: m.scipy.special.logsumexp(x, axis=1))(x)


@case
def test_large_angles_are_reduced_accurately(m):
    x = np.array([100.0, -1000.0, 4097.0, 12345.0, -65536.0, 100001.0], np.float32)
    return m.jit(lambda x: (m.numpy.sin(x), m.numpy.cos(x)))(x)


@case
def test_a_million_terms_do_not_drift(m):
    x = np.full(1000003, 0.1, np.float32)
    return m.jit(lambda x: (m.numpy.sum(x), m.numpy.mean(x)))(x)


# Gradients at kinks, zeros and extremes.


@case
def test_ties_split_the_gradient(m):
    jnp = m.numpy
    x = np.array([3.0, 0.0, 3.0, -1.0, 3.0], np.float32)

    def f(x):
        return (
            m.grad(lambda v: jnp.max(v))(x),
            m.grad(lambda v: jnp.sum(jnp.maximum(v, 0.0)))(x),
            m.grad(lambda v: jnp.sum(m.nn.relu(v)))(x),
        )

    return m.jit(f)(x)


@case
def test_gradient_of_a_product_that_is_zero(m):
    jnp = m.numpy
    x = np.array([[2.0, 5.0, 3.0, 4.0], [2.0, 0.0, 3.0, 4.0], [0.0, 5.0, 0.0, 4.0]], np.float32)
    return m.jit(m.grad(lambda x: jnp.sum(jnp.prod(x, axis=1))))(x)


@case
def test_guarded_branches_give_finite_gradients(m):
    jnp = m.numpy
    x = np.array([-4.0, 0.0, 0.25, 9.0], np.float32)

    def loss(x):
        safe = jnp.where(x > 0, x, 1.0)
        return jnp.sum(jnp.where(x > 0, jnp.sqrt(safe) + jnp.log(safe), 0.0))

    return m.jit(m.grad(loss))(x)


@case
def test_smooth_activations_have_smooth_gradients(m):
    jnp = m.numpy
    x = np.array([-200.0, -2.0, 0.0, 2.0, 200.0], np.float32)

    def f(x):
        return tuple(
            m.grad(lambda v, g=g: jnp.sum(g(v)))(x)
            for g in (m.nn.softplus, m.nn.log_sigmoid, m.nn.sigmoid)
        )

    return m.jit(f)(x)


@case
def test_gradients_of_small_powers(m):
    jnp = m.numpy
    x = np.array([0.0, -3.0, 2.0], np.float32)
    return m.jit(lambda x: tuple(m.grad(lambda v, p=p: jnp.sum(v**p))(x) for p in (0, 1, 2, 2.0)))(
        x
    )


# Memory, caches and loops.


@case
def test_an_update_reads_the_old_elements(m):
    x = np.arange(3000, dtype=np.float32)

    def f(x):
        y, z = x + 1.0, x * 2.0
        return y.at[1:].set(y[:-1]), z.at[:].set(z[::-1])

    return m.jit(f)(x)


@case
def test_donated_arrays_may_trade_places(m):
    a, b, c = (m.numpy.array(np.arange(300, dtype=np.float32) + k) for k in (0, 1000, 2000))
    return m.jit(lambda a, b, c: (a + b, c, a, b), donate_argnums=(0, 1, 2))(a, b, c)


@case
def test_equal_numbers_of_three_types_compile_apart(m):
    x = np.array([True, False])
    traced = m.jit(lambda x, s: x * s)
    static = m.jit(lambda x, s: x * s, static_argnums=1)
    return tuple(f(x, s) for f in (traced, static) for s in (1, 1.0, True))


@case
def test_finished_lanes_of_a_batched_loop_stay_put(m):
    n = np.array([0, 1, 5, 1000, 37], np.int32)

    def halvings(n):
        return m.lax.while_loop(lambda s: s[0] > 0, lambda s: (s[0] // 2, s[1] + s[0]), (n, n * 0))

    return m.jit(m.vmap(halvings))(n)
