"""Resize. Each axis is resampled in turn, by taps that are worked out at compile time."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwell.dialects.types import F32, I32
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import is_inexact
from stepwell.frontend.importers.onnx.values import (
    Rules,
    aligned,
    decided,
    ints,
    unsupported,
)
from stepwell.frontend.promotion import as_axis

Mode = Literal["nearest", "linear", "bilinear", "cubic"]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy = Literal["stretch", "not_larger", "not_smaller"]


class _Axis(NamedTuple):
    size: int
    new_size: int
    scale: float
    """Times `size`, this is `new_size` before it was made whole."""
    region: tuple[float, float]

    def sources(self, transformation: str) -> NDArray[Any]:
        """The coordinate in the input of each element of the output."""
        x, last, (start, end) = np.arange(self.new_size), self.size - 1, self.region
        width, is_single = self.size * self.scale, self.new_size == 1
        centred: NDArray[np.float64] = (x + 0.5) / self.scale - 0.5
        match transformation:
            case "half_pixel":
                return centred
            case "half_pixel_symmetric":
                return centred + self.size / 2 * (1 - self.new_size / width)
            case "pytorch_half_pixel":
                return centred * (not is_single)
            case "tf_half_pixel_for_nn":
                return centred + 0.5
            case "asymmetric":
                return x / self.scale
            case "align_corners":
                return x * (0.0 if is_single else last / (self.new_size - 1))
            case "tf_crop_and_resize":
                return last * (
                    start + (end - start) * (x + 0.5 if is_single else x / (self.new_size - 1))
                )
        raise unsupported(f"Resize with coordinate_transformation_mode={transformation!r}")


_ROUNDINGS: Rules = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def cubic(distance: Any, a: float) -> Any:
    """Keys' kernel, at distances that are not negative."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return near * (distance <= 1) + far * ((distance > 1) & (distance < 2))


def _taps(
    sources: NDArray[Any], mode: Mode, a: float, sharpness: float
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Indices and weights, of shape (taps, outputs). A `sharpness` below 1 widens the kernel."""
    reach = math.ceil({"linear": 1, "bilinear": 1, "cubic": 2}[mode] / sharpness)
    indices = np.floor(sources) + np.arange(1 - reach, 1 + reach)[:, None]
    distances = np.abs(indices - sources) * sharpness
    return indices, cubic(distances, a) if mode == "cubic" else np.maximum(1 - distances, 0)


def _blend(x: Array, axis: int, indices: NDArray[Any], weights: NDArray[Any]) -> Array:
    """The weighted mean of the taps. Beyond an edge, the edge's element is repeated."""
    shares = (weights / np.where(weights.any(0), weights.sum(0), 1)).astype(x.dtype)
    terms = (
        jnp.take(x, at.astype(I32), axis, mode="clip") * aligned(jnp.asarray(share), axis, x.ndim)
        for at, share in zip(indices, shares, strict=True)
    )
    return functools.reduce(jnp.add, terms)


def _axes(old: Sequence[int], roi: Any, scales: Any, sizes: Any, policy: Policy) -> list[_Axis]:
    if sizes is not None and sizes.size:
        new = ints(sizes)
        factors = [m / n for m, n in zip(new, old, strict=True)]
        if policy != "stretch":
            factors = [{"not_larger": min, "not_smaller": max}[policy](factors)] * len(old)
            new = [math.floor(n * factors[0] + 0.5) for n in old]
    else:
        factors = decided(scales).tolist()
        new = [int(np.float32(n * factor)) for n, factor in zip(old, factors, strict=True)]
    regions = [(0, 1)] * len(old) if roi is None else decided(roi).reshape(2, -1).T.tolist()
    return [_Axis(*fields) for fields in zip(old, new, factors, regions, strict=True)]


def resize(
    x: Array,
    roi: Array | None = None,
    scales: Any = None,
    sizes: Array | None = None,
    *,
    mode: Mode,
    opset: int,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "asymmetric",
    nearest_mode: Rounding = "floor",
    keep_aspect_ratio_policy: Policy = "stretch",
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
) -> Array:
    transformation = coordinate_transformation_mode
    crops = transformation == "tf_crop_and_resize"
    scales = roi if opset == 10 else scales
    along = [as_axis(axis, x.ndim) for axis in axes or range(x.ndim)]
    plans = _axes(
        [x.shape[n] for n in along], roi if crops else None, scales, sizes, keep_aspect_ratio_policy
    )
    y = x if mode == "nearest" else x.astype(jnp.promote_types(x.dtype, F32))
    inside = []
    for n, axis in zip(along, plans, strict=True):
        if axis.scale == 1 and tuple(axis.region) == (0, 1):
            continue
        sources = axis.sources(transformation)
        rounded = sources.astype(F32)  # A scale of 0.6f stands for 0.6, when it comes to a tie.
        inside.append((n, (rounded >= 0) & (rounded <= axis.size - 1)))
        if mode == "nearest":
            rounding = _ROUNDINGS["ceil" if opset < 11 and axis.scale < 1 else nearest_mode]
            y = jnp.take(y, rounding(rounded).astype(I32), n, mode="clip")
            continue
        sharpness = min(axis.scale, 1) if antialias else 1
        indices, weights = _taps(sources, mode, cubic_coeff_a, sharpness)
        if exclude_outside:
            weights = weights * ((indices >= 0) & (indices < axis.size))
        y = _blend(y, n, indices, weights)
    for n, mask in inside if crops else ():
        y = jnp.where(aligned(jnp.asarray(mask), n, x.ndim), y, extrapolation_value)
    return (jnp.rint(y) if is_inexact(y.dtype) and not is_inexact(x.dtype) else y).astype(x.dtype)


def upsample(
    x: Array, scales: Any = None, *, mode: Mode, height_scale: float = 1, width_scale: float = 1
) -> Array:
    scales = (1, 1, height_scale, width_scale) if scales is None else scales
    return resize(x, None, scales, mode=mode, opset=9)


RULES: Rules = {"Resize": resize, "Upsample": upsample}
