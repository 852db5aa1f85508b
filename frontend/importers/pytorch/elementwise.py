"""Rules for the ops that work element by element, and for those that make tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from stepwell.dialects.types import BOOL, F32, I64, category
from stepwell.frontend import lax, nn, random, special
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array, library
from stepwell.frontend.importers.pytorch.rule import Call, Rule, cast, plain
from stepwell.frontend.importers.pytorch.tensors import OUR_DTYPES, THEIR_DTYPES


def _scaled(x: Array, factor: Any) -> Array:
    return x if factor == 1 else x * cast(factor, x.dtype)


def _divide(x: Array, y: Array, rounding_mode: str | None = None) -> Array:
    if rounding_mode == "floor":
        return x // y
    quotient = lax.div(*jnp.broadcast_arrays(x, y))
    return jnp.trunc(quotient) if rounding_mode else quotient


def _power(call: Call, x: Any, y: Any) -> Array:
    x = call.widen(x)
    if isinstance(y, float) and category(x.dtype) == "f" and abs(y) == 0.5:
        return jnp.sqrt(x) if y > 0 else lax.rsqrt(x)
    if isinstance(y, int | float) and y in range(-2, 5):
        return lax.integer_pow(x, int(y))
    y = call.widen(y)
    if category(x.dtype) == "i":
        return jnp.where(y < 0, jnp.where(abs(x) == 1, x ** (y & 1), 0), x ** abs(y))
    power: Array = x**y
    return power


def _clamp(call: Call, x: Array, min: Any = None, max: Any = None) -> Array:
    return jnp.clip(*(bound if bound is None else call.widen(bound) for bound in (x, min, max)))


# fmt: off
_SAME_IN_NUMPY = (
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and", "bitwise_left_shift",
    "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "ceil", "copysign", "cos",
    "cosh", "exp", "exp2", "expm1", "floor", "floor_divide", "fmax", "fmin", "fmod", "hypot", "log",
    "log10", "log1p", "log2", "logaddexp", "maximum", "minimum", "reciprocal", "remainder", "sin",
    "sinh", "sqrt", "tan", "tanh", "trunc",
)
_ARITHMETIC: dict[str, Callable[..., Array]] = {
    **{name: library(name) for name in _SAME_IN_NUMPY},
    "add": lambda x, y, alpha=1: x + _scaled(y, alpha),
    "sub": lambda x, y, alpha=1: x - _scaled(y, alpha),
    "mul": jnp.multiply, "div": _divide, "neg": jnp.negative, "round.default": jnp.rint,
    "sign": lambda x: x if x.dtype == BOOL else cast(x > 0, x.dtype) - (x < 0),
    "rsqrt": lax.rsqrt, "sigmoid": lax.logistic, "relu": nn.relu, "erf": lax.erf, "erfc": lax.erfc,
    "erfinv": special.erfinv, "lgamma": special.gammaln,
    "digamma": lambda x: jnp.where(x == 0, -1 / x, special.digamma(x)),
    "gelu": lambda x, approximate="none": nn.gelu(x, approximate == "tanh"),
    "__lshift__": jnp.left_shift, "__rshift__": jnp.right_shift,
}
_UNCONVERTED = (
    "abs", "isinf", "isnan", "logical_and", "logical_not", "logical_or", "logical_xor", "signbit"
)
_UNFILLED = (
    "empty", "empty_strided", "empty_permuted", "new_empty_strided", "_efficientzerotensor"
)
_COMPARISONS = {"eq": jnp.equal, "ne": jnp.not_equal, "lt": jnp.less, "le": jnp.less_equal,
                "gt": jnp.greater, "ge": jnp.greater_equal}
# fmt: on


def _arithmetic(function: Callable[..., Array]) -> Rule:
    """At most two arguments are operands."""
    return lambda call, *xs, **options: function(*map(call.widen, xs[:2]), *xs[2:], **options)


def _comparison(function: Callable[..., Array]) -> Rule:
    def stand_in(x: Any) -> Any:
        is_array = isinstance(x, Array)
        return torch.empty((0,) * x.ndim, dtype=THEIR_DTYPES[x.dtype]) if is_array else x

    def rule(call: Call, x: Array, y: Any) -> Array:
        dtype = OUR_DTYPES[torch.result_type(stand_in(x), stand_in(y))]
        return function(cast(x, dtype), cast(y, dtype))

    return rule


def _full(call: Call, number: Any) -> Array:
    return jnp.broadcast_to(call.cast(number), call.shape)


def _arange(call: Call, start: Any, step: Any) -> Array:
    count = cast(lax.iota(I64, call.shape[0]), call.widen(0).dtype)
    return count * call.widen(step) + call.widen(start)


def _bernoulli(call: Call, chance: Any) -> Array:
    return random.uniform(call.new_key(), call.shape, F32) < cast(chance, F32)


def _uniform(call: Call, *_: Any) -> Array:
    return random.uniform(call.new_key(), call.shape, call.dtype)


def _normal(call: Call, *_: Any) -> Array:
    return random.normal(call.new_key(), call.shape, call.widen(0).dtype)


def _integers(call: Call, low: int, high: int, size: Any = None) -> Array:
    return random.randint(call.new_key(), call.shape, low, high, call.dtype)


RULES: dict[str, Rule] = {
    **{name: _arithmetic(function) for name, function in _ARITHMETIC.items()},
    **{name: _comparison(function) for name, function in _COMPARISONS.items()},
    **{name: plain(library(name)) for name in _UNCONVERTED},
    "pow": _power,
    "round.decimals": lambda call, x, *, decimals: jnp.round(call.widen(x), decimals),
    "clamp": _clamp,
    "hardtanh": lambda call, x, min_val=-1, max_val=1: _clamp(call, x, min_val, max_val),
    "where": lambda call, mask, x, y: jnp.where(mask, call.cast(x), call.cast(y)),
    "complex": plain(lambda x, y: lax.complex(*jnp.broadcast_arrays(x, y))),
    "_conj": plain(jnp.conj),
    "view_as_real": plain(lambda x: jnp.stack([x.real, x.imag], -1)),
    "view_as_complex": plain(lambda x: lax.complex(x[..., 0], x[..., 1])),
    # Making tensors.
    **dict.fromkeys(_UNFILLED, lambda call, *_: _full(call, 0)),
    **dict.fromkeys(("full", "full_like"), lambda call, _, fill_value: _full(call, fill_value)),
    "scalar_tensor": _full,
    "copy": lambda call, x, source, non_blocking=False: _full(call, source),
    "arange.start_step": lambda call, start, end, step=1: _arange(call, start, step),
    "prims.iota": lambda call, length, *, start, step: _arange(call, start, step),
    # Random numbers.
    **dict.fromkeys(("rand.default", "rand_like.default"), _uniform),
    **dict.fromkeys(("randn.default", "randn_like.default"), _normal),
    "randint.default": lambda call, high, size: _integers(call, 0, high),
    "randint.low": _integers,
    "randperm.default": lambda call, n: random.permutation(call.new_key(), n),
    "bernoulli.default": _bernoulli,
    "bernoulli.p": lambda call, x, p: _bernoulli(call, p),
}
