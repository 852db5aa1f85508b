"""Fourier transforms. A last axis holds the real part and, if it has size 2, the imaginary one."""

from __future__ import annotations

import math

import numpy as np

from stepwell.dialects.types import F32, I32
from stepwell.frontend import fft, lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import accumulator
from stepwell.frontend.importers.onnx.values import (
    Rules,
    element_type,
    number,
)
from stepwell.frontend.promotion import as_axis


def dft(
    x: Array, length: Array | None = None, axis: Array | int = -2, *, inverse: int, onesided: int
) -> Array:
    along, size = as_axis(number(axis), x.ndim), None if length is None else number(length)
    parts = jnp.unstack(x.astype(accumulator(x.dtype)), axis=-1)
    signal = lax.complex(*parts) if len(parts) == 2 else parts[0]
    if inverse and onesided:
        return fft.irfft(signal, size, along)[..., None].astype(x.dtype)
    y = (fft.ifft if inverse else fft.rfft if onesided else fft.fft)(signal, size, along)
    return jnp.stack([y.real, y.imag], -1).astype(x.dtype)


def stft(
    x: Array,
    step: Array,
    window: Array | None = None,
    length: Array | None = None,
    *,
    onesided: int,
) -> Array:
    x = x[..., None] if x.ndim == 2 else x
    size = number(length) if length is not None else x.shape[1] if window is None else len(window)
    starts = jnp.arange(0, x.shape[1] - size + 1, number(step), dtype=I32)
    frames = jnp.take(x, starts[:, None] + jnp.arange(size, dtype=I32), 1, mode="clip")
    return dft(frames if window is None else frames * window[:, None], inverse=0, onesided=onesided)


def mel_weights(
    bands: Array, length: Array, rate: Array, lowest: Array, highest: Array, *, output_datatype: int
) -> Array:
    """Triangles whose corners are the bins of frequencies that are evenly spaced in mels."""
    count, size = number(bands) + 2, number(length)
    low, high = (2595 * math.log10(1 + number(hertz) / 700) for hertz in (lowest, highest))
    hertz = 700 * (10 ** (np.linspace(low, high, count, endpoint=False) / 2595) - 1)
    corners = ((size + 1) * hertz // number(rate)).astype(F32)
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    past = jnp.arange(size // 2 + 1, dtype=F32)[:, None] - peak
    slope = jnp.where(past < 0, np.maximum(peak - left, 1), np.maximum(right - peak, 1))
    return jnp.maximum(1 - jnp.abs(past) / slope, 0).astype(element_type(output_datatype))


RULES: Rules = {"DFT": dft, "MelWeightMatrix": mel_weights, "STFT": stft}
