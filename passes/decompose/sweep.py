"""The pass: which op is lowered how, and the removal of zero-size tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.op import Op, is_pure
from stepwell.dialects.replay import build_before, functions, replace_op
from stepwell.dialects.types import type_of
from stepwell.passes.base import TargetPass
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.decompose import convolution, forms, reductions, scatters, sorting
from stepwell.passes.simplify.liveness import prune
from stepwell.passes.simplify.sweep import without_elements

Lowering: TypeAlias = Callable[..., Value | Sequence[Value]]
"""Takes an op's regions, then its operands, then its parameters by name."""


def _lowerings(target: Capabilities) -> dict[type[Operation], Lowering]:
    return {
        tensor.ConcatenateOp: forms.concatenate,
        tensor.ConvOp: convolution.conv,
        tensor.CumulativeOp: partial(reductions.cumulative, target),
        tensor.DotOp: reductions.dot,
        tensor.ReduceOp: reductions.reduce,
        tensor.ScanOp: forms.scan,
        tensor.ScatterOp: partial(scatters.scatter, target),
        tensor.SortOp: partial(sorting.sort, target),
    }


def _replace(op: Operation, lowering: Lowering) -> None:
    assert isinstance(op, Op)
    replace_op(op, lambda *xs: lowering(*op.regions, *xs, **op.params))


def _lower(region: Region, lowerings: dict[type[Operation], Lowering]) -> None:
    op = region.block.first_op
    while op is not None:
        previous, following = op.prev_op, op.next_op
        has_elements = all(type_of(x).size for x in (*op.operands, *op.results))
        if isinstance(op, tensor.ScanOp) or not (has_elements or _stays_when_empty(op)):
            _replace(op, lowerings[type(op)] if op.regions else partial(_without_elements, op))
            following = previous.next_op if previous else region.block.first_op  # Lower these too.
        elif (lowering := lowerings.get(type(op))) and not reductions.is_direct(op):
            _replace(op, lowering)
        elif not has_elements:
            op.operands = build_before(op, lambda *xs: [_vacant(x) for x in xs])
        if op.parent is not None:
            for inner in op.regions:
                _lower(inner, lowerings)
        op = following


def _stays_when_empty(op: Operation) -> bool:
    return isinstance(op, tensor.EmptyOp) or not is_pure(type(op))


def _without_elements(op: Operation, *xs: Value, **_: object) -> list[Value]:
    results = without_elements(op, xs)
    assert results is not None
    return results


def _vacant(x: Value) -> Value:
    """`x`, but cut off from its source if it has no elements, so that the source can be pruned."""
    return x if x.type.size else tensor.empty(x.shape, x.dtype)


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
            _lower(function.body, _lowerings(self.target))
            prune(function.body)
