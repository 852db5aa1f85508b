"""How WGSL writes numbers and the rows of `alu`. `arithmetic` says when each spelling is right."""

from __future__ import annotations

from typing import Any

import numpy as np

from stepwell.dialects.types import BOOL, F32, I32, DType

OPAQUE_ZERO = "zero"
"""A u32 that is 0 when the kernel runs, which no compiler can know."""

# `{T}` is the result's type, and `{U}` is the same with elements of u32.
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|"}
_INFIX |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}
_COMMON = {name: f"{{0}} {symbol} {{1}}" for name, symbol in _INFIX.items()} | {
    "neg": "-{0}",
    "select": "select({2}, {1}, {0})",
    "convert": "{T}({0})",
    "bitcast": "bitcast<{T}>({0})",
}
_INTEGERS = _COMMON | {
    "rem": "{0} % {1}",
    "max": "max({0}, {1})",
    "min": "min({0}, {1})",
    "not": "~{0}",
    "xor": "{0} ^ {1}",
    "popcount": "countOneBits({0})",
    "clz": "countLeadingZeros({0})",
}
_FUNCTIONS = ("abs", "sqrt", "floor", "ceil", "trunc", "round")
ROWS = {
    "b": _COMMON | {"not": "!{0}", "xor": "{0} != {1}"},
    "i": _INTEGERS | {"shl": "{0} << {U}({1})", "shr": "{0} >> {U}({1})"},
    "u": _INTEGERS | {"shl": "{0} << {1}", "shr": "{0} >> {1}", "neg": "{T}() - {0}"},
    "f": _COMMON
    | {name: f"{name}({{0}})" for name in _FUNCTIONS}
    | {"fma": "fma({0}, {1}, {2})", "rsqrt": "inverseSqrt({0})"},
}
"""By the category of the last operand, and then by name."""

_ONE = f"{{H}}(f16(1u + {OPAQUE_ZERO}))"
_MINUS_ZERO = f"{{H}}(f16(bitcast<f32>(0x80000000u | {OPAQUE_ZERO})))"
HALF_ROWS = {
    "add": f"fma({{H}}({{0}}), {_ONE}, {{H}}({{1}}))",
    "sub": f"fma({{H}}({{1}}), -{_ONE}, {{H}}({{0}}))",
    "mul": f"fma({{H}}({{0}}), {{H}}({{1}}), {_MINUS_ZERO})",
}
"""`{H}` is the type with elements of f16. The hidden 1 and -0 change no result and cost no
instruction, but keep a driver from regrouping or fusing, which f16's few digits would show."""

INTEGER_ATOMICS = {
    name: f"atomic{name.title()}" for name in ("add", "max", "min", "and", "or", "xor")
}

_EXTREME = """\
// NaN wins, and 0.0 is above -0.0. Only the bits of a float can be trusted to show either.
fn float_{name}(a: f32, b: f32) -> f32 {{
  let bits = bitcast<vec2<i32>>(vec2(a, b));
  let size = bits & vec2(0x7fffffff);
  let rank = select(size, ~size, bits < vec2(0));
  let nan = size > vec2(0x7f800000);
  return select(b, a, nan.x || (!nan.y && (rank.x {order} rank.y)));
}}
"""
FLOAT_COMBINERS = {
    "max": _EXTREME.format(name="max", order=">"),
    "min": _EXTREME.format(name="min", order="<"),
}
"""The functions `float_max` and `float_min`, for combining stores."""


def literal(number: Any, dtype: DType) -> str:
    if dtype == BOOL:
        return "true" if number else "false"
    if dtype != F32:
        if dtype == I32 and number < 0:
            return f"i32({number})"
        return f"{number}{dtype.kind}"
    limits, bits = np.finfo(F32), int(number.view(np.uint32))
    if bits and not limits.smallest_normal <= abs(number) <= limits.max:
        # Browsers reject a constant that is not finite, and may drop a zero's sign or a denormal.
        return f"bitcast<f32>({bits:#010x}u | {OPAQUE_ZERO})"
    # The shortest decimal for the largest float is above it, which browsers count as overflow.
    text = float(number).hex() if abs(number) == limits.max else str(number)
    return f"({text}f)" if number < 0 else f"{text}f"
