"""The names of the element types, questions about them, and NumPy's constants."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np

from stepwell.dialects.types import BF16, F16, DType, Shape
from stepwell.frontend import dtypes
from stepwell.frontend.array import Array, library, spec_of
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.promotion import Axes, as_axes

# fmt: off
__all__ = [
    "bfloat16", "bool", "bool_", "can_cast", "complex64", "complex128", "complex_",
    "complexfloating", "double", "dtype", "e", "euler_gamma", "finfo", "float16", "float32",
    "float64", "float_", "floating", "generic", "iinfo", "inexact", "inf", "int8", "int16", "int32",
    "int64", "int_", "integer", "isdtype", "isscalar", "issubdtype", "nan", "ndarray", "ndim",
    "newaxis", "number", "pi", "promote_types", "result_type", "shape", "signedinteger", "single",
    "size", "uint", "uint8", "uint16", "uint32", "uint64", "unsignedinteger",
]
# fmt: on

Flag = bool


class ScalarType(type):
    """A class such as `float32`: NumPy takes it as a dtype, and calling it makes an array."""

    dtype: DType

    def __call__(cls, x: Any = 0) -> Any:
        return library("asarray")(x, cls.dtype)

    def __eq__(cls, other: object) -> Flag:
        return cls is other or cls.dtype.type == other

    def __hash__(cls) -> int:
        return hash(cls.dtype.type)

    def __instancecheck__(cls, x: object) -> Flag:
        return isinstance(x, cls.dtype.type)


def _scalar_type(name: str) -> ScalarType:
    return ScalarType(name, (), {"dtype": np.dtype(name), "__module__": "stepwell.numpy"})


bool_ = bool = _scalar_type("bool")
int8, int16, int32, int64 = map(_scalar_type, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32, uint64 = map(_scalar_type, ("uint8", "uint16", "uint32", "uint64"))
float16, bfloat16 = map(_scalar_type, ("float16", "bfloat16"))
float32, float64 = single, double = tuple(map(_scalar_type, ("float32", "float64")))
complex64, complex128 = map(_scalar_type, ("complex64", "complex128"))
int_, uint, float_, complex_ = int64, uint64, float64, complex128

generic, number, integer, inexact = np.generic, np.number, np.integer, np.inexact
signedinteger, unsignedinteger = np.signedinteger, np.unsignedinteger
floating, complexfloating = np.floating, np.complexfloating
dtype, ndarray, can_cast = np.dtype, Array, np.can_cast

e, pi, inf, nan, euler_gamma, newaxis = math.e, math.pi, math.inf, math.nan, np.euler_gamma, None


def _as_dtype(x: Any) -> DType:
    return x.dtype if isinstance(x, Array | np.ndarray | np.generic) else np.dtype(x)


def finfo(dtype: DTypeLike) -> Any:
    """The limits of a floating type, or of an array's."""
    return ml_dtypes.finfo(_as_dtype(dtype))  # type: ignore[no-untyped-call]


def iinfo(dtype: DTypeLike) -> Any:
    """The limits of an integer type, or of an array's."""
    return np.iinfo(_as_dtype(dtype))


def _classified(kind: Any) -> Any:
    """NumPy does not count bfloat16 among the floats, so float16 stands in for it."""
    return F16 if kind == BF16 else kind


def issubdtype(arg1: DTypeLike, arg2: DTypeLike) -> Flag:
    """Whether `arg1` is the type `arg2`, or belongs to a class of types such as `floating`."""
    if any(arg2 is kind for kind in (number, inexact, floating)):
        is_class = isinstance(arg1, type) and issubclass(arg1, np.number)
        arg1 = arg1 if is_class else _classified(np.dtype(arg1))
    return np.issubdtype(arg1, arg2)


def isdtype(dtype: DTypeLike, kind: Any) -> Flag:
    """Whether a type is of a kind, such as "real floating", or of any of a tuple of them."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if isinstance(kind, str):
        return np.isdtype(_classified(np.dtype(dtype)), kind)
    return Flag(np.dtype(dtype) == np.dtype(kind))


def _promotable(x: Any) -> tuple[DType, Flag]:
    if isinstance(x, type | str | np.dtype):
        return canonical(x), any(x is kind for kind in (int, float, complex))
    spec = spec_of(x)
    return spec.type.dtype, spec.weak


def result_type(*args: Any) -> DType:
    """The element type of an operation on these arrays, numbers or types."""
    if not args:
        raise ValueError("result_type: at least one array or type is required")
    return dtypes.join(*map(_promotable, args))[0]


def promote_types(a: DTypeLike, b: DTypeLike) -> DType:
    """The least type above both in the promotion lattice."""
    return result_type(a, b)


def shape(a: Any) -> Shape:
    """The shape of an array, a number or nested lists."""
    if isinstance(a, list | tuple):
        return (len(a), *shape(a[0])) if a else (0,)
    return tuple(np.shape(a))


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: Axes = None) -> int:
    """The number of elements, in all or along some axes."""
    sizes = shape(a)
    return math.prod(sizes[along] for along in as_axes(axis, len(sizes)))


def isscalar(element: Any) -> Flag:
    """Whether this is a number or a 0-d array."""
    return np.isscalar(element) or (isinstance(element, Array | np.ndarray) and not element.ndim)
