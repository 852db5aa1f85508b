"""Turning tiles into each thread's registers.

Stores, reductions and contractions state the layouts of their operands. A backward sweep hands
these to the ops that make the operands; a forward sweep then builds each op once for each layout.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial

from xdsl.dialects import scf
from xdsl.ir import Block, Region, SSAValue

from stepwell.dialects import alu, kernel, loops
from stepwell.dialects.builder import Value, build, builder, emit, emit_all, remembered
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import Expr
from stepwell.dialects.kernel.layout import Digit, Layout
from stepwell.dialects.nodes import ops_of
from stepwell.dialects.op import Op, yielded
from stepwell.dialects.replay import is_unused
from stepwell.dialects.types import BOOL, Kind, Type, scalar, type_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.distribution import addresses, fragments, matrices, memory
from stepwell.passes.distribution.collectives import Collectives
from stepwell.passes.distribution.fragments import Fragment, Place, alike, places, widen

SCALAR = Layout()
_WHOLE_BLOCK = (
    *(kernel.BarrierOp, kernel.CommitCopiesOp, kernel.AwaitCopiesOp),
    *(kernel.ArmOp, kernel.CopyBoxOp, kernel.AwaitBoxesOp),
)
"""These are the same for a block and for each of its threads."""


class Distributor:
    def __init__(self, op: kernel.KernelOp, target: Capabilities) -> None:
        self.op, self.target = op, target
        self.arithmetic = addresses.Arithmetic(target)
        self.layouts = defaultdict[SSAValue, dict[Layout, None]](dict)
        self.fragments = defaultdict[SSAValue, dict[Layout, Fragment]](dict)
        self.ranges: dict[SSAValue, Expr] = {}
        """The block's number and the loop counters, with their bounds."""
        self.thread = indices.ZERO
        self._coordinate, self._fitted = cache(self._find_coordinate), cache(_fitted)
        self.collectives = Collectives(self)

    def run(self) -> Region:
        block = self.op.body.block
        self._demand_block(block)

        def body(*arguments: Value) -> Sequence[Value]:
            for old, new in zip(block.args, arguments, strict=True):
                self._define(old, new)
            if self.op.threads.data > 1:
                self.thread = kernel.variable(emit(kernel.ThreadIdOp), 0, self.op.threads.data - 1)
            self._build_block(block)
            return ()

        return build([*map(type_of, block.args)], body, kernel.EndOp)

    @property
    def always(self) -> Value:
        return remembered(True, lambda: alu.constant(True, scalar(BOOL)))

    # The backward sweep.

    def _demand(self, value: SSAValue, layout: Layout) -> None:
        self.layouts[value][self._fitted(layout, type_of(value))] = None

    def _demand_symbolic(self, value: SSAValue, layout: Layout) -> None:
        """Demands only the data on which an index or a mask depends."""
        for part in kernel.conjuncts(value) if type_of(value).dtype == BOOL else [value]:
            if isinstance(op := part.owner, kernel.FormulaOp):
                for operand in op.operands:
                    self._demand_symbolic(operand, layout)
            elif not isinstance(op, kernel.IotaOp):
                self._demand(part, layout)

    def _demand_block(self, block: Block) -> None:
        for op in reversed(ops_of(block)):
            if isinstance(op, scf.ForOp):
                for position, layout in self._carried(op).items():
                    self._demand(op.iter_args[position], layout)
                    self._demand(yielded(op.body)[position], layout)
            elif op.results and not self.layouts[op.results[0]]:
                continue
            elif isinstance(op, scf.IfOp):
                self._demand(op.cond, SCALAR)
            elif isinstance(op, _WHOLE_BLOCK):
                for operand in op.operands:
                    self._demand(operand, SCALAR)
            elif isinstance(op, kernel.StoreOp):
                (layout,) = op.layouts.data
                controls = [op.index, *op.operands[3:]]
                if source := memory.copied_load(op):
                    controls += source.operands[1:]
                else:
                    self._demand(op.value, layout)
                for control in controls:
                    self._demand_symbolic(control, layout)
            elif isinstance(op, kernel.ReduceOp | kernel.ContractOp):
                for operand, layout in zip(op.operands, op.layouts.data, strict=True):
                    if not matrices.reads_directly(op, operand):
                        self._demand(operand, layout)
            elif op.results:
                is_symbolic = isinstance(op, kernel.LoadOp | kernel.FormulaOp)
                for layout in self.layouts[op.results[0]]:
                    for operand in op.operands:
                        (self._demand_symbolic if is_symbolic else self._demand)(operand, layout)
            for inner in (block for region in op.regions for block in region.blocks):
                self._demand_block(inner)

    def _carried(self, op: scf.ForOp) -> dict[int, Layout]:
        """The layout of each of a loop's results that is used."""
        return {x.index: next(iter(self.layouts[x])) for x in op.results if self.layouts[x]}

    # The forward sweep.

    def _define(self, value: SSAValue, x: Value) -> None:
        self.fragments[value][SCALAR] = Fragment(SCALAR, {(): x})

    def define(self, value: SSAValue, fragment: Fragment) -> None:
        self.fragments[value][fragment.layout] = fragment

    def fragment(self, value: SSAValue, layout: Layout) -> Fragment:
        known = self.fragments[value]
        fitting = len(known) > 1 and known.get(self._fitted(layout, type_of(value)))
        return fitting or next(iter(known.values()))

    def register(self, value: SSAValue, layout: Layout, place: Place) -> Value:
        return self.fragment(value, layout).register(layout, place)

    def scalar(self, value: SSAValue) -> Value:
        return self.register(value, SCALAR, ())

    def expr(self, value: SSAValue, layout: Layout, place: Place, lanes: int) -> Expr | None:
        """An index in terms of the lane; None if it depends on data that differs between lanes."""
        op = value.owner
        if isinstance(op, kernel.FormulaOp):
            operands = [self.expr(x, layout, place, lanes) for x in op.inputs]
            known = [operand for operand in operands if operand is not None]
            return op.over(known) if len(known) == len(operands) else None
        if isinstance(op, kernel.IotaOp):
            axis = type_of(value).shape.index(type_of(value).size)
            own = lanes if axis == layout.vector_axis else 1
            return self._coordinate(layout.axes[axis], place[axis], own)
        if value in self.ranges:
            return self.ranges[value]
        fragment = self.fragment(value, layout)
        x = fragment.register(layout, place) if lanes > 1 else fragment.element(place)
        return kernel.variable(x) if x.type.kind is Kind.SCALAR else None

    def _find_coordinate(self, digits: tuple[Digit, ...], first: int, lanes: int) -> Expr:
        return fragments.coordinate(digits, self.thread, addresses.lane(lanes) + first)

    def element_expr(self, value: SSAValue, layout: Layout = SCALAR, place: Place = ()) -> Expr:
        expr = self.expr(value, layout, place, 1)
        assert expr is not None
        return expr

    def _build_block(self, block: Block) -> None:
        for op in ops_of(block):
            builder.location = op.location
            match op:
                case alu.AluOp():
                    self._build_elementwise(op)
                case scf.ForOp():
                    self._build_loop(op)
                case scf.IfOp():
                    loops.if_(self.scalar(op.cond), partial(self._build_branch, op))
                case kernel.StoreOp():
                    memory.store(self, op)
                case kernel.ReduceOp() | kernel.ContractOp() | kernel.SettleOp() if (
                    not self.layouts[op.results[0]]
                ):
                    pass
                case kernel.ReduceOp():
                    self.define(op.result, self.collectives.reduce(op))
                case kernel.ContractOp() if op.instruction.data == "outer":
                    self.define(op.result, self.collectives.contract(op))
                case kernel.ContractOp():
                    self.define(op.result, matrices.contract(self, op))
                case kernel.SettleOp():
                    self.define(op.results[0], matrices.settle(self, op))
                case kernel.BarrierOp() if self.op.threads.data == 1:
                    pass  # Not known sooner: merging may put one thread's code in a larger block.
                case Op() if isinstance(op, _WHOLE_BLOCK):
                    emit_all(type(op), [*map(self.scalar, op.operands)], **op.params)
                case kernel.BlockIdOp():
                    self._define(op.result, block_id := emit(kernel.BlockIdOp))
                    self.ranges[op.result] = kernel.variable(block_id, 0, self.op.grid.data - 1)
                case kernel.SharedOp():
                    self._define(op.result, emit(kernel.SharedOp, **op.params))
                case alu.ConstantOp():
                    element = scalar(type_of(op.result).dtype)
                    self._define(op.result, emit(alu.ConstantOp, value=op.value.data, type=element))
                case kernel.LoadOp():
                    self._define_each(op.result, partial(memory.load, self, op))
                case kernel.FormulaOp() | kernel.IotaOp():
                    self._define_each(op.result, partial(self._formula, op))
                case Op() if op.results:
                    self._build_elementwise(op)

    def _define_each(self, value: SSAValue, register: Callable[[Layout, Place], Value]) -> None:
        for layout in self.layouts[value]:
            self.define(value, Fragment.of(layout, partial(register, layout)))

    def _formula(self, op: kernel.FormulaOp | kernel.IotaOp, layout: Layout, place: Place) -> Value:
        lower = self.arithmetic.test if isinstance(op, kernel.TestOp) else self.arithmetic.lanes
        if (expr := self.expr(op.result, layout, place, layout.lanes)) is not None:
            return lower(expr, layout.lanes)
        elements = fragments.lanes_from(layout, place)
        return kernel.pack([lower(self.element_expr(op.result, layout, p), 1) for p in elements])

    def _build_elementwise(self, op: Op) -> None:
        result, params = op.results[0], op.params
        for layout in self.layouts[result]:
            operands, registers = [self.fragment(x, layout) for x in op.operands], {}
            for place in places(layout):
                xs = [operand.register(layout, place) for operand in operands]
                is_copy = isinstance(op, kernel.BroadcastOp)
                registers[place] = xs[0] if is_copy else emit(type(op), *alike(xs), **params)
            self.define(result, Fragment(layout, registers))

    def _build_branch(self, op: scf.IfOp) -> Sequence[Value]:
        self._build_block(op.true_region.block)
        return ()

    def _build_loop(self, op: scf.ForOp) -> None:
        carried = self._carried(op)
        start, stop = self.element_expr(op.lb), self.element_expr(op.ub)

        def flatten(values: Sequence[SSAValue]) -> list[Value]:
            return [
                widen(self.register(values[position], layout, place), layout.lanes)
                for position, layout in carried.items()
                for place in places(layout)
            ]

        def unflatten(values: Sequence[SSAValue], registers: Sequence[Value]) -> None:
            remaining = iter(registers)
            for position, layout in carried.items():
                self.define(values[position], Fragment.of(layout, lambda _: next(remaining)))

        def body(counter: Value, *state: Value) -> Sequence[Value]:
            old_counter, *old_state = op.body.block.args
            self._define(old_counter, counter)
            self.ranges[old_counter] = kernel.variable(counter, start.low, stop.high - 1)
            unflatten(old_state, state)
            self._build_block(op.body.block)
            return flatten(yielded(op.body))

        bounds = self.arithmetic.scalar(start), self.arithmetic.scalar(stop)
        unflatten(op.results, loops.for_(*bounds, flatten(op.iter_args), body))


def _fitted(layout: Layout, type: Type) -> Layout:
    return layout.restrict(type.shape) if type.kind is Kind.TILE else SCALAR


def remove_dead_code(block: Block) -> None:
    """Erases the registers and lanes that nothing came to need."""
    for op in reversed(ops_of(block)):
        if op.regions:
            for inner in (inner for region in op.regions for inner in region.blocks):
                remove_dead_code(inner)
        elif op.results and is_unused(op):
            block.erase_op(op)
