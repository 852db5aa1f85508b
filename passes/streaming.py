"""Making the most of attention's kernels, in which one contraction feeds another.

These rewrites rest on what softmax and attention are allowed: to rescale as they go, to multiply by
a reciprocal, and to take nothing from a masked position.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import Operation, Region, SSAValue

from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value, build, emit, emit_all
from stepwell.dialects.params import Flag
from stepwell.dialects.replay import replace_body, replay
from stepwell.dialects.types import F32, type_of
from stepwell.passes.base import KernelPass
from stepwell.passes.masks import Masks
from stepwell.passes.schedule.domain import Domain

_LOG2_E = math.log2(math.e)


@dataclass(frozen=True)
class StreamSoftmax(KernelPass):
    """Lets attention take one pass over its scores, and skip those that are masked."""

    name = "stream-softmax"

    def transform(self, kernel: kernel.KernelOp) -> None:
        domain = Domain(kernel)
        if domain.stream is None:
            return
        is_coarse = any(_is_coarse(product.op) for product in domain.products)
        rewriter = _Rewriter(domain, domain.stream, is_coarse and self.target.native("exp2", F32))
        replace_body(kernel, rewriter.rewrite(kernel))
        domain = Domain(kernel)
        for op in domain.reductions:
            if _can_run(op, domain):
                op.properties["running"] = Flag(True)


def _is_coarse(op: kernel.ContractOp) -> bool:
    return op.precision.data != "highest" or type_of(op.lhs).dtype.itemsize < 4


class _Rewriter:
    def __init__(self, domain: Domain, axis: int, uses_exp2: bool) -> None:
        self.axis, self.uses_exp2 = axis, uses_exp2
        self.has_softmax = any(map(_is_max, domain.reductions))
        self.masks = Masks(axis, domain.extents[axis], is_softmax_axis=self.has_softmax)
        self.supports: list[list[Value]] = []
        """For each reduction along the stream, the tests outside which it gains nothing."""

    def rewrite(self, op: kernel.KernelOp) -> Region:
        def body(*arguments: Value) -> list[Value]:
            replay(op.body, arguments, self.rule)
            for test in self.supports[0]:
                if all(test in tests for tests in self.supports):
                    emit_all(kernel.SupportOp, [test], axis=self.axis)
            return []

        return build([*map(type_of, op.body.block.args)], body, kernel.EndOp)

    def rule(self, op: Operation, operands: list[Value]) -> Value | None:
        if isinstance(op, alu.AluOp):
            result = self.elementwise(op, operands)
            self.masks.propagate(op.ROW, operands, result)
            return result
        if not isinstance(op, kernel.ReduceOp | kernel.ContractOp) or self.axis not in op.axes.data:
            return None
        if isinstance(op, kernel.ReduceOp):
            neutral = {"max": self.masks.lowest, "add": self.masks.zero}.get(op.kind.data, {})
            self.supports.append(neutral.get(operands[0], []))
            return None
        self.supports.append([test for x in operands[:2] for test in self.masks.zero.get(x, [])])
        (lhs, left), (rhs, right) = map(self.factored, operands[:2])
        total = emit(kernel.ContractOp, lhs, rhs, operands[2], **op.params)
        for scale in filter(None, (left, right)):
            total *= alu.convert(scale, dtype=total.dtype)
        return total

    def varies(self, x: Value) -> bool:
        return bool(x.shape) and x.shape[self.axis] > 1

    def elementwise(self, op: alu.AluOp, operands: list[Value]) -> Value:
        """A weight's exponent is taken in f32, from the maximum just as it was found."""
        x = operands[0]
        if op.ROW is not alu.exp or not self.varies(x) or not alu.is_op(x, alu.sub):
            return op.ROW(*operands, **op.params)
        score, peak = x.operands
        origin = _unconverted(peak)
        is_exact = origin.op is not None and _is_max(origin.op) and origin.dtype == F32
        exponent = alu.convert(score, dtype=F32) - alu.convert(
            origin if is_exact else peak, dtype=F32
        )
        weight = alu.exp2(exponent * _LOG2_E) if self.uses_exp2 else alu.exp(exponent)
        return alu.convert(weight, dtype=x.dtype)

    def factored(self, x: Value) -> tuple[Value, Value | None]:
        """sum((w * r) * v) = sum(w * v) * r,  where `r` is the same all along a softmax's row."""
        inner = x.operands[0] if alu.is_op(x, alu.convert) else x
        if alu.is_op(inner, alu.div):
            weights, scale = inner.operands[0], 1 / inner.operands[1]
        elif alu.is_op(inner, alu.mul):
            scale, weights = sorted(inner.operands, key=self.varies)
        else:
            return x, None
        is_weight = any(alu.is_op(_unconverted(weights), row) for row in (alu.exp, alu.exp2))
        if not self.has_softmax or self.varies(scale) or not is_weight or weights.shape != x.shape:
            return x, None
        return alu.convert(weights, dtype=x.dtype), scale


def _unconverted(x: Value) -> Value:
    while alu.is_op(x, alu.convert):
        x = x.operands[0]
    return x


def _is_max(op: Operation) -> bool:
    return isinstance(op, kernel.ReduceOp) and op.kind.data == "max"


def _can_run(peak: kernel.ReduceOp | kernel.ContractOp, domain: Domain) -> bool:
    """Whether all that a maximum `m` feeds directly are sums of `exp(x - m)` along the stream."""
    axes = (domain.stream,)
    if not _is_max(peak) or peak.axes.data != axes or type_of(peak.result).dtype != F32:
        return False
    users = [op for op in domain.reductions if peak in domain.cone(op.operands)]
    direct = [op for op in users if set(users).isdisjoint(domain.cone(op.operands))]
    return bool(direct) and all(
        op.axes.data == axes and _is_proportional(op, peak, domain) for op in direct
    )


def _is_proportional(op: Operation, peak: Operation, domain: Domain) -> bool:
    def dependent(op: Operation) -> list[SSAValue]:
        return [x for x in op.operands if peak in domain.cone([x])]

    def through(x: SSAValue | None, *rows: alu.Row) -> SSAValue | None:
        """The one operand that depends on the peak, if `x` is a result of one of these rows."""
        if x is None or not isinstance(x.owner, alu.AluOp) or x.owner.ROW not in rows:
            return None
        first, *others = dependent(x.owner)
        return None if others else first

    x, *others = dependent(op)
    if others or (isinstance(op, kernel.ReduceOp) and op.kind.data != "add"):
        return False
    while inner := through(x, alu.convert, alu.mul):
        x = inner
    exponent = through(x, alu.exp)
    if (scaled := through(x, alu.exp2)) and isinstance(scaled.owner, Operation):
        factor = scaled.owner.operands[-1].owner
        is_natural = isinstance(factor, alu.ConstantOp) and factor.number == F32.type(_LOG2_E)
        exponent = through(scaled, alu.mul) if is_natural else None
    if exponent is None or through(exponent, alu.sub) is not peak.results[0]:
        return False
    return isinstance(exponent.owner, Operation) and exponent.owner.operands[0] is peak.operands[0]
