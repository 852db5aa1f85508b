"""Fusion: from tensor ops to kernels, and a host program that calls them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue

from stepwell._collector import release
from stepwell.dialects import alu, kernel, tensor
from stepwell.dialects.builder import Value, build, emit_all, located
from stepwell.dialects.op import Op, yielded
from stepwell.dialects.replay import Values, functions, live_ops, replace_body
from stepwell.dialects.types import type_of
from stepwell.passes.base import TargetPass, donated_arguments
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.fusion.groups import Group
from stepwell.passes.fusion.kernels import KernelWriter
from stepwell.passes.fusion.order import run_order
from stepwell.passes.fusion.partition import partition, storage
from stepwell.passes.fusion.reasons import Reason
from stepwell.passes.kernel_table import KernelTable


@dataclass(frozen=True)
class Fuse(TargetPass):
    """Groups tensor ops into kernels. Groups with the same structure share one."""

    name = "fuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        fuser = _Fuser(self.target, KernelTable(op), self.observe)
        for function in functions(op):
            replace_body(function, fuser.rewrite(function.body, donated_arguments(function)))

    def observe(
        self, call: Operation, ops: Sequence[Operation], stored: Mapping[SSAValue, Reason]
    ) -> None:
        """For tools to override: sees each call, the ops that it computes, and what it stores."""


@dataclass
class _Fuser:
    target: Capabilities
    kernels: KernelTable
    observe: Callable[[Operation, Sequence[Operation], Mapping[SSAValue, Reason]], None]
    symbols: dict[object, str] = field(default_factory=dict)

    def rewrite(self, region: Region, writable: Sequence[SSAValue], steps: int = 1) -> Region:
        groups, reasons = partition(live_ops(region.block), yielded(region), self.target)
        results, reusable = set(map(storage, yielded(region))), set(writable)

        def overwrites(group: Group) -> Iterable[SSAValue]:
            if group.update:
                yield group.update.x
            types = {type_of(use.value) for use in group.stores if use.value in results}
            yield from (x for x in group.buffers if x in reusable and type_of(x) in types)

        def body(*arguments: Value) -> list[Value]:
            values = dict[SSAValue, Value](zip(region.block.args, arguments, strict=True))
            for group in run_order(groups, overwrites):
                if group.opaque:
                    self.keep(group.opaque, values)
                else:
                    self.call(KernelWriter(group, self.target, steps), values, reasons)
            return [_lookup(result, values) for result in yielded(region)]

        terminator = region.block.last_op
        assert terminator is not None
        fused = build([*map(type_of, region.block.args)], body, type(terminator))
        for group in groups:
            release(group)
        return fused

    def keep(self, op: Operation, values: Values) -> None:
        assert isinstance(op, Op)
        steps = op.count.data if isinstance(op, tensor.ForOp) else 1
        carried = len(op.results) if isinstance(op, tensor.ForOp | tensor.WhileOp) else 0
        regions = [
            self.rewrite(region, region.block.args[len(region.block.args) - carried :], steps)
            for region in op.regions
        ]
        operands = [_lookup(operand, values) for operand in op.operands]
        with located(op.location):
            results = emit_all(type(op), operands, regions, **op.params)
        values.update(zip(op.results, results, strict=True))

    def call(self, writer: KernelWriter, values: Values, why: Mapping[SSAValue, Reason]) -> None:
        operands = [_lookup(value, values) for value in writer.inputs]
        main = max(writer.ops, key=lambda op: isinstance(op, tuple(_NAMES)))
        signature = writer.signature()
        if (symbol := self.symbols.get(signature)) is None:
            with located(main.location):
                symbol = self.kernels.add(_name(writer.ops), writer.write())
            self.symbols[signature] = symbol
        types = tuple(map(type_of, writer.outputs))
        with located(main.location):
            results = emit_all(
                kernel.CallOp, operands, symbol=symbol, ties=tuple(writer.ties), types=types
            )
        values.update(zip(writer.outputs, results, strict=True))
        assert results[0].op is not None
        self.observe(results[0].op, writer.ops, {x: why[x] for x in writer.outputs})


def _lookup(value: SSAValue, values: Values) -> Value:
    stored = values[storage(value)]
    return stored if storage(value) is value else tensor.reshape(stored, type_of(value).shape)


_NAMES: dict[type[Operation], str] = {
    tensor.DotOp: "matmul",
    tensor.ReduceOp: "reduce",
    tensor.ScatterOp: "scatter",
    tensor.GatherOp: "gather",
}


def _name(ops: Sequence[Operation]) -> str:
    """The first few things that a kernel computes, the weightiest first."""
    heavy = [_NAMES[type(op)] for op in ops if type(op) in _NAMES]
    light = [op.ROW.name for op in ops if isinstance(op, alu.AluOp)]
    return "_".join(list(dict.fromkeys(heavy + light))[:4]) or "copy"
