"""The passes, and the table of which equations apply to which op."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, Region

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.replay import rebuild
from stepwell.dialects.types import I32, type_of
from stepwell.passes.base import FunctionPass
from stepwell.passes.simplify import constants, contractions, control, elementwise, pieces, views
from stepwell.passes.simplify.liveness import ControlOp, prune
from stepwell.passes.simplify.rules import Again, Equation, Rewriter


def _known_counter(again: Again, step: Value) -> Value | None:
    return None if step.constant is None else tensor.full((), step.constant, I32)


_EVERY_ROW = (constants.elementwise, elementwise.before_broadcast, elementwise.before_rearranging)
_ONE_ROW: dict[alu.Row, Sequence[Equation]] = {
    alu.add: [elementwise.add_negation, elementwise.commuted],
    alu.mul: [elementwise.commuted],
    alu.sub: [elementwise.add_negation],
    alu.div: [elementwise.divide_by_power_of_two],
    alu.pow_: [elementwise.small_power],
    alu.neg: [elementwise.involution],
    alu.not_: [elementwise.involution],
    alu.conj: [elementwise.involution],
    alu.select: [elementwise.select_on_negation],
    alu.real: [elementwise.part_of_complex],
    alu.imag: [elementwise.part_of_complex],
    alu.convert: [elementwise.convert_twice],
}
EQUATIONS: dict[type[Operation], Sequence[Equation]] = {
    **{row.op_type: [*_EVERY_ROW, *_ONE_ROW.get(row, ())] for row in alu.ROWS.values()},
    tensor.BroadcastOp: [views.broadcast],
    tensor.ReshapeOp: [constants.reshape, views.reshape],
    tensor.TransposeOp: [constants.transpose, views.transpose],
    tensor.ReverseOp: [constants.reverse, views.reverse],
    tensor.SliceOp: [
        constants.slice_,
        views.slice_,
        pieces.slice_of_pad,
        pieces.slice_of_concatenate,
    ],
    tensor.PadOp: [pieces.pad],
    tensor.ConcatenateOp: [pieces.concatenate, constants.concatenate],
    tensor.GatherOp: [pieces.gather],
    tensor.ScatterOp: [pieces.scatter],
    tensor.ReduceOp: [contractions.reduce_single, contractions.reduce_repeats],
    tensor.DotOp: [
        contractions.outer_product,
        contractions.dot_of_transpose,
        contractions.dot_of_widened,
    ],
    tensor.CounterOp: [_known_counter],
}
"""Tried in order. None of them is given an op with a zero-size operand or result."""


def without_elements(op: Operation, operands: Sequence[Value]) -> list[Value] | None:
    """The results of a pure op without regions that has a zero-size operand or result."""
    types = [type_of(result) for result in op.results]
    if not any(t.size for t in types):
        return [tensor.empty(t.shape, t.dtype) for t in types]
    if all(x.type.size for x in operands):
        return None
    match op:
        case tensor.ReduceOp():
            return [alu.constant(alu.identity(op.kind.data, types[0].dtype), types[0])]
        case tensor.DotOp() | tensor.ConvOp():
            return [alu.constant(0, types[0])]
        case tensor.PadOp():
            return [tensor.broadcast(operands[1], types[0].shape)]
        case tensor.ConcatenateOp():
            return [tensor.concatenate([x for x in operands if x.type.size], op.axis.data)]
        case tensor.ScatterOp():
            return [operands[0]]
    return None


@dataclass(frozen=True)
class Simplify(FunctionPass):
    """Applies exact algebraic rewrites, moves invariants out of loops, and does `cse` and `dce`."""

    name = "simplify"

    def rewrite(self, body: Region) -> Region:
        rewriter = Rewriter(EQUATIONS)

        def rule(op: Operation, operands: list[Value]) -> Value | Sequence[Value] | None:
            if type(op) not in EQUATIONS:
                if isinstance(op, tensor.CondOp):
                    return control.cond(op, operands, rule)
                if isinstance(op, ControlOp):
                    return control.loop(op, operands, rule, rewriter.again)
                return None
            is_empty = 0 in [x.type.size for x in operands] or not type_of(op.results[0]).size
            if is_empty and (results := without_elements(op, operands)) is not None:
                return rewriter.again(results[0]) if results[0].type.size else results
            if isinstance(op, tensor.TransposeOp):
                alone = op.x.has_one_use() and isinstance(op.x.owner, tensor.DotOp)
                if alone and (swapped := contractions.transpose_of_dot(operands[0], op.perm.data)):
                    return swapped
            return rewriter.apply(op, operands)

        return prune(rebuild(body, rule))


@dataclass(frozen=True)
class Cse(FunctionPass):
    """Shares equal ops, and folds the constants and identities that the builder knows."""

    name = "cse"

    def rewrite(self, body: Region) -> Region:
        return prune(rebuild(body))
