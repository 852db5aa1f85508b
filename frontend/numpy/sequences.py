"""Sampled functions and polynomials: differences, integrals, interpolation and convolution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from stepwell.dialects import tensor
from stepwell.dialects.types import BOOL
from stepwell.frontend.array import Array
from stepwell.frontend.config import as_precision
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.numpy.assembly import along, atleast_1d
from stepwell.frontend.numpy.creation import asarray, zeros, zeros_like
from stepwell.frontend.numpy.searching import flatnonzero, searchsorted
from stepwell.frontend.numpy.shapes import broadcast_to, concatenate, moveaxis
from stepwell.frontend.numpy.sorting import sort_together
from stepwell.frontend.numpy.ufuncs import clip, where
from stepwell.frontend.promotion import (
    Axes,
    as_axes,
    as_axis,
    common_shape,
    convert,
    promote,
    promote_inexact,
)
from stepwell.frontend.transforms.control import scan

# fmt: off
__all__ = [
    "convolve", "correlate", "diff", "ediff1d", "gradient", "interp", "polyadd", "polyder",
    "polyint", "polymul", "polysub", "polyval", "trapezoid", "trim_zeros", "unwrap",
]
# fmt: on


@operation
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array | None = None, append: Array | None = None
) -> Array:
    """Subtracts from each element the one before it, `n` times over."""
    if n < 0:
        raise ValueError(f"diff: the order cannot be negative, got {n}")
    if n == 0:
        return a
    axis = as_axis(axis, a.ndim)
    edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    parts = [x if x.ndim else broadcast_to(x, edge) for x in (prepend, a, append) if x is not None]
    a = concatenate(parts, axis)
    for _ in range(n):
        later, earlier = along(a, axis, 1), along(a, axis, 0, -1)
        a = later != earlier if a.dtype == BOOL else later - earlier
    return a


@operation
def ediff1d(ary: Array, to_end: Array | None = None, to_begin: Array | None = None) -> Array:
    """The differences of the flattened array, between `to_begin` and `to_end`."""
    parts = [x for x in (to_begin, diff(ary.ravel()), to_end) if x is not None]
    return concatenate(parts, None, ary.dtype)


def _slopes(f: Array, spacing: Array) -> Array:
    """Derivatives along the last axis. `spacing` is a step, or the samples' coordinates."""
    steps = diff(spacing) if spacing.ndim else broadcast_to(spacing, f.shape[-1] - 1)
    secants, left, right = diff(f) / steps, steps[:-1], steps[1:]
    middle = (secants[..., :-1] * right + secants[..., 1:] * left) / (left + right)
    return concatenate([secants[..., :1], middle, secants[..., -1:]], -1)


@operation
def gradient(f: Array, *varargs: Array, axis: Axes = None, edge_order: int | None = None) -> Any:
    """Central differences along each axis, one-sided at its ends. Several axes give a list."""
    f, *spacings = promote_inexact(f, *(varargs or [asarray(1)]))
    axes = as_axes(axis, f.ndim)
    if edge_order not in (None, 1):
        raise NotImplementedError(f"gradient: edge_order can only be 1, got {edge_order}")
    if len(spacings) not in (1, len(axes)) or any(f.shape[n] < 2 for n in axes):
        raise ValueError(f"gradient: cannot use {len(spacings)} spacings on {axes} of {f.shape}")
    pairs = zip(axes, spacings * len(axes), strict=False)
    results = [moveaxis(_slopes(moveaxis(f, n, -1), spacing), -1, n) for n, spacing in pairs]
    return results[0] if len(results) == 1 else results


@operation
def trapezoid(y: Array, x: Array | None = None, dx: Array | float = 1.0, axis: int = -1) -> Array:
    """The integral of samples at the points `x`, or `dx` apart, by the trapezoidal rule."""
    y = moveaxis(promote_inexact(y)[0], axis, -1)
    if x is not None:
        dx = diff(*promote_inexact(x if x.ndim == 1 else moveaxis(x, axis, -1)))
    return ((y[..., 1:] + y[..., :-1]) * dx).sum(-1) / 2


@operation
def unwrap(
    p: Array, discont: Array | None = None, axis: int = -1, period: Array | float = 2 * math.pi
) -> Array:
    """Adds whole periods so that no step is longer than half of one, or than `discont`."""
    (p,), half = promote_inexact(p), period / 2
    steps = diff(p, axis=axis, prepend=along(p, axis, 0, 1))
    shortest = (steps + half) % period - half
    shortest = where((shortest == -half) & (steps > 0), half, shortest)
    is_smooth = abs(steps) < (half if discont is None else discont)
    return p + where(is_smooth, 0, shortest - steps).cumsum(axis)


@operation
def _interpolate(x: Array, xp: Array, fp: Array, period: Array | None) -> Array:
    """Joins the points with straight lines, and extends the outermost of those."""
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp: xp and fp must be equal vectors, got {xp.shape} and {fp.shape}")
    (x, xp), (fp,) = promote_inexact(x, xp), promote_inexact(fp)
    if period is not None:
        period = abs(period)
        x, (xp, fp) = x % period, sort_together([xp % period, fp], 0)
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    after = clip(searchsorted(xp, x, "right"), 1, xp.size - 1)
    run, rise = xp[after] - xp[after - 1], fp[after] - fp[after - 1]
    climb = (x - xp[after - 1]) / where(run == 0, 1, run) * rise
    return fp[after - 1] + where(run == 0, 0, climb)


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Array:
    """The piecewise linear function through the points `(xp, fp)`, where `xp` ascends.

    Outside them it is `left` and `right`: numbers, "extrapolate", or by default the end values.
    """
    x, xp, fp = asarray(x), asarray(xp), asarray(fp)
    y = _interpolate(x, xp, fp, period)
    for value, end in ((left, 0), (right, -1)) if period is None else ():
        if not isinstance(value, str):
            y = where(x > xp[end] if end else x < xp[end], fp[end] if value is None else value, y)
        elif value != "extrapolate":
            raise ValueError(f"interp: an end is a number or 'extrapolate', got {value!r}")
    return y


def _slide(name: str, a: Array, v: Array, mode: str, precision: Any, dtype: DTypeLike) -> Array:
    """The dot products of `v`, which is not the longer, with each window of `a`."""
    if a.ndim != 1 or v.ndim != 1 or not v.size:
        raise ValueError(f"{name}: expected vectors with elements, got {a.shape} and {v.shape}")
    reach = v.size - 1
    margins = {"valid": (0, 0), "same": (v.size // 2, reach // 2), "full": (reach, reach)}
    if mode not in margins:
        raise ValueError(f"{name}: the mode must be one of {', '.join(margins)}; got {mode!r}")
    pair = promote_inexact(a, v) if dtype is None else [a.astype(dtype), v.astype(dtype)]
    low, high = margins[mode]
    plain: dict[str, Any] = dict.fromkeys(("strides", "input_dilations", "dilations"), (1,))
    operands = [x.reshape(1, 1, 1, x.size) for x in pair]
    options: dict[str, Any] = {"low": (low,), "high": (high,), "precision": as_precision(precision)}
    return bind(tensor.conv, *operands, **options, **plain).ravel()


@operation
def convolve(
    a: Array,
    v: Array,
    mode: str = "full",
    *,
    precision: Any = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """The convolution of two vectors: "full", the "same" length as the longer, or "valid"."""
    long, short = (a, v) if a.size >= v.size else (v, a)
    return _slide("convolve", long, short[::-1], mode, precision, preferred_element_type)


@operation
def correlate(
    a: Array,
    v: Array,
    mode: str = "valid",
    *,
    precision: Any = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """The dot products of `a` with each shift of the conjugate of `v`. See `convolve` for modes."""
    if a.size >= v.size:
        return _slide("correlate", a, v.conj(), mode, precision, preferred_element_type)
    return _slide("correlate", v.conj(), a, mode, precision, preferred_element_type)[::-1]


def trim_zeros(filt: Any, trim: str = "fb", axis: Axes = None) -> Array:
    """The array without the zeros at its front ("f") and its back ("b"). It cannot be traced."""
    x = asarray(filt)
    index = [slice(None)] * x.ndim
    for n in as_axes(axis, x.ndim):
        places = flatnonzero(x.any(tensor.free_axes(x.ndim, [n]))).tolist()
        start = places[0] if places and "f" in trim.lower() else 0
        stop = places[-1] + 1 if places and "b" in trim.lower() else None
        index[n] = slice(start, stop if places else 0)
    return x[tuple(index)]


@operation
def polyval(p: Array, x: Array, *, unroll: int = 16) -> Array:
    """Evaluates a polynomial, highest power first. Past `unroll` coefficients it is a loop."""
    p, x = promote_inexact(p, x)
    y = zeros(common_shape(p.shape[1:], x.shape, name="polyval"), x.dtype)
    if len(p) > unroll:
        last: Array = scan(lambda y, coefficient: (y * x + coefficient, None), y, p)[0]
        return last
    for coefficient in p:
        y = y * x + coefficient
    return y


@operation
def polyadd(a1: Array, a2: Array) -> Array:
    """The sum of two polynomials, highest power first."""
    short, long = sorted(promote(a1, a2), key=len)
    return long + concatenate(
        [zeros_like(short, shape=(len(long) - len(short), *short.shape[1:])), short]
    )


@operation
def polysub(a1: Array, a2: Array) -> Array:
    """The difference of two polynomials, highest power first."""
    return polyadd(a1, -promote(a1, a2)[1])


def polymul(a1: Any, a2: Any, *, trim_leading_zeros: bool = False) -> Array:
    """The product of two polynomials, highest power first."""
    factors = [trim_zeros(x, "f") if trim_leading_zeros else atleast_1d(x) for x in (a1, a2)]
    return convolve(*(x if x.size else zeros(1, x.dtype) for x in factors))


@operation
def polyder(p: Array, m: int = 1) -> Array:
    """The `m`th derivative of a polynomial, highest power first."""
    if m < 0:
        raise ValueError(f"polyder: the order cannot be negative, got {m}")
    (p,) = promote_inexact(p)
    factors = [float(math.perm(power, m)) for power in range(len(p) - 1, m - 1, -1)]
    return p[: len(factors)] * asarray(factors, p.dtype)


@operation
def polyint(p: Array, m: int = 1, k: Array | None = None) -> Array:
    """The `m`th antiderivative of a polynomial, highest power first, with the constants `k`."""
    (p,) = promote_inexact(p)
    for constant in broadcast_to(0 if k is None else k, m):
        p = concatenate([p / np.arange(len(p), 0, -1), convert(constant[None], p.dtype)])
    return p
