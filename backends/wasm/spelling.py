"""How WebAssembly spells types, constants, memory accesses and `alu` rows.

A boolean is an i32 that is 0 or 1, or a lane that is all zeros or all ones. A vector has four
lanes of 32 bits. In a template, `{0}`, `{1}` and so on are the operands.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from stepwell.dialects.types import BOOL, DType, Kind, Type, category


def number_type(dtype: DType) -> str:
    return f"{'f' if category(dtype) == 'f' else 'i'}{max(8 * dtype.itemsize, 32)}"


def value_type(type: Type) -> str:
    if type.kind is Kind.VECTOR:
        return "v128"
    return "i32" if type.kind is Kind.BUFFER else number_type(type.dtype)


def lanes_type(dtype: DType) -> str:
    return f"{number_type(dtype)}x4"


def _sign(dtype: DType) -> str:
    return {"i": "_s", "u": "_u"}.get(category(dtype), "")


def _literal(number: Any, true: int) -> str:
    if number.dtype == BOOL:
        return str(true if number else 0)
    return "-nan" if number != number and np.signbit(number) else str(number)


def constant(number: Any) -> str:
    return f"({number_type(number.dtype)}.const {_literal(number, 1)})"


def vector_constant(numbers: list[Any]) -> str:
    lanes = " ".join(_literal(number, -1) for number in numbers)
    return f"(v128.const {lanes_type(numbers[0].dtype)} {lanes})"


def to_lane(x: str, dtype: DType) -> str:
    return f"(i32.sub (i32.const 0) {x})" if dtype == BOOL else x


def extract(x: str, lane: int, dtype: DType) -> str:
    text = f"({lanes_type(dtype)}.extract_lane {lane} {x})"
    return f"(i32.and {text} (i32.const 1))" if dtype == BOOL else text


def shuffle(x: str, y: str, lanes: list[int]) -> str:
    """Lanes 0 to 3 are those of `x`, and 4 to 7 those of `y`."""
    picks = " ".join(str(4 * lane + byte) for lane in lanes for byte in range(4))
    return f"(i8x16.shuffle {picks} {x} {y})"


MULTIPLY_PAIRS = "(i32x4.dot_i16x8_s {0} {1})"
MULTIPLY_QUADS = "(i32x4.relaxed_dot_i8x16_i7x16_add_s {1} {0} {2})"
"""Right only on an engine that passes the test in `probes.py`."""


def on_words(template: str, type: Type) -> str:
    """An instruction that only vectors of i32 have, for vectors or for scalars."""
    if type.kind is Kind.VECTOR:
        return template
    splats = (f"(i32x4.splat {{{i}}})" for i in range(template.count("{")))
    return extract(template.format(*splats), 0, type.dtype)


def load(stored: DType, type: Type, offset: str, address: str) -> str:
    bits, sign = 8 * stored.itemsize, _sign(stored)
    if type.kind is Kind.SCALAR:
        suffix = "" if stored.itemsize == type.dtype.itemsize else f"{bits}{sign}"
        return f"({number_type(type.dtype)}.load{suffix}{offset} {address})"
    if bits == 8:
        packed = f"(v128.load32_zero{offset} {address})"
        return f"(i32x4.extend_low_i16x8{sign} (i16x8.extend_low_i8x16{sign} {packed}))"
    return f"(v128.load{f'16x4{sign}' if bits == 16 else ''}{offset} {address})"


def store(stored: DType, type: Type, offset: str, address: str, x: str) -> str:
    size = stored.itemsize
    if type.kind is Kind.SCALAR:
        suffix = "" if size == type.dtype.itemsize else 8 * size
        return f"({number_type(type.dtype)}.store{suffix}{offset} {address} {x})"
    if size == 4:
        return f"(v128.store{offset} {address} {x})"
    picks = [4 * lane + byte for lane in range(4) for byte in range(size)] * (4 // size)
    low_bytes = f"(i8x16.swizzle {x} (v128.const i8x16 {' '.join(map(str, picks))}))"
    return f"(v128.store{32 * size}_lane{offset} 0 {address} {low_bytes})"


_RENAMED = {"round": "nearest", "popcount": "popcnt"}
_SIGNED = ("lt", "le", "div", "rem", "shr", "max", "min")


def scalar_row(name: str, dtype: DType, result: DType) -> str:
    prefix, is_float = number_type(dtype), category(dtype) == "f"
    match name:
        case "select":
            return "(select {1} {2} {0})"
        case "not":
            return "(i32.eqz {0})" if dtype == BOOL else f"({prefix}.xor {{0}} ({prefix}.const -1))"
        case "neg" if not is_float:
            return f"({prefix}.sub ({prefix}.const 0) {{0}})"
        case "fma":
            return f"({prefix}.add ({prefix}.mul {{0}} {{1}}) {{2}})"
        case "max" | "min":
            order = "gt" if name == "max" else "lt"
            return f"(select {{0}} {{1}} ({prefix}.{order}{_sign(dtype)} {{0}} {{1}}))"
        case "convert" | "bitcast":
            return _cast(name, dtype, result, number_type(dtype), number_type(result))
    return _plain(prefix, name, dtype)


def vector_row(name: str, dtype: DType, result: DType, *, relaxed: bool) -> str | None:
    """None if SIMD lacks the row."""
    match name:
        case "select":
            return (
                f"({'i32x4.relaxed_laneselect' if relaxed else 'v128.bitselect'} {{1}} {{2}} {{0}})"
            )
        case "not" | "and" | "or" | "xor":
            return _plain("v128", name, dtype)
        case "fma" if relaxed:
            return "(f32x4.relaxed_madd {0} {1} {2})"
        case "fma":
            return "(f32x4.add (f32x4.mul {0} {1}) {2})"
        case "bitcast":
            return "{0}"
        case "convert":
            return _cast(name, dtype, result, lanes_type(dtype), lanes_type(result))
        case "div" | "rem" | "popcount" | "clz" | "shl" | "shr" if category(dtype) != "f":
            return None
    return _plain(lanes_type(dtype), name, dtype)


def vector_shift(name: str, dtype: DType) -> str:
    """A shift of all lanes by one scalar."""
    return _plain("i32x4", name, dtype)


_UNARY = ("neg", "abs", "sqrt", "floor", "ceil", "trunc", "round", "not", "popcount", "clz")


def _plain(prefix: str, name: str, dtype: DType) -> str:
    instruction = _RENAMED.get(name, name) + (_sign(dtype) if name in _SIGNED else "")
    return f"({prefix}.{instruction} {'{0}' if name in _UNARY else '{0} {1}'})"


def _cast(name: str, dtype: DType, result: DType, old: str, new: str) -> str:
    if old == new:
        return "{0}"
    if name == "bitcast":
        instruction = f"reinterpret_{old}"
    elif old[0] != new[0]:
        to_float = new[0] == "f"
        instruction = (
            f"convert_{old}{_sign(dtype)}" if to_float else f"trunc_sat_{old}{_sign(result)}"
        )
    elif old[0] == "f":
        instruction = f"{'promote' if new == 'f64' else 'demote'}_{old}"
    else:
        instruction = f"extend_i32{_sign(dtype)}" if new == "i64" else "wrap_i64"
    return f"({new}.{instruction} {{0}})"
