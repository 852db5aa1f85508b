"""Fits the polynomials of the transcendental functions, and prints their module.

    python benchmarks/fit_polynomials.py > passes/expand/coefficients.py && ruff format passes

Each fit minimises the greatest weighted error by Lawson's reweighted least squares. Coefficients
are rounded to their type one at a time, lowest first, and the rest are fitted again to make up for
it. Needs mpmath.
"""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np

mp.mp.dps = 60
POINTS, ROUNDS = 300, 40


class Fit(NamedTuple):
    """`function` on [`low`, `high`]; an error of 1 in it is a relative error of `weight`."""

    meaning: str
    function: Callable
    weight: Callable
    low: float
    high: float
    terms: dict[str, int | tuple[int, int]]
    """For each type, a polynomial's length, or those of a numerator and a denominator."""
    first: float | None = None
    """The constant term, if it is fixed."""


def of_square(function):
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(q):
    """Close to 1 throughout. Here q = 2 t - 1 and t = x / (x + 3)."""
    x = 3 * (1 + q) / (1 - q)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def rarely_above(r):
    """Only the last half binade before overflow has a reduced argument above ln(2) / 2."""
    return 1 if r < 0.35 else mp.mpf(1) / 4


# fmt: off
FITS = {
    "EXP": Fit("exp(r)", mp.exp, lambda r: rarely_above(r) / mp.exp(r),
               -0.35, 0.695, {"F32": 7, "F64": 13}, first=1),
    "EXP_CENTRED": Fit("exp(r), where the nearest power of two is never too large",
                       mp.exp, lambda r: 1 / mp.exp(r),
                       -0.3467, 0.3467, {"F32": 6, "F64": 12}, first=1),
    "EXPM1": Fit("(exp(r) - 1 - r) / r^2", lambda r: (mp.expm1(r) - r) / r**2,
                 lambda r: rarely_above(r) * r**2 / mp.expm1(r),
                 -0.35, 0.695, {"F32": 6, "F64": 12}),
    "ATANH": Fit("2 (atanh(s) - s) / s^3, in s^2",
                 of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3),
                 lambda z: z / 2, 0, 0.0295, {"F32": 3, "F64": 7}),
    "ATANH_NEAR_ZERO": Fit("The same, more closely, for |s| < 1/16",
                           of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3),
                           lambda z: z / 2, 0, 1 / 256, {"F32": 3, "F64": 6}),
    "SIN": Fit("(sin(r) - r) / r^3, in r^2", of_square(lambda r: (mp.sin(r) - r) / r**3),
               of_square(lambda r: r**3 / mp.sin(r)), 0, 1, {"F32": 4, "F64": 7}),
    "COS": Fit("cos(r), in r^2", of_square(mp.cos), of_square(mp.sec),
               0, 1, {"F32": 5, "F64": 8}, first=1),
    "ATAN": Fit("(atan(t) - t) / t^3, in t^2", of_square(lambda t: (mp.atan(t) - t) / t**3),
                of_square(lambda t: t**3 / mp.atan(t)), 0, 1, {"F32": 8, "F64": 20}),
    "TANH_RATIO": Fit("tanh(x) / x, in x^2", of_square(lambda x: mp.tanh(x) / x),
                      of_square(lambda x: x / mp.tanh(x)), 0, 81, {"F32": (5, 5)}, first=1),
    "ERF_RATIO": Fit("erf(x) / x, in x^2", of_square(lambda x: mp.erf(x) / x),
                     of_square(lambda x: x / mp.erf(x)), 0, 15, {"F32": (6, 6)}),
    "ERF": Fit("erf(x) / x - 1, in x^2", of_square(lambda x: mp.erf(x) / x - 1),
               of_square(lambda x: x / mp.erf(x)), 0, 1, {"F64": 12}),
    "ERFC": Fit("((1 + 2 x) exp(x^2) erfc(x) - 1) / t for t = x / (x + 3), in 2 t - 1",
                lambda q: (scaled_erfc(q) - 1) * 2 / (q + 1),
                lambda q: (q + 1) / 2 / scaled_erfc(q), -1, 0.804, {"F32": 11, "F64": 25}),
}
# fmt: on


def least_squares(columns, target):
    """By Gram-Schmidt, since NumPy's solvers stop at double precision."""
    basis, upper = [], np.zeros((len(columns), len(columns)), np.longdouble)
    for j, column in enumerate(columns):
        for _ in range(2):
            for i, unit in enumerate(basis):
                upper[i, j] += (overlap := unit @ column)
                column = column - overlap * unit
        upper[j, j] = np.sqrt(column @ column)
        basis.append(column / upper[j, j])
    solution = np.zeros(len(columns), np.longdouble)
    for i in reversed(range(len(columns))):
        solution[i] = (basis[i] @ target - upper[i] @ solution) / upper[i, i]
    return solution


def solve(fit, dtype, above, below=1):
    """The numerator, the denominator (whose constant term is 1) and the greatest error."""
    nodes = (1 - np.cos(np.pi * (np.arange(POINTS) + 0.5) / POINTS)) / 2
    points = fit.low + (fit.high - fit.low) * nodes
    x = points.astype(np.longdouble)
    y, weight = (
        np.array([np.longdouble(str(f(mp.mpf(point)))) for point in points])
        for f in (fit.function, fit.weight)
    )
    # P / Q = y is linear in the coefficients as P - y (Q - 1) = y.
    columns = np.array([x**k for k in range(above)] + [-y * x**k for k in range(1, below)])
    powers = [*range(above), *range(1, below)]
    values, free = np.zeros(len(powers), np.longdouble), list(np.argsort(powers, kind="stable"))
    if fit.first is not None:
        values[free.pop(0)] = fit.first
    emphasis, denominator = np.ones_like(x), np.ones_like(x)
    while free:
        for _ in range(ROUNDS):
            scale = np.sqrt(emphasis) * weight / denominator
            values[free] += least_squares(columns[free] * scale, (y - values @ columns) * scale)
            denominator = np.polyval([*values[above:][::-1], 1], x)
            error = abs((values @ columns - y) * weight / denominator)
            emphasis = emphasis * error / (emphasis @ error) + 1e-12
        lowest = free.pop(0)
        values[lowest] = dtype(values[lowest])
    return values[:above].astype(dtype), np.array([1, *values[above:]], dtype), error.max()


def spelled(coefficients):
    return "(" + ", ".join(map(str, coefficients)) + ")"


def main():
    print('"""Polynomials, lowest power first. Written by `benchmarks/fit_polynomials.py`."""\n')
    print("from stepwell.dialects.types import F32, F64")
    for name, fit in FITS.items():
        print(f"\n# {fit.meaning}, on [{fit.low}, {fit.high}].\n{name} = {{")
        for type, terms in fit.terms.items():
            dtype = {"F32": np.float32, "F64": np.float64}[type]
            is_ratio = isinstance(terms, tuple)
            above, below, error = solve(fit, dtype, *(terms if is_ratio else (terms,)))
            text = f"({spelled(above)}, {spelled(below)})" if is_ratio else spelled(above)
            print(f"    # Relative error {float(error):.1e}.\n    {type}: {text},")
        print("}")


if __name__ == "__main__":
    main()
