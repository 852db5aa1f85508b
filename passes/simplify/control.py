"""Loops and branches: inlined when trivial, and otherwise rebuilt around what does not change.

Invariant work moves out of a loop. Constants and views move in, where they fuse and cost nothing.
Both leave operands and carries unused, for `prune` to remove.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, Region, SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, build, emit, emit_all
from stepwell.dialects.op import Op, has_effects, yielded
from stepwell.dialects.replay import Rule, Values, copy, live_ops, replay
from stepwell.dialects.types import I32, scalar, type_of
from stepwell.passes.simplify.liveness import ControlOp, carried, parameters
from stepwell.passes.simplify.rules import Again
from stepwell.passes.simplify.views import core, is_repeated, varying_axes

FREE = (
    alu.ConstantOp,
    tensor.IotaOp,
    tensor.EmptyOp,
    tensor.BroadcastOp,
    tensor.ReshapeOp,
    tensor.TransposeOp,
    tensor.SliceOp,
    tensor.ReverseOp,
    tensor.WindowsOp,
)
"""The ops that fusion turns into index arithmetic."""

FUSIBLE = (alu.AluOp, tensor.PadOp, tensor.GatherOp)
"""The ops whose results need no memory for as long as they stay beside their users."""


def _unwrap(x: Value) -> tuple[Value | None, list[Op]]:
    """The stored tensor that `x` is a view of, if any, and the free ops that lead to `x`."""
    ops: list[Op] = []
    while isinstance(x.op, FREE):
        ops.append(x.op)
        if not x.operands:
            return None, ops[::-1]
        x = x.operands[0]
    return x, ops[::-1]


def _stored_bytes(xs: Sequence[Value]) -> int:
    stored = {root: x for x in xs if (root := _unwrap(x)[0])}
    return sum(min(root.type.nbytes, x.type.nbytes) for root, x in stored.items())


def _may_hoist(op: Operation) -> bool:
    """A `while` may not end, and an opaque view is there to pin its users."""
    if isinstance(op, tensor.ViewOp):
        return isinstance(op, FREE)
    return not has_effects(op) and not any(isinstance(o, tensor.WhileOp) for o in op.walk())


def _hoist(region: Region, outer: Values, rule: Rule) -> None:
    """Builds here the ops that need only `outer` values, and adds their results to those.

    One that would need more memory than its operands, such as a mask or dequantised weights, stays.
    """
    for op in live_ops(region.block):
        if op.results and all(x in outer for x in op.operands) and _may_hoist(op):
            operands = [outer[x] for x in op.operands]
            made = rule(op, operands) or copy(op, operands, rule)
            results = [made] if isinstance(made, Value) else made
            if not isinstance(op, FUSIBLE) or _stored_bytes(results) <= _stored_bytes(operands):
                outer.update(zip(op.results, results, strict=True))


def _close(
    regions: Sequence[Region], outer: Values, leading: int, dropped: int, rule: Rule
) -> tuple[list[Value], list[Region]]:
    """Rebuilds regions so that they receive the `outer` values, and returns the operands for that.

    These take the place of the `dropped` arguments that follow the first `leading` ones.
    """
    used = [
        x
        for region in regions
        for op in region.block.ops
        if not (op.results and op.results[0] in outer)
        for x in op.operands
    ]
    recipes = {outer[x]: _unwrap(outer[x]) for x in used if x in outer}
    roots = list(dict.fromkeys(root for root, _ in recipes.values() if root))

    def rebuilt(region: Region) -> Region:
        old = region.block.args
        kept = [*old[:leading], *old[leading + dropped :]]

        def body(*new: Value) -> list[Value]:
            inner = dict(zip(roots, new[leading:], strict=False))
            for value, (root, ops) in recipes.items():
                operands = [inner[root]] if root else []
                for op in ops:
                    operands = [emit(type(op), *operands, **op.params)]
                inner[value] = operands[0]

            def moved(x: SSAValue) -> Value:
                return inner.get(outer[x], outer[x])  # Only other hoisted ops use the rest.

            def inside(op: Operation, operands: list[Value]) -> Value | Sequence[Value] | None:
                hoisted = op.results and op.results[0] in outer
                return [moved(x) for x in op.results] if hoisted else rule(op, operands)

            own = dict(zip(kept, (*new[:leading], *new[leading + len(roots) :]), strict=True))
            return replay(region, [moved(x) if x in outer else own[x] for x in old], inside)

        types = [type_of(argument) for argument in kept]
        return build([*types[:leading], *(x.type for x in roots), *types[leading:]], body)

    return roots, [rebuilt(region) for region in regions]


def cond(op: tensor.CondOp, operands: Sequence[Value], rule: Rule) -> list[Value]:
    index, *xs = operands
    if index.constant is not None or len(op.regions) == 1:
        chosen = min(max(int(index.constant or 0), 0), len(op.regions) - 1)
        return replay(op.regions[chosen], xs, rule)
    outer: Values = {a: x for r in op.regions for a, x in zip(r.block.args, xs, strict=True)}
    roots, branches = _close(op.regions, outer, 0, len(xs), rule)
    return emit_all(tensor.CondOp, [index, *roots], branches)


def _unrolled(op: ControlOp, xs: Sequence[Value], rule: Rule, again: Again) -> list[Value] | None:
    """The results of a loop that runs once or never."""
    if not isinstance(op, tensor.ScanOp | tensor.ForOp):
        return None
    steps = (op.length if isinstance(op, tensor.ScanOp) else op.count).data
    carries = carried(op)
    stacks = [type_of(result) for result in op.results[len(carries) :]]
    if steps == 0:
        return [*(xs[i] for i in carries), *(tensor.empty(t.shape, t.dtype) for t in stacks)]
    if steps > 1:
        return None
    step = [alu.constant(0, scalar(I32))] if isinstance(op, tensor.ForOp) else []
    items = [again(tensor.reshape(x, x.shape[1:])) for x in xs[carries.stop :]]
    results = replay(op.body, [*step, *xs[: carries.stop], *items], rule)
    stacked = [again(tensor.reshape(y, (1, *y.shape))) for y in results[len(carries) :]]
    return results[: len(carries)] + stacked


def loop(op: ControlOp, xs: Sequence[Value], rule: Rule, again: Again) -> list[Value]:
    if (unrolled := _unrolled(op, xs, rule, again)) is not None:
        return unrolled
    carries, body = carried(op), op.regions[-1]
    arguments, given = parameters(op, body), yielded(body)
    fixed = dict(enumerate(xs[: carries.start]))
    fixed |= {i: xs[i] for i, y in zip(carries, given, strict=False) if y is arguments[i]}
    for i, x in enumerate(xs[carries.stop :], carries.stop):
        if is_repeated(x) and 0 not in varying_axes(x):
            fixed[i] = core(again, x, range(1, x.rank))
    outer: Values = {parameters(op, r)[i]: x for r in op.regions for i, x in fixed.items()}
    for region in op.regions:
        _hoist(region, outer, rule)
    roots, regions = _close(op.regions, outer, isinstance(op, tensor.ForOp), carries.start, rule)
    params = op.params | {"consts": len(roots)}
    results = emit_all(type(op), [*roots, *xs[carries.start :]], regions, **params)

    # A result that the loop only passes on is taken from its source.
    sequences: Values = dict(zip(arguments[carries.stop :], xs[carries.stop :], strict=True))
    for i, y in enumerate(given):
        if i < len(carries):
            results[i] = fixed.get(carries[i], results[i])
        elif y in outer:
            results[i] = again(tensor.broadcast(outer[y], results[i].shape))
        else:
            results[i] = sequences.get(y, results[i])
    return results
