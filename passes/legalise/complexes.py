"""Complex arithmetic on pairs of floats, scaled so that only results overflow or underflow."""

from __future__ import annotations

import math
from collections.abc import Callable

from stepwell.dialects import alu
from stepwell.dialects.builder import Value
from stepwell.passes.legalise.pairs import Pair


class Complex(Pair):
    """The real part and the imaginary part."""

    def __add__(self, other: Complex) -> Complex:
        return self.map(alu.add, other)

    def __mul__(self, other: Complex) -> Complex:
        (a, b), (c, d) = self, other
        return Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: Complex) -> Complex:
        """Smith's method: divides through by the divisor's larger part, rather than squaring it."""
        (a, b), (c, d) = self, other
        wide = abs(c) >= abs(d)
        larger, smaller = other.where(wide, Complex(d, c))
        ratio = smaller / larger
        scale = larger + smaller * ratio
        top = Complex(a + b * ratio, b - a * ratio).where(
            wide, Complex(a * ratio + b, b * ratio - a)
        )
        by_zero = self.map(lambda x: x / abs(larger))
        return by_zero.where(alu.eq(larger, 0), top.map(lambda x: x / scale))


def _times(factor: Value, x: Value) -> Value:
    """`factor * x`, where a zero `x` stays zero however large the factor is."""
    return alu.select(alu.eq(x, 0) & ~(abs(factor) < math.inf), x, factor * x)


def _with_sign_of(sign: Value, size: Value) -> Value:
    return alu.select((sign < 0) | (1 / sign < 0), -size, size)


def _proportions(z: Complex) -> tuple[Value, Value]:
    """The larger part's size, and the square of the smaller part's size relative to it."""
    x, y = z.map(abs)
    larger, smaller = alu.max_(x, y), alu.min_(x, y)
    ratio = alu.select(alu.eq(larger, smaller), 1, smaller / larger)
    infinite = alu.eq(x, math.inf) | alu.eq(y, math.inf)  # This outweighs a NaN.
    return alu.select(infinite, math.inf, larger), alu.select(infinite, 0, ratio * ratio)


def _abs(z: Complex) -> Value:
    larger, square = _proportions(z)
    return larger * alu.sqrt(1 + square)


def _sqrt(z: Complex) -> Complex:
    x, y = z
    larger, square = _proportions(z)
    share = alu.select(alu.eq(abs(x), larger) | alu.eq(larger, math.inf), 1, abs(x) / larger)
    major = alu.sqrt(larger) * alu.sqrt(0.5 * (share + alu.sqrt(1 + square)))
    minor = alu.select(alu.eq(larger, 0), 0, abs(y) / (2 * major))
    minor = alu.select(alu.eq(abs(y), math.inf), math.inf, minor)
    real, imaginary = Complex(minor, major).where(x < 0, Complex(major, minor))
    return Complex(real, _with_sign_of(y, imaginary))


def _exp(z: Complex) -> Complex:
    """The modulus is applied in two halves, since it may overflow where neither part does."""
    x, y = z
    half = alu.exp(0.5 * x)
    return Complex(alu.cos(y), alu.sin(y)).map(lambda part: _times(half, _times(half, part)))


def _expm1(z: Complex) -> Complex:
    x, y = z
    sine, (real, imaginary) = alu.sin(0.5 * y), _exp(z)
    near = alu.expm1(x) * alu.cos(y) - 2 * sine * sine
    return Complex(alu.select(x > 1, real - 1, near), imaginary)


def _log(z: Complex) -> Complex:
    larger, square = _proportions(z)
    return Complex(alu.log(larger) + 0.5 * alu.log1p(square), alu.atan2(z.second, z.first))


def _log1p(z: Complex) -> Complex:
    x, y = z
    far, angle = _log(Complex(x + 1, y))
    near = 0.5 * alu.log1p(x * (2 + x) + y * y)
    return Complex(alu.select(alu.max_(abs(x), abs(y)) < 0.5, near, far), angle)


def _pow(z: Complex, w: Complex) -> Complex:
    zero = z.like(0, 0)
    result = zero.where(z.equals(zero) & (w.first > 0), _exp(w * _log(z)))
    return z.like(1, 0).where(w.equals(zero), result)


def _times_cosh_and_sinh(a: Value, b: Value, y: Value) -> Complex:
    """`a * cosh(y) + i * b * sinh(y)`, with `exp(|y|)` split in two so that it cannot overflow."""
    half, decay = alu.exp(0.5 * abs(y)), alu.expm1(-2 * abs(y))
    even, odd = a * (1 + 0.5 * decay), b * _with_sign_of(y, abs(0.5 * decay))
    return Complex(even, odd).map(lambda part: _times(half, _times(half, part)))


def _tanh(z: Complex) -> Complex:
    """Kahan's formula, divided through by cosh(x)^2 so that it holds for every x."""
    x, y = z
    t, slope, decay = alu.tanh(x), alu.tan(y), alu.exp(-2 * abs(x))
    sech_squared = 4 * decay / ((1 + decay) * (1 + decay))
    scale = 1 + (t * slope) * (t * slope)
    return Complex(t * (1 + slope * slope) / scale, slope * sech_squared / scale)


def _tan(z: Complex) -> Complex:
    imaginary, real = _tanh(Complex(z.second, z.first))
    return Complex(real, imaginary)


def _logistic(z: Complex) -> Complex:
    one, left = z.like(1, 0), z.first < 0
    small = _exp(z.where(left, z.map(alu.neg)))
    return small.where(left, one) / (one + small)


ROWS: dict[alu.Row, Callable[..., Complex | Value]] = {
    alu.neg: lambda z: z.map(alu.neg),
    alu.abs_: _abs,
    alu.add: lambda z, w: z + w,
    alu.sub: lambda z, w: z.map(alu.sub, w),
    alu.mul: lambda z, w: z * w,
    alu.div: lambda z, w: z / w,
    alu.sqrt: _sqrt,
    alu.rsqrt: lambda z: z.like(1, 0) / _sqrt(z),
    alu.exp: _exp,
    alu.expm1: _expm1,
    alu.log: _log,
    alu.log1p: _log1p,
    alu.pow_: _pow,
    alu.sin: lambda z: _times_cosh_and_sinh(alu.sin(z.first), alu.cos(z.first), z.second),
    alu.cos: lambda z: _times_cosh_and_sinh(alu.cos(z.first), -alu.sin(z.first), z.second),
    alu.tan: _tan,
    alu.tanh: _tanh,
    alu.logistic: _logistic,
    alu.real: lambda z: z.first,
    alu.imag: lambda z: z.second,
    alu.conj: lambda z: Complex(z.first, -z.second),
}
