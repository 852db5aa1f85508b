"""One row for each elementwise op: name, types taken, NumPy meaning, derivative, result type.

Every op is total: none traps, so any of them may be computed speculatively. A shift by the width
or more (the count is read as unsigned) empties the word, or fills it with the sign.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from stepwell.dialects.alu import meanings
from stepwell.dialects.alu.meanings import in_double
from stepwell.dialects.alu.ops import Row, constant_like
from stepwell.dialects.builder import Value
from stepwell.dialects.types import BOOL, C64, C128, F32, DType, category, real_dtype

ANY, NUMBER, ORDERED, REAL = "biufc", "iufc", "biuf", "iuf"
INEXACT, FLOAT, BITS, INTEGER = "fc", "f", "biu", "iu"


def _boolean(dtype: DType) -> DType:
    return BOOL


def _is(x: Value, number: float) -> bool:
    """Whether `x` is the constant `number`, sign of zero included. -1 is also "all ones"."""
    if x.constant is None or category(x.dtype) == "c":
        return False
    if category(x.dtype) == "f":
        return bool(x.constant == number and np.signbit(x.constant) == np.signbit(number))
    return bool(~x.constant == 0 if number == -1 else x.constant == number)


def _neutral(number: float, *, commutes: bool = True) -> Callable[[Value, Value], Value | None]:
    """x op number -> x"""
    return lambda x, y: x if _is(y, number) else y if commutes and _is(x, number) else None


def _lattice(neutral: int, absorbing: int) -> Callable[[Value, Value], Value | None]:
    """x op neutral -> x,  x op absorbing -> absorbing,  x op x -> x"""

    def identities(x: Value, y: Value) -> Value | None:
        if x is y or _is(y, neutral) or _is(x, absorbing):
            return x
        return y if _is(x, neutral) or _is(y, absorbing) else None

    return identities


def _chosen(condition: Value, x: Value, y: Value) -> Value | None:
    if condition.constant is None:
        return x if x is y else None
    return x if condition.constant else y


def _share(t: Value, winner: Value, x: Value, other: Value) -> Value:
    """The part of a maximum's or minimum's tangent that comes from `x`; a tie splits it."""
    half_or_all = select(eq(other, winner), 0.5, constant_like(1, x))
    return t * select(eq(x, winner), half_or_all, 0)


def _abs_partial(t: Value, y: Value, x: Value) -> Value:
    if category(x.dtype) != "c":
        return select(x >= 0, t, -t)
    return real(t * conj(x)) / select(eq(y, 0), 1, y)


def _pow_base_partial(t: Value, y: Value, x: Value, n: Value) -> Value:
    return t * select(eq(n, 0), 0, n * pow_(x, n - 1))


def _pow_exponent_partial(t: Value, y: Value, x: Value, n: Value) -> Value:
    return t * (log(select(eq(x, 0), 1, x)) * y)


def _gaussian(x: Value) -> Value:
    return 2 / math.sqrt(math.pi) * exp(-(x * x))


# fmt: off
neg = Row("neg", NUMBER, np.negative, (lambda t, y, x: -t,))
abs_ = Row("abs", NUMBER, np.abs, (_abs_partial,), real_dtype)
sign = Row("sign", REAL, meanings.sign, (None,))
floor = Row("floor", FLOAT, np.floor, (None,))
ceil = Row("ceil", FLOAT, np.ceil, (None,))
trunc = Row("trunc", FLOAT, np.trunc, (None,))
round_ = Row("round", FLOAT, np.rint, (None,))  # Halves go to even.

add = Row("add", NUMBER, np.add, (lambda t, y, a, b: t, lambda t, y, a, b: t),
          identities=_neutral(-0.0))
sub = Row("sub", NUMBER, np.subtract, (lambda t, y, a, b: t, lambda t, y, a, b: -t),
          identities=_neutral(0.0, commutes=False))
mul = Row("mul", NUMBER, np.multiply, (lambda t, y, a, b: t * b, lambda t, y, a, b: a * t),
          identities=_neutral(1))
div = Row("div", NUMBER, meanings.divide,
          (lambda t, y, a, b: t / b, lambda t, y, a, b: t * -(y / b)),
          identities=_neutral(1, commutes=False))
rem = Row("rem", REAL, meanings.remainder,
          (lambda t, y, a, b: t, lambda t, y, a, b: t * -trunc(a / b)))
# a * b + c, rounded once or twice as the target prefers.
fma = Row("fma", FLOAT, in_double(lambda a, b, c: a * b + c),
          (lambda t, y, a, b, c: t * b, lambda t, y, a, b, c: a * t, lambda t, y, a, b, c: t))
max_ = Row("max", ORDERED, meanings.maximum,
           (lambda t, y, a, b: _share(t, y, a, b), lambda t, y, a, b: _share(t, y, b, a)))
min_ = Row("min", ORDERED, meanings.minimum, max_.partials)

sqrt = Row("sqrt", INEXACT, in_double(np.sqrt), (lambda t, y, x: t * (0.5 / y),))
rsqrt = Row("rsqrt", INEXACT, in_double(lambda x: 1 / np.sqrt(x)),
            (lambda t, y, x: t * (-0.5 * (y / x)),))
exp = Row("exp", INEXACT, in_double(np.exp), (lambda t, y, x: t * y,))
exp2 = Row("exp2", FLOAT, in_double(np.exp2), (lambda t, y, x: t * (y * math.log(2)),))
expm1 = Row("expm1", INEXACT, in_double(np.expm1), (lambda t, y, x: t * (y + 1),))
log = Row("log", INEXACT, in_double(np.log), (lambda t, y, x: t / x,))
log1p = Row("log1p", INEXACT, in_double(np.log1p), (lambda t, y, x: t / (x + 1),))
pow_ = Row("pow", INEXACT, in_double(np.power), (_pow_base_partial, _pow_exponent_partial))
sin = Row("sin", INEXACT, in_double(np.sin), (lambda t, y, x: t * cos(x),))
cos: Row = Row("cos", INEXACT, in_double(np.cos), (lambda t, y, x: t * -sin(x),))
tan = Row("tan", INEXACT, in_double(np.tan), (lambda t, y, x: t * (1 + y * y),))
atan2 = Row("atan2", FLOAT, in_double(np.arctan2),
            (lambda t, y, a, b: t * (b / (a * a + b * b)),
             lambda t, y, a, b: t * (-a / (a * a + b * b))))
tanh = Row("tanh", INEXACT, in_double(np.tanh), (lambda t, y, x: t * ((1 + y) * (1 - y)),))
logistic = Row("logistic", INEXACT, in_double(lambda x: 1 / (1 + np.exp(-x))),
               (lambda t, y, x: t * (y * (1 - y)),))
erf = Row("erf", FLOAT, in_double(meanings.erf), (lambda t, y, x: t * _gaussian(x),))
erfc = Row("erfc", FLOAT, in_double(meanings.erfc), (lambda t, y, x: t * -_gaussian(x),))

not_ = Row("not", BITS, np.invert, (None,))
and_ = Row("and", BITS, np.bitwise_and, (None, None), identities=_lattice(-1, 0))
or_ = Row("or", BITS, np.bitwise_or, (None, None), identities=_lattice(0, -1))
xor = Row("xor", BITS, np.bitwise_xor, (None, None), identities=_neutral(0))
shl = Row("shl", INTEGER, np.left_shift, (None, None), identities=_neutral(0, commutes=False))
shr = Row("shr", INTEGER, np.right_shift, (None, None), identities=_neutral(0, commutes=False))
popcount = Row("popcount", INTEGER, meanings.count_ones, (None,))
clz = Row("clz", INTEGER, meanings.leading_zeros, (None,))

eq = Row("eq", ANY, np.equal, (None, None), _boolean)
ne = Row("ne", ANY, np.not_equal, (None, None), _boolean)
lt = Row("lt", ORDERED, np.less, (None, None), _boolean)
le = Row("le", ORDERED, np.less_equal, (None, None), _boolean)
select: Row = Row("select", ANY, np.where,
                  (None, lambda t, y, c, a, b: select(c, t, 0),
                   lambda t, y, c, a, b: select(c, 0, t)),
                  identities=_chosen, conditions=1)

complex_: Row = Row("complex", FLOAT, meanings.make_complex,
                    (lambda t, y, a, b: complex_(t, 0), lambda t, y, a, b: complex_(0, t)),
                    lambda dtype: C64 if dtype == F32 else C128)
real: Row = Row("real", "c", np.real, (lambda t, y, x: real(t),), real_dtype)
imag: Row = Row("imag", "c", np.imag, (lambda t, y, x: imag(t),), real_dtype)
conj: Row = Row("conj", "c", np.conj, (lambda t, y, x: conj(t),))

convert: Row = Row("convert", ANY, meanings.convert,
                   (lambda t, y, x: convert(t, dtype=y.dtype),), is_cast=True)
bitcast = Row("bitcast", REAL, lambda x, dtype: x.view(dtype), (None,), is_cast=True)
# fmt: on

ROWS = {row.name: row for row in list(globals().values()) if isinstance(row, Row)}

COMBINERS = {row.name: row for row in (add, mul, max_, min_, and_, or_, xor)}
"""The associative and commutative rows, by which reductions and scatters combine elements."""


def identity(combiner: str, dtype: DType) -> bool | int | float:
    """The result of combining no elements."""
    if combiner not in ("max", "min"):
        return {"mul": 1, "and": -1}.get(combiner, 0)
    lowest = combiner == "max"
    if category(dtype) == "f":
        return -math.inf if lowest else math.inf
    if dtype == BOOL:
        return not lowest
    return int(np.iinfo(dtype).min if lowest else np.iinfo(dtype).max)
