"""Values kept in shared memory: packed panels, cached rows, and a GPU's tiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from xdsl.ir import SSAValue

from stepwell.dialects import alu, kernel, loops
from stepwell.dialects.builder import Value, current_depth, emit, emit_all, outside
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import ZERO, Expr
from stepwell.dialects.kernel.schedule import Stage
from stepwell.dialects.types import BOOL, U32, DType, buffer, scalar, type_of
from stepwell.passes.expand import halves
from stepwell.passes.schedule.domain import axes_of
from stepwell.passes.schedule.gpu.staging import kept_as
from stepwell.passes.tiling import bindings
from stepwell.passes.tiling.bindings import Binding, Bindings, Division, State
from stepwell.passes.tiling.reductions import Reduction, identity
from stepwell.passes.tiling.supports import relevant_steps

if TYPE_CHECKING:
    from stepwell.passes.tiling.tiler import Tiler


@dataclass
class Store:
    """The memory of one stage: `stage.slots` slots, each a grid of steps."""

    value: SSAValue
    stage: Stage
    copy: list[Division]
    grid: list[int]
    """How many steps are kept along each axis of `stage.span`."""
    shape: list[int]
    """That of one step, along `stage.order`, with the padding."""
    memory: Value
    narrow: DType | None
    is_used: bool = False


class Stages:
    def __init__(self, tiler: Tiler) -> None:
        self.tiler = tiler
        self._stages: dict[SSAValue, Stage] = {
            tiler.domain.ops[s.value].results[0]: s for s in tiler.schedule.stages
        }
        self.stores: dict[SSAValue, Store] = {}
        self._slots: dict[object, Expr] = {}
        """The slot that holds a value for the steps of its axes, once it is filled."""
        self._passing: SSAValue | None = None
        """The value that the current loop computes, and keeps for later ones."""
        is_deep = all(x.depth > 2 + x.asynchronous for x in self._stages.values())
        is_alone = len(tiler.domain.reductions) == 1
        self.lag = int(tiler.schedule.instruction == "wgmma" and is_alone and is_deep)
        """How many earlier steps of a pipeline may still be reading their slots."""

    def __contains__(self, value: SSAValue) -> bool:
        return value in self._stages

    def is_lasting(self, value: SSAValue) -> bool:
        """Whether a value is kept, and not fetched ahead."""
        return value in self._stages and self._stages[value].depth == 1

    def allocate(self) -> None:
        tiler = self.tiler
        for value, stage in self._stages.items():
            together = [axes_of(value)]
            copy, _ = bindings.divide(tiler.domain.extents, stage.copy, stage.minor, together)
            spanned = [tiler.divisions[axis] for axis in stage.span]
            grid = [d.factors.serial if d.axis in tiler.order else d.steps for d in spanned]
            shape = [tiler.divisions[axis].factors.step for axis in stage.order]
            shape[-1] += stage.padding
            narrow = kernel.HALVES[_contractions(value)[0].precision.data] if stage.narrow else None
            type = buffer(stage.slots * math.prod(grid + shape), kept_as(value, stage))
            memory = emit(kernel.SharedOp, type=type, swizzled=stage.swizzled, phase=1)
            self.stores[value] = Store(value, stage, copy, grid, shape, memory, narrow)

    def read(self, value: SSAValue, bound: Bindings) -> Value:
        store = self.stores[value]
        if value is self._passing:
            self.write(store, bound, x := self.compute(store, bound), ZERO)
            return x
        if (key := self._key(store, bound)) not in self._slots:
            steps = self.steps(store, bound)
            with outside(max((step.depth for step in steps.values()), default=0)):
                self.reclaim([store])
                (self._accumulate if store.stage.block else self._fill)(store, steps)
                self.commit([store])
                self.publish([store])
            self._slots[key] = ZERO
        address = self._address(store, bound, self._slots[key])
        if type_of(value).dtype == BOOL:
            return alu.ne(kernel.load(store.memory, address), 0)
        if store.narrow is None:
            return kernel.load(store.memory, address, dtype=type_of(value).dtype)
        bits = kernel.load(store.memory, address, dtype=U32)
        return halves.decode(self.tiler.target, bits, store.narrow)

    @contextmanager
    def filled_by(self, ops: Sequence[Reduction], bound: Bindings) -> Iterator[None]:
        """Lets the loop of these reductions keep a row as it goes, if none has read it yet."""
        store = self._row_of(ops, bound)
        if store is not None and (key := self._key(store, bound)) not in self._slots:
            self._passing, self._slots[key] = store.value, ZERO
        yield
        self._passing = None

    def _row_of(self, ops: Sequence[Reduction], bound: Bindings) -> Store | None:
        """A lone thread's only stage, if a loop visits just the elements that it keeps."""
        tiler, axes = self.tiler, ops[0].axes.data
        if tiler.threads > 1 or tiler.domain.products or len(self.stores) != 1:
            return None
        (store,) = self.stores.values()
        others = {*store.stage.order} - {*axes}
        is_row = store.stage.span == axes and store.value.owner in tiler.domain.cone(
            x for op in ops for x in op.operands
        )
        is_whole = all(a in bound and tiler.schedule.axes[a].unroll == 1 for a in others)
        return store if is_row and is_whole and type_of(store.value).dtype != BOOL else None

    def note(self, store: Store, bound: Bindings, slot: Expr) -> None:
        """From now on, reads of the current step find it in this slot."""
        self._slots[self._key(store, bound)] = slot

    def reclaim(self, stores: Sequence[Store]) -> None:
        """Waits until no thread reads what these held before."""
        if current_depth() or any(x.is_used for x in stores):
            emit_all(kernel.BarrierOp, [])
        for store in stores:
            store.is_used = True

    def commit(self, stores: Sequence[Store]) -> None:
        if any(store.stage.asynchronous for store in stores):
            emit_all(kernel.CommitCopiesOp, [])

    def publish(self, stores: Sequence[Store], pending: int = 0) -> None:
        """Lets all threads see what was written, but for the latest batches of copies."""
        if any(store.stage.asynchronous or store.stage.swizzled for store in stores):
            emit_all(kernel.AwaitCopiesOp, [], pending=max(pending, 0))
        emit_all(kernel.BarrierOp, [])

    def steps(self, store: Store, bound: Bindings) -> Bindings:
        axes = (axis for axis in axes_of(store.value) if axis not in store.stage.span)
        return {axis: self.tiler.step_of(axis, bound) for axis in axes}

    def _key(self, store: Store, bound: Bindings) -> object:
        return store.value, *self.steps(store, bound).values()

    def _accumulate(self, store: Store, steps: Bindings) -> None:
        """Blocks a reduction's loop, so that the loops over the kept tiles run inside it."""
        tiler, op, length = self.tiler, store.value.owner, store.stage.block
        assert isinstance(op, Reduction)
        axis, dtype = op.axes.data[-1], store.memory.dtype
        whole, division = tiler.ranges[axis], tiler.divisions[axis]
        full = division.extent // division.factors.step // length

        def merged(bound: Bindings) -> Value:
            old = kernel.load(store.memory, self._address(store, bound, ZERO))
            return tiler.reductions.combine(op, old, self.compute(store, bound))

        def add(start: Expr, stop: Expr) -> State:
            tiler.ranges[axis] = start, stop
            self._fill(store, steps, merged)
            return ()

        def block(counter: Value) -> State:
            start = kernel.variable(counter, 0, full - 1) * length
            return add(start, start + length)

        self._fill(store, steps, lambda _: alu.constant(identity(op), scalar(dtype)))
        if full:
            loops.for_(0, full, [], block)
        if full * length < division.steps:
            add(Expr(full * length), Expr(division.steps))
        tiler.ranges[axis] = whole

    def _fill(
        self, store: Store, steps: Bindings, compute: Callable[[Bindings], Value] | None = None
    ) -> None:
        tiler, compute = self.tiler, compute or partial(self.compute, store)
        ranges = {axis: relevant_steps(tiler, axis, steps) for axis in store.stage.span}

        def nest(axes: Sequence[int], bound: Bindings) -> State:
            if not axes:
                self.write(store, bound, compute(bound), ZERO)
                return ()
            axis, copy = axes[0], store.copy[axes[0]]
            own = tiler.divisions[axis]
            is_alike = axis in steps and copy.digits == own.digits == steps[axis].division.digits
            if is_alike and own.factors.unroll == 1:
                # What is already known under this binding, such as a row's maximum, stays known.
                return nest(axes[1:], {**bound, axis: steps[axis]})
            parts = own.factors.step // copy.factors.step
            start, stop = ranges.get(axis, (ZERO, Expr(1)))
            base = steps[axis].origin if axis in steps else ZERO

            def body(binding: Binding, _: State) -> State:
                return nest(axes[1:], {**bound, axis: binding})

            return bindings.walk(copy, start * parts, stop * parts, (), body, base)

        nest(sorted(axes_of(store.value), key=lambda axis: -store.copy[axis].preference), {})

    def compute(self, store: Store, bound: Bindings) -> Value:
        """A tile to keep. A contraction finds zeros past the end of the axes that it sums."""
        tiler = self.tiler
        x = tiler.value(store.value, bound, is_staging=True)
        if x.dtype == BOOL:
            x = alu.select(x, alu.constant(1, scalar(U32)), 0)
        if store.narrow is not None:
            bits = halves.undecoded(x, store.narrow)
            x = bits or halves.encode(tiler.target, x, store.narrow, is_rounded=False)
        summed = {axis for op in _contractions(store.value) for axis in op.axes.data}
        inside = tiler.inside(sorted(summed), bound)
        if inside.constant is None and isinstance(x.op, kernel.LoadOp) and store.stage.depth > 1:
            source, index, *masks = x.operands
            return kernel.load(source, index, inside & masks[0] if masks else inside, dtype=x.dtype)
        return alu.select(inside, x, 0)

    def write(self, store: Store, bound: Bindings, value: Value, slot: Expr) -> None:
        kernel.store(
            store.memory,
            self._address(store, bound, slot),
            self.tiler.spread(value, bound, bound),
            asynchronous=store.stage.asynchronous,
            layouts=(self.tiler.layout(bound, bound),),
        )

    def _address(self, store: Store, bound: Bindings, slot: Expr) -> Value:
        tiler, stage, shape = self.tiler, store.stage, store.grid + store.shape
        coordinates = {axis: bound[axis].coordinate(tiler.rank) for axis in stage.order}
        step = [division.factors.step for division in tiler.divisions]
        index = [coordinates[a] // step[a] % n for a, n in zip(stage.span, store.grid, strict=True)]
        index += [coordinates[axis] % step[axis] for axis in stage.order]
        if stage.swizzled:
            width = kernel.SWIZZLE_BYTES // store.memory.dtype.itemsize
            index = [index[-1] // width, *index[:-1], index[-1] % width]
            shape = [shape[-1] // width, *shape[:-1], width]
        return kernel.index_value(indices.flatten([slot, *index], [stage.slots, *shape]))


def _contractions(value: SSAValue) -> list[kernel.ContractOp]:
    """Those of which a value is a factor."""
    users = (use.operation for use in value.uses if use.index < 2)
    return [op for op in users if isinstance(op, kernel.ContractOp)]
