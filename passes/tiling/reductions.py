"""The loops of reductions and contractions.

An accumulator is as large as a tile of the operand, so that a step is elementwise. Lanes and
threads are combined once, after the loop.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, TypeAlias

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu, kernel, loops, tensor
from stepwell.dialects.builder import Value, builder, emit
from stepwell.dialects.kernel.index import ZERO, Expr
from stepwell.dialects.types import category, type_of
from stepwell.passes.expand import legal
from stepwell.passes.schedule.domain import axes_of
from stepwell.passes.tiling import bindings
from stepwell.passes.tiling.bindings import Binding, Bindings, State
from stepwell.passes.tiling.online import Online
from stepwell.passes.tiling.pipeline import Pipeline
from stepwell.passes.tiling.supports import relevant_steps

if TYPE_CHECKING:
    from stepwell.passes.tiling.tiler import Tiler

Reduction: TypeAlias = kernel.ReduceOp | kernel.ContractOp

_LONGEST_CHAIN = 64
"""A float sum starts a fresh accumulator this often, to be about as accurate as a pairwise one."""


class Reductions:
    def __init__(self, tiler: Tiler) -> None:
        self.tiler, self.instruction = tiler, tiler.schedule.instruction
        self.online = Online(tiler)
        self.levels: dict[Operation, int] = {}
        """How many loops lead up to each reduction. Those on one level can share theirs."""
        for op in tiler.domain.reductions:
            earlier = (x for x in tiler.domain.cone(op.operands) if x in self.levels)
            levels = (self.levels[x] + (x not in self.online.peaks) for x in earlier)
            self.levels[op] = max(levels, default=0)

    def __contains__(self, op: Operation) -> bool:
        return op in self.levels

    def compute(self, first: Operation, bound: Bindings) -> None:
        """Computes a reduction's tile, and those of all that can share its loop."""
        assert isinstance(first, Reduction)
        tiler, kinship = self.tiler, self._kinship(first)
        ops = [op for op in tiler.domain.reductions if self._kinship(op) == kinship]
        axes = sorted(first.axes.data, key=lambda axis: -tiler.divisions[axis].preference)
        bound = {**tiler.held, **bound}
        for earlier in tiler.domain.cone(x for op in ops for x in op.operands):
            is_ready = earlier in self and set(axes_of(earlier.results[0])) <= bound.keys()
            if is_ready and earlier not in ops:
                tiler.value(earlier.results[0], bound)

        shapes, initial = [self.accumulator(op, bound) for op in ops], []
        for op, shape in zip(ops, shapes, strict=True):
            type = tiler.tile_type(shape, shape, type_of(op.result).dtype)
            initial.append(alu.constant(identity(op), type))
        with tiler.stages.filled_by(ops, bound):
            totals = dict(zip(ops, self._sweep(ops, axes, bound, initial, initial), strict=True))
        for op, shape in zip(ops, shapes, strict=True):
            total = totals[op]
            if self._is_pending(op):
                total = emit(kernel.SettleOp, total)
            total = self.online.finish(op, total, totals, bound)
            if not tiler.schedule.epilogue.axes:
                total = self.across(op, total, shape)
            tiler.remember(op.result, bound, total)

    def accumulator(self, op: Reduction, bound: Bindings) -> Bindings:
        """The axes along which an accumulator varies."""
        divisions = [self.tiler.divisions[axis] for axis in op.axes.data]
        if self._uses_instruction(op) or (op in self.online.peaks and self.instruction != "none"):
            is_spread = self.instruction == "outer" and isinstance(op, kernel.ContractOp)
            divisions = [division.threads_only() for division in divisions if is_spread]
        own = {axis: bound[axis] for axis in axes_of(op.result)}
        return own | {division.axis: Binding(division, ZERO, 0) for division in divisions}

    def across(self, op: Reduction, x: Value, shape: Bindings) -> Value:
        """Combines the elements of a tile that lie along a reduction's axes."""
        if not (axes := tuple(axis for axis in op.axes.data if x.shape[axis] > 1)):
            return x
        layouts = (self.tiler.layout(shape, shape),)
        return emit(kernel.ReduceOp, x, kind=_kind(op), axes=axes, layouts=layouts)

    def _kinship(self, op: Reduction) -> object:
        is_plain = self._uses_instruction(op) and self.tiler.domain.stream is None
        if is_plain and not self.tiler.target.has_threads:
            return op  # A CPU has the registers for one product's sums at a time.
        return self.levels[op], op.axes.data, set(axes_of(op.result)) - self.tiler.held.keys()

    def _uses_instruction(self, op: Reduction) -> bool:
        return isinstance(op, kernel.ContractOp) and self.instruction != "none"

    def _is_pending(self, op: Reduction) -> bool:
        """Whether a step's instructions may still be at work when the next step starts."""
        return self._uses_instruction(op) and self.tiler.stages.lag > 0

    def _sweep(
        self, ops: list[Reduction], axes: Sequence[int], bound: Bindings, state: State, zeros: State
    ) -> State:
        tiler = self.tiler
        if not axes:
            return self._step(ops, state, [bound])
        division = tiler.divisions[axes[0]]
        is_sum = any(isinstance(op, kernel.ReduceOp) and op.kind.data == "add" for op in ops)
        is_sum = is_sum and any(category(x.dtype) == "f" for x in state)
        is_sum = is_sum and tiler.domain.stream is None

        is_extreme = division.factors.unroll > 1 and {*map(_kind, ops)} <= {"max", "min"}

        def merged(state: State, parts: State) -> State:
            return [self.combine(*each) for each in zip(ops, state, parts, strict=True)]

        def inner(bound: Bindings, state: State) -> State:
            if is_sum and math.prod(tiler.divisions[a].steps for a in axes[1:]) >= 8:
                return merged(state, self._sweep(ops, axes[1:], bound, zeros, zeros))
            return self._sweep(ops, axes[1:], bound, state, zeros)

        def step(binding: Binding, state: State) -> State:
            if not self.online.peaks.keys().isdisjoint(ops):
                tiles = [{**bound, division.axis: each} for each in bindings.unrolled(binding)]
                return self._step(ops, state, tiles)
            if is_extreme and not tiler.target.has_threads:
                # These take several instructions, so a step does not wait for the one before.
                return merged(state, tiler.unroll(binding, (), bound, zeros, inner))
            return tiler.unroll(binding, (), bound, state, inner)

        if division.steps > 1:
            steps = relevant_steps(tiler, division.axis, bound)
            operands = [x for op in ops for x in op.operands]
            if (pipeline := Pipeline(tiler, operands, division, bound)).stores:
                return pipeline.run(*steps, state, step)
            if division.axis == tiler.domain.stream:
                return bindings.walk(division, *steps, state, step)
        length = max(_LONGEST_CHAIN // division.factors.unroll, math.isqrt(division.steps), 8)
        chains = (division.steps - 1) // length
        is_blocked = tiler.ranges[division.axis] != (ZERO, Expr(division.steps))
        if not is_sum or chains < 2 or is_blocked:
            return tiler.nest(axes[:1], bound, state, inner)

        def chain(counter: Value, *state: Value) -> State:
            start = kernel.variable(counter, 0, chains - 1) * length
            return merged(state, bindings.walk(division, start, start + length, zeros, step))

        state = loops.for_(0, chains, state, chain)
        rest = Expr(chains * length), Expr(division.steps)
        return merged(state, bindings.walk(division, *rest, zeros, step))

    def _step(self, ops: list[Reduction], state: State, tiles: Sequence[Bindings]) -> State:
        """A running maximum takes all of the tiles first, so that sums are rescaled only once."""
        totals = dict(zip(ops, state, strict=True))
        for op in totals:
            new = reduce(partial(self._accumulate, op), tiles, totals[op])
            if op in self.online.peaks:
                self.online.rescale(op, new, totals, tiles[0])
            totals[op] = new
        return list(totals.values())

    def combine(self, op: Reduction, x: Value, y: Value) -> Value:
        return legal(self.tiler.target, alu.COMBINERS[_kind(op)], x, y)

    def _accumulate(self, op: Reduction, total: Value, bound: Bindings) -> Value:
        tiler = self.tiler
        if isinstance(op, kernel.ReduceOp):
            neutral = alu.identity(op.kind.data, total.dtype) or (-0.0 if _kind(op) == "add" else 0)
            x = self._padded(op, op.x, neutral, bound)
            if op in self.online.peaks and self.instruction != "none":
                own = {axis: bound[axis] for axis in axes_of(op.x)}
                x = self.across(op, tiler.spread(x, own, own), own)
            return self.combine(op, total, x)
        lhs, rhs = (self._padded(op, x, 0, bound) for x in (op.lhs, op.rhs))
        builder.location = op.location
        if not self._uses_instruction(op):
            return multiply_add(op, lhs, rhs, total)
        shape = self.accumulator(op, bound)
        layouts = [tiler.layout(axes_of(x), bound) for x in (op.lhs, op.rhs)]
        if self.instruction != "outer":
            layouts = [bindings.as_matrix_factor(layout, op.axes.data) for layout in layouts]
        total = emit(
            kernel.ContractOp,
            tiler.spread(lhs, axes_of(op.lhs), bound),
            tiler.spread(rhs, axes_of(op.rhs), bound),
            total,
            axes=op.axes.data,
            precision=op.precision.data,
            instruction=self.instruction,
            layouts=(*layouts, tiler.layout(shape, shape)),
        )
        if self.instruction == "wgmma":
            return emit(kernel.SettleOp, total, pending=tiler.stages.lag)
        return total

    def _padded(self, op: Reduction, operand: SSAValue, fill: float, bound: Bindings) -> Value:
        """An operand's tile, with `fill` past the ends of the reduced axes."""
        if isinstance(op, kernel.ContractOp) and operand in self.tiler.stages:
            return self.tiler.factor(operand, bound)
        x = self.tiler.value(operand, bound)
        return alu.select(self.tiler.inside(op.axes.data, bound), x, alu.constant_like(fill, x))


def multiply_add(op: kernel.ContractOp, x: Value, y: Value, total: Value) -> Value:
    if op.precision.data == tensor.PAIRS:
        return emit(kernel.MultiplyPairsOp, x, y) + total
    if op.precision.data == tensor.QUADS:
        return emit(kernel.MultiplyQuadsOp, x, y, total)
    return alu.fma(x, y, total) if category(total.dtype) == "f" else x * y + total


def identity(op: Reduction) -> float:
    return alu.identity(_kind(op), type_of(op.result).dtype)


def _kind(op: Reduction) -> str:
    return op.kind.data if isinstance(op, kernel.ReduceOp) else "add"
