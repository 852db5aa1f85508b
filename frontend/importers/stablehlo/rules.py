"""The ops without regions. A rule takes the op and its operands, and returns its results."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from stepwell.dialects import tensor
from stepwell.dialects.types import BF16, F16, F32, F64, Shape, category
from stepwell.frontend import fft, lax, special
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array, library
from stepwell.frontend.dispatch import bind
from stepwell.frontend.importers.stablehlo.syntax import Op
from stepwell.frontend.linalg import primitives as linalg
from stepwell.frontend.tracing import from_host

Rule: TypeAlias = Callable[..., Any]

# fmt: off
_SAME_IN_NUMPY = (
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil",
    "conj", "cosh", "floor", "imag", "log", "maximum", "minimum", "multiply", "power", "real",
    "sign", "sinh", "sqrt", "square", "subtract", "tan", "tanh",
)
_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "and": lax.bitwise_and, "or": lax.bitwise_or, "xor": lax.bitwise_xor, "not": lax.bitwise_not,
    "complex": lax.complex, "cosine": lax.cos, "sine": lax.sin, "negate": lax.neg,
    "divide": lax.div, "remainder": lax.rem, "rsqrt": lax.rsqrt, "logistic": lax.logistic,
    "exponential": lax.exp, "exponential_minus_one": lax.expm1, "log_plus_one": lax.log1p,
    "count_leading_zeros": lax.clz, "popcnt": lax.population_count, "shift_left": lax.shift_left,
    "shift_right_arithmetic": lax.shift_right_arithmetic,
    "shift_right_logical": lax.shift_right_logical,
    "round_nearest_afz": lax.round, "round_nearest_even": jnp.rint, "is_finite": jnp.isfinite,
    "is_inf": jnp.isinf, "clamp": lambda low, x, high: jnp.clip(x, low, high), "select": jnp.where,
    "erf": lax.erf, "erfc": lax.erfc, "erf_inv": special.erfinv, "lgamma": special.gammaln,
    "digamma": special.digamma, "next_after": lambda x, y: library("nextafter")(x, y),
}
_COMPARISONS = {"EQ": jnp.equal, "NE": jnp.not_equal, "LT": jnp.less, "LE": jnp.less_equal,
                "GT": jnp.greater, "GE": jnp.greater_equal}
# fmt: on

FLOAT_FORMATS = {(5, 10): F16, (8, 7): BF16, (8, 23): F32, (11, 52): F64}
"""By the bits of the exponent and of the mantissa."""


def _constant(op: Op) -> Array:
    array = op["value"]
    if array.size and not any(array.strides):
        return jnp.broadcast_to(from_host(array.flat[0]), array.shape)
    return from_host(array)


def comparable(compare: Op, x: Array) -> Array:
    """What a comparison really orders: in the total order of floats, their bits."""
    if compare.get("compare_type") != "TOTALORDER" or category(x.dtype) != "f":
        return x
    bits = lax.bitcast_convert_type(x, f"i{x.itemsize}")
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _compare(op: Op, x: Array, y: Array) -> Array:
    return _COMPARISONS[op["comparison_direction"]](comparable(op, x), comparable(op, y))


def _reduce_precision(op: Op, x: Array) -> Array:
    dtype = FLOAT_FORMATS[op["exponent_bits"], op["mantissa_bits"]]
    return x if dtype.itemsize > x.itemsize else x.astype(dtype).astype(x.dtype)


def _broadcast(op: Op, x: Array) -> Array:
    axes = op["broadcast_dimensions"]
    in_order = x.transpose(sorted(range(x.ndim), key=axes.__getitem__))
    return lax.broadcast_in_dim(in_order, op.type.shape, sorted(axes))


def _pad(op: Op, x: Array, fill: Array) -> Array:
    amounts = op["edge_padding_low"], op["edge_padding_high"], op["interior_padding"]
    return lax.pad(x, fill, list(zip(*amounts, strict=True)))


def index_layout(numbers: dict[str, Any], indices: Array, *names: str) -> tuple[Any, ...]:
    """The indices with each start along the last axis, and then the named dimension numbers, of
    which the last are the indices' batching axes."""
    axis = numbers.get("index_vector_dim", 0)
    *others, batching = (numbers.get(name, ()) for name in names)
    indices = indices[..., None] if axis == indices.ndim else jnp.moveaxis(indices, axis, -1)
    return indices, *others, tuple(along - (along > axis) for along in batching)


def _gather(op: Op, x: Array, indices: Array) -> Array:
    indices, *numbers = index_layout(
        op["dimension_numbers"],
        indices,
        *("offset_dims", "collapsed_slice_dims", "start_index_map"),
        *("operand_batching_dims", "start_indices_batching_dims"),
    )
    layout = lax.GatherDimensionNumbers(*numbers)
    return lax.gather(x, indices, layout, op["slice_sizes"], mode="clip")


def _precision(op: Op) -> Any:
    """What asks for no precision follows `default_matmul_precision`."""
    if "algorithm" in op.attributes:
        return "highest"
    asked = op.get("precision_config", ())
    return None if set(asked) <= {"DEFAULT"} else asked


def _dot_general(op: Op, x: Array, y: Array) -> Array:
    numbers = op["dot_dimension_numbers"]
    axes = [
        [numbers.get(f"{side}_{role}_dimensions", ()) for side in ("lhs", "rhs")]
        for role in ("contracting", "batching")
    ]
    return lax.dot_general(x, y, axes, _precision(op), op.type.dtype)


def padding(op: Op, rank: int) -> list[list[int]]:
    pairs: list[list[int]] = op.get("padding", np.zeros((rank, 2), int)).tolist()
    return pairs


def _convolution(op: Op, x: Array, filters: Array) -> Array:
    rank = x.ndim - 2
    layouts = re.findall(r"\[(.*?)\]", op.attributes["dimension_numbers"].replace(" ", ""))
    axes: list[Shape] = [
        tuple(map(layout.split(",").index, [*roles, *map(str, range(rank))]))
        for layout, roles in zip(layouts, ("bf", "oi", "bf"), strict=True)
    ]
    flips = zip(axes[1][2:], op.get("window_reversal", ()), strict=False)
    filters = jnp.flip(filters, [axis for axis, is_flipped in flips if is_flipped])
    return lax.conv_general_dilated(
        x,
        filters,
        op.get("window_strides"),
        padding(op, rank),
        op.get("lhs_dilation"),
        op.get("rhs_dilation"),
        axes,
        op["feature_group_count"],
        op["batch_group_count"],
        _precision(op),
        op.type.dtype,
    )


def _fft(op: Op, x: Array) -> Array:
    transforms = {"FFT": fft.fftn, "IFFT": fft.ifftn, "RFFT": fft.rfftn, "IRFFT": fft.irfftn}
    lengths = op["fft_length"]
    return transforms[op["fft_type"]](x, lengths, tuple(range(-len(lengths), 0)))


def _cholesky(op: Op, a: Array) -> Array:
    if op.get("lower"):
        return linalg.cholesky(a, symmetrize_input=False)
    return linalg.cholesky(a.mT, symmetrize_input=False).mT


def _triangular_solve(op: Op, a: Array, b: Array) -> Array:
    flags = {name: op[name] for name in ("left_side", "lower", "unit_diagonal")}
    how = op["transpose_a"]
    return linalg.triangular_solve(
        a, b, transpose_a=how != "NO_TRANSPOSE", conjugate_a=how == "ADJOINT", **flags
    )


def _eigh(op: Op, a: Array) -> Any:
    return linalg.eigh(a, lower=op["backend_config"].startswith("1"), symmetrize_input=False)


def _elementwise(function: Callable[..., Array]) -> Rule:
    return lambda op, *xs: function(*xs)


def _from_numpy(name: str) -> Rule:
    return lambda op, *xs: library(name)(*xs)


RULES: dict[str, Rule] = {
    **{name: _from_numpy(name) for name in _SAME_IN_NUMPY},
    **{name: _elementwise(function) for name, function in _ELEMENTWISE.items()},
    "constant": _constant,
    "iota": lambda op: lax.broadcasted_iota(op.type.dtype, op.type.shape, op["iota_dimension"]),
    "compare": _compare,
    "convert": lambda op, x: x.astype(op.type.dtype),
    "bitcast_convert": lambda op, x: lax.bitcast_convert_type(x, op.type.dtype),
    "reduce_precision": _reduce_precision,
    # Movement.
    "broadcast_in_dim": _broadcast,
    "reshape": lambda op, x: x.reshape(op.type.shape),
    "transpose": lambda op, x: x.transpose(op["permutation"]),
    "reverse": lambda op, x: jnp.flip(x, op["dimensions"]),
    "slice": lambda op, x: lax.slice(x, op["start_indices"], op["limit_indices"], op["strides"]),
    "pad": _pad,
    "concatenate": lambda op, *xs: lax.concatenate(xs, op["dimension"]),
    "dynamic_slice": lambda op, x, *starts: lax.dynamic_slice(
        x, starts, op["slice_sizes"], allow_negative_indices=False
    ),
    "dynamic_update_slice": lambda op, x, update, *starts: lax.dynamic_update_slice(
        x, update, starts, allow_negative_indices=False
    ),
    "gather": _gather,
    # Contractions and factorisations.
    "dot_general": _dot_general,
    "dot": lambda op, x, y: jnp.dot(
        x, y, precision=_precision(op), preferred_element_type=op.type.dtype
    ),
    "convolution": _convolution,
    "fft": _fft,
    "cholesky": _cholesky,
    "triangular_solve": _triangular_solve,
    "top_k": lambda op, x: lax.top_k(x, op["k"]),
    # Hints, which change no value.
    "optimization_barrier": lambda op, *xs: [bind(tensor.opaque, x) for x in xs],
    "sdy.sharding_constraint": lambda op, x: x,
    # Custom calls whose meaning is public.
    "custom_call @Sharding": lambda op, x: x,
    "custom_call @mhlo.erf": _elementwise(lax.erf),
    "custom_call @mhlo.tan": _elementwise(lax.tan),
    "custom_call @mhlo.topk": lambda op, x: lax.top_k(x, op.type.shape[-1]),
    "custom_call @LuDecomposition": lambda op, a: linalg.lu(a),
    "custom_call @Eigh": _eigh,
}


def rule_name(op: Op) -> str:
    """An op's key in the tables. StableHLO and CHLO agree wherever they share a name."""
    name = op.name.removeprefix("stablehlo.").removeprefix("chlo.")
    return f"{name} @{op['call_target_name']}" if name == "custom_call" else name
