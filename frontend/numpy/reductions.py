"""Combining elements along axes."""

from __future__ import annotations

import math

from stepwell.dialects import alu, tensor
from stepwell.dialects.types import BOOL, DType, category
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import DTypeLike, accumulator, canonical, to_inexact, to_numeric
from stepwell.frontend.numpy import ufuncs
from stepwell.frontend.numpy.creation import iota
from stepwell.frontend.numpy.shapes import broadcast_to, expand_dims, ravel, refuse_out
from stepwell.frontend.promotion import (
    Axes,
    as_axes,
    as_axis,
    convert,
    elementwise,
    require_category,
)

# fmt: off
__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "max", "mean", "min", "prod", "sum",
]
# fmt: on


def combiner(kind: str, dtype: DType) -> str:
    """The name of the `alu` combiner that does `kind`: on booleans, a sum is an `or`."""
    return {"add": "or", "mul": "and"}.get(kind, kind) if dtype == BOOL else kind


def reduce(
    a: Array,
    kind: str,
    axis: Axes,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Array | None = None,
) -> Array:
    """Combines elements in the type that they have. Narrow floats accumulate in f32."""
    axes, kind = as_axes(axis, a.ndim), combiner(kind, a.dtype)
    require_category(kind, a, alu.COMBINERS[kind].accepts)
    x = convert(a, accumulator(a.dtype) if kind in ("add", "mul") else a.dtype)
    if where is not None:
        require_category("the `where` of a reduction", where, "b")
        neutral = bind(tensor.full, shape=(), number=alu.identity(kind, x.dtype), dtype=x.dtype)
        x = ufuncs.where(where, x, neutral)
    x = bind(tensor.reduce, x, kind=kind, axes=axes)
    if initial is not None:
        if initial.ndim:
            raise ValueError(f"the `initial` of a reduction is a scalar, got shape {initial.shape}")
        x = elementwise(alu.COMBINERS[kind], convert(initial, x.dtype), x)
    x = convert(x, a.dtype)
    return expand_dims(x, axes) if keepdims else x


def _summand(a: Array, dtype: DTypeLike, promote_integers: bool) -> Array:
    """Unless a type is named, booleans and narrow integers are summed at the default width."""
    if dtype is not None:
        return convert(a, canonical(dtype))
    if promote_integers and category(a.dtype) in "biu":
        return convert(a, canonical("u8" if category(a.dtype) == "u" else "i8"))
    return convert(a, to_numeric(a.dtype))


@operation
def sum(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Array | None = None,
    promote_integers: bool = True,
) -> Array:
    """The sum of the elements for which `where` holds, plus `initial`."""
    refuse_out("sum", out)
    return reduce(_summand(a, dtype, promote_integers), "add", axis, keepdims, initial, where)


@operation
def prod(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Array | None = None,
    promote_integers: bool = True,
) -> Array:
    """The product of the elements for which `where` holds, times `initial`."""
    refuse_out("prod", out)
    return reduce(_summand(a, dtype, promote_integers), "mul", axis, keepdims, initial, where)


def count(a: Array, axis: Axes) -> int:
    """How many elements a reduction over `axis` combines into each result."""
    return math.prod(a.shape[along] for along in as_axes(axis, a.ndim))


def _extreme(
    kind: str, a: Array, axis: Axes, keepdims: bool, initial: Array | None, where: Array | None
) -> Array:
    if initial is None and (where is not None or not count(a, axis)):
        raise ValueError(
            f"{kind}: there may be no elements along axis {axis} of shape {a.shape}\n"
            "  hint: say what the result is then, with `initial=`"
        )
    if category(a.dtype) != "c":
        return reduce(a, kind, axis, keepdims, initial, where)
    # Complex numbers are ordered by their real parts, then by their imaginary parts.
    real = reduce(a.real, kind, axis, True, where=where)
    ties = (a.real == real) | ufuncs.isnan(real)
    imag = reduce(a.imag, kind, axis, keepdims, where=ties if where is None else ties & where)
    result = bind(alu.complex_, real.reshape(imag.shape), imag)
    better = ufuncs.maximum if kind == "max" else ufuncs.minimum
    return result if initial is None else better(result, convert(initial, a.dtype))


@operation
def max(
    a: Array,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Array | None = None,
) -> Array:
    """The greatest element, or NaN if there is one."""
    refuse_out("max", out)
    return _extreme("max", a, axis, keepdims, initial, where)


@operation
def min(
    a: Array,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Array | None = None,
) -> Array:
    """The least element, or NaN if there is one."""
    refuse_out("min", out)
    return _extreme("min", a, axis, keepdims, initial, where)


amax, amin = max, min


@operation
def all(
    a: Array,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Array | None = None,
) -> Array:
    """Whether no element is zero."""
    refuse_out("all", out)
    return reduce(convert(a, BOOL), "and", axis, keepdims, where=where)


@operation
def any(
    a: Array,
    axis: Axes = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Array | None = None,
) -> Array:
    """Whether some element is not zero."""
    refuse_out("any", out)
    return reduce(convert(a, BOOL), "or", axis, keepdims, where=where)


@operation
def mean(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Array | None = None,
) -> Array:
    """The mean of the elements for which `where` holds."""
    refuse_out("mean", out)
    dtype = to_inexact(a.dtype) if dtype is None else canonical(dtype)
    total = sum(a, axis, accumulator(to_inexact(dtype)), keepdims=keepdims, where=where)
    if where is None:
        return convert(total / float(count(a, axis)), dtype)
    return convert(total / sum(broadcast_to(where, a.shape), axis, keepdims=keepdims), dtype)


def _first_extreme(kind: str, a: Array, axis: int | None, keepdims: bool | None) -> Array:
    """The least index at which the extreme, or a NaN, is found."""
    x, along = (ravel(a), 0) if axis is None else (a, as_axis(axis, a.ndim))
    if not x.shape[along]:
        raise ValueError(f"arg{kind}: axis {axis} of shape {a.shape} is empty")
    found = x == reduce(x, kind, along, keepdims=True)
    found = found | ufuncs.isnan(x) if category(x.dtype) == "f" else found
    index = reduce(ufuncs.where(found, iota(x.shape, along), x.shape[along] - 1), "min", along)
    index = convert(index, canonical(int))
    return expand_dims(index, as_axes(axis, a.ndim)) if keepdims else index


@operation
def argmax(
    a: Array, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Array:
    """The index of the first NaN, or else of the first greatest element."""
    refuse_out("argmax", out)
    return _first_extreme("max", a, axis, keepdims)


@operation
def argmin(
    a: Array, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Array:
    """The index of the first NaN, or else of the first least element."""
    refuse_out("argmin", out)
    return _first_extreme("min", a, axis, keepdims)


def accumulate(a: Array, kind: str, axis: int | None, reverse: bool = False) -> Array:
    """Running combinations in the type that the elements have. None flattens them first."""
    x, along = (ravel(a), 0) if axis is None else (a, as_axis(axis, a.ndim))
    kind = combiner(kind, x.dtype)
    require_category(f"cumulative {kind}", x, alu.COMBINERS[kind].accepts)
    return bind(tensor.cumulative, x, kind=kind, axis=along, reverse=bool(reverse))


@operation
def cumsum(a: Array, axis: int | None = None, dtype: DTypeLike = None, out: None = None) -> Array:
    """Running sums along an axis, or of the flattened array."""
    refuse_out("cumsum", out)
    return accumulate(_summand(a, dtype, promote_integers=False), "add", axis)


@operation
def cumprod(a: Array, axis: int | None = None, dtype: DTypeLike = None, out: None = None) -> Array:
    """Running products along an axis, or of the flattened array."""
    refuse_out("cumprod", out)
    return accumulate(_summand(a, dtype, promote_integers=False), "mul", axis)


def _cumulative(kind: str, x: Array, axis: int | None, dtype: DTypeLike, initial: bool) -> Array:
    if not x.ndim or (axis is None and x.ndim > 1):
        raise ValueError(f"cannot accumulate along axis {axis} of shape {x.shape}")
    along = as_axis(axis or 0, x.ndim)
    result = accumulate(_summand(x, dtype, promote_integers=True), kind, along)
    fill = alu.identity(kind, result.dtype)
    return bind(tensor.pad_axis, result, fill=fill, axis=along, low=int(initial), high=0)


@operation
def cumulative_sum(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike = None, include_initial: bool = False
) -> Array:
    """Running sums, which with `include_initial` start from that of no elements."""
    return _cumulative("add", x, axis, dtype, include_initial)


@operation
def cumulative_prod(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike = None, include_initial: bool = False
) -> Array:
    """Running products, which with `include_initial` start from that of no elements."""
    return _cumulative("mul", x, axis, dtype, include_initial)
