"""Which `alu` rows are right as CUDA's own operators and device functions, without fast maths.

The printer spells the rows below, and also the partial instructions on which the expansions of
the other rows rest:

- integer `div` and `rem`, whose divisor is not zero, nor -1 beside the lowest dividend;
- `shl` and `shr` (arithmetic if signed), whose count is less than the width;
- `convert` from a float to an integer, a C cast, whose result is unused if it is out of range.

Signed `neg`, `add`, `sub`, `mul` and `shl` must wrap, so they are computed as unsigned. `convert`
never meets a boolean, which is compared or selected instead. A float function has the row's name
(`expf` and `exp`), except that `abs` is `fabs`, `rem` is `fmod` and `round` is `rint`. `fmax` drops
NaN, so only f32 has `max` and `min`, from an instruction that keeps it.
"""

from __future__ import annotations

from stepwell.dialects.types import F32, DType, category

_LOGIC = {"not", "and", "or", "xor", "select"}
_NUMBERS = {"neg", "add", "sub", "mul", "eq", "ne", "lt", "le", "select", "bitcast"}
_INTEGERS = _NUMBERS | _LOGIC | {"max", "min", "popcount", "clz", "convert"}
_EXACT = {"abs", "div", "rem", "fma", "sqrt", "floor", "ceil", "trunc", "round"}
_EXPONENTIAL = {"exp", "expm1", "log", "log1p", "pow", "rsqrt", "tanh", "erf", "erfc"}
_FLOATS = _NUMBERS | _EXACT | _EXPONENTIAL | {"sin", "cos", "tan", "atan2"}
_NATIVE = {"b": _LOGIC, "i": _INTEGERS, "u": _INTEGERS, "f": _FLOATS}


def native(name: str, dtype: DType) -> bool:
    """Whether the plain spelling of a row is right for all operands of this type."""
    return name in _NATIVE[category(dtype)] or (dtype == F32 and name in ("max", "min", "exp2"))
