"""Elementary functions made from the `alu` ones, in forms that neither cancel nor overflow.

Such forms choose between branches, so each function states its derivative itself.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from stepwell.dialects import alu
from stepwell.dialects.types import category
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import accumulator
from stepwell.frontend.numpy.datatypes import finfo
from stepwell.frontend.numpy.floats import copysign, frexp, isposinf, ldexp, promote_real
from stepwell.frontend.numpy.ufuncs import (
    Ufunc,
    arctan2,
    clip,
    cos,
    exp,
    expm1,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    maximum,
    minimum,
    sin,
    sqrt,
    where,
)
from stepwell.frontend.promotion import (
    broadcast,
    convert,
    promote_inexact,
    promote_numeric,
    require_category,
)
from stepwell.frontend.transforms.control import while_loop
from stepwell.frontend.transforms.custom import custom_jvp

# fmt: off
__all__ = [
    "acos", "acosh", "angle", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh",
    "asin", "asinh", "atan", "atanh", "cbrt", "cosh", "deg2rad", "degrees", "exp2", "float_power",
    "gcd", "hypot", "lcm", "log2", "log10", "logaddexp", "logaddexp2", "rad2deg", "radians",
    "sinc", "sinh",
]
# fmt: on

_LN2 = math.log(2)


def _elementary(*slopes: Ufunc, on_complex: Ufunc | None = None) -> Callable[[Ufunc], Ufunc]:
    """Makes a ufunc of a formula for real floats of at least 32 bits.

    `slope(y, *xs)` is the derivative of the result `y` by one operand.
    """

    def decorate(formula: Ufunc) -> Ufunc:
        name = formula.__name__

        @custom_jvp
        def core(*xs: Array) -> Array:
            return on_complex(*xs) if on_complex and category(xs[0].dtype) == "c" else formula(*xs)

        core.defjvps(*(lambda t, *rest, slope=slope: t * slope(*rest) for slope in slopes))

        def ufunc(*operands: Array) -> Array:
            xs = broadcast(*promote_inexact(*operands), name=name)
            dtype = xs[0].dtype
            require_category(name, xs[0], "fc" if on_complex else "f")
            result = core(*(convert(x, accumulator(dtype)) for x in xs))
            return convert(result, dtype, xs[0].weak_type)

        ufunc.__name__ = name
        return functools.update_wrapper(operation(ufunc), formula)

    return decorate


def _complex(real: Array, imag: Array) -> Array:
    return bind(alu.complex_, real, imag)


def _turned(function: Ufunc) -> Ufunc:
    """z -> f(iz) / i, which leads between a circular function and its hyperbolic twin."""

    def twin(z: Array) -> Array:
        w = function(_complex(-z.imag, z.real))
        return _complex(w.imag, -w.real)

    return twin


def _roots(z: Array) -> tuple[Array, Array]:
    """sqrt(1 - z) and sqrt(1 + z). Kahan's formulas use them to get the branch cuts right."""
    return sqrt(_complex(1 - z.real, -z.imag)), sqrt(_complex(1 + z.real, z.imag))


def _complex_arcsin(z: Array) -> Array:
    below, above = _roots(z)
    return _complex(arctan2(z.real, (below * above).real), arcsinh((below.conj() * above).imag))


def _complex_arccos(z: Array) -> Array:
    below, above = _roots(z)
    return _complex(2 * arctan2(below.real, above.real), arcsinh((above.conj() * below).imag))


def _complex_arccosh(z: Array) -> Array:
    w = _complex_arccos(z)
    return _complex(abs(w.imag), copysign(w.real, z.imag))


def _complex_arctanh(z: Array) -> Array:
    return (log1p(z) - log1p(-z)) / 2


def _cosine_of(sine: Array) -> Array:
    return sqrt((1 - sine) * (1 + sine))


@_elementary(lambda y, x: 1 / _cosine_of(x), on_complex=_complex_arcsin)
def arcsin(x: Array, /) -> Array:
    """The inverse of `sin`, in [-pi/2, pi/2]."""
    return arctan2(x, _cosine_of(x))


@_elementary(lambda y, x: -1 / _cosine_of(x), on_complex=_complex_arccos)
def arccos(x: Array, /) -> Array:
    """The inverse of `cos`, in [0, pi]."""
    return arctan2(_cosine_of(x), x)


@_elementary(lambda y, x: 1 / (1 + x * x), on_complex=_turned(_complex_arctanh))
def arctan(x: Array, /) -> Array:
    """The inverse of `tan`, in [-pi/2, pi/2]."""
    return arctan2(x, 1)


def _log_of_sum(x: Array, excess: Array) -> Array:
    """log(1 + excess), which tends to log(2x), so that its overflow for a huge `x` is harmless."""
    is_huge = x > 1 / float(finfo(x.dtype).eps)
    return log1p(where(is_huge, x, excess)) + convert(is_huge, x.dtype) * _LN2


def _arcsinh_slope(y: Array, x: Array) -> Array:
    return 1 / (sqrt(x * x + 1) if category(x.dtype) == "c" else hypot(x, 1))


@_elementary(_arcsinh_slope, on_complex=_turned(_complex_arcsin))
def arcsinh(x: Array, /) -> Array:
    """The inverse of `sinh`."""
    return copysign(_log_of_sum(abs(x), abs(x) + x * x / (1 + sqrt(1 + x * x))), x)


@_elementary(lambda y, x: 1 / (sqrt(x - 1) * sqrt(x + 1)), on_complex=_complex_arccosh)
def arccosh(x: Array, /) -> Array:
    """The inverse of `cosh` that is not negative."""
    return _log_of_sum(x, x - 1 + sqrt(x - 1) * sqrt(x + 1))


@_elementary(lambda y, x: 1 / ((1 - x) * (1 + x)), on_complex=_complex_arctanh)
def arctanh(x: Array, /) -> Array:
    """The inverse of `tanh`."""
    return copysign(log1p(2 * abs(x) / (1 - abs(x))) / 2, x)


asin, acos, atan, asinh, acosh, atanh = arcsin, arccos, arctan, arcsinh, arccosh, arctanh

_FAR = 40.0
"""Past this exp(-x) is lost beside exp(x), which is taken in halves as it overflows too soon."""


@_elementary(lambda y, x: cosh(x), on_complex=_turned(sin))
def sinh(x: Array, /) -> Array:
    """The hyperbolic sine."""
    is_far = abs(x) > _FAR
    e = expm1(where(is_far, abs(x) / 2, abs(x)))
    return copysign(where(is_far, (e + 1) / 2 * (e + 1), (e + e / (e + 1)) / 2), x)


@_elementary(lambda y, x: sinh(x), on_complex=lambda z: cos(_complex(-z.imag, z.real)))
def cosh(x: Array, /) -> Array:
    """The hyperbolic cosine."""
    is_far = abs(x) > _FAR
    e = exp(where(is_far, abs(x) / 2, abs(x)))
    return e / 2 * where(is_far, e, 1) + 0.5 / e


@_elementary(lambda y, x: y * _LN2, on_complex=lambda z: exp(z * _LN2))
def exp2(x: Array, /) -> Array:
    """`2 ** x`, exact where `x` is whole."""
    reach = 2 * finfo(x.dtype).maxexp
    x = clip(x, -reach, reach)
    return ldexp(exp((x - x.round()) * _LN2), x.round().astype("int32"))


@_elementary(lambda y, x: 1 / (x * _LN2), on_complex=lambda z: log(z) / _LN2)
def log2(x: Array, /) -> Array:
    """The logarithm to base 2, exact for powers of two."""
    mantissa, exponent = frexp(x)
    is_low = mantissa < math.sqrt(0.5)
    return log(where(is_low, 2 * mantissa, mantissa)) / _LN2 + (exponent - is_low)


@operation
def log10(x: Array, /) -> Array:
    """The logarithm to base 10."""
    return log(x) / math.log(10)


@_elementary(lambda y, x: 1 / (3 * y * y))
def cbrt(x: Array, /) -> Array:
    """The real cube root."""
    root = copysign(abs(x) ** (1 / 3), x)
    # The exponent was rounded, which one step of Newton's method makes up for.
    return where(isfinite(x) & (x != 0), root - (root - x / (root * root)) / 3, x)


@_elementary(lambda y, a, b: a / where(y == 0, 1, y), lambda y, a, b: b / where(y == 0, 1, y))
def hypot(x1: Array, x2: Array, /) -> Array:
    """`sqrt(x1 ** 2 + x2 ** 2)`, even where the squares would overflow or vanish."""
    long, short = maximum(abs(x1), abs(x2)), minimum(abs(x1), abs(x2))
    ratio = short / where(long == 0, 1, long)
    return where(isinf(x1) | isinf(x2), math.inf, long * sqrt(1 + ratio * ratio))


def _log_add(x1: Array, x2: Array, log_base: float) -> Array:
    gap = abs(x1 - x2)  # It is NaN for equal infinities too, whose sum is the answer.
    return where(isnan(gap), x1 + x2, maximum(x1, x2) + log1p(exp(-gap * log_base)) / log_base)


def _shares(log_base: float) -> tuple[Ufunc, Ufunc]:
    """The part that each term has in a sum, from the logarithms of both."""

    def share(y: Array, x: Array) -> Array:
        return exp((where(isposinf(x), 0, x) - where(isposinf(y), 0, y)) * log_base)

    return lambda y, a, b: share(y, a), lambda y, a, b: share(y, b)


@_elementary(*_shares(1.0))
def logaddexp(x1: Array, x2: Array, /) -> Array:
    """`log(exp(x1) + exp(x2))`, even where the powers would overflow."""
    return _log_add(x1, x2, 1.0)


@_elementary(*_shares(_LN2))
def logaddexp2(x1: Array, x2: Array, /) -> Array:
    """`log2(2 ** x1 + 2 ** x2)`, even where the powers would overflow."""
    return _log_add(x1, x2, _LN2)


@operation
def sinc(x: Array, /) -> Array:
    """`sin(pi x) / (pi x)`. Near zero it is a series, so that its derivatives do not cancel."""
    angle = promote_inexact(x)[0] * math.pi
    is_small = abs(angle) < 0.2
    small, large = where(is_small, angle, 0), where(is_small, 1, angle)
    series: Array | int = 1
    for n in (10, 8, 6, 4, 2):
        series = 1 - small * small / (n * (n + 1)) * series
    return where(is_small, series, sin(large) / large)


@operation
def float_power(x: Array, y: Array, /) -> Array:
    """`x ** y`, with integers taken as floats."""
    base, exponent = promote_inexact(x, y)
    return base**exponent


@operation
def deg2rad(x: Array, /) -> Array:
    """Converts degrees to radians."""
    return promote_inexact(x)[0] * (math.pi / 180)


@operation
def rad2deg(x: Array, /) -> Array:
    """Converts radians to degrees."""
    return promote_inexact(x)[0] * (180 / math.pi)


radians, degrees = deg2rad, rad2deg


@operation
def angle(z: Array, deg: bool = False) -> Array:
    """The argument of a complex number, in radians or in degrees."""
    result = arctan2(*promote_real("angle", z.imag, z.real))
    return rad2deg(result) if deg else result


@operation
def gcd(x1: Array, x2: Array) -> Array:
    """The greatest common divisor."""
    a, b = broadcast(*promote_numeric(x1, x2), name="gcd")
    require_category("gcd", a, "iu")

    def step(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        a, b = pair
        return where(b == 0, a, b), a % b

    result: Array = while_loop(lambda pair: pair[1].any(), step, (abs(a), abs(b)))[0]
    return abs(result)


@operation
def lcm(x1: Array, x2: Array) -> Array:
    """The least common multiple."""
    return abs(x1 * (x2 // maximum(gcd(x1, x2), 1)))
