"""Discrete Fourier transforms of any length.

A length is split into a few radices. Each is one product with a small matrix of roots of unity,
in Stockham's order, which leaves the result sorted. A length with a large prime factor becomes a
convolution, by Bluestein's identity. All of it is linear array code, and so has its derivatives.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwell.dialects import tensor
from stepwell.dialects.types import DType, category
from stepwell.frontend import dtypes, lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.promotion import Axes, as_axes, convert
from stepwell.frontend.specs import as_ints

# fmt: off
__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]
# fmt: on

_RADIX = 32
"""A larger radix costs more arithmetic than the pass over memory that it saves."""

_LARGEST_PRIME = 257
"""Beyond this, three transforms of twice the length are cheaper than a prime's own matrix."""

_FORWARD, _INVERSE = -1, 1
"""The sign of the exponent."""

Sizes = Sequence[int] | None


def _radices(n: int) -> list[int]:
    """Factors of `n`, few and even in size, of which only primes exceed `_RADIX`."""
    primes = []
    for p in range(2, math.isqrt(n) + 1):
        while n % p == 0:
            primes.append(p)
            n //= p
    primes += [n] * (n > 1)
    for count in range(1, len(primes)):
        radices = [1] * count
        for p in reversed(primes):
            radices[radices.index(min(radices))] *= p
        if all(radix <= _RADIX or radix in primes for radix in radices):
            return radices
    return primes


def _roots(powers: NDArray[Any], n: int, sign: int, dtype: DType) -> Array:
    """A constant: `exp(sign * 2 pi i * powers / n)`, with the quarter turns exact."""
    quarters, rest = np.divmod(4 * (powers % n), n)
    roots = np.array([1, sign * 1j, -1, sign * -1j])[quarters] * np.exp(
        sign * 0.5j * np.pi * rest / n
    )
    return bind(lambda: tensor.dense(roots.astype(dtype)))


def _twiddles(radix: int, later: Sequence[int], sign: int, dtype: DType) -> Array:
    """The roots of unity at `[k, j]` that join a radix to the later ones.

    The table is as long as the transform, so it is made from two that are much shorter.
    """
    rest, fine = math.prod(later), math.prod(later[len(later) // 2 :])
    k, n = np.arange(radix)[:, None, None], radix * rest
    table = _roots(k * np.arange(fine), n, sign, dtype)
    if fine < rest:
        table *= _roots(k * np.arange(0, rest, fine)[:, None], n, sign, dtype)
    return table.reshape(radix, rest)


def _stockham(x: Array, radices: Sequence[int], sign: int) -> Array:
    """Transforms the middle axis of three."""
    shape = x.shape
    for stage, radix in enumerate(radices, 1):
        before, length, done = x.shape
        matrix = _roots(np.outer(range(radix), range(radix)), radix, sign, x.dtype)
        x = x.reshape(before, radix, length // radix, done)
        x = lax.dot_general(matrix, x, (((1,), (1,)), ((), ())), "highest")
        if later := radices[stage:]:
            x *= _twiddles(radix, later, sign, x.dtype)[:, None, :, None]
        x = x.transpose(1, 2, 0, 3).reshape(before, length // radix, radix * done)
    return x.reshape(shape)


def _bluestein(x: Array, sign: int) -> Array:
    """Since `2 j k = j^2 + k^2 - (k - j)^2`, the transform is a convolution with a chirp."""
    n = x.shape[1]
    size = min(odd << ((2 * n - 2) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
    radices = _radices(size)
    chirp = _roots(np.arange(n, dtype=np.int64) ** 2, 2 * n, sign, x.dtype)[None, :, None]
    wrapped = jnp.concatenate([_resized(chirp, size - n + 1, 1), chirp[:, :0:-1]], 1).conj()
    spectrum = _stockham(_resized(x * chirp, size, 1), radices, _FORWARD)
    spectrum *= _stockham(wrapped, radices, _FORWARD) * (1 / size)
    return _stockham(spectrum, radices, _INVERSE)[:, :n] * chirp


def _resized(x: Array, n: int, axis: int) -> Array:
    """Cut off, or padded with zeros."""
    if n <= x.shape[axis]:
        return lax.slice_in_dim(x, 0, n, axis=axis)
    return lax.pad(x, 0, [(0, (n - size) * (a == axis), 0) for a, size in enumerate(x.shape)])


def _complex_transform(x: Array, n: int, axis: int, sign: int) -> Array:
    x = _resized(convert(x, dtypes.to_complex(x.dtype)), n, axis)
    if n < 2 or not x.size:
        return x
    rows, radices = x.reshape(math.prod(x.shape[:axis]), n, -1), _radices(n)
    is_smooth = max(radices) <= _LARGEST_PRIME
    return (_stockham(rows, radices, sign) if is_smooth else _bluestein(rows, sign)).reshape(
        x.shape
    )


def _from_real(x: Array, n: int, axis: int, sign: int) -> Array:
    """The half of the spectrum that determines the other."""
    return _resized(_complex_transform(x, n, axis, sign), n // 2 + 1, axis)


def _to_real(x: Array, n: int, axis: int, sign: int) -> Array:
    """The missing half of the spectrum would double the real part of its mirror image's terms."""
    x = _resized(convert(x, dtypes.to_complex(x.dtype)), n // 2 + 1, axis)
    k = lax.broadcasted_iota(np.int32, x.shape, axis)
    return _complex_transform(jnp.where((k == 0) | (2 * k == n), x.real, x + x), n, axis, sign).real


def _normalised(x: Array, count: int, norm: str | None, sign: int) -> Array:
    powers = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
    if norm not in powers:
        raise ValueError(f'norm must be "backward", "ortho" or "forward", got {norm!r}')
    power = powers[norm] if sign == _FORWARD else 1 - powers[norm]
    if not power or count < 2:
        return x
    scale = count**-power
    return lax.complex(x.real * scale, x.imag * scale) if category(x.dtype) == "c" else x * scale


@operation
def _transform(a: Array, s: Sizes, axes: Sizes, norm: str | None, name: str) -> Array:
    """The transform called `name`, in which the last of the axes may be a real one."""
    if axes is None and s is not None:
        axes = range(-len(s), 0)
    along = as_axes(axes, a.ndim)
    sign = _INVERSE if name.startswith("i") else _FORWARD
    to_real, from_real = name.startswith(("irfft", "hfft")), name.startswith(("rfft", "ihfft"))
    if from_real and category(a.dtype) == "c":
        raise ValueError(f"{name}: expected real numbers, got {a.spec}")
    sizes = [a.shape[axis] for axis in along] if s is None else list(as_ints(s))
    if s is None and to_real and sizes:
        sizes[-1] = 2 * (sizes[-1] - 1)
    if len(sizes) != len(along) or min(sizes, default=0) < 0:
        raise ValueError(f"{name}: cannot transform axes {along} of {a.shape} to lengths {sizes}")
    steps = [(_complex_transform, n, axis) for n, axis in zip(sizes, along, strict=True)]
    if steps and (to_real or from_real):
        steps[-1] = (_to_real if to_real else _from_real, sizes[-1], along[-1])
    for step, n, axis in steps if to_real else reversed(steps):
        a = step(a, n, axis, sign)
    return _normalised(a, math.prod(sizes), norm, sign)


def _along_one(name: str, a: Array, n: int | None, axis: int, norm: str | None) -> Array:
    return _transform(a, None if n is None else (n,), (axis,), norm, name)


def _along_two(name: str, a: Array, s: Sizes, axes: Sequence[int], norm: str | None) -> Array:
    if len(axes) != 2:
        raise ValueError(f"{name}: expected two axes, got {axes}")
    return _transform(a, s, axes, norm, name)


def fft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The sum over `j` of `a[j] * exp(-2 pi i j k / n)`, with `a` cut off or padded to length `n`.

    `norm` says which direction divides by `n`: "backward", which is the default, or "forward".
    With "ortho", both divide by its square root.
    """
    return _along_one("fft", a, n, axis, norm)


def ifft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `fft`."""
    return _along_one("ifft", a, n, axis, norm)


def rfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The first `n // 2 + 1` terms of the `fft` of real numbers. The rest are their conjugates."""
    return _along_one("rfft", a, n, axis, norm)


def irfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `rfft`: `n` real numbers, or an even count of them by default."""
    return _along_one("irfft", a, n, axis, norm)


def hfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The `fft`, which is real, of the Hermitian signal of length `n` that starts with `a`."""
    return _along_one("hfft", a, n, axis, norm)


def ihfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `hfft`."""
    return _along_one("ihfft", a, n, axis, norm)


def fftn(a: Array, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Array:
    """`fft` along each of `axes`, with the lengths `s`. By default: the last `len(s)`, or all."""
    return _transform(a, s, axes, norm, "fftn")


def ifftn(a: Array, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Array:
    """The inverse of `fftn`."""
    return _transform(a, s, axes, norm, "ifftn")


def rfftn(a: Array, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Array:
    """`rfft` along the last of `axes`, and then `fft` along the others."""
    return _transform(a, s, axes, norm, "rfftn")


def irfftn(a: Array, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Array:
    """The inverse of `rfftn`."""
    return _transform(a, s, axes, norm, "irfftn")


def fft2(
    a: Array, s: Sizes = None, axes: Sequence[int] = (-2, -1), norm: str | None = None
) -> Array:
    """`fftn` along two axes."""
    return _along_two("fft2", a, s, axes, norm)


def ifft2(
    a: Array, s: Sizes = None, axes: Sequence[int] = (-2, -1), norm: str | None = None
) -> Array:
    """The inverse of `fft2`."""
    return _along_two("ifft2", a, s, axes, norm)


def rfft2(
    a: Array, s: Sizes = None, axes: Sequence[int] = (-2, -1), norm: str | None = None
) -> Array:
    """`rfftn` along two axes."""
    return _along_two("rfft2", a, s, axes, norm)


def irfft2(
    a: Array, s: Sizes = None, axes: Sequence[int] = (-2, -1), norm: str | None = None
) -> Array:
    """The inverse of `rfft2`."""
    return _along_two("irfft2", a, s, axes, norm)


@operation
def _frequencies(d: Array, n: int, dtype: DTypeLike, signed: bool) -> Array:
    if d.ndim:
        raise ValueError(f"the spacing of the samples must be a scalar, got shape {d.shape}")
    k = (jnp.arange(n) + n // 2) % n - n // 2 if signed else jnp.arange(n // 2 + 1)
    dtype = dtypes.canonical(dtype)
    wide = dtypes.accumulator(dtype)
    return convert(convert(k, wide) / (convert(d, wide) * n), dtype)


def fftfreq(n: int, d: Any = 1.0, *, dtype: DTypeLike = None, device: Any = None) -> Array:
    """The frequency of each term of the `fft` of `n` samples that are `d` apart."""
    return jnp.asarray(_frequencies(d, n, dtype, True), device=device)


def rfftfreq(n: int, d: Any = 1.0, *, dtype: DTypeLike = None, device: Any = None) -> Array:
    """The frequency of each term of the `rfft` of `n` samples that are `d` apart."""
    return jnp.asarray(_frequencies(d, n, dtype, False), device=device)


@operation
def fftshift(x: Array, axes: Axes = None) -> Array:
    """Moves the term of frequency zero to the middle of each of `axes`."""
    along = as_axes(axes, x.ndim)
    return jnp.roll(x, [x.shape[axis] // 2 for axis in along], along)


@operation
def ifftshift(x: Array, axes: Axes = None) -> Array:
    """The inverse of `fftshift`."""
    along = as_axes(axes, x.ndim)
    return jnp.roll(x, [-(x.shape[axis] // 2) for axis in along], along)
