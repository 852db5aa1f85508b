"""Turning a kernel's whole-domain values into loops over tiles.

Code is made on demand. A store asks for its value's tile under the current bindings, and that tile
is computed once, in the outermost scope in which all its axes are bound. Asking for a reduction
opens a loop over its axes, which all the reductions that can run beside it share.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from xdsl.ir import Operation, Region, SSAValue

from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value, build, builder, emit, outside
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import ZERO, Expr
from stepwell.dialects.kernel.layout import Layout
from stepwell.dialects.kernel.schedule import Schedule
from stepwell.dialects.op import Op
from stepwell.dialects.types import DType, Shape, Type, scalar, tile, type_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain, axes_of
from stepwell.passes.sizes import ceil_div
from stepwell.passes.tiling import bindings, epilogue
from stepwell.passes.tiling.bindings import Binding, Bindings, Division, State
from stepwell.passes.tiling.reductions import Reductions
from stepwell.passes.tiling.stages import Stages


class Tiler:
    def __init__(self, op: kernel.KernelOp, target: Capabilities) -> None:
        self.op, self.target = op, target
        self.domain = domain = Domain(op)
        self.schedule: Schedule = op.schedule.data
        self.rank = len(domain.extents)
        self.divisions, self.threads = bindings.divide_domain(domain, self.schedule)
        self.order = self.schedule.order or tuple(domain.parallel)
        self.blocks = [ceil_div(d.steps, d.factors.serial) for d in self.parallel_divisions]
        self.ranges: dict[int, tuple[Expr, Expr]] = {}
        """The steps of each axis that this block takes."""
        self._wholes = [Binding(division, ZERO, 0) for division in self.divisions]
        self.held = {
            axis: self._wholes[axis]
            for axis in domain.features
            if self.schedule.axes[axis].tile >= domain.extents[axis]
        }
        """The features of which one tile is all. What varies along them can share any loop."""
        self.stages, self.reductions = Stages(self), Reductions(self)
        self.is_in_place = any(
            not access.is_store and access.op.buffer in op.written for access in domain.accesses
        )
        self._tiles: dict[object, Value | Expr] = {}

    @property
    def parallel_divisions(self) -> list[Division]:
        return [self.divisions[axis] for axis in self.order]

    def run(self, grid: int) -> Region:
        def finish(bound: Bindings, _: State) -> State:
            if self.schedule.epilogue.axes:
                return epilogue.redistribute(self, bound, self._store_all)
            return self._store_all(bound)

        def body(*arguments: Value) -> State:
            self._tiles.update(
                {(x,): y for x, y in zip(self.op.body.block.args, arguments, strict=True)}
            )
            block = kernel.variable(emit(kernel.BlockIdOp), 0, grid - 1)
            block = grid - 1 - block if self.schedule.backwards else block
            self.ranges = {d.axis: (ZERO, Expr(d.steps)) for d in self.divisions}
            for division, i in zip(
                self.parallel_divisions, indices.unflatten(block, self.blocks), strict=True
            ):
                serial = division.factors.serial
                self.ranges[division.axis] = i * serial, ((i + 1) * serial).at_most(division.steps)
            self.stages.allocate()
            return self.nest(self.order, {}, (), finish)

        return build([*map(type_of, self.op.body.block.args)], body, kernel.EndOp)

    def nest(
        self, axes: Sequence[int], bound: Bindings, state: State, body: bindings.Body
    ) -> State:
        """Runs `body` on each of this block's tiles along `axes`."""
        if not axes:
            return body(bound, state)
        axis, division = axes[0], self.divisions[axes[0]]

        def step(binding: Binding, state: State) -> State:
            return self.unroll(binding, axes[1:], bound, state, body)

        if division.steps == 1:
            # One binding for every pass over the axis, so that its tiles stay in registers.
            return step(self._wholes[axis], state)
        return bindings.walk(division, *self.ranges[axis], state, step)

    def step_of(self, axis: int, bound: Bindings) -> Binding:
        """The current step along an axis. One that has a single step need not be bound."""
        return bound[axis].step if axis in bound else self._wholes[axis]

    def unroll(
        self, step: Binding, axes: Sequence[int], bound: Bindings, state: State, body: bindings.Body
    ) -> State:
        for binding in bindings.unrolled(step):
            state = self.nest(axes, {**bound, step.division.axis: binding}, state, body)
        return state

    def _store_all(self, bound: Bindings) -> State:
        """Every load comes before any store that could overwrite it."""
        for reduction in self.domain.reductions:
            if set(axes_of(reduction.result)) <= bound.keys():
                self.value(reduction.result, bound)
        passes = defaultdict[Shape, list[kernel.StoreOp]](list)
        for op in self.domain.ops:
            if isinstance(op, kernel.StoreOp):
                passes[tuple(a for a in axes_of(op.value) if a not in bound)].append(op)
        for axes in sorted(passes, key=len, reverse=True):
            inner = sorted(axes, key=lambda axis: -self.divisions[axis].preference)
            self.nest(inner, bound, (), partial(self._store, passes[axes]))
        return ()

    def _store(self, ops: Sequence[kernel.StoreOp], bound: Bindings, _: State) -> State:
        operands = [[self.value(x, bound) for x in op.operands] for op in ops]
        for op, (buffer, index, value, *masks) in zip(ops, operands, strict=True):
            builder.location = op.location
            axes = axes_of(op.value)
            mask = self.inside(axes, bound)
            value = self.spread(value, axes, bound)
            params = {"combine": op.combine.data, "layouts": (self.layout(axes, bound),)}
            kernel.store(buffer, index, value, mask & masks[0] if masks else mask, **params)
        return ()

    # Tiles.

    def tile_type(self, axes: Iterable[int], bound: Bindings, dtype: DType) -> Type:
        sizes = {axis: bound[axis].size for axis in axes}
        return tile((sizes.get(axis, 1) for axis in range(self.rank)), dtype)

    def spread(self, x: Value, axes: Iterable[int], bound: Bindings) -> Value:
        return kernel.broadcast(x, self.tile_type(axes, bound, x.dtype))

    def layout(self, axes: Iterable[int], bound: Bindings) -> Layout:
        return bindings.layout([bound[axis].division for axis in axes], self.rank)

    def inside(self, axes: Iterable[int], bound: Bindings) -> Value:
        """The mask of the elements that lie inside the domain along `axes`."""
        return kernel.test(*[bound[axis].slack(self.rank) for axis in axes])

    def _is_clamped(self, binding: Binding) -> bool:
        """Past the end of an axis it is cheaper to repeat the last element than to mask loads."""
        return binding.division.factors.vector == 1 and not self.is_in_place

    def value(self, value: SSAValue, bound: Bindings, *, is_staging: bool = False) -> Value:
        """A value's tile. Elements outside the domain are unspecified."""
        return _materialise(self._evaluate(value, bound, is_staging))

    def factor(self, value: SSAValue, bound: Bindings) -> Value:
        """A contraction's operand. Nothing else reads a pipeline, whose slots come and go."""
        if value not in self.stages or self.stages.is_lasting(value):
            return self.value(value, bound)
        key, own = ("factor", *self.key(value, bound)), {a: bound[a] for a in axes_of(value)}
        if key not in self._tiles:
            with outside(max(binding.depth for binding in own.values())):
                self._tiles[key] = self.stages.read(value, own)
        return _materialise(self._tiles[key])

    def key(self, value: SSAValue, bound: Bindings) -> tuple[object, ...]:
        return (value, *[bound[axis] for axis in axes_of(value)])

    def remember(self, value: SSAValue, bound: Bindings, result: Value) -> None:
        self._tiles[self.key(value, bound)] = result

    def is_known(self, value: SSAValue, bound: Bindings) -> bool:
        return self.key(value, bound) in self._tiles

    def _evaluate(self, root: SSAValue, bound: Bindings, is_staging: bool) -> Value | Expr:
        def is_staged(value: SSAValue) -> bool:
            return self.stages.is_lasting(value) and not (is_staging and value is root)

        missing: dict[Operation, SSAValue] = {}
        stack = [root]
        while stack:
            value = stack.pop()
            op = value.owner
            if isinstance(op, Operation) and op not in missing and not self.is_known(value, bound):
                missing[op] = value
                if not is_staged(value) and op not in self.reductions:
                    stack += op.operands
        for op in sorted(missing, key=self.domain.positions.__getitem__):
            value = missing[op]
            if self.is_known(value, bound):
                continue
            own = {axis: bound[axis] for axis in axes_of(value)}
            with outside(max((binding.depth for binding in own.values()), default=0)):
                builder.location = op.location
                if is_staged(value):
                    self.remember(value, own, self.stages.read(value, own))
                elif op in self.reductions:
                    self.reductions.compute(op, own)
                else:
                    self._tiles[self.key(value, own)] = self._compute(op, own)
        return self._tiles[self.key(root, bound)]

    def _compute(self, op: Operation, bound: Bindings) -> Value | Expr:
        operands = [self._tiles[self.key(x, bound)] for x in op.operands]
        dtype = type_of(op.results[0]).dtype
        if isinstance(op, kernel.IotaOp):
            (binding,) = bound.values()
            coordinate = self.divisions[binding.division.axis].element(
                binding.coordinate(self.rank)
            )
            last = binding.division.extent - 1
            return coordinate.at_most(last) if self._is_clamped(binding) else coordinate
        if isinstance(op, kernel.FormulaOp):
            expr = op.over([x if isinstance(x, Expr) else kernel.variable(x) for x in operands])
            return kernel.test(expr) if isinstance(op, kernel.TestOp) else expr
        values = [*map(_materialise, operands)]
        match op:
            case alu.ConstantOp():
                return emit(alu.ConstantOp, value=op.value.data, type=scalar(dtype))
            case kernel.BroadcastOp():
                return values[0]
            case kernel.LoadOp():
                mask = self.inside([a for a, b in bound.items() if not self._is_clamped(b)], bound)
                mask = mask & values[2] if op.mask else mask
                return kernel.load(values[0], values[1], mask, dtype=dtype)
        assert isinstance(op, Op)
        return emit(type(op), *values, **op.params)


def _materialise(x: Value | Expr) -> Value:
    return kernel.index_value(x) if isinstance(x, Expr) else x
