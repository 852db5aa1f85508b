"""DLPack's capsules, for memory on a CUDA device."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from stepwell.dialects.types import BF16, DTYPES, DType, Shape, Type, category, tensor

CUDA = 2
"""DLPack's number for this kind of device."""

_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    )


_contents = ctypes.PYFUNCTYPE(ctypes.POINTER(_Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _code(dtype: DType) -> int:
    return 4 if dtype == BF16 else _CODES[category(dtype)]


_DTYPES = {(_code(dtype), 8 * dtype.itemsize, 1): dtype for dtype in DTYPES}


class Contents(NamedTuple):
    address: int
    type: Type
    strides: Shape | None
    """In elements; None if they lie in row-major order."""


def pack(address: int, type: Type, device: int, owner: object) -> Any:
    """A capsule that keeps `owner` alive for as long as its consumer wants the memory.

    NumPy makes it, for an array that is never read, because a deleter written in Python could not
    run while an exception unwinds or the interpreter exits.
    """
    typestr = "<u2" if type.dtype == BF16 else type.dtype.str
    interface = {"version": 3, "shape": type.shape, "typestr": typestr, "data": (address, False)}
    capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).__dlpack__()
    fields = _contents(capsule, b"dltensor").contents
    fields.device_type, fields.device_id, fields.code = CUDA, device, _code(type.dtype)
    return capsule


def unpack(capsule: Any) -> Contents:
    """What a capsule describes. It is not marked as used, so dropping it releases the memory."""
    fields = _contents(capsule, b"dltensor").contents
    dtype = _DTYPES.get((fields.code, fields.bits, fields.lanes))
    if dtype is None:
        raise TypeError(f"arrays cannot hold DLPack's type {fields.code} of {fields.bits} bits")
    type = tensor(fields.shape[: fields.rank], dtype)
    strides = tuple(fields.strides[: fields.rank]) if fields.strides and type.size else None
    if strides is not None and _is_row_major(type.shape, strides):
        strides = None
    return Contents(fields.data + fields.offset, type, strides)


def _is_row_major(shape: Shape, strides: Shape) -> bool:
    expected = 1
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True
