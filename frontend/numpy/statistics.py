"""Spread, order statistics, covariance and counting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from stepwell.dialects import tensor
from stepwell.dialects.types import I32, category, real_dtype
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.dtypes import DTypeLike, accumulator, canonical, to_inexact
from stepwell.frontend.numpy import reductions, ufuncs
from stepwell.frontend.numpy.assembly import atleast_2d
from stepwell.frontend.numpy.creation import asarray, full, ones, ones_like, zeros
from stepwell.frontend.numpy.indexing import take_along_axis
from stepwell.frontend.numpy.matrices import diagonal
from stepwell.frontend.numpy.ranges import linspace
from stepwell.frontend.numpy.searching import known_size, searchsorted
from stepwell.frontend.numpy.shapes import (
    broadcast_to,
    concatenate,
    expand_dims,
    moveaxis,
    refuse_out,
)
from stepwell.frontend.numpy.sorting import sort, sort_together
from stepwell.frontend.numpy.ufuncs import ceil, clip, floor, isnan, sqrt
from stepwell.frontend.promotion import (
    Axes,
    as_axes,
    convert,
    promote_inexact,
    require_category,
)

# fmt: off
__all__ = [
    "average", "bincount", "corrcoef", "cov", "histogram", "histogram_bin_edges", "median",
    "nanmedian", "nanpercentile", "nanquantile", "percentile", "ptp", "quantile", "std", "var",
]
# fmt: on

_NAN = float("nan")


@operation
def var(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: None = None,
    ddof: Array | int = 0,
    keepdims: bool = False,
    *,
    where: Array | None = None,
    mean: Array | None = None,
    correction: Array | None = None,
) -> Array:
    """The sum of squared distances from the mean, over the count less `ddof` (or `correction`).

    The mean is subtracted first, so a large one costs no accuracy.
    """
    refuse_out("var", out)
    result_type = real_dtype(to_inexact(a.dtype) if dtype is None else canonical(dtype))
    x = convert(a, accumulator(to_inexact(a.dtype)))
    centred = x - (x.mean(axis, keepdims=True, where=where) if mean is None else mean)
    count: Array | float = float(reductions.count(a, axis))
    if where is not None:
        centred = ufuncs.where(where, centred, 0)
        count = broadcast_to(where, a.shape).sum(axis, keepdims=keepdims)
    total = (centred * centred.conj()).real.sum(axis, keepdims=keepdims)
    freedom = count - (ddof if correction is None else correction)
    return convert(ufuncs.where(freedom > 0, total / freedom, _NAN), result_type)


@operation
def std(
    a: Array,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: None = None,
    ddof: Array | int = 0,
    keepdims: bool = False,
    *,
    where: Array | None = None,
    mean: Array | None = None,
    correction: Array | None = None,
) -> Array:
    """The standard deviation: the square root of `var`."""
    result_type = real_dtype(to_inexact(a.dtype) if dtype is None else canonical(dtype))
    wide = accumulator(result_type)  # The variance of f16 overflows long before its root does.
    spread = var(a, axis, wide, out, ddof, keepdims, where=where, mean=mean, correction=correction)
    return convert(sqrt(spread), result_type)


@operation
def ptp(a: Array, axis: Axes = None, out: None = None, keepdims: bool = False) -> Array:
    """The greatest element less the least."""
    return a.max(axis, out, keepdims) - a.min(axis, out, keepdims)


def _weights_for(a: Array, weights: Array, axis: Axes) -> Array:
    """Weights of the shape of `a`, from those that have only the reduced axes."""
    if weights.shape == a.shape:
        return weights
    axes = as_axes(axis, a.ndim)
    if axis is None or weights.shape != tuple(a.shape[n] for n in axes):
        raise ValueError(f"weights of shape {weights.shape} do not fit axis {axis} of {a.shape}")
    spaced = expand_dims(weights, range(len(axes), a.ndim))
    return broadcast_to(moveaxis(spaced, range(len(axes)), axes), a.shape)


@operation
def average(
    a: Array,
    axis: Axes = None,
    weights: Array | None = None,
    returned: bool = False,
    keepdims: bool = False,
) -> Any:
    """The weighted mean; with `returned`, also the sum of the weights."""
    if weights is None:
        result = a.mean(axis, keepdims=keepdims)
        total = full(result.shape, reductions.count(a, axis), result.dtype)
    else:
        a, weights = promote_inexact(a, _weights_for(a, weights, axis))
        total = weights.sum(axis, keepdims=keepdims)
        result = (a * weights).sum(axis, keepdims=keepdims) / total
    return (result, total) if returned else result


def _between(low: Array, high: Array, fraction: Array) -> Array:
    """Interpolates without letting an infinite neighbour that has no weight spoil the result."""
    return ufuncs.where(fraction == 0, low, low * (1 - fraction) + high * fraction)


# From the elements on both sides of a quantile's position, and how far it is past the first.
_METHODS: dict[str, Callable[[Array, Array, Array], Array]] = {
    "linear": _between,
    "lower": lambda low, high, fraction: low,
    "higher": lambda low, high, fraction: high,
    "nearest": lambda low, high, fraction: ufuncs.where(fraction <= 0.5, low, high),
    "midpoint": lambda low, high, fraction: low / 2 + high / 2,
}


def _quantiles_of_rows(x: Array, q: Array, weights: Array | None, method: str) -> Array:
    """The quantiles `q`, a vector, of the numbers along the last axis, which they replace."""
    if method == "inverted_cdf":
        weights = ufuncs.where(isnan(x), 0, ones_like(x) if weights is None else weights)
        x, weights = sort_together([x, weights], -1)
        reached = weights.cumsum(-1)[..., None, :]
        places = ((reached < q[:, None] * reached[..., -1:]) | (reached == 0)).sum(-1)
        return take_along_axis(x, places, mode="clip")
    if method not in _METHODS or weights is not None:
        raise ValueError(
            f"quantile: the method is one of {', '.join(_METHODS)}, or inverted_cdf, which alone "
            f"takes weights; got {method!r}"
        )
    last = ufuncs.maximum((~isnan(x)).sum(-1, keepdims=True) - 1, 0)
    position, x = clip(q, 0, 1) * last, sort(x)
    low, high = (
        take_along_axis(x, ufuncs.minimum(convert(nearest(position), I32), last), mode="clip")
        for nearest in (floor, ceil)
    )
    return _METHODS[method](low, high, position - floor(position))


def _quantile(name: str, whole: int, skips_nan: bool) -> Callable[..., Array]:
    def quantile(
        a: Array,
        q: Array,
        axis: Axes = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Array | None = None,
    ) -> Array:
        refuse_out(name, out)
        require_category(name, a, "biuf")
        axes, length = as_axes(axis, a.ndim), reductions.count(a, axis)
        kept, dtype = tensor.free_axes(a.ndim, axes), to_inexact(a.dtype)
        shape = [a.shape[n] for n in kept]

        def rows(x: Array) -> Array:
            return convert(x, accumulator(dtype)).transpose(kept + axes).reshape(*shape, length)

        x, fractions = rows(a), convert(q.ravel(), accumulator(dtype)) / whole
        weights = None if weights is None else rows(_weights_for(a, weights, axis))
        if length:
            result = _quantiles_of_rows(x, fractions, weights, method)
        else:
            result = full((*shape, q.size), _NAN)
        if not skips_nan:
            result = ufuncs.where(isnan(x).any(-1, keepdims=True), _NAN, result)
        result = convert(moveaxis(result, -1, 0).reshape(*q.shape, *shape), dtype)
        return expand_dims(result, [q.ndim + n for n in axes]) if keepdims else result

    quantile.__name__ = name
    quantile.__doc__ = (
        f"The value above `q` parts in {whole} of the elements. The axes of `q` come first."
        + " NaN is left out." * skips_nan
    )
    return operation(quantile)


quantile, nanquantile = _quantile("quantile", 1, False), _quantile("nanquantile", 1, True)
percentile = _quantile("percentile", 100, False)
nanpercentile = _quantile("nanpercentile", 100, True)


def median(
    a: Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The middle element, or the mean of the middle two."""
    return quantile(a, 0.5, axis, out, overwrite_input, "midpoint", keepdims)


def nanmedian(
    a: Any,
    axis: Axes = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The `median` of the elements that are not NaN."""
    return nanquantile(a, 0.5, axis, out, overwrite_input, "midpoint", keepdims)


@operation
def cov(
    m: Array,
    y: Array | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array | None = None,
    aweights: Array | None = None,
    dtype: DTypeLike = None,
) -> Array:
    """The covariance matrix of variables, which are rows, or columns without `rowvar`.

    `fweights` say how often each observation was made, and `aweights` how much it matters.
    """
    given = promote_inexact(*[x for x in (m, y) if x is not None])
    if any(x.ndim > 2 for x in given):
        raise ValueError(f"cov: expected at most two axes, got {[x.shape for x in given]}")
    x = concatenate([atleast_2d(x if rowvar else x.T) for x in given], 0, dtype)
    weights = importance = ones(x.shape[1], real_dtype(x.dtype))
    if aweights is not None:
        weights = importance = importance * abs(_weights_for(importance, aweights, 0))
    if fweights is not None:
        require_category("cov: fweights", fweights, "iu")
        weights = weights * abs(_weights_for(weights, fweights, 0))
    total, lost = weights.sum(), (not bias) if ddof is None else ddof
    x = x - (x * weights).sum(1, keepdims=True) / total
    freedom = total - lost * (weights * importance).sum() / total
    return (x @ (x * weights).T.conj() / freedom).squeeze()


@operation
def corrcoef(
    x: Array, y: Array | None = None, rowvar: bool = True, dtype: DTypeLike = None
) -> Array:
    """Pearson's correlation coefficients: `cov`, scaled to ones on the diagonal."""
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = sqrt(diagonal(c).real)
    c = c / deviations[:, None] / deviations
    real = clip(c.real, -1, 1)
    return real + 1j * clip(c.imag, -1, 1) if category(c.dtype) == "c" else real


@operation
def _bincount(x: Array, weights: Array | None, length: int) -> Array:
    if x.ndim != 1 or (weights is not None and weights.shape != x.shape):
        raise ValueError(f"bincount: expected a vector, and weights like it; got shape {x.shape}")
    weights = asarray(1, int) if weights is None else weights
    counts = zeros(length, weights.dtype)
    return counts.at[ufuncs.maximum(x, 0)].add(weights) if length else counts


def bincount(
    x: Any, weights: Any = None, minlength: int = 0, *, length: int | None = None
) -> Array:
    """How often each integer occurs. Negative ones count as 0; any past `length` are dropped."""
    x = asarray(x)
    require_category("bincount", x, "biu")
    length = known_size(
        "bincount", length, lambda: max(minlength, int(x.max()) + 1 if x.size else 0), "length"
    )
    return _bincount(x, weights, length)


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    """The edges of so many equal bins over `range`, which by default holds all the elements."""
    if isinstance(bins, str):
        raise NotImplementedError(f"histogram: bins is a count or the edges, got {bins!r}")
    (x,) = promote_inexact(asarray(a))
    if asarray(bins).ndim:
        return asarray(bins, x.dtype)
    low, high = (x.min(), x.max()) if range is None else asarray(range, x.dtype)
    margin = ufuncs.where(low == high, 0.5, 0)
    edges: Array = linspace(low - margin, high + margin, int(bins) + 1, dtype=x.dtype)
    return edges


def histogram(
    a: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool | None = None
) -> tuple[Array, Array]:
    """The weight that falls in each bin, and the edges. Only the last bin holds its upper edge."""
    x = asarray(a).ravel()
    x, weights = promote_inexact(x, ones_like(x) if weights is None else asarray(weights).ravel())
    edges = histogram_bin_edges(x, bins, range)
    places = ufuncs.where(x == edges[-1], edges.size - 1, searchsorted(edges, x, "right"))
    counts = _bincount(places, weights, edges.size)[1:]
    return counts / (edges[1:] - edges[:-1]) / counts.sum() if density else counts, edges
