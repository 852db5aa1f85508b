"""What is known of an array without its elements, and how host data becomes an array's."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwell.backends.device import Device
from stepwell.dialects import alu, limits
from stepwell.dialects.interning import interned
from stepwell.dialects.types import BOOL, DType, Shape, Type, category, tensor
from stepwell.frontend.dtypes import DTypeLike, canonical


@dataclass(frozen=True, eq=False)
class Spec:
    """All that a cache needs to know of an array. Made by `spec`, it hashes by identity."""

    type: Type
    weak: bool
    device: Device | None
    """None for traced arrays and host data."""
    committed: bool
    """Whether work on the array goes to its device, instead of the array to the default device."""

    @cached_property
    def abstract(self) -> Spec:
        return spec(self.type, self.weak)

    def __str__(self) -> str:
        return f"{self.type.dtype}[{','.join(map(str, self.type.shape))}]"


@interned
def _intern(type: Type, weak: bool, device: Device | None, committed: bool) -> Spec:
    if type.rank > limits.MAX_RANK:
        raise ValueError(f"{limits.TOO_MANY_AXES}, not {type.rank}")
    return Spec(type, weak, device, committed)


def spec(
    type: Type, weak: bool = False, device: Device | None = None, committed: bool = False
) -> Spec:
    return _intern(type, weak and type.dtype != BOOL, device, committed)


def as_shape(shape: Any) -> Shape:
    """A `shape` argument, which may be a single size, as a tuple."""
    sizes = as_ints(shape)
    if min(sizes, default=0) < 0:
        raise TypeError(f"a shape cannot have negative sizes, got {sizes}")
    return sizes


def as_ints(numbers: Any) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    several = isinstance(numbers, Iterable) and getattr(numbers, "ndim", None) != 0
    return tuple(map(operator.index, numbers if several else [numbers]))


@dataclass(frozen=True, init=False, repr=False)
class ShapeDtypeStruct:
    """Stands for an array where only its shape and element type matter."""

    shape: Shape
    dtype: DType
    weak_type: bool

    def __init__(self, shape: Any, dtype: DTypeLike, *, weak_type: bool = False) -> None:
        vars(self).update(shape=as_shape(shape), dtype=np.dtype(dtype), weak_type=weak_type)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __repr__(self) -> str:
        weak = ", weak_type=True" * self.weak_type
        return f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype}{weak})"


PYTHON_NUMBERS = (bool, int, float, complex)


def host_spec(x: Any) -> Spec:
    """The spec of a Python number or a NumPy array."""
    if isinstance(x, np.ndarray | np.generic):
        return spec(tensor(x.shape, canonical(x.dtype)))
    for kind in PYTHON_NUMBERS:
        if isinstance(x, kind):
            return spec(tensor((), canonical(kind)), weak=True)
    raise TypeError(f"expected an array or a number, got {x!r:.80} of type {type(x).__name__}")


def host_array(x: Any, dtype: DType) -> NDArray[Any]:
    """Host data in native byte order with the type `dtype`. Integers must fit; floats saturate."""
    array = np.asarray(x)
    if array is not x and isinstance(x, np.ndarray) and np.ma.is_masked(x):
        raise ValueError("an array cannot have masked elements\n  hint: pass `x.filled(value)`")
    if array.dtype == dtype:
        return array
    if category(dtype) in "iu" and array.dtype.kind in "iuO" and array.size:
        limits = np.iinfo(dtype)
        for extreme in (int(array.min()), int(array.max())):
            if not limits.min <= extreme <= limits.max:
                raise OverflowError(
                    f"the integer {extreme} does not fit in {dtype}\n"
                    "  hint: give it a type that holds it; 64-bit types need `enable_x64()`"
                )
    return np.asarray(alu.convert.evaluate(array, dtype=dtype))
