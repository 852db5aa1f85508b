"""sin, cos and tan, accurate for every argument, and atan2."""

from __future__ import annotations

import math
from functools import cache
from itertools import pairwise

from stepwell.dialects import alu
from stepwell.dialects.builder import Value
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.expand import coefficients
from stepwell.passes.expand.exact import divide
from stepwell.passes.expand.floats import (
    FORMATS,
    as_float,
    flipped,
    head,
    is_finite,
    is_nan,
    magnitude,
    opaque,
    polynomial,
    sign_bit,
    signed,
    signed_like,
    split,
    unsigned,
)

_HALF_PI = (math.pi / 2, 6.123233995736766e-17)
"""The nearest double, and the rest."""


@cache
def _two_over_pi(places: int) -> int:
    """floor(2^places 2 / pi), from pi / 2 = 1 + 1/3 + (1 2)/(3 5) + (1 2 3)/(3 5 7) + ..."""
    term, half_pi, count = 1 << places + 64, 0, 0
    while term:
        half_pi, count = half_pi + term, count + 1
        term = term * count // (2 * count + 1)
    return (1 << 2 * places + 64) // half_pi


def _window(x: Value, exponent: Value) -> list[Value]:
    """Three words of 2 / pi, from the first bit that adds less than a whole turn to x 2 / pi.

    The window moves a byte at a time. Each bit of the exponent selects between two offsets, since
    SIMD has neither table look-ups nor shifts that differ by lane.
    """
    format = FORMATS[x.dtype]
    width = format.width
    count = 3 + (format.bias + 1) // width
    digits = _two_over_pi(count * width - format.fraction - 2)
    words = [
        alu.constant_like(digits >> width * place, x, exponent.dtype)
        for place in reversed(range(count))
    ]
    for step in (1 << bit for bit in reversed(range(3, format.bias.bit_length()))):
        if step >= width:
            moved = words[step // width :]
        else:
            moved = [word << step | after >> width - step for word, after in pairwise(words)]
            moved.append(words[-1] << step)
        stays = alu.eq(exponent & step, 0)
        words = [alu.select(stays, old, new) for old, new in zip(words, moved, strict=False)]
    return words[:3]


def _high_product(a: Value, b: Value) -> Value:
    """The upper word of the product of unsigned words."""
    half = 4 * a.dtype.itemsize
    mask = (1 << half) - 1
    lower = (a >> half) * (b & mask) + ((a & mask) * (b & mask) >> half)
    upper = (a & mask) * (b >> half) + (lower & mask)
    return (a >> half) * (b >> half) + (lower >> half) + (upper >> half)


def _reduced(target: Capabilities, x: Value) -> tuple[Value, Value]:
    """r and q such that |x| = q pi / 2 + r, modulo a whole turn, and |r| < 1.

    This is Payne and Hanek's method: |x| 2 / pi in fixed point, two words long, modulo 4.
    """
    format = FORMATS[x.dtype]
    width, fraction, one = format.width, format.fraction, format.bias << format.fraction
    relative = magnitude(x) - one
    # The significand as an integer, shifted by the three bits of the exponent that `_window` omits.
    shifted = as_float((relative & (8 << fraction) - 1) + (one + (fraction << fraction)))
    digits = unsigned(alu.convert(shifted, dtype=format.integer))
    first, second, third = _window(x, unsigned(relative >> fraction))
    partial = digits * second
    low = partial + _high_product(digits, third)
    high = digits * first + _high_product(digits, second)
    high = alu.select(low < partial, high + 1, high)
    quadrant = signed(high + (1 << width - 3)) >> width - 2

    def piece(bits: Value, place: int) -> Value:
        return alu.convert(signed(bits), dtype=x.dtype) * 2.0**-place

    # What is left of the quadrant, in three pieces that each fit a float. They may cancel.
    size = 2 * width // 3
    last = 2 * width - 2 - 2 * size
    top = piece(signed(high << 2) >> width - size, size)
    middle = piece((high << width - last | low >> last) & (1 << size) - 1, 2 * size)
    bottom = piece(low & (1 << last) - 1, 2 * size + last)
    turn = head(opaque(target, top + middle) + bottom)
    rest = opaque(target, opaque(target, top - turn) + middle) + bottom
    pi_high, pi_low = split(*_HALF_PI, fraction // 2)
    r = alu.fma(turn, pi_high, opaque(target, alu.fma(turn, pi_low, rest * _HALF_PI[0])))
    small = relative < 0
    return alu.select(small, abs(x), r), alu.select(small, 0, quadrant)


def _sine_and_cosine(r: Value) -> tuple[Value, Value]:
    sine = alu.fma(r * (r * r), polynomial(r * r, coefficients.SIN[r.dtype]), r)
    return sine, polynomial(r * r, coefficients.COS[r.dtype])


def _sine(r: Value, quadrant: Value) -> Value:
    """sin(quadrant pi / 2 + r)"""
    y = alu.select(alu.eq(quadrant & 1, 0), *_sine_and_cosine(r))
    return flipped(y, quadrant >> 1 << FORMATS[r.dtype].width - 1)


def sin(target: Capabilities, x: Value) -> Value:
    return alu.select(is_finite(x), flipped(_sine(*_reduced(target, x)), sign_bit(x)), math.nan)


def cos(target: Capabilities, x: Value) -> Value:
    r, quadrant = _reduced(target, x)
    return alu.select(is_finite(x), _sine(r, quadrant + 1), math.nan)


def tan(target: Capabilities, x: Value) -> Value:
    r, quadrant = _reduced(target, x)
    (sine, cosine), even = _sine_and_cosine(r), alu.eq(quadrant & 1, 0)
    y = alu.select(even, sine, -cosine) / alu.select(even, cosine, sine)
    return alu.select(is_finite(x), flipped(y, sign_bit(x)), math.nan)


def atan2(target: Capabilities, y: Value, x: Value) -> Value:
    """The angle within the first octant, reflected into the right one."""
    rise, run = magnitude(y), magnitude(x)
    short, long = as_float(alu.min_(rise, run)), as_float(alu.max_(rise, run))
    # Two infinities make a diagonal.
    t = alu.select(alu.eq(rise, run), 1, divide(target, short, long))
    t = alu.select(alu.eq(rise, 0), 0, t)
    angle = alu.fma(t * (t * t), polynomial(t * t, coefficients.ATAN[x.dtype]), t)
    angle = alu.select(rise > run, math.pi / 2 - angle, angle)
    angle = alu.select(signed(x) < 0, math.pi - angle, angle)
    return alu.select(is_nan(long), long, signed_like(angle, y))
