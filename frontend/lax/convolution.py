"""Primitives over sliding windows: convolutions in any layout, and `reduce_window`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stepwell.dialects import alu, tensor
from stepwell.dialects.types import Shape, category
from stepwell.frontend import numpy as jnp
from stepwell.frontend import tree
from stepwell.frontend.array import Array, spec_of
from stepwell.frontend.config import as_precision
from stepwell.frontend.dispatch import bind, operation
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.lax import elementwise as lax
from stepwell.frontend.numpy.reductions import combiner, reduce
from stepwell.frontend.promotion import ShapeError, convert, elementwise
from stepwell.frontend.specs import as_ints
from stepwell.frontend.transforms.custom import custom_jvp

# fmt: off
__all__ = [
    "ConvDimensionNumbers", "conv", "conv_dimension_numbers", "conv_general_dilated",
    "conv_transpose", "conv_with_general_padding", "padtype_to_pads", "reduce_window",
]
# fmt: on

Padding: TypeAlias = str | Sequence[Sequence[int]]


class ConvDimensionNumbers(NamedTuple):
    """The axes of the input and the result as (batch, feature, space...), and those of the
    filters as (output feature, input feature, space...)."""

    lhs_spec: Sequence[int]
    rhs_spec: Sequence[int]
    out_spec: Sequence[int]


def conv_dimension_numbers(
    lhs_shape: Shape, rhs_shape: Shape, dimension_numbers: Any
) -> ConvDimensionNumbers:
    """The axes that layouts such as `("NHWC", "HWIO", "NHWC")` name. None is channels first."""
    rank = len(lhs_shape)
    if rank != len(rhs_shape) or rank < 2:
        raise ShapeError(f"conv: expected equal ranks of 2 or more, got {lhs_shape}, {rhs_shape}")
    specs = [range(rank)] * 3 if dimension_numbers is None else list(dimension_numbers)
    if len(specs) == 3 and all(isinstance(layout, str) for layout in specs):
        space = "".join(letter for letter in dimension_numbers[1] if letter not in "OI")
        specs = [
            [layout.find(letter) for letter in roles + space] if len(layout) == rank else []
            for layout, roles in zip(dimension_numbers, ("NC", "OI", "NC"), strict=True)
        ]
    if [sorted(axes) for axes in specs] != [list(range(rank))] * 3:
        raise ShapeError(
            f"conv: {dimension_numbers} are not three layouts of {rank} axes\n"
            '  hint: write them like ("NHWC", "HWIO", "NHWC")'
        )
    return ConvDimensionNumbers(*map(tuple, specs))


def _per_axis(name: str, numbers: Sequence[int] | None, rank: int) -> Shape:
    sizes = (1,) * rank if numbers is None else as_ints(numbers)
    if len(sizes) != rank or min(sizes, default=1) < 1:
        raise ShapeError(f"{name} must be {rank} positive numbers, got {numbers}")
    return sizes


def _dilated(sizes: Shape, dilations: Shape) -> Shape:
    return tuple(max((n - 1) * d + 1, 0) for n, d in zip(sizes, dilations, strict=True))


def padtype_to_pads(
    in_shape: Shape, window_shape: Shape, window_strides: Shape, padding: str
) -> list[tuple[int, int]]:
    """The `(low, high)` of each axis. "VALID" pads nothing. "SAME" gives `ceil(size / stride)`
    windows, with any odd element of padding at the end, or at the start under "SAME_LOWER"."""
    name = padding.upper()
    if name not in ("VALID", "SAME", "SAME_LOWER"):
        raise ValueError(f"padding must be VALID, SAME, SAME_LOWER or pairs, got {padding!r}")
    pads = []
    for size, window, stride in zip(in_shape, window_shape, window_strides, strict=True):
        total = 0 if name == "VALID" else max(window - 1 - (size - 1) % stride, 0)
        low = (total + (name == "SAME_LOWER")) // 2
        pads.append((low, total - low))
    return pads


def _edges(padding: Padding, shape: Shape, window: Shape, strides: Shape) -> tuple[Shape, Shape]:
    pads = padtype_to_pads(shape, window, strides, padding) if isinstance(padding, str) else padding
    pairs = [as_ints(pair) for pair in pads]
    if [len(pair) for pair in pairs] != [2] * len(shape):
        raise ValueError(f"padding must be {len(shape)} pairs of (low, high), got {padding}")
    return tuple(low for low, _ in pairs), tuple(high for _, high in pairs)


def _grouped(x: Array, filters: Array, by_feature: int, by_batch: int) -> tuple[Array, Array]:
    """Gives the group an axis of its own, in both operands."""
    (batch, features, *space), (outputs, inputs, *window) = x.shape, filters.shape
    groups = by_feature * by_batch
    if min(by_feature, by_batch) != 1:
        raise ValueError(f"conv: cannot have {by_feature} feature and {by_batch} batch groups")
    if features != inputs * by_feature or outputs % groups or batch % by_batch:
        raise ShapeError(
            f"conv: a batch of {batch} with {features} features does not fit filters with {inputs} "
            f"input and {outputs} output features, in {groups} group(s)\n"
            "  hint: check that `dimension_numbers` names the layouts that the arrays have"
        )
    if by_batch > 1:
        x = x.reshape(groups, batch // groups, inputs, *space).swapaxes(0, 1)
    x = x.reshape(batch // by_batch, groups, inputs, *space)
    return x, filters.reshape(groups, outputs // groups, inputs, *window)


@operation
def conv_general_dilated(
    lhs: Array,
    rhs: Array,
    window_strides: Sequence[int],
    padding: Padding,
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    precision: Any = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """Cross-correlates `lhs` with the filters `rhs`, along any number of spatial axes.

    A dilation spreads that operand's elements apart with zeros. Negative padding crops. The
    features, or the batch, may be cut into groups, each with its own share of the filters.
    """
    axes = conv_dimension_numbers(lhs.shape, rhs.shape, dimension_numbers)
    lhs, rhs = lax.same_type("conv", lhs, rhs)
    x, filters = lhs.transpose(axes.lhs_spec), rhs.transpose(axes.rhs_spec)
    rank = x.ndim - 2
    strides = _per_axis("conv: window_strides", window_strides, rank)
    holes = _per_axis("conv: lhs_dilation", lhs_dilation, rank)
    dilations = _per_axis("conv: rhs_dilation", rhs_dilation, rank)
    if isinstance(padding, str) and math.prod(holes) > 1:
        raise ValueError(
            f"conv: padding {padding!r} has no meaning with lhs_dilation={holes}\n"
            "  hint: give pairs of (low, high), or call `conv_transpose`"
        )
    low, high = _edges(padding, x.shape[2:], _dilated(filters.shape[2:], dilations), strides)
    dtype = x.dtype if preferred_element_type is None else canonical(preferred_element_type)
    if category(dtype) != category(x.dtype):
        x, filters = convert(x, dtype), convert(filters, dtype)
    result = bind(
        tensor.conv,
        *_grouped(x, filters, feature_group_count, batch_group_count),
        strides=strides,
        low=low,
        high=high,
        input_dilations=holes,
        dilations=dilations,
        precision=as_precision(precision),
        dtype=dtype,
    )
    result = result.reshape(result.shape[0], filters.shape[0], *result.shape[3:])
    return jnp.moveaxis(result, range(result.ndim), axes.out_spec)


def conv_with_general_padding(
    lhs: Array,
    rhs: Array,
    window_strides: Sequence[int],
    padding: Padding,
    lhs_dilation: Sequence[int] | None,
    rhs_dilation: Sequence[int] | None,
    precision: Any = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """`conv_general_dilated` with channels first and no groups."""
    geometry = (window_strides, padding, lhs_dilation, rhs_dilation)
    return conv_general_dilated(
        lhs, rhs, *geometry, precision=precision, preferred_element_type=preferred_element_type
    )


def conv(
    lhs: Array,
    rhs: Array,
    window_strides: Sequence[int],
    padding: Padding,
    precision: Any = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """`conv_general_dilated` with channels first, no groups and no dilation."""
    return conv_with_general_padding(
        lhs, rhs, window_strides, padding, None, None, precision, preferred_element_type
    )


def _transposed_edges(window: int, stride: int, padding: str | Sequence[int]) -> tuple[int, int]:
    """The padding of a dilated input that undoes a forward convolution's `padding`."""
    if not isinstance(padding, str):
        return window - 1 - padding[0], window - 1 - padding[1]
    if padding == "VALID":
        return window - 1, max(window, stride) - 1
    if padding != "SAME":
        raise ValueError(f"conv_transpose: padding must be VALID, SAME or pairs, got {padding!r}")
    low = min(window - 1, (window + stride - 1) // 2)
    return low, window + stride - 2 - low


@operation
def conv_transpose(
    lhs: Array,
    rhs: Array,
    strides: Sequence[int],
    padding: Padding,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    transpose_kernel: bool = False,
    precision: Any = None,
    preferred_element_type: DTypeLike = None,
    use_consistent_padding: bool = False,
) -> Array:
    """A convolution whose strides enlarge the result. By default, channels come last.

    With `transpose_kernel` it is the gradient of the convolution with the same filters. Pairs in
    `padding` pad the dilated input or, with `use_consistent_padding`, are the forward ones.
    """
    if dimension_numbers is None:
        rank = lhs.ndim - 2
        data = (0, rank + 1, *range(1, rank + 1))
        dimension_numbers = (data, (rank + 1, rank, *range(rank)), data)
    axes = conv_dimension_numbers(lhs.shape, rhs.shape, dimension_numbers)
    outputs, inputs, *space = axes.rhs_spec
    strides = _per_axis("conv_transpose: strides", strides, len(space))
    dilations = _per_axis("conv_transpose: rhs_dilation", rhs_dilation, len(space))
    if isinstance(padding, str) or use_consistent_padding:
        window = _dilated(tuple(rhs.shape[axis] for axis in space), dilations)
        forward: list[Any] = [padding] * len(space) if isinstance(padding, str) else [*padding]
        padding = [_transposed_edges(*axis) for axis in zip(window, strides, forward, strict=True)]
    if transpose_kernel:
        rhs = jnp.flip(rhs, space).swapaxes(outputs, inputs)
    geometry = ((1,) * len(space), padding, strides, dilations, axes)
    return conv_general_dilated(
        lhs, rhs, *geometry, precision=precision, preferred_element_type=preferred_element_type
    )


class _Window(NamedTuple):
    sizes: Shape
    strides: Shape
    dilations: Shape
    low: Shape
    high: Shape
    interior: Shape

    def slide(self, x: Array, fill: Any) -> Array:
        """Every window of `x`: the positions' axes, and then as many of the windows' own."""
        sizes, strides, dilations, low, high, interior = self
        fill = jnp.asarray(fill, x.dtype)
        padded = bind(tensor.pad, x, fill, low=low, high=high, interior=interior)
        return bind(tensor.windows, padded, sizes=sizes, strides=strides, dilations=dilations)

    @property
    def axes(self) -> Shape:
        return tuple(range(len(self.sizes), 2 * len(self.sizes)))


_KINDS: dict[object, str] = {
    function: kind
    for kind, functions in {
        "add": (lax.add, jnp.add, operator.add),
        "mul": (lax.mul, jnp.multiply, operator.mul),
        "max": (lax.max, jnp.maximum),
        "min": (lax.min, jnp.minimum),
        "and": (lax.bitwise_and, jnp.bitwise_and, operator.and_),
        "or": (lax.bitwise_or, jnp.bitwise_or, operator.or_),
    }.items()
    for function in functions
}


def _identity(kind: str, x: Array) -> Array:
    return bind(tensor.full, shape=(), number=alu.identity(kind, x.dtype), dtype=x.dtype)


def _pool(x: Array, kind: str, window: _Window) -> Array:
    return reduce(window.slide(x, _identity(kind, x)), kind, window.axes)


_extreme = custom_jvp(_pool, nondiff_argnums=(1, 2))


@_extreme.defjvp
def _extreme_jvp(kind: str, window: _Window, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Unlike a reduction, which splits a tie, a window follows the first of its extremes."""
    (x,), (tangent,) = primals, tangents
    result, count = _extreme(x, kind, window), math.prod(window.sizes)
    is_extreme = window.slide(x, _identity(kind, x)) == jnp.expand_dims(result, window.axes)
    place = jnp.arange(count).reshape(window.sizes)
    first = reduce(jnp.where(is_extreme, place, count), "min", window.axes, keepdims=True)
    return result, jnp.where(place == first, window.slide(tangent, 0), 0).sum(window.axes)


@operation
def _reduce_window(x: Array, initial: Array | None, kind: str, window: _Window) -> Array:
    result: Array = (_extreme if kind in ("max", "min") else _pool)(x, kind, window)
    if initial is None:
        return result
    return elementwise(alu.COMBINERS[kind], convert(initial, x.dtype), result)


def _fold_window(operand: Any, initial: Any, combine: Callable[..., Any], window: _Window) -> Any:
    """Applies any elementwise function to a window's elements in turn."""
    windows = tree.map(window.slide, operand, initial)
    start = tree.map(lambda x, value: jnp.asarray(value, x.dtype), windows, initial)
    items = (tree.map(operator.itemgetter((..., *at)), windows) for at in np.ndindex(window.sizes))
    return functools.reduce(combine, items, start)


def reduce_window(
    operand: Any,
    init_value: Any,
    computation: Callable[[Any, Any], Any],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> Any:
    """Combines `init_value` with the elements of each window: pooling.

    `lax.add`, `mul`, `max`, `min`, `bitwise_and` and `bitwise_or` become one reduction. Any other
    elementwise function, also of pytrees, is written out once for each element of the window.
    """
    first = spec_of(tree.leaves(operand)[0]).type
    sizes = _per_axis("reduce_window: window_dimensions", window_dimensions, first.rank)
    strides = _per_axis("reduce_window: window_strides", window_strides, first.rank)
    holes = _per_axis("reduce_window: base_dilation", base_dilation, first.rank)
    dilations = _per_axis("reduce_window: window_dilation", window_dilation, first.rank)
    low, high = _edges(padding, first.shape, _dilated(sizes, dilations), strides)
    window = _Window(sizes, strides, dilations, low, high, tuple(n - 1 for n in holes))
    if computation not in _KINDS:
        return _fold_window(tree.map(jnp.asarray, operand), init_value, computation, window)
    if jnp.ndim(init_value):
        raise ShapeError(f"reduce_window: init_value must be a scalar, got {spec_of(init_value)}")
    kind = combiner(_KINDS[computation], first.dtype)
    is_neutral = not isinstance(init_value, Array) and init_value == alu.identity(kind, first.dtype)
    return _reduce_window(operand, None if is_neutral else init_value, kind, window)
