"""Special functions: the gamma family, the inverse of `erf`, and a few from statistics.

Each series is cut off where its terms fall below the rounding error of the element type.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from stepwell.dialects.types import F64
from stepwell.frontend import dtypes, lax, nn
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.promotion import Axes, broadcast, convert, promote_inexact, require_category
from stepwell.frontend.transforms.custom import custom_jvp

# fmt: off
__all__ = [
    "digamma", "erf", "erfc", "erfinv", "expit", "gamma", "gammaln", "gammasgn", "log_softmax",
    "logit", "logsumexp", "softmax", "xlog1py", "xlogy",
]
# fmt: on

logsumexp = nn.logsumexp

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
"""B2, B4 and so on, from which the asymptotic series are made."""

_LARGE = 9
"""From here on, the asymptotic series are as accurate as f64."""


def _zeta_less_one(s: int, terms: int = 100) -> float:
    """The sum of k^-s from k = 2, with its tail by the Euler-Maclaurin formula."""
    tail = terms / (s - 1) + 1 / 2
    for j, number in enumerate(_BERNOULLI[:3], 1):
        tail += (
            number
            / math.factorial(2 * j)
            * math.perm(s + 2 * j - 2, 2 * j - 1)
            * terms ** (1 - 2 * j)
        )
    return math.fsum([*(k**-s for k in range(2, terms)), tail * terms**-s])


_AROUND_TWO = (1 - np.euler_gamma, *((-1) ** k * _zeta_less_one(k) / k for k in range(2, 27)))
"""The Taylor series of `gammaln(2 + t) / t`."""


def _series(coefficients: Sequence[float], x: Array) -> Array:
    """A power series that is long enough for f64. Half of it does for f32."""
    *lower, highest = coefficients[: None if x.dtype == F64 else len(coefficients) // 2]
    return functools.reduce(lambda y, c: y * x + c, reversed(lower), jnp.full_like(x, highest))


def _of_reals(name: str, function: Callable[[Array], Array], x: Array) -> Array:
    """Applies a function that is written for f32 and f64."""
    (x,) = promote_inexact(x)
    require_category(name, x, "f")
    return convert(function(convert(x, dtypes.accumulator(x.dtype))), x.dtype, x.weak_type)


@operation
def erf(x: Array) -> Array:
    """The error function: the integral of `2 / sqrt(pi) * exp(-t^2)` from zero to `x`."""
    return _of_reals("erf", lax.erf, x)


@operation
def erfc(x: Array) -> Array:
    """`1 - erf(x)`, accurate where that is small."""
    return _of_reals("erfc", lax.erfc, x)


def _inverse_slope(y: Array) -> Array:
    return math.sqrt(math.pi) / 2 * jnp.exp(y * y)


@custom_jvp
def _erfinv(x: Array) -> Array:
    """Winitzki's estimate, good to three digits, and then steps of the fourth order."""
    size, a = abs(x), 0.147
    w = -jnp.log1p(-x * x)
    b = 2 / (math.pi * a) - w / 2
    y = jnp.sqrt(jnp.maximum(w / a / (jnp.sqrt(b * b + w / a) + b), 0))
    for _ in range(3 if x.dtype == F64 else 1):
        u = jnp.where(size < 0.5, size - lax.erf(y), lax.erfc(y) - (1 - size)) * _inverse_slope(y)
        y += u * (1 + u * (y + u * (1 + 4 * y * y) / 3))
    y = jnp.where(size == 1, math.inf, y)
    return jnp.where(jnp.signbit(x), -y, y)


_erfinv.defjvps(lambda t, y, x: t * _inverse_slope(y))


@operation
def erfinv(x: Array) -> Array:
    """The inverse of `erf`: infinite at -1 and 1, and NaN beyond them."""
    return _of_reals("erfinv", _erfinv, x)


erf_inv = erfinv
"""Its name in `lax`."""


def _is_pole(x: Array) -> Array:
    return (x <= 0) & (x == jnp.floor(x))


def _gammaln_of_small(x: Array) -> Array:
    """For `0 < x < _LARGE`: the recurrence leads to `2 + t`, where `|t| <= 1/2`."""
    whole = jnp.rint(x)
    t, factor = x - whole, jnp.where(whole == 0, x * (1 + x), jnp.where(whole == 1, x, 1))
    for k in range(2, _LARGE):
        factor *= jnp.where(whole > k, t + k, 1)
    return t * _series(_AROUND_TWO, t) + jnp.where(whole < 2, -1, 1) * jnp.log(factor)


def _gammaln_of_large(x: Array) -> Array:
    """Stirling's series."""
    terms = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(_BERNOULLI, 1)]
    rest = (math.log(2 * math.pi) - 1) / 2 + _series(terms, 1 / (x * x)) / x
    return (x - 0.5) * (jnp.log(x) - 1) + rest


@custom_jvp
def _gammaln(x: Array) -> Array:
    size = abs(x)
    y = jnp.where(size < _LARGE, _gammaln_of_small(size), _gammaln_of_large(size))
    # gamma(x) * gamma(-x) = -pi / (x * sin(pi * x)). A whole turn is taken off exactly.
    sine = abs(jnp.sin(math.pi * (x - jnp.rint(x))))
    reflected = -jnp.log(sine / math.pi) - (jnp.log(size) + y)
    return jnp.where(_is_pole(x), math.inf, jnp.where(x < 0, reflected, y))


def _digamma(x: Array) -> Array:
    is_negative = x < 0
    positive = jnp.where(is_negative, 1 - x, x)
    large = positive + _LARGE
    inverse = 1 / large
    terms = [number / (2 * k) for k, number in enumerate(_BERNOULLI, 1)]
    y = jnp.log(large) - inverse * (0.5 + inverse * _series(terms, inverse * inverse))
    y -= sum(1 / (positive + k) for k in reversed(range(_LARGE)))
    angle = math.pi * jnp.where(is_negative, x - jnp.rint(x), 0.5)
    y = jnp.where(is_negative, y - math.pi * jnp.cos(angle) / jnp.sin(angle), y)
    return jnp.where(_is_pole(x), math.nan, y)


_gammaln.defjvps(lambda t, y, x: t * _digamma(x))


def _gammasgn(x: Array) -> Array:
    is_negative = jnp.signbit(x) & ((x == 0) | (jnp.floor(x) % 2 != 0))
    is_undefined = jnp.isnan(x) | (_is_pole(x) & (x != 0))
    return jnp.where(is_undefined, math.nan, jnp.where(is_negative, -1, jnp.ones_like(x)))


@operation
def gammaln(x: Array) -> Array:
    """`log|gamma(x)|`, which stays finite where `gamma` overflows."""
    return _of_reals("gammaln", _gammaln, x)


@operation
def gammasgn(x: Array) -> Array:
    """The sign of `gamma(x)`, which is NaN at the negative integers."""
    return _of_reals("gammasgn", _gammasgn, x)


@operation
def gamma(x: Array) -> Array:
    """The gamma function, which is `(x - 1)!` at the positive integers."""
    return _of_reals("gamma", lambda x: _gammasgn(x) * jnp.exp(_gammaln(x)), x)


@operation
def digamma(x: Array) -> Array:
    """The derivative of `gammaln`. It is NaN at zero and at the negative integers."""
    return _of_reals("digamma", _digamma, x)


@operation
def expit(x: Array) -> Array:
    """`1 / (1 + exp(-x))`."""
    return lax.logistic(*promote_inexact(x))


@custom_jvp
def _logit(x: Array) -> Array:
    # Near a half the odds are near one, and rounding them would lose their logarithm.
    return jnp.where(abs(x - 0.5) < 0.25, jnp.log1p((2 * x - 1) / (1 - x)), jnp.log(x / (1 - x)))


_logit.defjvps(lambda t, y, x: t / (x * (1 - x)))


@operation
def logit(x: Array) -> Array:
    """`log(x / (1 - x))`, the inverse of `expit`."""
    log_odds: Array = _logit(*promote_inexact(x))
    return log_odds


def _times_logarithm(x: Array, y: Array, log: Callable[[Array], Array], shift: int) -> Array:
    """`x * log(y)`, where the derivative of `log` is `1 / (y + shift)`."""
    product = custom_jvp(lambda x, y: jnp.where((x == 0) & (y == y), 0, x * log(y)))
    product.defjvps(lambda t, _, x, y: t * log(y), lambda t, _, x, y: t * (x / (y + shift)))
    result: Array = product(*broadcast(*promote_inexact(x, y)))
    return result


@operation
def xlogy(x: Array, y: Array) -> Array:
    """`x * log(y)`, and zero where `x` is zero."""
    return _times_logarithm(x, y, jnp.log, 0)


@operation
def xlog1py(x: Array, y: Array) -> Array:
    """`x * log1p(y)`, and zero where `x` is zero."""
    return _times_logarithm(x, y, jnp.log1p, 1)


def softmax(x: Array, /, *, axis: Axes = None) -> Array:
    """`exp(x)`, scaled to sum to one along `axis`, or over the whole array."""
    return nn.softmax(x, axis)


def log_softmax(x: Array, /, *, axis: Axes = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    return nn.log_softmax(x, axis)
