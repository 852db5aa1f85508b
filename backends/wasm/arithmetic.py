"""Which `alu` rows are right as WebAssembly's own instructions.

The printer spells the rows below, on scalars and vectors, and also the partial instructions on
which the expansions of the other rows rest:

- integer `div` and `rem`, whose divisor is not zero, nor -1 beside the lowest dividend;
- `shl` and `shr` (arithmetic if signed), whose count is less than the width.

`convert` is `trunc_sat` from floats to integers. Between integers it wraps, or extends as the
operand's signedness says. It never meets a boolean, which is compared or selected instead.
`round` is `nearest`, and `fma` is `relaxed_madd` or a multiply and an add. Float `max` and `min`
are left out because `f32x4.max` is slow: they become `select(lt(a, b), b, a)`, which is `pmax`.
"""

from __future__ import annotations

from stepwell.dialects.types import DType, category

_LOGIC = {"not", "and", "or", "xor", "select"}
_NUMBERS = {"neg", "add", "sub", "mul", "eq", "ne", "lt", "le", "select", "convert", "bitcast"}
_INTEGERS = _NUMBERS | _LOGIC | {"max", "min", "popcount", "clz"}
_FLOATS = _NUMBERS | {"abs", "div", "fma", "sqrt", "floor", "ceil", "trunc", "round"}
_NATIVE = {"b": _LOGIC, "i": _INTEGERS, "u": _INTEGERS, "f": _FLOATS}


def native(name: str, dtype: DType) -> bool:
    """Whether the plain spelling of a row is right for all operands of this type."""
    return name in _NATIVE[category(dtype)]
