"""The elementwise functions of `numpy` and `lax`, against JAX."""

import jax
import numpy as np
import pytest

import stepwell as sw
from tests.frontend.library.cases import grouped, normal, rows_of

numpy, lax = rows_of("numpy."), rows_of("lax.")

X, Y = 2 * normal(2, 5), 2 * normal(5)
POSITIVE, UNIT = abs(X) + 0.1, np.tanh(X / 3)
Z = normal(5, dtype=np.complex64)
EDGES = np.array([-np.inf, -2.5, -1, -0.5, -0.0, 0, 1e-20, 0.5, 1, 1.5, 30, np.inf, np.nan], "f4")
INTS = np.array([-(2**31), -7, -1, 0, 1, 6, 33, 2**31 - 1], np.int32)
SMALL, COUNTS = np.arange(-4, 4, dtype=np.int32) * 3, np.array([[0], [1], [5], [31]], np.int32)
BITS = np.array([False, True])

ROUNDING = "ceil floor rint trunc round around sign"
ARITHMETIC = "abs absolute fabs negative positive square reciprocal deg2rad radians rad2deg degrees"
EXPONENTIALS = "exp exp2 expm1 sinh cosh tanh arcsinh asinh cbrt"
CIRCULAR = "sin cos tan sinc arctan atan"
LOGARITHMS = "log log2 log10 log1p sqrt"
INVERSES = "arcsin asin arccos acos arctanh atanh"
COMPARISONS = "equal not_equal less less_equal greater greater_equal"
PREDICATES = "isfinite isinf isnan isneginf isposinf signbit isreal iscomplex logical_not"
EXTREMA = "maximum minimum fmax fmin"
DIVISIONS = "floor_divide remainder mod fmod divmod"

GROUPS = {
    "arithmetic": [
        *numpy(f"{ROUNDING} {ARITHMETIC} real imag conj conjugate angle modf", X, grad=0),
        *numpy("round around", 10 * X, decimals=1),
        *numpy("round", 10 * X, decimals=-1),
        *numpy("add subtract multiply divide true_divide copysign heaviside", X, Y, grad=(0, 1)),
        *numpy(f"{EXTREMA} {DIVISIONS}", X, Y, grad=(0, 1)),
        *numpy("clip", X, Y - 1, Y + 1, grad=(0, 1, 2)),
        *numpy("clip", X, max=0.5, grad=0),
        *numpy("where", X > 0, X, Y, grad=(1, 2)),
        *numpy("ldexp", Y, COUNTS - 9, grad=0),
        *numpy("frexp", X, grad=0),
    ],
    "transcendental": [
        *numpy(f"{EXPONENTIALS} {CIRCULAR}", X, grad=0),
        *numpy(LOGARITHMS, POSITIVE, grad=0),
        *numpy(INVERSES, UNIT, grad=0),
        *numpy("arccosh acosh", POSITIVE + 1, grad=0),
        *numpy("arctan2 atan2 hypot logaddexp logaddexp2", X, Y, grad=(0, 1)),
        *numpy("power pow float_power", POSITIVE, Y, grad=(0, 1)),
        *numpy("power", X, -3, grad=0),
    ],
    "edges of one operand": [
        *numpy(f"{ROUNDING} {ARITHMETIC} {PREDICATES} frexp modf angle", EDGES),
        *numpy(f"{EXPONENTIALS} {CIRCULAR} {LOGARITHMS} {INVERSES} arccosh", EDGES),
        *numpy("expm1 log1p sinh tanh arcsinh arcsin arctan arctanh cbrt", EDGES, atol=0),
        *numpy("nan_to_num", EDGES),
        *numpy("nan_to_num", EDGES, copy=False, nan=1.0, posinf=2.0, neginf=-3.0, grad=0),
    ],
    "edges of two operands": [
        *numpy(f"{COMPARISONS} {EXTREMA} copysign heaviside isclose", EDGES[:, None], EDGES),
        *numpy("arctan2 hypot logaddexp logaddexp2 power fmod remainder", EDGES[:, None], EDGES),
        *numpy("nextafter", EDGES[6:, None], EDGES, tol=0),
        *numpy("isclose allclose", EDGES, EDGES * 1.01, 0.02, 0.0, equal_nan=True),
    ],
    "integers": [
        *numpy("abs negative sign square invert bitwise_not bitwise_invert bitwise_count", INTS),
        *numpy(f"add subtract multiply divide {COMPARISONS} {EXTREMA}", INTS[:, None], INTS),
        *numpy(DIVISIONS, INTS[:, None], SMALL + 1),
        *numpy("bitwise_and bitwise_or bitwise_xor", INTS[:, None], INTS),
        *numpy("left_shift bitwise_left_shift right_shift bitwise_right_shift", INTS, COUNTS),
        *numpy("logical_and logical_or logical_xor add multiply", BITS[:, None], BITS),
        *numpy("gcd lcm", SMALL[:, None], SMALL + 2),
        *numpy("power", SMALL, COUNTS),
        *numpy("sqrt sinh floor", SMALL[4:]),
    ],
    "complex": [
        *numpy("abs real imag conj square reciprocal sqrt exp expm1 exp2", Z, grad=0),
        *numpy("log log1p log2 log10 sin cos tan sinh cosh tanh", Z, grad=0, tol=1e-4),
        *numpy("arcsin arccos arctan arcsinh arctanh", Z, grad=0, tol=1e-4),
        *numpy("arccosh", Z + 3, grad=0, tol=1e-4),
        *numpy("angle", Z, deg=True, grad=0),
        *numpy("multiply divide power", Z, Z[::-1], grad=(0, 1), tol=1e-4),
        *numpy("isreal iscomplex isfinite round nan_to_num sign arccosh", Z),
    ],
    "lax on floats": [
        *lax("abs neg sign floor ceil round square reciprocal stop_gradient", X, grad=0),
        *lax("exp exp2 expm1 sin cos tan atan sinh cosh tanh asinh", X, grad=0),
        *lax("logistic erf erfc cbrt", X, grad=0),
        *lax("log log1p sqrt rsqrt", POSITIVE, grad=0),
        *lax("asin acos atanh", UNIT, grad=0),
        *lax("acosh", POSITIVE + 1, grad=0),
        *lax("add sub mul div rem max min atan2 pow complex", POSITIVE, X, grad=(0, 1)),
        *lax("eq ne lt le gt ge", EDGES[:, None], EDGES[None]),
        *lax("is_finite round", EDGES),
        *lax("round", EDGES, rounding_method=jax.lax.RoundingMethod.TO_NEAREST_EVEN),
        *lax("nextafter", X, UNIT, tol=0),
        *lax("mul", INTS, INTS, out_dtype=np.float32),
        *lax("integer_pow", X, 5, grad=0),
        *lax("real imag conj", Z, grad=0),
        *lax("clamp", -POSITIVE / 2, X, POSITIVE[::-1], grad=(0, 1, 2)),
        *lax("select", X > 0, X, UNIT, grad=(1, 2)),
        *lax("select_n", np.array([2, 0, 1, 1, 2], np.int32), Y, *X, grad=(1, 2, 3)),
        *lax("convert_element_type", X, np.float16, grad=0, tol=1e-3),
    ],
    "lax on integers": [
        *lax("bitwise_not population_count clz", INTS),
        *lax("bitwise_and bitwise_or bitwise_xor div rem", INTS, SMALL + 1),
        *lax("shift_left shift_right_arithmetic shift_right_logical", INTS[None], COUNTS),
        *lax("convert_element_type", INTS, np.int8),
        *lax("bitcast_convert_type", X, np.int32),
        *lax("bitcast_convert_type", INTS, np.uint8),
    ],
}

test_group = grouped(GROUPS, slow=["complex"])


@pytest.mark.parametrize("name", ["sign", "arccosh"])
def test_complex_tangents_that_jax_gets_wrong_are_differences(reference, name):
    z, step, function = Z.astype(complex), 1e-6 * Z[::-1], getattr(np, name)
    _, tangent = sw.jvp(getattr(sw.numpy, name), (Z,), (Z[::-1],))
    np.testing.assert_allclose(tangent, (function(z + step) - function(z)) / 1e-6, atol=1e-4)
