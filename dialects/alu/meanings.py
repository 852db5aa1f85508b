"""NumPy definitions of the elementwise ops whose meaning is not just a NumPy function."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepwell.dialects.types import C128, F64, DType, category

Array: TypeAlias = NDArray[Any]


def in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    """Computes in double precision, so that narrower results are correctly rounded."""
    return lambda *xs: function(*(x.astype(C128 if x.dtype.kind == "c" else F64) for x in xs))


def divide(x: Array, y: Array) -> Any:
    """Integers truncate. Dividing by zero sets every bit, and `MIN / -1` is `MIN`."""
    if category(x.dtype) in "fc":
        return np.divide(x, y)
    zero = y == 0
    quotient = (x - remainder(x, y)) // np.where(zero, np.ones_like(y), y)
    return np.where(zero, ~np.zeros_like(x), quotient)


def remainder(x: Array, y: Array) -> Any:
    """Has the sign of `x`. For integers, the remainder by zero is `x`."""
    return np.fmod(x, y) if category(x.dtype) == "f" else np.where(y == 0, x, np.fmod(x, y))


def maximum(x: Array, y: Array) -> Any:
    """NaN wins, and 0.0 is above -0.0."""
    if category(x.dtype) != "f":
        return np.maximum(x, y)
    return np.where(x == y, np.where(np.signbit(x), y, x), np.maximum(x, y))


def minimum(x: Array, y: Array) -> Any:
    return -maximum(-x, -y) if category(x.dtype) == "f" else np.minimum(x, y)


def sign(x: Array) -> Any:
    """Zeros and NaN are their own sign."""
    return np.where(x == 0, x, np.sign(x))


def convert(x: Array, dtype: DType) -> Any:
    """Floats truncate to integers and saturate, with NaN as zero. Integers wrap."""
    if x.dtype.kind == "c" and category(dtype) not in "bc":
        x = x.real
    if category(x.dtype) != "f" or category(dtype) not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    wide = np.nan_to_num(x.astype(F64), nan=0.0)
    above = wide >= float(limits.max)
    within = np.where(above, 0.0, np.maximum(wide, float(limits.min))).astype(dtype)
    return np.where(above, dtype.type(limits.max), within)


def make_complex(real: Array, imaginary: Array) -> Any:
    """Not `real + 1j * imaginary`, in which an infinite part would poison the other."""
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), C128)
    result.real, result.imag = real, imaginary
    return result


def count_ones(x: Array) -> Any:
    return np.bitwise_count(x.view(f"u{x.itemsize}"))


def leading_zeros(x: Array) -> Any:
    smeared = x.view(f"u{x.itemsize}")
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | (smeared >> shift)
    return np.bitwise_count(~smeared)


erf = np.vectorize(math.erf, otypes=[F64])
erfc = np.vectorize(math.erfc, otypes=[F64])
