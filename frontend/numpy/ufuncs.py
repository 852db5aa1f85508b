"""Elementwise functions: those behind the operators, and those that are one `alu` op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from stepwell.dialects import alu
from stepwell.dialects.builder import Value
from stepwell.dialects.types import BOOL, DType, category
from stepwell.frontend.array import Array, library
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import is_inexact, to_inexact, to_numeric
from stepwell.frontend.numpy.shapes import refuse_out
from stepwell.frontend.promotion import (
    broadcast,
    convert,
    elementwise,
    promote,
    promote_inexact,
    promote_numeric,
    require_category,
)

# fmt: off
__all__ = [
    "abs", "absolute", "add", "arctan2", "around", "atan2", "bitwise_and", "bitwise_count",
    "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "ceil", "clip", "conj", "conjugate", "cos", "divide", "divmod", "equal", "exp",
    "expm1", "floor", "floor_divide", "fmod", "greater", "greater_equal", "imag", "invert",
    "isfinite", "isinf", "isnan", "left_shift", "less", "less_equal", "log", "log1p", "logical_and",
    "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "mod", "multiply", "negative",
    "not_equal", "positive", "pow", "power", "real", "reciprocal", "remainder", "right_shift",
    "rint", "round", "sign", "signbit", "sin", "sqrt", "square", "subtract", "tan", "tanh",
    "true_divide", "trunc", "where",
]
# fmt: on

Ufunc = Callable[..., Array]
Widening = Callable[[DType], DType] | None


def named(name: str, function: Ufunc) -> Ufunc:
    """Makes an operation of a function that a factory built."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Elementwise `{name}`. Operands broadcast together."
    return operation(function)


def _unary(name: str, row: alu.Row, to: Widening = None, *, unchanged: str = "") -> Ufunc:
    """`unchanged` lists the categories of type on which the function is the identity."""

    def ufunc(x: Array, /) -> Array:
        if category(x.dtype) in unchanged:
            return x
        return elementwise(row, *promote(x, to=to), name=name)

    return named(name, ufunc)


def _binary(
    name: str, row: alu.Row, to: Widening = None, *, on_booleans: alu.Row | None = None
) -> Ufunc:
    def ufunc(x: Array, y: Array, /) -> Array:
        x, y = promote(x, y, to=to)
        return elementwise(on_booleans if on_booleans and x.dtype == BOOL else row, x, y, name=name)

    return named(name, ufunc)


def _ordering(name: str, row: alu.Row, *, swapped: bool = False) -> Ufunc:
    """Complex numbers are ordered by their real parts, then by their imaginary parts."""

    def ufunc(x: Array, y: Array, /) -> Array:
        x, y = broadcast(*promote(x, y), name=name)[:: -1 if swapped else 1]
        if category(x.dtype) != "c":
            return bind(row, x, y)
        return where(x.real == y.real, bind(row, x.imag, y.imag), x.real < y.real)

    return named(name, ufunc)


def _extremum(name: str, row: alu.Row, beats: Ufunc) -> Ufunc:
    def ufunc(x: Array, y: Array, /) -> Array:
        x, y = promote(x, y)
        if category(x.dtype) == "c":
            return where(beats(x, y), x, y)
        return elementwise(row, x, y, name=name)

    return named(name, ufunc)


def _logical(name: str, row: alu.Row) -> Ufunc:
    def ufunc(*xs: Array) -> Array:
        return elementwise(row, *(convert(x, BOOL) for x in xs), name=name)

    return named(name, ufunc)


negative = _unary("negative", alu.neg)
abs = absolute = _unary("abs", alu.abs_, unchanged="bu")
floor = _unary("floor", alu.floor, unchanged="biu")
ceil = _unary("ceil", alu.ceil, unchanged="biu")
trunc = _unary("trunc", alu.trunc, unchanged="biu")
sqrt = _unary("sqrt", alu.sqrt, to_inexact)
exp = _unary("exp", alu.exp, to_inexact)
expm1 = _unary("expm1", alu.expm1, to_inexact)
log = _unary("log", alu.log, to_inexact)
log1p = _unary("log1p", alu.log1p, to_inexact)
sin = _unary("sin", alu.sin, to_inexact)
cos = _unary("cos", alu.cos, to_inexact)
tan = _unary("tan", alu.tan, to_inexact)
tanh = _unary("tanh", alu.tanh, to_inexact)
real = _unary("real", alu.real, unchanged="biuf")
conj = conjugate = _unary("conj", alu.conj, unchanged="biuf")
invert = bitwise_not = bitwise_invert = _unary("invert", alu.not_)

add = _binary("add", alu.add, on_booleans=alu.or_)
subtract = _binary("subtract", alu.sub)
multiply = _binary("multiply", alu.mul, on_booleans=alu.and_)
divide = true_divide = _binary("divide", alu.div, to_inexact)
arctan2 = atan2 = _binary("arctan2", alu.atan2, to_inexact)
bitwise_and = _binary("bitwise_and", alu.and_)
bitwise_or = _binary("bitwise_or", alu.or_)
bitwise_xor = _binary("bitwise_xor", alu.xor)
left_shift = bitwise_left_shift = _binary("left_shift", alu.shl, to_numeric)
right_shift = bitwise_right_shift = _binary("right_shift", alu.shr, to_numeric)

equal = _binary("equal", alu.eq)
not_equal = _binary("not_equal", alu.ne)
less = _ordering("less", alu.lt)
less_equal = _ordering("less_equal", alu.le)
greater = _ordering("greater", alu.lt, swapped=True)
greater_equal = _ordering("greater_equal", alu.le, swapped=True)
maximum = _extremum("maximum", alu.max_, greater)
minimum = _extremum("minimum", alu.min_, less)

logical_not = _logical("logical_not", alu.not_)
logical_and = _logical("logical_and", alu.and_)
logical_or = _logical("logical_or", alu.or_)
logical_xor = _logical("logical_xor", alu.xor)


@operation
def _choose(condition: Array, x: Array, y: Array) -> Array:
    operands = broadcast(convert(condition, BOOL), *promote(x, y), name="where")
    return bind(alu.select, *operands, weak=operands[1].weak_type)


def where(condition: Any, x: Any = None, y: Any = None, /, **options: Any) -> Array:
    """`x` where the condition holds and `y` elsewhere. With neither, this is `nonzero`."""
    if x is None and y is None:
        indices: Array = library("nonzero")(condition, **options)
        return indices
    if x is None or y is None or options:
        raise ValueError("where: give both x and y, or neither; only then `size` and `fill_value`")
    return _choose(condition, x, y)


@operation
def clip(arr: Array, /, min: Array | None = None, max: Array | None = None) -> Array:
    """Limits the elements to an interval. Where the bounds cross, `max` wins."""
    require_category("clip", arr, alu.ORDERED)
    arr = arr if min is None else maximum(min, arr)
    return arr if max is None else minimum(max, arr)


@operation
def positive(x: Array, /) -> Array:
    """The array itself: unary plus."""
    return x


@operation
def imag(val: Array, /) -> Array:
    """The imaginary part, which for a real number is zero."""
    if category(val.dtype) == "c":
        return bind(alu.imag, val)
    return bind(lambda x: alu.constant_like(0, x), val)


@operation
def sign(x: Array, /) -> Array:
    """-1, 0 or 1; for a complex number, the point of the unit circle in its direction."""
    if category(x.dtype) == "c":
        return where(x == 0, 0, x / abs(x))
    return elementwise(alu.sign, x)


@operation
def signbit(x: Array, /) -> Array:
    """Whether the sign is negative, as it is for -0.0."""
    require_category("signbit", x, alu.ORDERED)
    if category(x.dtype) == "f":
        x = bind(alu.bitcast, x, dtype=np.dtype(f"i{x.itemsize}"))
    return x < 0


@operation
def isnan(x: Array, /) -> Array:
    """Whether each element is NaN."""
    return x != x


@operation
def isinf(x: Array, /) -> Array:
    """Whether each element is an infinity."""
    if category(x.dtype) == "c":
        return isinf(x.real) | isinf(x.imag)
    return abs(x) == np.inf if is_inexact(x.dtype) else x != x


@operation
def isfinite(x: Array, /) -> Array:
    """Whether each element is neither infinite nor NaN."""
    if category(x.dtype) == "c":
        return isfinite(x.real) & isfinite(x.imag)
    return abs(x) < np.inf if is_inexact(x.dtype) else x == x


@operation
def bitwise_count(x: Array, /) -> Array:
    """The number of ones in the absolute value."""
    magnitude = abs(*promote_numeric(x))
    return convert(elementwise(alu.popcount, magnitude, name="bitwise_count"), np.dtype(np.uint8))


@operation
def round(a: Array, decimals: int = 0, out: None = None) -> Array:
    """Rounds to a number of decimal places, with halves going to the even neighbour."""
    refuse_out("round", out)
    if category(a.dtype) == "c":
        return bind(alu.complex_, round(a.real, decimals), round(a.imag, decimals))
    if category(a.dtype) != "f":
        if decimals < 0:
            raise NotImplementedError(f"round: cannot round {a.spec} to {decimals} decimals")
        return a
    if decimals == 0:
        return bind(alu.round_, a)
    # Scaling a narrow float would overflow or lose the digits that matter.
    wide = a if a.itemsize >= 4 else convert(a, np.dtype(np.float32))
    return convert(round(wide * 10.0**decimals) / 10.0**decimals, a.dtype, a.weak_type)


around = round


@operation
def rint(x: Array, /) -> Array:
    """The nearest whole number, as a float. Halves go to the even neighbour."""
    return round(*promote_inexact(x))


@operation
def square(x: Array, /) -> Array:
    """`x * x`."""
    (x,) = promote_numeric(x)
    return x * x


@operation
def reciprocal(x: Array, /) -> Array:
    """`1 / x`."""
    return 1 / x


@operation
def fmod(x1: Array, x2: Array, /) -> Array:
    """The remainder with the sign of `x1`. For integers, the remainder by zero is zero."""
    x1, x2 = promote_numeric(x1, x2)
    divisor = x2 if is_inexact(x2.dtype) else where(x2 == 0, 1, x2)
    return elementwise(alu.rem, x1, divisor, name="fmod")


def _overshoots(rest: Array, divisor: Array) -> Array:
    """Whether the truncated quotient that left `rest` is above the floored one."""
    return (rest != 0) & ((rest < 0) != (divisor < 0))


@operation
def remainder(x1: Array, x2: Array, /) -> Array:
    """The remainder with the sign of `x2`."""
    x1, x2 = promote_numeric(x1, x2)
    rest = fmod(x1, x2)
    return rest if category(rest.dtype) == "u" else where(_overshoots(rest, x2), rest + x2, rest)


mod = remainder


@operation
def floor_divide(x1: Array, x2: Array, /) -> Array:
    """The floor of the exact quotient, which `floor(x1 / x2)` can miss by one."""
    x1, x2 = promote_numeric(x1, x2)
    rest = elementwise(alu.rem, x1, x2, name="floor_divide")
    if is_inexact(x1.dtype):
        quotient = round((x1 - rest) / x2)
        return where(x2 == 0, x1 / x2, where(_overshoots(rest, x2), quotient - 1, quotient))
    quotient = elementwise(alu.div, x1, x2)
    if category(x1.dtype) == "u":
        return quotient
    return where((rest != 0) & (sign(x1) != sign(x2)), quotient - 1, quotient)


@operation
def divmod(x1: Array, x2: Array, /) -> tuple[Array, Array]:
    """`floor_divide` and `remainder` together."""
    return floor_divide(x1, x2), remainder(x1, x2)


def _repeated_product(x: Value, exponent: int) -> Value:
    if exponent < 0:
        return 1 / _repeated_product(x, -exponent)
    if exponent < 2:
        return x if exponent else alu.constant_like(1, x)
    half = _repeated_product(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


@operation
def integer_pow(x: Array, y: int) -> Array:
    """`x` to a fixed whole power, by repeated squaring."""
    (x,) = promote_numeric(x)
    if y < 0 and not is_inexact(x.dtype):
        raise TypeError(f"integers cannot be raised to negative powers, got {x.spec} ** {y}")
    return bind(_repeated_product, x, exponent=y)


@operation
def _power(x1: Array, x2: Array) -> Array:
    base, exponent = broadcast(*promote_numeric(x1, x2), name="power")
    if is_inexact(base.dtype):
        return bind(alu.pow_, base, exponent)
    result = where(exponent & 1, base, 1)
    for bit in range(1, 8 * base.itemsize):
        base = base * base
        result = where((exponent >> bit) & 1, result * base, result)
    return result


def power(x1: Any, x2: Any, /) -> Array:
    """`x1` to the power `x2`. A Python integer as the exponent means exact multiplications."""
    return integer_pow(x1, int(x2)) if isinstance(x2, int | np.integer) else _power(x1, x2)


pow = power
