"""Taking arrays from other libraries through DLPack."""

from __future__ import annotations

import math
from itertools import pairwise
from operator import gt, mod
from typing import Any

import numpy as np

from stepwell.backends.cuda.dlpack import CUDA
from stepwell.backends.devices import get_device
from stepwell.dialects import tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.types import I32, I64, Shape
from stepwell.frontend.array import Array, DeviceArray
from stepwell.frontend.config import as_device
from stepwell.frontend.dispatch import bind
from stepwell.frontend.dtypes import canonical
from stepwell.frontend.numpy.creation import asarray
from stepwell.frontend.specs import spec

__all__ = ["from_dlpack"]


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    """Any array that speaks DLPack. One on a CUDA GPU is committed to `cuda`, and shares its memory
    if it is contiguous, aligned and of a type that is kept. Any other is copied."""
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if x.__dlpack_device__()[0] == CUDA:
        array, is_shared = _borrow(x)
        device = array.device if device is None else as_device(device)
        if canonical(array.dtype) != array.dtype:
            array = np.asarray(array)  # Narrowed on the host, where an overflow is an error.
        elif device is array.device and (is_shared or copy is not False):
            borrowed: Array = array.copy() if copy and is_shared else array
            return borrowed
    else:
        array = np.from_dlpack(x, device="cpu")
    if copy is False:
        raise ValueError("from_dlpack: this array cannot be imported without a copy")
    return asarray(array, device=device)


def _borrow(x: Any) -> tuple[Any, bool]:
    """The array, and whether its memory is still that of `x`."""
    cuda = get_device("cuda")
    buffer, type, strides, first, length = cuda.sharing.borrow(x)
    if strides is None:
        array = DeviceArray(buffer, spec(type, False, cuda, True))
        return array, array.is_shared
    flat = DeviceArray(buffer, spec(type.with_shape((length,)), False, cuda, True))
    return bind(strided, flat, shape=type.shape, strides=strides, first=first), False


def strided(flat: Value, shape: Shape, strides: Shape, first: int = 0) -> Value:
    """The tensor whose element `i` is `flat[first + i · strides]`."""
    if 0 in shape:
        return tensor.full(shape, 0, flat.dtype)
    moving = [axis for axis, size in enumerate(shape) if size > 1 and strides[axis]]
    axes = sorted(moving, key=lambda axis: -strides[axis])
    sizes, steps = [*(shape[axis] for axis in axes), 1], [*(strides[axis] for axis in axes), 1]
    whole = [sizes[0], *(outer // inner for outer, inner in pairwise(steps))]
    if any(map(mod, steps, steps[1:])) or any(map(gt, sizes, whole)):
        dtype = I32 if flat.type.size < 2**31 else I64
        terms = (tensor.iota(shape, axis, dtype) * strides[axis] for axis in axes)
        places = sum(terms, tensor.full(shape, first, dtype))
        return tensor.reshape(tensor.gather(flat, [places], [0], [1]), shape)
    # The elements are a corner of a row-major array, which may reach past the end of `flat`.
    padded = tensor.pad_axis(flat, 0, 0, -first, first + math.prod(whole) - flat.type.size)
    corner = tensor.slice_(tensor.reshape(padded, whole), [0] * len(sizes), sizes)
    ordered = tensor.transpose(tensor.reshape(corner, sizes[:-1]), map(axes.index, moving))
    return tensor.broadcast(ordered, shape, moving)
