"""The exact remainder of floats, without a loop.

With x = X 2^a and y = Y 2^b for integers X and Y, it is (X 2^(a - b) mod Y) 2^b, and the power is
taken by repeated squaring. Each product overflows its word, but floats estimate its quotient
closely enough that the remainder does not, and wrapping arithmetic then gives that exactly.
"""

from __future__ import annotations

import math

from stepwell.dialects import alu
from stepwell.dialects.builder import Value
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.expand.floats import (
    FORMATS,
    as_float,
    is_finite,
    is_number,
    magnitude,
    opaque,
    signed_like,
)


def _parts(x: Value) -> tuple[Value, Value]:
    """The significand of |x| as an integer, and its biased exponent."""
    fraction = FORMATS[x.dtype].fraction
    exponent = alu.max_(magnitude(x) >> fraction, 1)
    return magnitude(x) - (exponent - 1 << fraction), exponent


def remainder(target: Capabilities, x: Value, y: Value) -> Value:
    format = FORMATS[x.dtype]
    (digits, exponent), (modulus, unit) = _parts(x), _parts(y)

    def real(n: Value) -> Value:
        return alu.convert(n, dtype=x.dtype)

    def whole(r: Value) -> Value:
        return alu.convert(r, dtype=format.integer)

    inverse = 1 / real(alu.max_(modulus, 1))

    def reduced(n: Value) -> Value:
        """The residue of least magnitude, or nearly."""
        return n - whole(alu.round_(real(n) * inverse)) * modulus

    def product(m: Value, n: Value) -> Value:
        """Congruent to m n, and within a few moduli of zero."""
        return m * n - whole(real(m) * inverse * real(n)) * modulus

    # The leading bits of the gap give a power of two that fits a word.
    gap, squarings = alu.max_(exponent - unit, 0), format.bias.bit_length() - 3
    power = reduced(whole(as_float((gap >> squarings) + format.bias << format.fraction)))
    for bit in reversed(range(squarings)):
        square = product(power, power)
        power = reduced(alu.select(alu.eq(gap & 1 << bit, 0), square, square + square))
    rest = reduced(product(power, digits))
    rest = alu.select(rest < 0, rest + modulus, rest)

    scaled = opaque(target, real(rest) * 2.0**-format.fraction) * as_float(unit << format.fraction)
    result = alu.select(magnitude(x) < magnitude(y), x, signed_like(scaled, x))
    return alu.select(is_finite(x) & is_number(y) & (modulus > 0), result, math.nan)
