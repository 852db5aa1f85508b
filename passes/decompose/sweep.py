"""The pass, and the two decompositions that are only a change of form: scan and concatenate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.op import Op, is_pure
from stepwell.dialects.replay import Rule, copy, functions, rebuild, replace_body, replay
from stepwell.dialects.types import I32, type_of
from stepwell.passes.base import TargetPass
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.decompose import convolution, reductions, scatters, sorting
from stepwell.passes.decompose.arrays import repeat, rows, with_rows
from stepwell.passes.simplify.liveness import prune
from stepwell.passes.simplify.sweep import without_elements

MAX_PARTS = 4
"""A fused concatenation tests every part for every element."""

SMALL = 1 << 14
"""The number of elements below which a kernel costs no more than its launch."""


def _concatenate(*parts: Value, axis: int) -> Value:
    """Many parts are copied into place one by one, or a few at a time if they are small."""
    if len(parts) <= MAX_PARTS:
        return tensor.concatenate(parts, axis)
    groups: list[list[Value]] = [[]]
    for part in parts:
        joined = [*groups[-1], part]
        if len(joined) > MAX_PARTS or (groups[-1] and sum(x.type.size for x in joined) > SMALL):
            groups.append([])
        groups[-1].append(part)
    whole = tensor.ConcatenateOp.infer(*[part.type for part in parts], axis=axis)
    result, offset = tensor.empty(whole.shape, whole.dtype), 0
    for group in groups:
        piece = tensor.concatenate(group, axis)
        result = tensor.scatter(result, piece, [tensor.full((), offset, I32)], [axis])
        offset += piece.shape[axis]
    return result


def _vacant(x: Value) -> Value:
    """`x`, but cut off from its source if it has no elements, so that the source can be pruned."""
    return x if x.type.size else tensor.empty(x.shape, x.dtype)


def _scan(op: tensor.ScanOp, operands: Sequence[Value], rule: Rule) -> list[Value]:
    """A counted loop that gathers its items, and carries its outputs to update them in place."""
    length, consts, carries = op.length.data, op.consts.data, op.carries.data
    invariants = [*operands[:consts], *operands[consts + carries :]]

    def body(step: Value, *xs: Value) -> list[Value]:
        index = length - 1 - step if op.reverse.data else step
        state, stacks = xs[len(invariants) :][:carries], xs[len(invariants) + carries :]
        items = [_vacant(rows(x, index)) for x in xs[consts : len(invariants)]]
        results = replay(op.body, [*xs[:consts], *state, *items], rule)
        outputs = zip(stacks, results[carries:], strict=True)
        return [*results[:carries], *(with_rows(stack, index, y) for stack, y in outputs)]

    stacks = [tensor.empty(t.shape, t.dtype) for t in map(type_of, op.results[carries:])]
    return repeat(length, invariants, [*operands[consts : consts + carries], *stacks], body)


def _rule(target: Capabilities) -> Rule:
    # On a GPU launches cost more than arithmetic, so prefix scans take fewer and larger steps.
    block = 8 if target.max_threads == 1 else 32
    lowerings: dict[type[Operation], Callable[..., Value | Sequence[Value]]] = {
        tensor.ConcatenateOp: _concatenate,
        tensor.ConvOp: convolution.conv,
        tensor.CumulativeOp: partial(reductions.cumulative, block=block),
        tensor.DotOp: reductions.dot,
        tensor.ReduceOp: reductions.reduce,
        tensor.ScatterOp: partial(scatters.scatter, target),
        tensor.SortOp: sorting.sort,
    }

    def rule(op: Operation, operands: list[Value]) -> Value | Sequence[Value] | None:
        if op.regions or not is_pure(type(op)):
            operands = [_vacant(x) for x in operands]
            if isinstance(op, tensor.ScanOp):
                return [_vacant(y) for y in _scan(op, operands, rule)]
            return [_vacant(y) for y in copy(op, operands, rule)]
        if isinstance(op, tensor.ConcatenateOp):
            operands = [x for x in operands if x.type.size]
        if (results := without_elements(op, operands)) is not None:
            return results
        if (lowering := lowerings.get(type(op))) is None:
            return None
        assert isinstance(op, Op)
        return lowering(*operands, **op.params)

    return rule


@dataclass(frozen=True)
class Decompose(TargetPass):
    """Rewrites conv, scan, cumulative and sort, and whatever else the target cannot run directly.

    What remains is `alu` ops, constants, views, pad, concatenate of at most four parts, gather,
    reduce, dot_general, scatter, for, while, cond, counter and callback. Reductions, integer dots
    and combining scatters are of at least 32 bits, or of booleans. Zero-size tensors are left only
    as what functions and callbacks take and return.
    """

    name = "decompose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            replace_body(function, prune(rebuild(function.body, _rule(self.target))))
