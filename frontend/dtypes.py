"""Element types: the 32-bit defaults, and promotion.

A type is *weak* when it came from a Python number. A weak operand takes the width of the other
operands, so that `x * 2.0` has the type of `x`.
"""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from stepwell.dialects.types import (
    BF16,
    BOOL,
    C64,
    C128,
    DTYPES,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    DType,
    category,
)
from stepwell.frontend.config import state

DTypeLike: TypeAlias = Any

_SUPPORTED = {dtype: dtype for dtype in DTYPES}
_NARROWED = _SUPPORTED | {I64: I32, U64: U32, F64: F32, C128: C64}


def canonical(dtype: DTypeLike) -> DType:
    """The type that arrays really get when `dtype` is asked for. None means the default float."""
    table = _SUPPORTED if state.settings.x64 else _NARROWED
    dtype = np.dtype(dtype)
    found = table.get(dtype if dtype.isnative else dtype.newbyteorder())
    if found is None:
        raise TypeError(f"arrays cannot hold {dtype}; the types are {', '.join(map(str, DTYPES))}")
    return found


def is_inexact(dtype: DType) -> bool:
    return category(dtype) in "fc"


def to_inexact(dtype: DType) -> DType:
    """The type in which `sin` and its like compute."""
    return dtype if is_inexact(dtype) else F64 if dtype.itemsize == 8 else F32


def to_numeric(dtype: DType) -> DType:
    """Booleans count as the default integer."""
    return canonical(int) if dtype == BOOL else dtype


def to_complex(dtype: DType) -> DType:
    return C128 if to_inexact(dtype) in (F64, C128) else C64


def accumulator(dtype: DType) -> DType:
    """The type in which many numbers are summed: narrow floats widen to f32."""
    return F32 if dtype in (F16, BF16) else dtype


# The promotion lattice, by name: each type's immediate successors. A star marks a weak type.
_WEAK = {"int*": I64, "float*": F64, "complex*": C128}
_WEAK_NAMES = {"b": "bool", "i": "int*", "u": "int*", "f": "float*", "c": "complex*"}
_SUCCESSORS: dict[str, tuple[object, ...]] = {
    str(lower): higher
    for lower, higher in [
        (BOOL, ("int*",)),
        ("int*", (U8, I8)),
        (U8, (U16, I16)),
        (U16, (U32, I32)),
        (U32, (U64, I64)),
        (U64, ("float*",)),
        (I8, (I16,)),
        (I16, (I32,)),
        (I32, (I64,)),
        (I64, ("float*",)),
        ("float*", (BF16, F16, "complex*")),
        (BF16, (F32,)),
        (F16, (F32,)),
        (F32, (F64, C64)),
        (F64, (C128,)),
        ("complex*", (C64,)),
        (C64, (C128,)),
        (C128, ()),
    ]
}


@cache
def _upper_bounds(name: str) -> frozenset[str]:
    return frozenset({name}.union(*(_upper_bounds(str(higher)) for higher in _SUCCESSORS[name])))


@cache
def _join(types: tuple[tuple[DType, bool], ...]) -> tuple[DType, bool]:
    all_weak = all(weak for _, weak in types)
    names = [_WEAK_NAMES[category(d)] if weak and not all_weak else str(d) for d, weak in types]
    common = frozenset.intersection(*map(_upper_bounds, names))
    least = next(name for name in common if _upper_bounds(name) == common)
    if least in _WEAK:
        return _WEAK[least], True
    return np.dtype(least), all_weak and least != "bool"


def join(*types: tuple[DType, bool]) -> tuple[DType, bool]:
    """The type, and whether it is weak, to which these pairs of type and weakness promote."""
    dtype, weak = _join(types)
    return canonical(dtype), weak
