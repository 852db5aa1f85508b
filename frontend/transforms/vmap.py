"""`vmap`: tracing a function for one item, and batching the IR."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value
from stepwell.frontend import tree
from stepwell.frontend.specs import Spec, spec
from stepwell.frontend.tracing import function_name, specs_of, trace
from stepwell.frontend.transforms import staging
from stepwell.passes.batching import Batch, batch
from stepwell.passes.sparse import flags, only, present


def _axes(option: str, prefix: Any, structure: tree.PyTreeDef) -> list[int | None]:
    """An axis for each leaf, given one for each of some subtrees."""
    axes, outline = tree.flatten(prefix, is_leaf=lambda x: x is None)
    full = tree.unflatten(structure, ["*"] * structure.num_leaves)
    try:
        subtrees = outline.flatten_up_to(full)
    except ValueError:
        message = f"vmap: {option}={prefix!r} is not a prefix of the structure {full!r}"
        raise ValueError(message) from None
    pairs = zip(axes, subtrees, strict=True)
    return [axis for axis, subtree in pairs for _ in tree.leaves(subtree)]


def _within(axis: int, rank: int, what: str) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"vmap: cannot map axis {axis} of {what}, which has {rank} axes")
    return operator.index(axis) % rank


def _size(
    specs: Sequence[Spec], axes: Sequence[int], names: Sequence[str], size: int | None
) -> int:
    sizes = {s.type.shape[axis] for s, axis in zip(specs, axes, strict=True)}
    sizes |= set() if size is None else {operator.index(size)}
    if not sizes:
        raise ValueError("vmap needs at least one mapped array in in_axes, or an axis_size")
    if len(sizes) > 1:
        lines = [
            f"\n  {name} is {s}, with size {s.type.shape[axis]} along axis {axis}"
            for s, axis, name in zip(specs, axes, names, strict=True)
        ]
        lines += [] if size is None else [f"\n  axis_size is {size}"]
        raise ValueError(f"vmap got inconsistent sizes for the mapped axes:{''.join(lines)}")
    return sizes.pop()


def vmap(
    fun: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_name: Hashable = None,
    axis_size: int | None = None,
) -> Callable[..., Any]:
    """Maps `fun` over an axis of its arguments, by giving that axis to each op inside.

    `in_axes` and `out_axes` are pytree prefixes of the positional arguments and of the result,
    with an axis, or None for what is not mapped, at each leaf. Keyword arguments map along axis 0.
    There are no collective operations, so nothing refers to `axis_name`.
    """
    staging.require_callable("vmap", fun)
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes
    for axis in tree.leaves((in_axes, out_axes)):
        if not hasattr(axis, "__index__"):
            raise TypeError(f"vmap: an axis must be an integer or None, got {axis!r}")

    @functools.wraps(fun, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten((args, kwargs))
        given = _axes("in_axes", in_axes, structure.child(0))
        given += [0] * (len(leaves) - len(given))
        where = flags(given)
        arrays = present(only(leaves, where))
        paths = present(only(tree.paths(structure), where))
        names = [f"argument {tree.keystr(path[1:])}" for path in paths]
        specs = specs_of(arrays, tree.structure(arrays), "vmap: a mapped argument")
        axes = list(map(_within, present(given), (s.type.rank for s in specs), names))
        size = _size(specs, axes, names, axis_size)

        def on_items(*items: Any) -> Any:
            remaining = iter(items)
            chosen = [next(remaining) if m else x for x, m in zip(leaves, where, strict=True)]
            positional, keywords = tree.unflatten(structure, chosen)
            return fun(*positional, **keywords)

        items = [without_axis(s, axis) for s, axis in zip(specs, axes, strict=True)]
        traced = trace(on_items, items, name=function_name(fun))
        count = len(traced.captures)

        def code(*values: Value) -> list[Value]:
            leading = [tensor.move_axis(x, a, 0) for x, a in zip(values[count:], axes, strict=True)]
            is_mapped = [False] * count + [True] * len(leading)
            results = batch(traced.region, Batch([*values[:count], *leading], is_mapped, size))
            return _placed(results, _axes("out_axes", out_axes, traced.result_tree))

        results = staging.apply(code, [*traced.captures, *arrays])
        return traced.result_tree.unflatten(staging.like(results, traced.results))

    return mapped


def without_axis(whole: Spec, axis: int) -> Spec:
    shape = whole.type.shape
    return spec(whole.type.with_shape(shape[:axis] + shape[axis + 1 :]), whole.weak)


def _placed(results: Batch, axes: Sequence[int | None]) -> list[Value]:
    if any(mapped and axis is None for mapped, axis in zip(results.mapped, axes, strict=True)):
        raise ValueError("vmap: out_axes is None for a result that varies along the mapped axis")
    return [
        x if axis is None else tensor.move_axis(x, 0, _within(axis, x.rank, "a result"))
        for x, axis in zip(results.expanded(flags(axes)), axes, strict=True)
    ]
