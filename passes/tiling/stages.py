"""Values kept in shared memory: packed panels, cached rows, and a GPU's pipelined tiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from xdsl.ir import SSAValue

from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value, current_depth, emit, emit_all, outside
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import ZERO, Expr
from stepwell.dialects.kernel.schedule import Stage
from stepwell.dialects.types import buffer, type_of
from stepwell.passes.schedule.domain import axes_of
from stepwell.passes.tiling import bindings
from stepwell.passes.tiling.bindings import Binding, Bindings, Division, State

if TYPE_CHECKING:
    from stepwell.passes.tiling.tiler import Tiler


@dataclass
class _Store:
    """The memory of one stage: `stage.depth` slots, each a grid of steps."""

    value: SSAValue
    stage: Stage
    copy: list[Division]
    grid: list[int]
    """How many steps are kept along each axis of `stage.span`."""
    shape: list[int]
    """That of one step, along `stage.order`, with the padding."""
    memory: Value

    @property
    def slot_size(self) -> int:
        return math.prod(self.grid + self.shape)


class Stages:
    def __init__(self, tiler: Tiler) -> None:
        self.tiler = tiler
        self._stages = {tiler.domain.ops[s.value].results[0]: s for s in tiler.schedule.stages}
        self._stores: dict[SSAValue, _Store] = {}
        self._slots: dict[object, Expr] = {}
        """The slot that holds a value for the steps of its axes, once it is filled."""

    def __contains__(self, value: SSAValue) -> bool:
        return value in self._stages

    def allocate(self) -> None:
        tiler = self.tiler
        for value, stage in self._stages.items():
            copy, _ = bindings.divide(
                tiler.domain.extents, stage.copy, stage.minor, [axes_of(value)]
            )
            spanned = [tiler.divisions[axis] for axis in stage.span]
            grid = [d.factors.serial if d.axis in tiler.order else d.steps for d in spanned]
            shape = [tiler.divisions[axis].factors.step for axis in stage.order]
            shape[-1] += stage.padding
            size = stage.depth * math.prod(grid + shape)
            memory = emit(kernel.SharedOp, type=buffer(size, type_of(value).dtype))
            self._stores[value] = _Store(value, stage, copy, grid, shape, memory)

    def read(self, value: SSAValue, bound: Bindings) -> Value:
        store = self._stores[value]
        steps = self._steps(store, bound)
        if (key := (value, *steps.values())) not in self._slots:
            with outside(max((step.depth for step in steps.values()), default=0)):
                if current_depth():
                    self._barrier()
                self._fill(store, steps)
                self._barrier()
            self._slots[key] = ZERO
        return kernel.load(store.memory, self._address(store, bound, self._slots[key]))

    def pipelined(self, operands: Iterable[SSAValue], division: Division) -> list[SSAValue]:
        """The values that are fetched ahead in a loop over an axis, of those that these need."""
        needed = (x for op in self.tiler.domain.cone(operands) for x in op.results if x in self)
        ahead: list[SSAValue] = [
            x for x in needed if self._stages[x].depth > 1 and division.axis in axes_of(x)
        ]
        return ahead if division.steps > 1 else []

    def pipeline(
        self,
        values: Sequence[SSAValue],
        division: Division,
        bound: Bindings,
        state: State,
        body: Callable[[Binding, State], State],
    ) -> State:
        """A loop over an axis that holds the next step's tiles in registers while it computes."""
        stores = [self._stores[value] for value in values]

        def fetch(step: Expr) -> list[tuple[_Store, Bindings, Value]]:
            ahead = Binding(division, step * division.factors.step, current_depth())
            steps = [self._steps(store, {**bound, division.axis: ahead}) for store in stores]
            copies = [
                {axis: Binding(store.copy[axis], b.origin, b.depth) for axis, b in own.items()}
                for store, own in zip(stores, steps, strict=True)
            ]
            return [(s, b, self._compute(s, b)) for s, b in zip(stores, copies, strict=True)]

        def keep(fetched: Iterable[tuple[_Store, Bindings, Value]], slot: Expr) -> None:
            for store, copy, value in fetched:
                self._write(store, copy, value, slot)
            self._barrier()

        def iteration(binding: Binding, state: State) -> State:
            step = binding.origin // division.factors.step
            fetched = fetch((step + 1).at_most(division.steps - 1))
            for store in stores:
                steps = self._steps(store, {**bound, division.axis: binding})
                self._slots[store.value, *steps.values()] = step % 2
            state = body(binding, state)
            keep(fetched, (step + 1) % 2)
            return state

        keep(fetch(ZERO), ZERO)
        return bindings.walk(division, ZERO, Expr(division.steps), state, iteration)

    def _barrier(self) -> None:
        if self.tiler.threads > 1:
            emit_all(kernel.BarrierOp, [])

    def _steps(self, store: _Store, bound: Bindings) -> Bindings:
        return {a: bound[a].step for a in axes_of(store.value) if a not in store.stage.span}

    def _fill(self, store: _Store, steps: Bindings) -> None:
        tiler = self.tiler

        def nest(axes: Sequence[int], bound: Bindings) -> State:
            if not axes:
                self._write(store, bound, self._compute(store, bound), ZERO)
                return ()
            axis, copy = axes[0], store.copy[axes[0]]
            own = tiler.divisions[axis]
            if axis in steps and copy.digits == own.digits and own.factors.unroll == 1:
                # What is already known under this binding, such as a row's maximum, stays known.
                return nest(axes[1:], {**bound, axis: steps[axis]})
            parts = own.factors.step // copy.factors.step
            start, stop = (ZERO, Expr(1)) if axis in steps else tiler.ranges[axis]
            base = steps[axis].origin if axis in steps else ZERO

            def body(binding: Binding, _: State) -> State:
                return nest(axes[1:], {**bound, axis: binding})

            return bindings.walk(copy, start * parts, stop * parts, (), body, base)

        nest(sorted(axes_of(store.value), key=lambda axis: -store.copy[axis].preference), {})

    def _compute(self, store: _Store, bound: Bindings) -> Value:
        """A tile to keep. A contraction finds zeros past the end of the axes that it sums."""
        tiler = self.tiler
        value = tiler.value(store.value, bound, is_staging=True)
        users = (use.operation for use in store.value.uses)
        summed = {a for op in users if isinstance(op, kernel.ContractOp) for a in op.axes.data}
        return alu.select(tiler.inside(sorted(summed), bound), value, 0)

    def _write(self, store: _Store, bound: Bindings, value: Value, slot: Expr) -> None:
        value, layout = self.tiler.spread(value, bound, bound), self.tiler.layout(bound, bound)
        kernel.store(store.memory, self._address(store, bound, slot), value, layouts=(layout,))

    def _address(self, store: _Store, bound: Bindings, slot: Expr) -> Value:
        tiler, stage = self.tiler, store.stage
        coordinates = {axis: bound[axis].coordinate(tiler.rank) for axis in stage.order}
        step = [division.factors.step for division in tiler.divisions]
        index = [coordinates[a] // step[a] % n for a, n in zip(stage.span, store.grid, strict=True)]
        index += [coordinates[axis] % step[axis] for axis in stage.order]
        position = indices.flatten(index, store.grid + store.shape)
        return kernel.index_value(position + slot * store.slot_size)
