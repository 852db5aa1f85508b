"""The loops of reductions and contractions.

An accumulator is as large as a tile of the operand, so that a step is elementwise. Lanes and
threads are combined once, after the loop.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu, kernel, loops
from stepwell.dialects.builder import Value, builder, emit
from stepwell.dialects.kernel.index import ZERO, Expr
from stepwell.dialects.types import Shape, category, type_of
from stepwell.passes.expand import legal
from stepwell.passes.schedule.domain import axes_of
from stepwell.passes.tiling import bindings
from stepwell.passes.tiling.bindings import Binding, Bindings, State

if TYPE_CHECKING:
    from stepwell.passes.tiling.tiler import Tiler

Reduction: TypeAlias = kernel.ReduceOp | kernel.ContractOp

_LONGEST_CHAIN = 64
"""A float sum starts a fresh accumulator this often, to be about as accurate as a pairwise one."""


class Reductions:
    def __init__(self, tiler: Tiler) -> None:
        self.tiler = tiler
        self.levels: dict[Operation, int] = {}
        """How many reductions lead up to each. Those on one level are independent."""
        for op in tiler.domain.reductions:
            earlier = [self.levels[x] for x in tiler.domain.cone(op.operands) if x in self.levels]
            self.levels[op] = max(earlier, default=0) + 1

    def __contains__(self, op: Operation) -> bool:
        return op in self.levels

    def compute(self, first: Operation, bound: Bindings) -> None:
        """Computes a reduction's tile, and those of all that can share its loop."""
        assert isinstance(first, Reduction)
        tiler, kinship = self.tiler, self._kinship(first)
        ops = [op for op in tiler.domain.reductions if self._kinship(op) == kinship]
        axes = sorted(first.axes.data, key=lambda axis: -tiler.divisions[axis].preference)
        full = {**bound, **{axis: Binding(tiler.divisions[axis], ZERO, 0) for axis in axes}}
        for earlier in tiler.domain.cone(x for op in ops for x in op.operands):
            if earlier in self and set(axes_of(earlier.results[0])) <= bound.keys():
                tiler.value(earlier.results[0], bound)

        initial = []
        for op in ops:
            dtype = type_of(op.result).dtype
            type = tiler.tile_type(self._accumulated(op), full, dtype)
            initial.append(alu.constant(alu.identity(_kind(op), dtype), type))
        totals = self._sweep(ops, axes, bound, initial, initial)
        for op, total in zip(ops, totals, strict=True):
            if across := tuple(axis for axis in op.axes.data if total.shape[axis] > 1):
                layouts = (tiler.layout(self._accumulated(op), full),)
                total = emit(kernel.ReduceOp, total, kind=_kind(op), axes=across, layouts=layouts)
            tiler.remember(op.result, bound, total)

    def _kinship(self, op: Reduction) -> object:
        return self.levels[op], op.axes.data, axes_of(op.result)

    def _uses_instruction(self, op: Reduction) -> bool:
        return isinstance(op, kernel.ContractOp) and self.tiler.schedule.instruction != "none"

    def _accumulated(self, op: Reduction) -> Shape:
        """The axes along which an accumulator varies."""
        return axes_of(op.result) + (() if self._uses_instruction(op) else op.axes.data)

    def _sweep(
        self, ops: list[Reduction], axes: Sequence[int], bound: Bindings, state: State, zeros: State
    ) -> State:
        tiler = self.tiler
        if not axes:
            return [self._accumulate(op, x, bound) for op, x in zip(ops, state, strict=True)]
        division = tiler.divisions[axes[0]]
        is_sum = any(isinstance(op, kernel.ReduceOp) and op.kind.data == "add" for op in ops)
        is_sum = is_sum and any(category(x.dtype) == "f" for x in state)

        def merged(state: State, parts: State) -> State:
            return [self._combine(*each) for each in zip(ops, state, parts, strict=True)]

        def inner(bound: Bindings, state: State) -> State:
            if is_sum and math.prod(tiler.divisions[a].steps for a in axes[1:]) >= 8:
                return merged(state, self._sweep(ops, axes[1:], bound, zeros, zeros))
            return self._sweep(ops, axes[1:], bound, state, zeros)

        def step(binding: Binding, state: State) -> State:
            return tiler.unroll(binding, (), bound, state, inner)

        operands = [x for op in ops for x in op.operands]
        if fetched := tiler.stages.pipelined(operands, division):
            return tiler.stages.pipeline(fetched, division, bound, state, step)
        length = max(_LONGEST_CHAIN // division.factors.unroll, math.isqrt(division.steps), 8)
        chains = (division.steps - 1) // length
        if not is_sum or chains < 2:
            return tiler.nest(axes[:1], bound, state, inner)

        def chain(counter: Value, *state: Value) -> State:
            start = kernel.variable(counter, 0, chains - 1) * length
            return merged(state, bindings.walk(division, start, start + length, zeros, step))

        state = loops.for_(0, chains, state, chain)
        rest = Expr(chains * length), Expr(division.steps)
        return merged(state, bindings.walk(division, *rest, zeros, step))

    def _combine(self, op: Reduction, x: Value, y: Value) -> Value:
        return legal(self.tiler.target, alu.COMBINERS[_kind(op)], x, y)

    def _accumulate(self, op: Reduction, total: Value, bound: Bindings) -> Value:
        tiler = self.tiler
        if isinstance(op, kernel.ReduceOp):
            neutral = alu.identity(op.kind.data, total.dtype) or (-0.0 if _kind(op) == "add" else 0)
            return self._combine(op, total, self._padded(op, op.x, neutral, bound))
        lhs, rhs = (self._padded(op, x, 0, bound) for x in (op.lhs, op.rhs))
        builder.location = op.location
        if not self._uses_instruction(op):
            return multiply_add(lhs, rhs, total)
        spans = (axes_of(op.lhs), axes_of(op.rhs), axes_of(op.result))
        return emit(
            kernel.ContractOp,
            tiler.spread(lhs, spans[0], bound),
            tiler.spread(rhs, spans[1], bound),
            total,
            axes=op.axes.data,
            precision=op.precision.data,
            instruction=tiler.schedule.instruction,
            layouts=tuple(tiler.layout(axes, bound) for axes in spans),
        )

    def _padded(self, op: Reduction, operand: SSAValue, fill: float, bound: Bindings) -> Value:
        """An operand's tile, with `fill` past the ends of the reduced axes."""
        x = self.tiler.value(operand, bound)
        if isinstance(op, kernel.ContractOp) and operand in self.tiler.stages:
            return x
        return alu.select(self.tiler.inside(op.axes.data, bound), x, alu.constant_like(fill, x))


def multiply_add(x: Value, y: Value, total: Value) -> Value:
    return alu.fma(x, y, total) if category(total.dtype) == "f" else x * y + total


def _kind(op: Reduction) -> str:
    return op.kind.data if isinstance(op, kernel.ReduceOp) else "add"
