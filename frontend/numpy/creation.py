"""Making arrays: from host data, from other arrays, and from nothing."""

from __future__ import annotations

from typing import Any

import numpy as np

from stepwell.dialects import tensor
from stepwell.dialects.types import DType, Shape, category
from stepwell.frontend import dtypes, tree
from stepwell.frontend.array import Array, spec_of
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.numpy.shapes import broadcast_to, stack
from stepwell.frontend.placement import device_put
from stepwell.frontend.promotion import convert
from stepwell.frontend.specs import PYTHON_NUMBERS, Spec, as_shape, host_array
from stepwell.frontend.tracing import from_host

# fmt: off
__all__ = [
    "arange", "array", "asarray", "astype", "copy", "empty", "empty_like", "eye",
    "frombuffer", "full", "full_like", "identity", "ones", "ones_like", "zeros", "zeros_like",
]
# fmt: on


def placed(x: Array, device: Any) -> Array:
    placed: Array = x if device is None else device_put(x, device)
    return placed


@operation
def copy(a: Array, order: str | None = None) -> Array:
    """An equal array in memory of its own, which survives the donation of `a`."""
    return a


@operation
def _astype(x: Array, dtype: DType) -> Array:
    return convert(x, dtype)


def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = False, device: Any = None) -> Array:
    """Floats truncate to integers and saturate; integers wrap. The result is not weak."""
    dtype = canonical(dtype)
    is_done = isinstance(x, Array) and x.dtype == dtype and not x.weak_type and not copy
    return placed(x if is_done else _astype(x, dtype), device)


def _from_sequence(nested: Any, dtype: DType | None) -> Array:
    leaves = tree.leaves(nested, lambda x: x is None)
    # Python numbers of one class promote alike, so one of each will do.
    samples = {type(x) if type(x) in PYTHON_NUMBERS else id(x): x for x in leaves}.values()
    specs = [spec_of(np.asarray(x) if isinstance(x, range) else x) for x in samples]
    if dtype is None:
        kinds = {(s.type.dtype, s.weak) for s in specs}
        dtype = dtypes.join(*kinds)[0] if kinds else canonical(float)
    if any(isinstance(x, Array) for x in samples):
        return stack([asarray(part, dtype) for part in nested])
    return from_host(host_array(nested, dtype))


def asarray(
    a: Any,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    copy: bool | None = None,
    device: Any = None,
) -> Array:
    """An array, a number, nested lists of them, or anything that NumPy can read, as an array.

    Host data is always copied. Its float64 becomes float32, and an integer must fit its type.
    """
    wanted = None if dtype is None else canonical(dtype)
    if isinstance(a, Array):
        result = a if wanted is None else astype(a, wanted)
        return placed(a.copy() if copy and result is a else result, device)
    if isinstance(a, list | tuple):
        return placed(_from_sequence(a, wanted), device)
    if a is None or isinstance(a, str | dict | set):
        raise TypeError(f"cannot make an array from {a!r:.80}")
    data = a if isinstance(a, PYTHON_NUMBERS) else np.asanyarray(a)
    if wanted is None:
        spec = spec_of(data)
        return placed(from_host(host_array(data, spec.type.dtype), spec.weak), device)
    if isinstance(data, np.ndarray) and category(data.dtype) in "iu" and data.itemsize < 8:
        data = data.astype(wanted)  # Its type was chosen, so this is a cast, as in `astype`.
    return placed(from_host(host_array(data, wanted)), device)


def array(
    object: Any,
    dtype: DTypeLike = None,
    copy: bool = True,
    order: str | None = "K",
    ndmin: int = 0,
    *,
    device: Any = None,
) -> Array:
    """Like `asarray`, but an array is copied too, and gains leading axes up to `ndmin`."""
    result = asarray(object, dtype, copy=copy, device=device)
    missing = ndmin - result.ndim
    return result.reshape((1,) * missing + result.shape) if missing > 0 else result


def full(shape: Any, fill_value: Any, dtype: DTypeLike = None, *, device: Any = None) -> Array:
    """An array of one value, or of another array broadcast to `shape`."""
    return broadcast_to(asarray(fill_value, dtype, device=device), as_shape(shape))


def zeros(shape: Any, dtype: DTypeLike = None, *, device: Any = None) -> Array:
    """An array of zeros, by default floats."""
    return full(shape, 0, canonical(dtype), device=device)


def ones(shape: Any, dtype: DTypeLike = None, *, device: Any = None) -> Array:
    """An array of ones, by default floats."""
    return full(shape, 1, canonical(dtype), device=device)


def full_like(
    a: Any, fill_value: Any, dtype: DTypeLike = None, shape: Any = None, *, device: Any = None
) -> Array:
    """Has the shape, the type and the device of `a`, except where another is given."""
    like: Spec = spec_of(asarray(a) if isinstance(a, list | tuple) else a)
    if device is None and like.committed:
        device = like.device
    fill = asarray(fill_value, like.type.dtype if dtype is None else dtype, device=device)
    fill = convert(fill, fill.dtype, weak=like.weak and dtype is None)
    return broadcast_to(fill, like.type.shape if shape is None else as_shape(shape))


def zeros_like(a: Any, dtype: DTypeLike = None, shape: Any = None, *, device: Any = None) -> Array:
    """Zeros in the shape and the type of `a`."""
    return full_like(a, 0, dtype, shape, device=device)


def ones_like(a: Any, dtype: DTypeLike = None, shape: Any = None, *, device: Any = None) -> Array:
    """Ones in the shape and the type of `a`."""
    return full_like(a, 1, dtype, shape, device=device)


empty, empty_like = zeros, zeros_like


def iota(shape: Shape, axis: int, dtype: DTypeLike = np.int32) -> Array:
    """Each element is its own index along `axis`."""
    dtype = canonical(dtype)
    if category(dtype) in "bc":
        return convert(iota(shape, axis), dtype)
    return bind(tensor.iota, shape=shape, axis=axis, dtype=dtype)


@operation
def _progression(start: Array, step: Array, count: int) -> Array:
    return start + iota((count,), 0, start.dtype) * step


def arange(
    start: Any, stop: Any = None, step: Any = None, dtype: DTypeLike = None, *, device: Any = None
) -> Array:
    """Evenly spaced numbers from `start` up to, but not including, `stop`."""
    given = [spec_of(x) for x in (start, stop, step) if x is not None]
    if any(s.type.shape for s in given):
        raise ValueError(f"arange: the bounds must be scalars, got {', '.join(map(str, given))}")
    if dtype is None:
        dtype = dtypes.to_numeric(dtypes.join(*[(s.type.dtype, s.weak) for s in given])[0])
    dtype = canonical(dtype)
    first, end = (0, start) if stop is None else (start, stop)
    bounds = [np.asarray(x).item() for x in (first, end, 1 if step is None else step)]
    if bounds[2] == 0:
        raise ValueError("arange: the step cannot be zero")
    if any(isinstance(x, float | complex) for x in bounds):
        return placed(from_host(np.arange(*bounds, dtype=dtype)), device)
    numbers = range(*bounds)
    ends = host_array([*numbers[:1], *numbers[-1:]] or [0], dtype)
    by = np.asarray(numbers.step).astype(dtype)
    return placed(_progression(ends[0], by, len(numbers)), device)


@operation
def _eye(k: Array, shape: Shape, dtype: DType) -> Array:
    return convert(iota(shape, 1) - iota(shape, 0) == k, dtype)


def eye(
    N: int, M: int | None = None, k: Any = 0, dtype: DTypeLike = None, *, device: Any = None
) -> Array:
    """Ones on the diagonal that lies `k` above the main one."""
    shape = as_shape([N, N if M is None else M])
    return placed(_eye(k, shape, canonical(dtype)), device)


def identity(n: int, dtype: DTypeLike = None) -> Array:
    """The identity matrix with `n` rows."""
    return eye(n, dtype=dtype)


def frombuffer(buffer: Any, dtype: DTypeLike = float, count: int = -1, offset: int = 0) -> Array:
    """A vector of `count` elements, copied from the bytes that start at `offset`."""
    return asarray(np.frombuffer(buffer, dtype, count, offset))
