"""Distributions over the real numbers. Most are an inverse distribution function of `uniform`.

A `shape` of None is that of the parameters. Samples are differentiable in the parameters.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepwell.dialects.types import Shape, category, real_dtype
from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dtypes import DTypeLike
from stepwell.frontend.linalg import factors
from stepwell.frontend.promotion import ShapeError, common_shape, convert, promote_inexact
from stepwell.frontend.random.keys import bits, sample_dtype, sampler, split
from stepwell.frontend.special import erfinv
from stepwell.frontend.specs import as_shape
from stepwell.frontend.transforms.control import while_loop
from stepwell.frontend.transforms.derivatives import stop_gradient
from stepwell.frontend.transforms.vmap import vmap

# fmt: off
__all__ = [
    "ball", "cauchy", "double_sided_maxwell", "exponential", "gumbel", "laplace", "logistic",
    "lognormal", "maxwell", "multivariate_normal", "normal", "pareto", "rayleigh", "triangular",
    "truncated_normal", "uniform", "weibull_min",
]
# fmt: on


def sample_shape(name: str, shape: Sequence[int] | None, *parameters: Shape) -> Shape:
    """The shape to draw, to which the shapes of the parameters must broadcast."""
    if shape is None:
        return common_shape(*parameters, name=name)
    if common_shape(wanted := as_shape(shape), *parameters, name=name) != wanted:
        raise ShapeError(f"{name}: parameters of shapes {parameters} do not fit shape {wanted}")
    return wanted


def _prepare(name: str, shape: Sequence[int] | None, dtype: DTypeLike, *parameters: Any) -> Any:
    """The shape and float type to draw, and then the parameters as arrays of that type."""
    dtype = sample_dtype(name, dtype, float, "f")
    arrays = [jnp.asarray(x, dtype) for x in parameters]
    return sample_shape(name, shape, *(x.shape for x in arrays)), dtype, *arrays


def _limits(name: str, dtype: DTypeLike) -> Any:
    return jnp.finfo(sample_dtype(name, dtype, float, "f"))


@sampler
def uniform(
    key: Array,
    shape: Sequence[int] = (),
    dtype: DTypeLike = None,
    minval: Array | float = 0.0,
    maxval: Array | float = 1.0,
) -> Array:
    """Uniform on `[minval, maxval)`."""
    shape, dtype, low, high = _prepare("uniform", shape, dtype, minval, maxval)
    digits, word = jnp.finfo(dtype).nmant, np.dtype(f"u{dtype.itemsize}")
    source = np.dtype("u1") if digits < 8 else word
    fraction = convert(bits(key, shape, source), word) >> (8 * source.itemsize - digits)
    # Under the exponent of 1, any fraction is a number in [1, 2).
    unit = lax.bitcast_convert_type(fraction | np.ones((), dtype).view(word), dtype) - 1
    if not isinstance(minval, Array) and not isinstance(maxval, Array):  # The defaults.
        return unit
    return jnp.maximum(low, unit * (high - low) + low)


def _symmetric(name: str, key: Array, shape: Sequence[int], dtype: DTypeLike) -> Array:
    """Uniform on the open interval (-1, 1)."""
    return uniform(key, shape, dtype, -1 + float(_limits(name, dtype).epsneg), 1.0)


def _positive(name: str, key: Array, shape: Sequence[int], dtype: DTypeLike) -> Array:
    """Uniform on the open interval (0, 1)."""
    return uniform(key, shape, dtype, float(_limits(name, dtype).tiny), 1.0)


@sampler
def normal(key: Array, shape: Sequence[int] = (), dtype: DTypeLike = None) -> Array:
    """Normal, with mean 0 and variance 1. The type may be complex."""
    dtype = sample_dtype("normal", dtype, float, "fc")
    if category(dtype) == "c":
        parts = (normal(part, shape, real_dtype(dtype)) / math.sqrt(2) for part in split(key))
        return lax.complex(*parts)
    return math.sqrt(2) * erfinv(_symmetric("normal", key, shape, dtype))


@sampler
def truncated_normal(
    key: Array,
    lower: Array,
    upper: Array,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike = None,
) -> Array:
    """A standard normal, given that it lies strictly between `lower` and `upper`."""
    shape, dtype, lower, upper = _prepare("truncated_normal", shape, dtype, lower, upper)
    root = math.sqrt(2)
    x = root * erfinv(uniform(key, shape, dtype, lax.erf(lower / root), lax.erf(upper / root)))
    lower, upper = stop_gradient((lower, upper))
    return jnp.clip(x, jnp.nextafter(lower, math.inf), jnp.nextafter(upper, -math.inf))


@sampler
def lognormal(
    key: Array,
    sigma: Array | float = 1.0,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike = None,
) -> Array:
    """The exponential of a normal with standard deviation `sigma`."""
    shape, dtype, sigma = _prepare("lognormal", shape, dtype, sigma)
    return jnp.exp(normal(key, shape, dtype) * sigma)


@sampler
def multivariate_normal(
    key: Array,
    mean: Array,
    cov: Array,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike = None,
    method: str = "cholesky",
) -> Array:
    """Normal vectors, along a last axis. The methods "svd" and "eigh" allow a singular `cov`."""
    mean, cov = promote_inexact(mean, cov)
    if not mean.ndim or cov.shape[-2:] != mean.shape[-1:] * 2:
        raise ShapeError(f"multivariate_normal: mean {mean.shape} does not fit cov {cov.shape}")
    shape = sample_shape("multivariate_normal", shape, mean.shape[:-1], cov.shape[:-2])
    if method == "cholesky":
        factor = factors.cholesky(cov)
    elif method in ("svd", "eigh"):
        axes, variances = factors.svd(cov)[:2] if method == "svd" else factors.eigh(cov)[::-1]
        factor = axes * jnp.sqrt(variances)[..., None, :]
    else:
        raise ValueError(f"multivariate_normal: no method {method!r}; use cholesky, svd or eigh")
    return mean + (factor @ normal(key, (*shape, mean.shape[-1], 1), dtype))[..., 0]


@sampler
def exponential(key: Array, shape: Sequence[int] = (), dtype: DTypeLike = None) -> Array:
    """Density `exp(-x)`, from 0 on."""
    return -jnp.log1p(-uniform(key, shape, dtype))


@sampler
def cauchy(key: Array, shape: Sequence[int] = (), dtype: DTypeLike = None) -> Array:
    """Density `1 / (pi * (1 + x ** 2))`."""
    u = uniform(key, shape, dtype, float(_limits("cauchy", dtype).eps), 1.0)
    return jnp.tan(math.pi * (u - 0.5))


@sampler
def laplace(key: Array, shape: Sequence[int] = (), dtype: DTypeLike = None) -> Array:
    """Density `exp(-|x|) / 2`."""
    u = _symmetric("laplace", key, shape, dtype)
    return jnp.sign(u) * jnp.log1p(-abs(u))


@sampler
def logistic(key: Array, shape: Sequence[int] = (), dtype: DTypeLike = None) -> Array:
    """The distribution whose distribution function is the sigmoid."""
    u = _positive("logistic", key, shape, dtype)
    return jnp.log(u) - jnp.log1p(-u)


def is_fine(name: str, mode: str | None) -> bool:
    """Whether a mode asks for two uniforms a sample, to resolve probabilities below epsilon."""
    if mode not in (None, "low", "high"):
        raise ValueError(f"{name}: mode must be low or high, got {mode!r}")
    return mode == "high"


@sampler
def gumbel(
    key: Array, shape: Sequence[int] = (), dtype: DTypeLike = None, mode: str | None = None
) -> Array:
    """Distribution function `exp(-exp(-x))`. The mode "high" reaches further into the tail."""
    if not is_fine("gumbel", mode):
        return -jnp.log(-jnp.log(_positive("gumbel", key, shape, dtype)))
    limits = _limits("gumbel", dtype)
    coarse, fine = uniform(key, (2, *as_shape(shape)), dtype)
    u = jnp.where(coarse < 0.5, coarse + float(limits.eps) * fine + float(limits.tiny), coarse)
    return -jnp.log(-jnp.log1p(-u))


@sampler
def pareto(
    key: Array, b: Array, shape: Sequence[int] | None = None, dtype: DTypeLike = None
) -> Array:
    """Density `b / x ** (b + 1)`, from 1 on."""
    shape, dtype, b = _prepare("pareto", shape, dtype, b)
    return jnp.exp(exponential(key, shape, dtype) / b)


@sampler
def rayleigh(
    key: Array, scale: Array, shape: Sequence[int] | None = None, dtype: DTypeLike = None
) -> Array:
    """The length of a normal vector in the plane, with standard deviation `scale`."""
    shape, dtype, scale = _prepare("rayleigh", shape, dtype, scale)
    return jnp.multiply(scale, jnp.sqrt(-2 * jnp.log(_positive("rayleigh", key, shape, dtype))))


@sampler
def weibull_min(
    key: Array,
    scale: Array,
    concentration: Array,
    shape: Sequence[int] = (),
    dtype: DTypeLike = None,
) -> Array:
    """Distribution function `1 - exp(-(x / scale) ** concentration)`."""
    return exponential(key, shape, dtype) ** (1.0 / concentration) * scale


@sampler
def triangular(
    key: Array,
    left: Array,
    mode: Array,
    right: Array,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike = None,
) -> Array:
    """A density that rises in a line from `left` to `mode`, and falls in one to `right`."""
    shape, dtype, left, mode, right = _prepare("triangular", shape, dtype, left, mode, right)
    u, width = uniform(key, shape, dtype), right - left
    is_rising = u < (mode - left) / width
    distance = jnp.sqrt(width * jnp.where(is_rising, u * (mode - left), (1 - u) * (right - mode)))
    return jnp.where(is_rising, left + distance, right - distance)


@sampler
def maxwell(key: Array, shape: Sequence[int] = (), dtype: DTypeLike = None) -> Array:
    """The length of a standard normal vector in space."""
    return jnp.sqrt(jnp.square(normal(key, (*as_shape(shape), 3), dtype)).sum(-1))


def with_random_sign(key: Array, x: Array) -> Array:
    return jnp.where(uniform(key, x.shape) < 0.5, x, -x)


@sampler
def double_sided_maxwell(
    key: Array, loc: Array, scale: Array, shape: Sequence[int] = (), dtype: DTypeLike = None
) -> Array:
    """`loc`, plus or minus `scale` times a `maxwell`. The parameters' axes follow `shape`."""
    own = common_shape(loc.shape, scale.shape, name="double_sided_maxwell")
    size_key, sign_key = split(key)
    size = maxwell(size_key, (as_shape(shape) or own) + own, dtype)
    return with_random_sign(sign_key, size) * scale + loc


def _gamma(key: Array, alpha: float, dtype: DTypeLike) -> Array:
    """One gamma variate, by Marsaglia and Tsang's rejection. It needs `alpha >= 1`, so a smaller
    one is raised by one, and a uniform's power makes up for that."""
    d = alpha + (alpha < 1) - 1 / 3
    c = 1 / math.sqrt(9 * d)

    def draw(state: Any) -> Any:
        rest, own = split(state[0])
        return rest, normal(own, (), dtype)

    def attempt(state: Any) -> Any:
        rest, normal_key, uniform_key = split(state[0], 3)
        unusable = jnp.asarray(-math.inf, dtype)
        _, x = while_loop(lambda state: 1 + c * state[1] <= 0, draw, (normal_key, unusable))
        v, u = (1 + c * x) ** 3, uniform(uniform_key, (), dtype)
        return rest, v, jnp.log(u) >= x * x / 2 + d * (1 - v + jnp.log(v))

    key, boost_key = split(key)
    v: Array = while_loop(lambda state: state[2], attempt, (key, jnp.ones((), dtype), True))[1]
    return d * v if alpha >= 1 else d * v * (1 - uniform(boost_key, (), dtype)) ** (1 / alpha)


@sampler
def ball(
    key: Array, d: int, p: float = 2, shape: Sequence[int] = (), dtype: DTypeLike = None
) -> Array:
    """Points, along a last axis of size `d`, that are uniform in the unit ball of the `p`-norm."""
    shape, dtype = _prepare("ball", shape, dtype)
    direction_key, radius_key = split(key)
    size_key, sign_key = split(direction_key)
    keys = split(size_key, math.prod(shape) * d)
    powers = vmap(lambda own: _gamma(own, 1 / p, dtype))(keys).reshape(*shape, d)
    total = powers.sum(-1) + exponential(radius_key, shape, dtype)
    return with_random_sign(sign_key, (powers / total[..., None]) ** (1 / p))
