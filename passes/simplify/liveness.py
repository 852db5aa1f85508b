"""Dead-code removal that sees through loops and branches, and so drops what they carry in vain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.passes import ModulePass

from stepwell.dialects import tensor
from stepwell.dialects.nodes import ops_of
from stepwell.dialects.op import Op, has_effects, yielded
from stepwell.dialects.params import Int
from stepwell.dialects.replay import captured, functions

ControlOp = tensor.ScanOp | tensor.WhileOp | tensor.ForOp | tensor.CondOp


def inputs(op: ControlOp) -> Sequence[SSAValue]:
    """The operands that the regions receive."""
    return op.operands[isinstance(op, tensor.CondOp) :]


def parameters(op: ControlOp, region: Region) -> Sequence[BlockArgument]:
    """A region's argument for each of the `inputs`."""
    return region.block.args[isinstance(op, tensor.ForOp) :]


def carried(op: ControlOp) -> range:
    """Which of the `inputs` are carried. They are also the first results."""
    if isinstance(op, tensor.CondOp):
        return range(0)
    count = op.carries.data if isinstance(op, tensor.ScanOp) else len(op.results)
    return range(op.consts.data, op.consts.data + count)


def _bodies(op: ControlOp) -> Sequence[Region]:
    """The regions that yield the results."""
    return op.regions[isinstance(op, tensor.WhileOp) :]


def _needs(item: SSAValue | Operation) -> Sequence[SSAValue | Operation]:
    """What must stay if `item` does."""
    if isinstance(item, Op) and not item.regions:
        return item.operands
    if isinstance(item, OpResult):
        if not isinstance(op := item.op, ControlOp):
            return (op,)
        given = [yielded(body)[item.index] for body in _bodies(op)]
        return [
            op,
            *given,
            *(parameters(op, op.regions[0])[i] for i in carried(op)[item.index :][:1]),
        ]
    if isinstance(item, BlockArgument):
        if not isinstance(owner := item.block.parent_op(), ControlOp):
            return ()
        index, carries = item.index - isinstance(owner, tensor.ForOp), carried(owner)
        if index < 0:
            return ()
        result = [owner.results[carries.index(index)]] if index in carries else []
        return [
            inputs(owner)[index],
            *(parameters(owner, r)[index] for r in owner.regions),
            *result,
        ]
    assert isinstance(item, Operation)
    if not item.regions:
        return item.operands
    if not isinstance(item, ControlOp):
        return [*item.operands, *captured(item), *(x for r in item.regions for x in _roots(r))]
    effects = [op for region in item.regions for op in _effects(region)]
    if isinstance(item, tensor.WhileOp):
        return [*effects, *yielded(item.condition)]
    return [*effects, *item.operands[: isinstance(item, tensor.CondOp)]]


def _effects(region: Region) -> list[Operation]:
    return [op for block in region.blocks for op in ops_of(block)[:-1] if has_effects(op)]


def _roots(region: Region) -> list[SSAValue | Operation]:
    return [*_effects(region), *yielded(region)] if region.blocks else []


def _narrow(op: ControlOp, live: set[SSAValue | Operation]) -> None:
    """Replaces `op` by one without its dead inputs and results, and sweeps its regions."""
    taken = [argument in live for argument in parameters(op, op.regions[0])]
    results = [result for result in op.results if result in live]
    for body in _bodies(op):
        assert body.block.last_op is not None
        body.block.last_op.operands = [yielded(body)[result.index] for result in results]
    for region in op.regions:
        _sweep(region.block, live)
        for argument in reversed(parameters(op, region)):
            if argument not in live:
                region.block.erase_arg(argument)
    if all(taken) and len(results) == len(op.results):
        return
    carries = carried(op)
    counts = {"consts": taken[: carries.start], "carries": taken[carries.start : carries.stop]}
    operands = [x for x, needed in zip(inputs(op), taken, strict=True) if needed]
    narrowed = type(op).create(
        operands=[*op.operands[: isinstance(op, tensor.CondOp)], *operands],
        result_types=[result.type for result in results],
        properties={k: Int(sum(counts[k])) if k in counts else p for k, p in op.properties.items()},
        regions=[op.detach_region(region) for region in op.regions],
        location=op.location,
    )
    for old, new in zip(results, narrowed.results, strict=True):
        old.replace_all_uses_with(new)
    assert op.parent is not None
    op.parent.insert_op_before(narrowed, op)
    op.parent.erase_op(op)


def _sweep(block: Block, live: set[SSAValue | Operation]) -> None:
    for op in ops_of(block)[-2::-1]:
        if op not in live:
            block.erase_op(op)
        elif isinstance(op, ControlOp):
            _narrow(op, live)
        elif op.regions:
            for inner in (inner for region in op.regions for inner in region.blocks):
                _sweep(inner, live)


def prune(body: Region) -> Region:
    """Removes, in place, all that has no effect and does not lead to what `body` yields."""
    pending = _roots(body)
    live: set[SSAValue | Operation] = set()
    while pending:
        if (item := pending.pop()) not in live:
            live.add(item)
            pending += _needs(item)
    _sweep(body.block, live)
    return body


@dataclass(frozen=True)
class Dce(ModulePass):
    """Removes unused ops, and the unused operands, carries and results of loops and branches."""

    name = "dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            prune(function.body)
