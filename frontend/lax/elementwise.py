"""Elementwise primitives. Unlike `numpy`'s, they convert nothing but Python numbers."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from stepwell.dialects import alu
from stepwell.dialects.types import BOOL, category
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.numpy import shapes, ufuncs
from stepwell.frontend.promotion import ShapeError, convert, elementwise, promote, require_category

# fmt: off
__all__ = [
    "RoundingMethod", "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh",
    "bitcast_convert_type", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "cbrt",
    "ceil", "clamp", "clz", "complex", "conj", "convert_element_type", "cos", "cosh", "div", "eq",
    "erf", "erfc", "exp", "exp2", "expm1", "floor", "ge", "gt", "imag", "integer_pow", "is_finite",
    "le", "log", "log1p", "logistic", "lt", "max", "min", "mul", "ne", "neg", "nextafter",
    "population_count", "pow", "real", "reciprocal", "rem", "round", "rsqrt", "select", "select_n",
    "shift_left", "shift_right_arithmetic", "shift_right_logical", "sign", "sin", "sinh", "sqrt",
    "square", "sub", "tan", "tanh",
]
# fmt: on


def same_type(name: str, *xs: Array) -> list[Array]:
    """Arrays of one element type, which the weak ones among them take on."""
    promoted = promote(*xs)
    if any(x.dtype != promoted[0].dtype and not x.weak_type for x in xs):
        raise TypeError(
            f"{name}: the operands must have one type, got {', '.join(str(x.spec) for x in xs)}\n"
            "  hint: convert with `.astype`, or call `stepwell.numpy`, which promotes"
        )
    return promoted


def _primitive(name: str, row: alu.Row, *, swapped: bool = False) -> Callable[..., Array]:
    def unary(x: Array) -> Array:
        return elementwise(row, x, name=name)

    def binary(x: Array, y: Array) -> Array:
        return elementwise(row, *same_type(name, x, y)[:: -1 if swapped else 1], name=name)

    return ufuncs.named(name, unary if len(row.partials) == 1 else binary)


neg = _primitive("neg", alu.neg)
abs = _primitive("abs", alu.abs_)
floor = _primitive("floor", alu.floor)
ceil = _primitive("ceil", alu.ceil)
sqrt = _primitive("sqrt", alu.sqrt)
rsqrt = _primitive("rsqrt", alu.rsqrt)
exp = _primitive("exp", alu.exp)
expm1 = _primitive("expm1", alu.expm1)
log = _primitive("log", alu.log)
log1p = _primitive("log1p", alu.log1p)
sin = _primitive("sin", alu.sin)
cos = _primitive("cos", alu.cos)
tan = _primitive("tan", alu.tan)
tanh = _primitive("tanh", alu.tanh)
logistic = _primitive("logistic", alu.logistic)
erf = _primitive("erf", alu.erf)
erfc = _primitive("erfc", alu.erfc)
real = _primitive("real", alu.real)
imag = _primitive("imag", alu.imag)
bitwise_not = _primitive("bitwise_not", alu.not_)
population_count = _primitive("population_count", alu.popcount)
clz = _primitive("clz", alu.clz)

add = _primitive("add", alu.add)
sub = _primitive("sub", alu.sub)
div = _primitive("div", alu.div)
rem = _primitive("rem", alu.rem)
max = _primitive("max", alu.max_)
min = _primitive("min", alu.min_)
atan2 = _primitive("atan2", alu.atan2)
complex = _primitive("complex", alu.complex_)
bitwise_and = _primitive("bitwise_and", alu.and_)
bitwise_or = _primitive("bitwise_or", alu.or_)
bitwise_xor = _primitive("bitwise_xor", alu.xor)
shift_left = _primitive("shift_left", alu.shl)
eq = _primitive("eq", alu.eq)
ne = _primitive("ne", alu.ne)
lt = _primitive("lt", alu.lt)
le = _primitive("le", alu.le)
gt = _primitive("gt", alu.lt, swapped=True)
ge = _primitive("ge", alu.le, swapped=True)

conj, integer_pow, is_finite, pow = jnp.conj, ufuncs.integer_pow, jnp.isfinite, jnp.power
reciprocal, sign, square = jnp.reciprocal, jnp.sign, jnp.square
asin, acos, atan, sinh, cosh = jnp.asin, jnp.acos, jnp.atan, jnp.sinh, jnp.cosh
asinh, acosh, atanh = jnp.asinh, jnp.acosh, jnp.atanh
cbrt, exp2, nextafter = jnp.cbrt, jnp.exp2, jnp.nextafter


@operation
def mul(x: Array, y: Array, *, out_dtype: DTypeLike = None) -> Array:
    """Elementwise `x * y`. With `out_dtype`, both are first converted to it."""
    if out_dtype is not None:
        x, y = x.astype(out_dtype), y.astype(out_dtype)
    return elementwise(alu.mul, *same_type("mul", x, y))


def _shift_right(name: str, kind: str) -> Callable[..., Array]:
    """Shifts the bits as if they were a signed ("i") or an unsigned ("u") integer."""

    def shift(x: Array, y: Array) -> Array:
        x, y = same_type(name, x, y)
        require_category(name, x, alu.INTEGER)
        word = np.dtype(f"{kind}{x.itemsize}")
        return convert(convert(x, word) >> convert(y, word), x.dtype, x.weak_type)

    return ufuncs.named(name, shift)


shift_right_arithmetic = _shift_right("shift_right_arithmetic", "i")
shift_right_logical = _shift_right("shift_right_logical", "u")


class RoundingMethod(IntEnum):
    AWAY_FROM_ZERO = 0
    TO_NEAREST_EVEN = 1


@operation
def round(x: Array, rounding_method: RoundingMethod = RoundingMethod.AWAY_FROM_ZERO) -> Array:
    """The nearest whole number. The method says where halves go."""
    nearest = elementwise(alu.round_, x)
    if RoundingMethod(rounding_method) is RoundingMethod.TO_NEAREST_EVEN:
        return nearest
    whole = jnp.trunc(x)
    return jnp.where(abs(x - whole) == 0.5, whole + sign(x), nearest)


@operation
def clamp(min: Array, x: Array, max: Array) -> Array:
    """`x`, limited to an interval. An element on a bound has a derivative of zero."""
    low, x, high = same_type("clamp", min, x, max)
    raised = jnp.where((x <= low) | (low != low), low, x)
    return jnp.where((raised >= high) | (high != high), high, raised)


@operation
def select_n(which: Array, *cases: Array) -> Array:
    """For each element, the case that `which` numbers."""
    require_category("select: the selector", which, "biu")
    if not cases or (which.dtype == BOOL and len(cases) > 2):
        raise ValueError(f"select_n: {which.spec} cannot choose among {len(cases)} cases")
    if len({x.shape for x in cases}) > 1 or which.shape not in ((), cases[0].shape):
        raise ShapeError(
            f"select: cannot choose by shape {which.shape} among {[x.shape for x in cases]}\n"
            "  hint: `jnp.where` broadcasts"
        )
    result, *rest = same_type("select", *cases)
    for number, case in enumerate(rest, 1):
        result = jnp.where(which if which.dtype == BOOL else which >= number, case, result)
    return result


@operation
def select(pred: Array, on_true: Array, on_false: Array) -> Array:
    """`on_true` where `pred` holds and `on_false` elsewhere. Nothing broadcasts but a scalar."""
    require_category("select: the predicate", pred, "b")
    return select_n(pred, on_false, on_true)


def convert_element_type(operand: Array, new_dtype: DTypeLike) -> Array:
    """Floats truncate to integers and saturate; integers wrap."""
    return jnp.astype(operand, new_dtype)


@operation
def bitcast_convert_type(operand: Array, new_dtype: DTypeLike) -> Array:
    """The same bytes as another type. A narrower one adds a last axis; a wider one consumes it."""
    dtype = canonical(new_dtype)
    if dtype != operand.dtype and not {category(dtype), category(operand.dtype)} <= {*alu.REAL}:
        raise TypeError(f"bitcast_convert_type: cannot read {operand.spec} as {dtype}")
    return convert(operand, dtype) if dtype == operand.dtype else shapes.bitcast(operand, dtype)
