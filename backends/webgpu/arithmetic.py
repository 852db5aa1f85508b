"""Which `alu` rows are right as WGSL's own operators and built-in functions.

The printer spells the rows below, and also the partial instructions on which the expansions of
the other rows rest:

- float `add`, `sub`, `mul` and `div`, which a driver may rearrange as if they were exact;
- float `eq`, `ne`, `lt` and `le`, which may give either answer for NaN;
- integer `div`, whose divisor is not zero, nor -1 beside the lowest dividend;
- integer `rem`, whose dividend is not negative and whose divisor is positive;
- `shl` and `shr`, whose count has the operand's type and is less than 32;
- `convert` from a float, which truncates, and may give any integer if that is out of range.

`convert` between i32 and u32 keeps the bits. It never meets a boolean, which is compared or
selected instead. `xor` of booleans is `!=`, `neg` of a u32 is `0u - x`, `rsqrt` is `inverseSqrt`
and `round` sends halves to even. WGSL's `exp`, `log`, `pow`, `sin` and the like are not used: it
allows them errors of hundreds of ULP, and any result at all outside a narrow domain.
"""

from __future__ import annotations

from stepwell.dialects.types import DType, category

_LOGIC = {"not", "and", "or", "xor", "select"}
_NUMBERS = {"neg", "select", "bitcast"}
_EXACT = {"add", "sub", "mul", "max", "min", "eq", "ne", "lt", "le", "convert", "popcount", "clz"}
_INTEGERS = _NUMBERS | _LOGIC | _EXACT
_FLOATS = _NUMBERS | {"abs", "fma", "sqrt", "rsqrt", "floor", "ceil", "trunc", "round"}
_NATIVE = {"b": _LOGIC, "i": _INTEGERS, "u": _INTEGERS, "f": _FLOATS}


def native(name: str, dtype: DType) -> bool:
    """Whether the plain spelling of a row is right for all operands of this type."""
    return name in _NATIVE[category(dtype)]
