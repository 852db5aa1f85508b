"""A loop that fetches tiles while it computes: far ahead by asynchronous and bulk copies, and one
step ahead through registers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from xdsl.ir import SSAValue

from stepwell.dialects import kernel, loops
from stepwell.dialects.builder import Value, current_depth, emit_all
from stepwell.dialects.kernel.index import Expr
from stepwell.passes.schedule.domain import axes_of
from stepwell.passes.tiling import bindings
from stepwell.passes.tiling.bindings import Binding, Bindings, Division, State
from stepwell.passes.tiling.boxes import Boxes

if TYPE_CHECKING:
    from stepwell.passes.tiling.stages import Store
    from stepwell.passes.tiling.tiler import Tiler

_Fetched: TypeAlias = "list[tuple[Store, Bindings, Value]]"


class Pipeline:
    """The stages, if any, that some operands need and that are fetched ahead along an axis."""

    def __init__(
        self, tiler: Tiler, operands: Iterable[SSAValue], division: Division, bound: Bindings
    ) -> None:
        self.tiler, self.stages, self.division, self.bound = tiler, tiler.stages, division, bound
        domain, axis = tiler.domain, division.axis
        cone = domain.cone(operands)
        scores = [op for op in domain.scores if op in cone and axis in axes_of(op.result)]
        cone = domain.cone(x for op in scores for x in op.operands) + cone
        needed = dict.fromkeys(op.results[0] for op in cone if op.results[0] in self.stages)
        # What also varies along an inner loop is fetched ahead in that one.
        open_axes = {x.axis for x in tiler.divisions if x.steps > 1 and x.axis not in bound}
        stores = (self.stages.stores[x] for x in needed if open_axes & {*axes_of(x)} == {axis})
        self.stores = [store for store in stores if store.stage.depth > 1]

    def run(
        self, start: Expr, stop: Expr, state: State, body: Callable[[Binding, State], State]
    ) -> State:
        stages, stores, division = self.stages, self.stores, self.division
        copied = [store for store in stores if store.stage.asynchronous]
        carried = [store for store in stores if not store.stage.asynchronous]
        # A signal is armed only once, so inside another loop the threads copy.
        bulk = {x.stage: x.memory for x in copied if x.stage.bulk and not current_depth()}
        by_threads = [store for store in stores if store.stage not in bulk]
        lead = min((store.stage.depth for store in copied), default=2) - 1 - stages.lag

        def copy(step: Expr) -> State:
            if boxes:
                boxes.start(step, self._at(step))
            self._keep(self._fetch([x for x in by_threads if x.stage.asynchronous], step), step)
            return ()

        def start_copies(step: Expr) -> None:
            if copied:
                loops.if_(kernel.test(stop - 1 - step), partial(copy, step))
                stages.commit(by_threads)

        def iteration(binding: Binding, state: State) -> State:
            step = binding.origin // division.factors.step
            stages.publish(by_threads, lead - 1)
            start_copies(step + lead)
            fetched = self._fetch(carried, step + 1)
            if boxes:
                boxes.wait(step)
            for store in stores:
                stages.note(store, {**self.bound, division.axis: binding}, step % store.stage.slots)
            state = body(binding, state)
            if any(store.stage.single for store in stores):
                emit_all(kernel.BarrierOp, [])
            self._keep(fetched, step + 1)
            return state

        stages.reclaim(stores)
        boxes = Boxes(self.tiler, bulk, start) if bulk else None
        for early in range(lead):
            start_copies(start + early)
        self._keep(self._fetch(carried, start), start)
        return bindings.walk(division, start, stop, state, iteration)

    def _at(self, step: Expr) -> Bindings:
        division = self.division
        origin = step.at_most(division.steps - 1) * division.factors.step
        return {**self.bound, division.axis: Binding(division, origin, current_depth())}

    def _fetch(self, stores: Sequence[Store], step: Expr) -> _Fetched:
        ahead, fetched = self._at(step), []
        for store in stores:
            own = self.stages.steps(store, ahead).items()
            copy: Bindings = {a: Binding(store.copy[a], b.origin, b.depth) for a, b in own}
            fetched.append((store, copy, self.stages.compute(store, copy)))
        return fetched

    def _keep(self, fetched: _Fetched, step: Expr) -> None:
        for store, copy, value in fetched:
            self.stages.write(store, copy, value, step % store.stage.slots)
