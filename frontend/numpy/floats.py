"""The parts of a floating-point number, its special values, and comparing within a tolerance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from stepwell.dialects import alu
from stepwell.dialects.types import I32, DType, category
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import is_inexact
from stepwell.frontend.numpy.creation import asarray
from stepwell.frontend.numpy.datatypes import finfo
from stepwell.frontend.numpy.shapes import bitcast, refuse_out
from stepwell.frontend.numpy.ufuncs import clip, isfinite, isnan, signbit, trunc, where
from stepwell.frontend.promotion import (
    ShapeError,
    broadcast,
    convert,
    promote,
    promote_inexact,
    require_category,
)

# fmt: off
__all__ = [
    "allclose", "array_equal", "array_equiv", "copysign", "fabs", "fmax", "fmin", "frexp",
    "heaviside", "isclose", "iscomplex", "iscomplexobj", "isneginf", "isposinf", "isreal",
    "isrealobj", "ldexp", "modf", "nan_to_num", "nextafter",
]
# fmt: on


def promote_real(name: str, *xs: Array) -> list[Array]:
    """The arrays in one floating type and one shape."""
    promoted = broadcast(*promote_inexact(*xs), name=name)
    require_category(name, promoted[0], "f")
    return promoted


def _word(dtype: DType) -> DType:
    return np.dtype(f"i{dtype.itemsize}")


@operation
def fabs(x: Array, /) -> Array:
    """The absolute value, as a float."""
    return abs(*promote_real("fabs", x))


@operation
def copysign(x1: Array, x2: Array, /) -> Array:
    """The magnitude of `x1` with the sign of `x2`, which a zero has too."""
    x1, x2 = promote_real("copysign", x1, x2)
    return where(signbit(x2), -abs(x1), abs(x1))


@operation
def ldexp(x1: Array, x2: Array, /) -> Array:
    """`x1 * 2 ** x2`, exactly, even where the power alone would overflow."""
    require_category("ldexp: the exponent", x2, "biu")
    (x,) = promote_real("ldexp", x1)
    info = finfo(x.dtype)
    exponent = convert(clip(x2.astype(float), 3 * info.minexp, -3 * info.minexp), I32)
    for offset in range(3):  # Each third of the exponent gives a normal number.
        biased = convert((exponent + offset) // 3 + (info.maxexp - 1), _word(x.dtype))
        x = x * convert(bitcast(biased << int(info.nmant), x.dtype), x.dtype, x.weak_type)
    return x


@operation
def frexp(x: Array, /) -> tuple[Array, Array]:
    """A mantissa with a magnitude in [0.5, 1) and an exponent, which `ldexp` joins again."""
    (x,) = promote_real("frexp", x)
    info = finfo(x.dtype)
    digits, is_tiny = int(info.nmant), abs(x) < float(info.tiny)
    biased = bitcast(abs(where(is_tiny, x * 2.0**digits, x)), _word(x.dtype)) >> digits
    exponent = convert(biased, I32) + info.minexp - where(is_tiny, digits, 0)
    exponent = where(isfinite(x) & (x != 0), exponent, 0)
    return ldexp(x, -exponent), exponent


@operation
def modf(x: Array, /, out: None = None) -> tuple[Array, Array]:
    """The fractional and the whole part, both with the sign of `x`."""
    refuse_out("modf", out)
    (x,) = promote_real("modf", x)
    return x - trunc(x), trunc(x)


@operation
def nextafter(x: Array, y: Array, /) -> Array:
    """The neighbour of `x` in the direction of `y`."""
    x, y = promote_real("nextafter", x, y)
    # Comparing bits keeps this right on a device that flushes denormals.
    here, there = (bitcast(z, _word(x.dtype)) for z in (x, y))
    largest = np.iinfo(here.dtype).max
    size, goal = here & largest, there & largest
    inwards = (size > goal) | ((here ^ there) < 0)
    moved = where(size == 0, (there - goal) | 1, where(inwards, here - 1, here + 1))
    result = bitcast(where((here == there) | ((size | goal) == 0), there, moved), x.dtype)
    return where(isnan(x) | isnan(y), math.nan, result)


@operation
def heaviside(x1: Array, x2: Array, /) -> Array:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""
    x1, x2 = promote_real("heaviside", x1, x2)
    return where(x1 < 0, 0, where(x1 > 0, 1, where(isnan(x1), math.nan, x2)))


@operation
def fmax(x1: Array, x2: Array) -> Array:
    """The greater of two numbers, where NaN loses to any."""
    return where((x1 > x2) | isnan(x2), x1, x2)


@operation
def fmin(x1: Array, x2: Array) -> Array:
    """The lesser of two numbers, where NaN loses to any."""
    return where((x1 < x2) | isnan(x2), x1, x2)


@operation
def isposinf(x: Array, /, out: None = None) -> Array:
    """Whether each element is positive infinity."""
    refuse_out("isposinf", out)
    return promote_real("isposinf", x)[0] == math.inf


@operation
def isneginf(x: Array, /, out: None = None) -> Array:
    """Whether each element is negative infinity."""
    refuse_out("isneginf", out)
    return promote_real("isneginf", x)[0] == -math.inf


@operation
def iscomplex(x: Array) -> Array:
    """Whether each element has an imaginary part that is not zero."""
    return x.imag != 0


@operation
def isreal(x: Array) -> Array:
    """Whether each element's imaginary part is zero."""
    return x.imag == 0


def iscomplexobj(x: Any) -> bool:
    """Whether the element type is complex."""
    return x is not None and category(asarray(x).dtype) == "c"


def isrealobj(x: Any) -> bool:
    """Whether the element type is not complex."""
    return not iscomplexobj(x)


@operation
def nan_to_num(
    x: Array,
    copy: bool = True,
    nan: Array | float = 0.0,
    posinf: Array | None = None,
    neginf: Array | None = None,
) -> Array:
    """Replaces NaN and the infinities, by default with zero and the largest finite numbers."""
    if category(x.dtype) == "c":
        parts = [nan_to_num(part, copy, nan, posinf, neginf) for part in (x.real, x.imag)]
        return bind(alu.complex_, *parts)
    if not is_inexact(x.dtype):
        return x
    top = float(finfo(x.dtype).max)
    result = where(isnan(x), nan, x)
    result = where(isposinf(x), top if posinf is None else posinf, result)
    result = where(isneginf(x), -top if neginf is None else neginf, result)
    return convert(result, x.dtype, x.weak_type)


@operation
def isclose(
    a: Array,
    b: Array,
    rtol: Array | float = 1e-05,
    atol: Array | float = 1e-08,
    equal_nan: bool = False,
) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    a, b = promote_inexact(a, b)
    is_close = (a == b) | (isfinite(b) & (abs(a - b) <= atol + rtol * abs(b)))
    return is_close | (isnan(a) & isnan(b)) if equal_nan else is_close


@operation
def allclose(
    a: Array,
    b: Array,
    rtol: Array | float = 1e-05,
    atol: Array | float = 1e-08,
    equal_nan: bool = False,
) -> Array:
    """Whether `isclose` holds everywhere."""
    return isclose(a, b, rtol, atol, equal_nan).all()


@operation
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Array:
    """Whether two arrays have the same shape and the same elements."""
    if a1.shape != a2.shape:
        return asarray(False)
    a1, a2 = promote(a1, a2)
    return ((a1 == a2) | (isnan(a1) & isnan(a2) & bool(equal_nan))).all()


@operation
def array_equiv(a1: Array, a2: Array) -> Array:
    """Whether two arrays broadcast to the same one."""
    try:
        return array_equal(*broadcast(a1, a2))
    except ShapeError:
        return asarray(False)
