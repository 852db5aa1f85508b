"""Value types: an interned, NumPy-flavoured view of xDSL's type attributes.

xDSL's types are slow to make, hash and take apart, and every pass does all three for every op.
A `Type` is made once, compares by identity, and holds the attribute that it stands for.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property, lru_cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.interning import interned

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

BOOL: DType = np.dtype(np.bool_)
I8: DType = np.dtype(np.int8)
I16: DType = np.dtype(np.int16)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
U8: DType = np.dtype(np.uint8)
U16: DType = np.dtype(np.uint16)
U32: DType = np.dtype(np.uint32)
U64: DType = np.dtype(np.uint64)
F16: DType = np.dtype(np.float16)
BF16: DType = np.dtype(ml_dtypes.bfloat16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)
C64: DType = np.dtype(np.complex64)
C128: DType = np.dtype(np.complex128)

# As in StableHLO, a signless integer is signed.
_ELEMENTS: dict[DType, Attribute] = {
    BOOL: builtin.i1,
    **{d: builtin.IntegerType(8 * d.itemsize) for d in (I8, I16, I32, I64)},
    **{
        d: builtin.IntegerType(8 * d.itemsize, builtin.Signedness.UNSIGNED)
        for d in (U8, U16, U32, U64)
    },
    F16: builtin.f16,
    BF16: builtin.bf16,
    F32: builtin.f32,
    F64: builtin.f64,
    C64: builtin.ComplexType(builtin.f32),
    C128: builtin.ComplexType(builtin.f64),
}
_DTYPES = {attribute: dtype for dtype, attribute in _ELEMENTS.items()}
DTYPES = tuple(_ELEMENTS)


@cache
def category(dtype: DType) -> str:
    """NumPy's kind letter (b, i, u, f or c), with bfloat16 counted as a float."""
    return "f" if dtype == BF16 else dtype.kind


def real_dtype(dtype: DType) -> DType:
    """The type of a complex number's parts; any other type is its own."""
    return {C64: F32, C128: F64}.get(dtype, dtype)


class Kind(Enum):
    """What holds the elements."""

    __hash__ = object.__hash__  # Enum's own is written in Python.

    SCALAR = "scalar"
    TENSOR = "tensor"  # A whole array, as a pure value.
    TILE = "tile"  # A block of a kernel's domain. Axes of size 1 broadcast.
    VECTOR = "vector"  # One thread's SIMD register.
    BUFFER = "buffer"  # Flat memory.


@irdl_attr_definition
class TileType(ParametrizedAttribute, TypeAttribute):
    """A value with one axis for each axis of its kernel, of size 1 where it does not vary."""

    name = "kernel.tile"
    contents: builtin.TensorType

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(str(self.contents).removeprefix("tensor"))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        with parser.in_angle_brackets():
            shape, element = parser.parse_ranked_shape()
        return [builtin.TensorType(element, shape)]


@dataclass(frozen=True, eq=False)
class Type:
    """Make one with `scalar`, `tensor`, `tile`, `vector` or `buffer`."""

    kind: Kind
    shape: Shape
    dtype: DType

    @cached_property
    def attribute(self) -> Attribute:
        attribute = element = _ELEMENTS[self.dtype]
        match self.kind:
            case Kind.TENSOR:
                attribute = builtin.TensorType(element, self.shape)
            case Kind.TILE:
                attribute = TileType(builtin.TensorType(element, self.shape))
            case Kind.VECTOR:
                attribute = builtin.VectorType(element, self.shape)
            case Kind.BUFFER:
                attribute = builtin.MemRefType(element, self.shape)
        vars(attribute)[_DECODED] = self
        return attribute

    @cached_property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_shape(self, shape: Iterable[int]) -> Type:
        return _intern(self.kind, tuple(shape), self.dtype)

    def with_dtype(self, dtype: DType) -> Type:
        return _intern(self.kind, self.shape, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _intern, (self.kind, self.shape, self.dtype)

    def __repr__(self) -> str:
        return str(self.attribute)


_DECODED = "stepwell_type"


@interned
def _intern(kind: Kind, shape: Shape, dtype: DType) -> Type:
    if dtype not in _ELEMENTS:
        raise VerifyException(f"{dtype} is not a supported element type")
    if any(size < 0 for size in shape):
        raise VerifyException(f"sizes must be static and not negative, got {list(shape)}")
    return Type(kind, tuple(map(int, shape)), dtype)


@cache
def scalar(dtype: DType) -> Type:
    return _intern(Kind.SCALAR, (), dtype)


def tensor(shape: Iterable[int], dtype: DType) -> Type:
    return _intern(Kind.TENSOR, tuple(shape), dtype)


def tile(shape: Iterable[int], dtype: DType) -> Type:
    return _intern(Kind.TILE, tuple(shape), dtype)


@lru_cache(256)
def vector(lanes: int, dtype: DType) -> Type:
    return _intern(Kind.VECTOR, (lanes,), dtype)


def buffer(size: int, dtype: DType) -> Type:
    return _intern(Kind.BUFFER, (size,), dtype)


_KINDS: dict[type[Attribute], Kind] = {
    builtin.TensorType: Kind.TENSOR,
    TileType: Kind.TILE,
    builtin.VectorType: Kind.VECTOR,
    builtin.MemRefType: Kind.BUFFER,
}


def decode(attribute: Attribute) -> Type:
    """The `Type` that an xDSL type stands for."""
    known: Type | None = vars(attribute).get(_DECODED)
    if known is not None:
        return known
    kind = _KINDS.get(type(attribute), Kind.SCALAR)
    shaped: Any = attribute.contents if isinstance(attribute, TileType) else attribute
    element = attribute if kind is Kind.SCALAR else shaped.element_type
    flat = kind in (Kind.VECTOR, Kind.BUFFER)
    if element not in _DTYPES or (flat and len(shaped.get_shape()) != 1):
        raise VerifyException(f"{attribute} is not a supported type")
    decoded = _intern(kind, () if kind is Kind.SCALAR else shaped.get_shape(), _DTYPES[element])
    vars(attribute)[_DECODED] = decoded
    return decoded


def type_of(value: SSAValue) -> Type:
    try:
        return value.type.stepwell_type  # type: ignore[attr-defined, no-any-return]
    except AttributeError:
        return decode(value.type)
