"""What flows along a graph's edges: arrays, lists of them, and None for an empty optional.

Shape arithmetic is traced like all else. An operator that needs a size asks for it with `ints`,
which evaluates just the ops that lead to it; they are then dead, and never reach a device.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from stepwell.backends.device import Device
from stepwell.dialects.types import DTYPES, DType
from stepwell.frontend.array import Array, upload
from stepwell.frontend.config import current_device, default_device
from stepwell.frontend.errors import ConcretizationTypeError
from stepwell.frontend.importers.errors import UnsupportedOpsError
from stepwell.frontend.tracing import LARGEST_CONSTANT, Tracer, from_host

Rules: TypeAlias = dict[str, Callable[..., Any]]
Ints: TypeAlias = Array | Sequence[int]
"""Many lists were attributes in old opsets, and are inputs now."""

ELEMENT_TYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(d): d for d in DTYPES}


def unsupported(*features: str) -> UnsupportedOpsError:
    return UnsupportedOpsError("the ONNX model", features)


def element_type(code: int) -> DType:
    if code not in ELEMENT_TYPES:
        raise unsupported(describe_type(code))
    return ELEMENT_TYPES[code]


def describe_type(code: int) -> str:
    names = {number: name.lower() for name, number in TensorProto.DataType.items()}
    return f"tensors of {names.get(code, f'type {code}')}"


class Constant:
    """A tensor of the file. A large one is uploaded once to each device, and never baked in."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self._uploads: dict[Device, Array] = {}

    def load(self) -> Array:
        if self.array.size <= LARGEST_CONSTANT:
            return from_host(self.array)
        if (device := current_device()) not in self._uploads:
            self._uploads[device] = upload(self.array)
        return self._uploads[device]


class UndecidedError(ConcretizationTypeError):
    """An array decides a shape, but its elements are not known."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__(
            f"a shape depends on the elements of the traced array {tracer.spec}\n"
            "  hint: call the model outside `jit`, where it can run op by op"
        )
        self.tracer = tracer


def known(x: Any) -> NDArray[Any] | None:
    """The elements of an attribute, or of an array that no traced input affects."""
    try:
        with default_device("reference"):  # A few sizes are not worth compiling a kernel for.
            return np.asarray(x)
    except ConcretizationTypeError:
        return None


def decided(x: Any) -> NDArray[Any]:
    """The elements of something that decides a shape."""
    if (elements := known(x)) is None:
        raise UndecidedError(x)
    return elements


def ints(x: Ints) -> list[int]:
    return [int(n) for n in decided(x).reshape(-1)]


def number(x: Array | float) -> Any:
    return decided(x).item()


def aligned(x: Array, axis: int, rank: int) -> Array:
    """`x` with trailing axes of size 1, so that it broadcasts from `axis` of an array of `rank`."""
    return (
        x.reshape(()) if x.size == 1 else x.reshape(x.shape + (1,) * (rank - axis % rank - x.ndim))
    )
