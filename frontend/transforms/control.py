"""Loops and branches that stay loops and branches in the IR, whatever their trip counts."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, emit_all
from stepwell.dialects.types import BOOL, I32, category
from stepwell.frontend import dtypes, tree
from stepwell.frontend.dispatch import bind, bind_all, call_traced
from stepwell.frontend.promotion import as_axis
from stepwell.frontend.specs import Spec, spec
from stepwell.frontend.tracing import Traced, Tracer, function_name, trace
from stepwell.frontend.transforms import staging
from stepwell.frontend.transforms.derivatives import Function
from stepwell.frontend.transforms.vmap import vmap, without_axis
from stepwell.passes import sparse
from stepwell.passes.autodiff import prefix

__all__ = ["associative_scan", "cond", "fori_loop", "map", "scan", "switch", "while_loop"]


def _trace_step(name: str, step: Function, init: Any, items: Any) -> tuple[Traced, list[Spec]]:
    """Traces `step(carry, items) -> (carry, outputs)`, and finds the types of the carry.

    A weak initial value takes the type that the step gives it.
    """
    _, structure, carries = staging.flatten(init, f"{name}: the initial carry")
    role = f"{name}: the carry that the body returns"

    def traced_for(specs: list[Spec]) -> Traced:
        traced = trace(step, [tree.unflatten(structure, specs), items], name=f"the body of {name}")
        staging.require_structure(traced.result_tree.child(0), structure, role)
        return traced

    traced = traced_for(carries)
    promoted = [_promoted(old, new) for old, new in zip(carries, traced.results, strict=False)]
    if promoted != carries:
        traced = traced_for(promoted)
    staging.require_types(traced.results[: len(promoted)], promoted, structure, role)
    return traced, promoted


def _promoted(old: Spec, new: Spec) -> Spec:
    if not old.weak or old.type.dtype == new.type.dtype:
        return old
    dtype, weak = dtypes.join((old.type.dtype, True), (new.type.dtype, new.weak))
    return spec(old.type.with_dtype(dtype), weak)


def _converted(values: Sequence[Value], specs: Sequence[Spec]) -> list[Value]:
    return [alu.convert(x, dtype=s.type.dtype) for x, s in zip(values, specs, strict=True)]


def _length(name: str, specs: Sequence[Spec], length: int | None) -> int:
    lengths = {s.type.shape[:1] for s in specs}
    lengths |= set() if length is None else {(operator.index(length),)}
    if not lengths:
        raise ValueError(f"{name}: there are no arrays to go over, and no length is given")
    if len(lengths) > 1 or min(lengths) < (0,):
        given = [str(s) for s in specs] + ([] if length is None else [f"length={length}"])
        raise ValueError(f"{name}: expected leading axes of one size, got {', '.join(given)}")
    return lengths.pop()[0]


def scan(
    f: Function,
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` along the leading axis of `xs`; returns the carry and the ys.

    The loop is compiled once, and `unroll` does not change it.
    """
    staging.require_callable("scan", f)
    sequences, structure, specs = staging.flatten(xs, "scan: xs")
    steps = _length("scan", specs, length)

    def step(carry: Any, x: Any) -> tuple[Any, Any]:
        return staging.require_pair(f(carry, x), f"scan: {function_name(f)}", "carry, output")

    items = tree.unflatten(structure, [without_axis(s, 0) for s in specs])
    traced, carries = _trace_step("scan", step, init, items)
    first, last = len(traced.captures), len(traced.captures) + len(carries)

    def code(*values: Value) -> list[Value]:
        operands = [*values[:first], *_converted(values[first:last], carries), *values[last:]]
        counts = {"length": steps, "consts": first, "carries": len(carries)}
        return emit_all(tensor.ScanOp, operands, [traced.region], **counts, reverse=bool(reverse))

    results = bind_all(code, [*traced.captures, *tree.leaves(init), *sequences], traced.weak)
    carry, ys = traced.result_tree.unflatten(results)
    return carry, ys


def while_loop(cond_fun: Function, body_fun: Function, init_val: Any) -> Any:
    """`while cond_fun(value): value = body_fun(value)`. Only forward mode differentiates it."""
    staging.require_callable("while_loop", cond_fun, body_fun)
    body, carries = _trace_step("while_loop", lambda x, _: (body_fun(x), None), init_val, None)
    condition = trace(cond_fun, [tree.unflatten(tree.structure(init_val), carries)])
    types = [(s.type.shape, s.type.dtype) for s in condition.results]
    if not condition.result_tree.is_leaf() or types != [((), BOOL)]:
        got = condition.result_tree.unflatten(str(s) for s in condition.results)
        raise TypeError(f"while_loop: cond_fun must return a boolean scalar, got {got}")
    captures, regions = staging.shared_captures(condition, body)
    count = len(captures)

    def code(*xs: Value) -> list[Value]:
        return sparse.present(sparse.while_(xs[:count], _converted(xs[count:], carries), *regions))

    results = bind_all(code, [*captures, *tree.leaves(init_val)], body.weak)
    return body.result_tree.unflatten(results)[0]


def fori_loop(
    lower: Any, upper: Any, body_fun: Function, init_val: Any, *, unroll: int | bool | None = None
) -> Any:
    """`for i in range(lower, upper): value = body_fun(i, value)`.

    With bounds that are known while tracing this is a scan, and so works in reverse mode.
    """
    staging.require_callable("fori_loop", body_fun)
    bounds = [staging.scalar_spec(x, "fori_loop: a bound") for x in (lower, upper)]
    if any(category(s.type.dtype) not in "iu" for s in bounds):
        raise TypeError(f"fori_loop: the bounds must be integers, got {bounds[0]} and {bounds[1]}")
    dtype, weak = dtypes.join(*[(s.type.dtype, s.weak) for s in bounds])
    start = (bind(alu.convert, lower, dtype=dtype, weak=weak), init_val)

    def step(state: tuple[Any, Any]) -> tuple[Any, Any]:
        return state[0] + 1, body_fun(*state)

    first, stop = staging.known(lower), staging.known(upper)
    if first is None or stop is None:
        return while_loop(lambda state: state[0] < upper, step, start)[1]
    steps = max(int(stop) - int(first), 0)
    return scan(lambda state, _: (step(state), None), start, length=steps)[0][1]


def _branch(
    name: str, choose: Callable[[Value], Value], index: Any, branches: Sequence[Function], args: Any
) -> Any:
    staging.require_callable(name, *branches)
    first, *others = traced = [trace(branch, args) for branch in branches]
    for other in others:
        role = f"{name}: the branches must agree, so each one's result"
        staging.require_structure(other.result_tree, first.result_tree, role)
        staging.require_types(other.results, first.results, first.result_tree, role)
    captures, bodies = staging.shared_captures(*traced)
    results = bind_all(
        lambda i, *xs: sparse.present(sparse.cond(choose(i), xs, bodies)),
        [index, *captures, *tree.leaves(args)],
        [all(flags) for flags in zip(*(t.weak for t in traced), strict=True)],
    )
    return first.result_tree.unflatten(results)


def cond(pred: Any, true_fun: Function, false_fun: Function, *operands: Any, **legacy: Any) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`. Under `vmap` both may run."""
    if legacy.keys() - {"operand"} or (legacy and operands):
        raise TypeError(f"cond: pass the operands by position, not as {sorted(legacy)}")
    staging.scalar_spec(pred, "cond: the predicate")

    def choose(x: Value) -> Value:
        return alu.convert(alu.convert(x, dtype=BOOL), dtype=I32)

    return _branch("cond", choose, pred, [false_fun, true_fun], (*operands, *legacy.values()))


def switch(index: Any, branches: Sequence[Function], *operands: Any) -> Any:
    """`branches[index](*operands)`, with the index clamped into range."""
    described = staging.scalar_spec(index, "switch: the index")
    if category(described.type.dtype) not in "iu":
        raise TypeError(f"switch: the index must be an integer, got {described}")
    if not branches:
        raise ValueError("switch: there must be at least one branch")

    def choose(x: Value) -> Value:
        # Clamping first keeps a wide index from wrapping into range.
        last = min(len(branches) - 1, np.iinfo(x.dtype).max)
        return x if x.dtype == I32 else alu.convert(tensor.clamp(x, 0, last), dtype=I32)

    return _branch("switch", choose, index, branches, operands)


def map(f: Function, xs: Any, *, batch_size: int | None = None) -> Any:
    """Applies `f` along the leading axis in a loop: to one item at a time, or to `batch_size`."""
    if batch_size is None:
        return scan(lambda _, x: (None, f(x)), None, xs)[1]
    length = _length("map", staging.flatten(xs, "map: xs")[2], None)
    if batch_size < 0:
        raise ValueError(f"map: batch_size cannot be negative, got {batch_size}")
    if not 0 < batch_size < length:
        return vmap(f)(xs)
    whole = length - length % batch_size

    def part(start: int, stop: int) -> Any:
        return tree.map(lambda x: bind(tensor.slice_axis, x, axis=0, start=start, stop=stop), xs)

    batches = tree.map(
        lambda x: x.reshape(whole // batch_size, batch_size, *x.shape[1:]), part(0, whole)
    )
    ys = tree.map(lambda y: y.reshape(whole, *y.shape[2:]), map(vmap(f), batches))
    if whole == length:
        return ys
    return tree.map(lambda *parts: bind(_joined, *parts), ys, vmap(f)(part(whole, length)))


def _joined(*parts: Value) -> Value:
    return tensor.concatenate(parts, 0)


def associative_scan(fn: Function, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """Every prefix of `elems` along `axis`, combined by an associative `fn` in logarithmic depth.

    `fn` takes two pytrees like `elems`, and works elementwise along `axis`.
    """
    staging.require_callable("associative_scan", fn)
    _, structure, specs = staging.flatten(elems, "associative_scan: elems")
    along = as_axis(axis, min(s.type.rank for s in specs))
    if len({s.type.shape[along] for s in specs}) > 1:
        shapes = ", ".join(str(s) for s in specs)
        raise ValueError(f"associative_scan: sizes differ along axis {axis}: {shapes}")

    def staged(leaves: Sequence[Any]) -> Any:
        def combine(first: Sequence[Value], second: Sequence[Value]) -> Sequence[Value]:
            current = leaves[0].owner
            a, b = ([Tracer(current, x) for x in side] for side in (first, second))
            result = fn(tree.unflatten(structure, a), tree.unflatten(structure, b))
            role = "associative_scan: the result of fn"
            staging.require_like(result, structure, [x.spec for x in a], role)
            return [current.lift(x).value for x in tree.leaves(result)]

        def code(*values: Value) -> list[Value]:
            return prefix.associative_scan(combine, values, along, reverse=reverse)

        return tree.unflatten(structure, bind_all(code, leaves))

    leaves = tree.leaves(elems)
    return call_traced(trace(staged, [leaves], name="associative_scan"), leaves)
