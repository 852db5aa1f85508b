"""Arrays: the interface that all of them share, and the ones that live on a device."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepwell.backends.device import Buffer, Device, SharedBuffer
from stepwell.dialects.types import DType, Shape, Type, category, tensor
from stepwell.frontend.config import current_device, default_device
from stepwell.frontend.dtypes import canonical
from stepwell.frontend.specs import ShapeDtypeStruct, Spec, host_array, host_spec, spec

if TYPE_CHECKING:
    from stepwell.frontend.numpy.indexing import Indexer

ArrayLike: TypeAlias = "Array | NDArray[Any] | np.generic | bool | int | float | complex"


@cache
def library(name: str) -> Callable[..., Any]:
    """A function of `frontend.numpy`, which is built on this module and so is found late."""
    module = importlib.import_module("stepwell.frontend.numpy")
    function: Callable[..., Any] = operator.attrgetter(name)(module)
    return function


def _method(name: str) -> Callable[..., Array]:
    def method(self: Array, /, *args: Any, **kwargs: Any) -> Any:
        return library(name)(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"See `stepwell.numpy.{name}`."
    return method


def _operator(name: str) -> Callable[[Array, Any], Array]:
    def apply(self: Array, other: Any) -> Any:
        return library(name)(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    return apply


def _reflected(name: str) -> Callable[[Array, Any], Array]:
    def apply(self: Array, other: Any) -> Any:
        return library(name)(other, self) if isinstance(other, _OPERANDS) else NotImplemented

    return apply


class Array:
    """An immutable n-dimensional array: a `DeviceArray`, or a `Tracer` inside a transform."""

    __slots__ = ("__weakref__", "spec")
    __array_priority__ = 100  # Makes NumPy's operators defer to the reflected ones here.
    __hash__ = None  # type: ignore[assignment]
    spec: Spec

    def __init__(self) -> None:
        raise TypeError("Array cannot be called; make one with `stepwell.numpy.array`")

    def elements(self, use: str) -> NDArray[Any]:
        """A copy of the elements, which Python wants for a `bool`, an `index`, and so on."""
        raise NotImplementedError

    @property
    def type(self) -> Type:
        return self.spec.type

    @property
    def shape(self) -> Shape:
        return self.spec.type.shape

    @property
    def dtype(self) -> DType:
        return self.spec.type.dtype

    @property
    def weak_type(self) -> bool:
        return self.spec.weak

    @property
    def ndim(self) -> int:
        return len(self.spec.type.shape)

    @property
    def size(self) -> int:
        return self.spec.type.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.spec.type.nbytes

    @property
    def device(self) -> Device:
        return self.spec.device or current_device()

    def devices(self) -> set[Device]:
        return {self.device}

    def block_until_ready(self) -> Array:
        return self

    # Python's protocols.

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return (self[i] for i in range(self.shape[0]))

    def __getitem__(self, index: Any) -> Array:
        result: Array = library("indexing.get")(self, index)
        return result

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError("arrays are immutable\n  hint: write `x = x.at[index].set(value)`")

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of an array of shape {self.shape} is ambiguous\n"
                "  hint: use `.any()` or `.all()`"
            )
        return bool(self.elements("bool"))

    def _number(self, use: str) -> Any:
        if self.shape:
            raise TypeError(f"only a 0-d array is a Python number; this has shape {self.shape}")
        return self.elements(use).item()

    def __int__(self) -> int:
        return int(self._number("int"))

    def __float__(self) -> float:
        return float(self._number("float"))

    def __complex__(self) -> complex:
        return complex(self._number("float"))

    def __index__(self) -> int:
        if category(self.dtype) not in "iu":
            raise TypeError(f"only an integer can be an index or a size, got {self.spec}")
        return int(self._number("index"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array's elements cannot reach NumPy without a copy")
        return np.asarray(self.elements("array"), dtype)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return importlib.import_module("stepwell.numpy")

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __round__(self, ndigits: int | None = None) -> Array:
        return self.round().astype(int) if ndigits is None else self.round(ndigits)

    def item(self, *index: int) -> Any:
        return self.elements("float").item(*index)

    def tolist(self) -> Any:
        return self.elements("array").tolist()

    def tobytes(self) -> bytes:
        return self.elements("array").tobytes()

    # The library's functions, as operators and methods.

    __neg__, __pos__ = _method("negative"), _method("positive")
    __abs__, __invert__ = _method("abs"), _method("invert")
    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _operator("remainder"), _reflected("remainder")
    __divmod__, __rdivmod__ = _operator("divmod"), _reflected("divmod")
    __pow__, __rpow__ = _operator("power"), _reflected("power")
    __matmul__, __rmatmul__ = _operator("matmul"), _reflected("matmul")
    __and__, __rand__ = _operator("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _operator("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _operator("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _operator("right_shift"), _reflected("right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]

    all, any = _method("all"), _method("any")
    argmax, argmin = _method("argmax"), _method("argmin")
    argsort, sort, searchsorted = _method("argsort"), _method("sort"), _method("searchsorted")
    argpartition, choose = _method("argpartition"), _method("choose")
    astype, copy, view = _method("astype"), _method("copy"), _method("shapes.view")
    clip, round = _method("clip"), _method("round")
    conj, conjugate = _method("conj"), _method("conj")
    cumprod, cumsum = _method("cumprod"), _method("cumsum")
    diagonal, trace, dot = _method("diagonal"), _method("trace"), _method("dot")
    flatten, ravel = _method("ravel"), _method("ravel")
    max, min, ptp = _method("max"), _method("min"), _method("ptp")
    mean, std, var = _method("mean"), _method("std"), _method("var")
    nonzero, repeat, take = _method("nonzero"), _method("repeat"), _method("take")
    prod, sum = _method("prod"), _method("sum")
    squeeze, swapaxes = _method("squeeze"), _method("swapaxes")
    to_device = _method("creation.device_put")

    def compress(self, condition: Any, axis: int | None = None, **options: Any) -> Array:
        result: Array = library("compress")(condition, self, axis, **options)
        return result

    def reshape(self, *shape: Any, order: str = "C") -> Array:
        result: Array = library("reshape")(self, shape[0] if len(shape) == 1 else shape, order)
        return result

    def transpose(self, *axes: Any) -> Array:
        result: Array = library("transpose")(self, axes[0] if len(axes) == 1 else axes or None)
        return result

    if TYPE_CHECKING:
        T: Array
        mT: Array
        real: Array
        imag: Array
        at: Indexer
    else:
        T, mT = property(_method("transpose")), property(_method("matrix_transpose"))
        real, imag = property(_method("real")), property(_method("imag"))
        at = property(_method("indexing.Indexer"))


_OPERANDS = (Array, float, int, np.ndarray, np.generic, complex, list, tuple)


class DeviceArray(Array):
    """An array whose elements are in a buffer of its own, which lives as long as the array."""

    __slots__ = ("buffer",)

    def __init__(self, buffer: Buffer, spec: Spec) -> None:
        self.buffer = buffer
        self.spec = spec

    @property
    def committed(self) -> bool:
        return self.spec.committed

    def elements(self, use: str) -> NDArray[Any]:
        return self.device.download(self.buffer, self.spec.type)

    def block_until_ready(self) -> Array:
        self.device.synchronize()
        return self

    def delete(self) -> None:
        """Frees the buffer now. Any later use of the elements is an error."""
        if not self.is_deleted():
            del self.buffer
            # Changing the class spares every call on a live array a check.
            self.__class__ = _DeletedArray

    def is_deleted(self) -> bool:
        return type(self) is _DeletedArray

    def __repr__(self) -> str:
        details = f"dtype={self.dtype}{', weak_type=True' * self.weak_type}"
        if self.is_deleted():
            return f"Array(<deleted>, shape={self.shape}, {details})"
        if not self.size:
            return f"Array([], shape={self.shape}, {details})"
        text = np.array2string(np.asarray(self), separator=", ", prefix="Array(", suffix=",")
        return f"Array({text}, {details})"

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __format__(self, format_spec: str) -> str:
        is_number = format_spec and not self.shape
        return format(self.item() if is_number else np.asarray(self)[()], format_spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (np.asarray(self), self.weak_type)

    @property
    def is_shared(self) -> bool:
        """Whether DLPack has given another library the same memory."""
        return isinstance(self.buffer, SharedBuffer)

    def __dlpack__(self, *, stream: Any = None, copy: bool | None = None, **options: Any) -> Any:
        """Exports the memory itself from CUDA to CUDA, and otherwise a copy in host memory."""
        sharing = self.device.sharing
        if sharing and options.get("dl_device") in (None, sharing.dlpack_device):
            with default_device(self.device):
                lent: Any = self.copy() if copy else self
            lent.buffer, capsule = sharing.lend(lent.buffer, self.type, stream)
            return capsule
        if copy is False:
            raise BufferError("an array cannot be exported to the host without a copy")
        return np.asarray(self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        sharing = self.device.sharing
        return sharing.dlpack_device if sharing else np.empty(0).__dlpack_device__()


class _DeletedArray(DeviceArray):
    __slots__ = ()

    @property
    def buffer(self) -> NoReturn:
        raise RuntimeError(
            f"the array {self.spec} has been deleted, or donated to a jitted function\n"
            "  hint: go on with that function's result, or donate a `.copy()`"
        )


def upload(array: NDArray[Any], weak: bool = False, device: Device | None = None) -> DeviceArray:
    """A copy of host data of a supported type. Naming a device commits the copy to it."""
    target = device or current_device()
    type = tensor(array.shape, array.dtype)
    return DeviceArray(target.upload(array), spec(type, weak, target, device is not None))


def _unpickle(array: NDArray[Any], weak: bool) -> DeviceArray:
    return upload(host_array(array, canonical(array.dtype)), weak)


def spec_of(x: Any) -> Spec:
    """The spec of an array, a number, a NumPy array, a `ShapeDtypeStruct` or a `Spec`."""
    if isinstance(x, Array):
        return x.spec
    if isinstance(x, ShapeDtypeStruct):
        return spec(tensor(x.shape, canonical(x.dtype)), x.weak_type)
    return x if isinstance(x, Spec) else host_spec(x)
