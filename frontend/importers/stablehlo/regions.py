"""The ops with regions. A rule takes the op, a function for each region, and then the operands."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stepwell.dialects import alu
from stepwell.dialects.types import category
from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.importers.stablehlo import idioms
from stepwell.frontend.importers.stablehlo.rules import (
    FLOAT_FORMATS,
    Rule,
    comparable,
    index_layout,
    padding,
    rule_name,
)
from stepwell.frontend.importers.stablehlo.syntax import Block, Op
from stepwell.frontend.numpy import reductions
from stepwell.frontend.tracing import Tracer
from stepwell.frontend.transforms import control
from stepwell.frontend.transforms.derivatives import vjp
from stepwell.frontend.transforms.vmap import vmap

_COMBINE: dict[str, Callable[[Array, Array], Array]] = {
    "add": jnp.add,
    "mul": jnp.multiply,
    "max": jnp.maximum,
    "min": jnp.minimum,
    "and": jnp.bitwise_and,
    "or": jnp.bitwise_or,
    "xor": jnp.bitwise_xor,
}
_SCATTERS = {
    "set": lax.scatter,
    "add": lax.scatter_add,
    "mul": lax.scatter_mul,
    "max": lax.scatter_max,
    "min": lax.scatter_min,
}


@dataclass(frozen=True)
class Closure:
    """A region, with the values around it."""

    block: Block
    outer: Mapping[str, Array]
    run: Callable[[Closure, Sequence[Array]], Mapping[str, Array]]
    """Gives every value that is in scope at the region's end."""

    def __call__(self, *xs: Array, wanted: Sequence[str] | None = None) -> list[Array]:
        values = self.run(self, xs)
        return [values[name] for name in wanted or self.block.returned]

    def on_elements(self, *xs: Array, wanted: Sequence[str] | None = None) -> list[Array]:
        """Applies a region of scalars to arrays, element by element."""
        arrays = jnp.broadcast_arrays(*xs)
        function: Callable[..., list[Array]] = functools.partial(self, wanted=wanted)
        for _ in range(arrays[0].ndim):
            function = vmap(function)
        return function(*arrays)

    def combine(self, first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
        return self.on_elements(*first, *second)

    def number(self, value: str) -> Any:
        """What a value equals, if it is a constant of this region or from around it."""
        op = self.block.definition(value)
        if op is not None:
            return op["value"][()] if rule_name(op) == "constant" else None
        return None if value in self.block.arguments else _number(self.outer[value])


def _number(x: Array) -> Any:
    return x.value.constant if isinstance(x, Tracer) else None


def _is_neutral(kind: str, initial: Array) -> bool:
    identity = np.asarray(alu.identity(kind, initial.dtype)).astype(initial.dtype)
    return bool(_number(initial) == identity)


def _starting_from(kind: str, initial: Array, x: Array) -> Array:
    return x if _is_neutral(kind, initial) else _COMBINE[kind](initial, x)


def _halves(xs: Sequence[Array]) -> tuple[Sequence[Array], Sequence[Array]]:
    return xs[: len(xs) // 2], xs[len(xs) // 2 :]


def _reduce(op: Op, body: Closure, *operands: Array) -> Sequence[Array]:
    (xs, initials), axes = _halves(operands), op["dimensions"]
    xs = [x.astype(initial.dtype) for x, initial in zip(xs, initials, strict=True)]
    count = math.prod(xs[0].shape[axis] for axis in axes)
    if count == 0:
        return [jnp.broadcast_to(initial, op.type.shape) for initial in initials]
    if (kind := idioms.combiner(body.block)) and kind in _COMBINE:
        return [_starting_from(kind, initials[0], reductions.reduce(xs[0], kind, axes))]
    if (kind := idioms.extreme(body.block)) and category(xs[1].dtype) in "iu":
        x, indices = xs
        best = reductions.reduce(x, kind, axes, keepdims=True)
        candidates = jnp.where((x == best) | (x != x), indices, np.iinfo(indices.dtype).max)
        found = [best.reshape(op.type.shape), reductions.reduce(candidates, "min", axes)]
        return body.combine(initials, found)
    # Neighbours are combined until one is left, which keeps their order.
    xs = [jnp.moveaxis(x, axes, range(len(axes))).reshape(count, *op.type.shape) for x in xs]
    while len(xs[0]) > 1:
        even = len(xs[0]) // 2 * 2
        pairs = body.combine([x[0:even:2] for x in xs], [x[1:even:2] for x in xs])
        xs = [jnp.concatenate([pair, x[even:]]) for pair, x in zip(pairs, xs, strict=True)]
    return body.combine(initials, [x[0] for x in xs])


def _cumulative_axis(op: Op, x: Array) -> tuple[int, bool] | None:
    """The axis, and whether it is reversed, if the windows are all the prefixes along one."""
    steps = ("window_strides", "base_dilations", "window_dilations")
    if {step for name in steps for step in op.get(name, ())} - {1}:
        return None
    for axis, size in enumerate(x.shape):
        along = np.arange(x.ndim) == axis
        for reverse, edges in enumerate([(size - 1, 0), (0, size - 1)]):
            is_whole = op["window_dimensions"] == tuple(np.where(along, size, 1))
            if is_whole and padding(op, x.ndim) == np.outer(along, edges).tolist():
                return axis, bool(reverse)
    return None


def _window(op: Op, x: Array) -> tuple[Any, ...]:
    sizes, dilations = op.get("window_dimensions", ()), ("base_dilations", "window_dilations")
    return sizes, op.get("window_strides"), padding(op, x.ndim), *map(op.get, dilations)


def _pool(op: Op, kind: str, x: Array) -> Array:
    pooled: Array = lax.reduce_window(
        x, alu.identity(kind, x.dtype), _COMBINE[kind], *_window(op, x)
    )
    return pooled


def _reduce_window(op: Op, body: Closure, *operands: Array) -> Any:
    xs, initials = map(list, _halves(operands))
    kind, cumulative = idioms.combiner(body.block), _cumulative_axis(op, xs[0])
    if kind in ("add", "mul", "max", "min") and _is_neutral(kind, initials[0]):
        if cumulative:
            return reductions.accumulate(xs[0], kind, *cumulative)
        return _pool(op, kind, xs[0])
    if cumulative and not cumulative[1]:
        return body.combine(
            initials, control.associative_scan(body.combine, xs, axis=cumulative[0])
        )
    if cumulative:
        suffixes = control.associative_scan(
            lambda a, b: body.combine(b, a), xs, True, cumulative[0]
        )
        return body.combine(initials, suffixes)
    return lax.reduce_window(xs, initials, body.combine, *_window(op, xs[0]))


def _select_and_scatter(
    op: Op, select: Closure, scatter: Closure, x: Array, source: Array, initial: Array
) -> Array:
    kind = idioms.selection(select.block)
    assert kind is not None
    _, pull_back = vjp(functools.partial(_pool, op, kind), x)
    return _starting_from("add", initial, pull_back(source)[0])


def _scatter_kind(op: Op) -> str | None:
    [body] = op.regions
    if idioms.expression(body, body.returned[0]) == ("subtract", 0, 1):
        return "subtract"
    kind = idioms.combiner(body)
    if body.types[0] == "tensor<i1>":
        kind = {"or": "max", "and": "min"}.get(kind or "", kind)
    return kind if kind in _SCATTERS else None


def _scatter(op: Op, body: Closure, x: Array, indices: Array, updates: Array) -> Array:
    indices, *numbers = index_layout(
        op["scatter_dimension_numbers"],
        indices,
        *("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"),
        *("input_batching_dims", "scatter_indices_batching_dims"),
    )
    kind = _scatter_kind(op) or ""
    kind, updates = ("add", -updates) if kind == "subtract" else (kind, updates)
    layout, unique = lax.ScatterDimensionNumbers(*numbers), op.get("unique_indices", False)
    return _SCATTERS[kind](x, indices, updates, layout, unique_indices=unique, mode="drop")


def _sort(op: Op, comparator: Closure, *xs: Array) -> Any:
    comparisons, keys = idioms.sort_keys(comparator.block) or [], []
    pairs = [x for x in xs for _ in range(2)]
    compared = comparator.on_elements(*pairs, wanted=[c.operands[0] for c in comparisons])
    for compare, x in zip(comparisons, compared, strict=True):
        key = comparable(compare, x)
        if compare["comparison_direction"] == "GT":
            key = -key if category(key.dtype) == "f" else ~key
        keys.append(key)
    return lax.sort([*keys, *xs], op.get("dimension", -1), num_keys=len(keys))[len(keys) :]


def _while(op: Op, condition: Closure, body: Closure, *initial: Array) -> Sequence[Array]:
    """A loop that counts between constants becomes a scan, which never waits for its condition
    and has a reverse derivative. Carries that do not change become invariants."""
    steps = zip(body.block.arguments, body.block.returned, strict=True)
    changing = [i for i, (before, after) in enumerate(steps) if before != after]

    def merged(carries: Mapping[int, Array]) -> list[Array]:
        return [carries.get(i, x) for i, x in enumerate(initial)]

    def step(carries: Mapping[int, Array]) -> dict[int, Array]:
        results = body(*merged(carries))
        return {i: results[i] for i in changing}

    def number(region: Closure, value: str) -> Any:
        arguments = region.block.arguments
        if value in arguments and arguments.index(value) not in changing:
            return _number(initial[arguments.index(value)])
        return region.number(value)

    carries = {i: initial[i] for i in changing}
    if count := idioms.count(op):
        start, stop = _number(initial[count.position]), number(condition, count.limit)
        is_bounded = np.issubdtype(type(start), np.integer) and stop is not None
        if is_bounded and number(body, count.step) == 1:
            length = max(int(stop) - int(start), 0)
            return merged(control.scan(lambda c, _: (step(c), None), carries, None, length)[0])
    return merged(control.while_loop(lambda c: condition(*merged(c))[0], step, carries))


def _case(op: Op, *arguments: Any) -> Any:
    *branches, index = arguments
    return control.switch(jnp.where(index < 0, len(branches) - 1, index), branches)


RULES: dict[str, Rule] = {
    "reduce": _reduce,
    "reduce_window": _reduce_window,
    "select_and_scatter": _select_and_scatter,
    "scatter": _scatter,
    "sort": _sort,
    "while": _while,
    "case": _case,
    "if": lambda op, then, otherwise, predicate: control.cond(predicate, then, otherwise),
    "map": lambda op, body, *xs: body.on_elements(*xs),
}


def objection(op: Op) -> str | None:
    """What is unsupported about an op that has a rule, if anything is."""
    match rule_name(op):
        case "scatter" if len(op.results) > 1 or not _scatter_kind(op):
            return "with a combiner other than set, add, subtract, multiply, maximum or minimum"
        case "sort" if not idioms.sort_keys(op.regions[0]):
            return "with a comparator that does not compare keys in turn"
        case "select_and_scatter":
            is_known = idioms.selection(op.regions[0]) and idioms.combiner(op.regions[1]) == "add"
            return None if is_known else "other than the gradient of max or min pooling"
        case "reduce_precision" if (op["exponent_bits"], op["mantissa_bits"]) not in FLOAT_FORMATS:
            return "to a format other than f16, bf16, f32 or f64"
    return None
