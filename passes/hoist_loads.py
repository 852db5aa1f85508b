"""Hoisting loads. A small kernel takes as long as its chain of waits for memory.

No GPU's compiler moves a load above a barrier, so one that follows a reduction adds a wait. And a
kernel that starts while the one before still runs can already read what no kernel writes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from stepwell.dialects import kernel
from stepwell.dialects.nodes import ops_of
from stepwell.dialects.op import is_pure
from stepwell.dialects.replay import functions
from stepwell.dialects.types import type_of
from stepwell.passes.base import TargetPass
from stepwell.passes.kernel_table import KernelTable
from stepwell.passes.schedule.gpu.blocks import spare_registers
from stepwell.passes.sizes import ceil_div


@dataclass(frozen=True)
class HoistLoads(TargetPass):
    """Starts the loads of a kernel that has few blocks as early as their addresses are known."""

    name = "hoist-loads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not self.target.has_threads:
            return
        for callee, constants in _constant_arguments(op).items():
            waves = ceil_div(callee.grid.data, self.target.processors)
            words = spare_registers(callee.threads.data * max(waves, callee.resident.data))
            if callee.form.data == "thread" and words > 0:
                early = constants if "prefetch" in self.target.instructions else ()
                _hoist(callee.body.block, early, words)


def _constant_arguments(module: ModuleOp) -> dict[kernel.KernelOp, set[SSAValue]]:
    """For each kernel, the buffers that hold what they held before the function was called."""
    kernels = KernelTable(module).kernels
    written = {name: {x.index for x in callee.written} for name, callee in kernels.items()}
    changing = defaultdict[kernel.KernelOp, set[int]](set)
    for function in functions(module):
        given = [*function.args, *(x.result for x in function.walk() if type(x) is kernel.DataOp)]
        constants = {
            x
            for x in given
            if all(
                isinstance(user := use.operation, kernel.LaunchOp)
                and use.index not in written[user.symbol.data]
                for use in x.uses
            )
        }
        for launch in function.walk():
            if isinstance(launch, kernel.LaunchOp):
                others = (i for i, x in enumerate(launch.operands) if x not in constants)
                changing[kernels[launch.symbol.data]].update(others)
    return {
        callee: {x for x in callee.body.block.args if x.index not in others}
        for callee, others in changing.items()
    }


def _hoist(block: Block, constants: Collection[SSAValue], words: int) -> None:
    """Puts the loads of `constants` first, then `follow`, and then those from behind a barrier."""
    ops = ops_of(block)
    free: dict[Operation, bool] = {}
    """The ops that may move to the top, and whether they may go ahead of `follow` too."""
    early: list[Operation] = []
    late: list[Operation] = []
    stored: set[SSAValue] = set()
    has_waited = False
    for op in ops:
        owners = _makers(op, block)
        if op.regions:
            stored.update(x.buffer for x in op.walk() if isinstance(x, kernel.StoreOp))
            waits = any(isinstance(inner, kernel.BarrierOp) for inner in op.walk())
            if waits and isinstance(op, scf.IfOp):
                _hoist(op.true_region.block, (), words)
            has_waited |= waits
        elif isinstance(op, kernel.StoreOp):
            stored.add(op.buffer)
        elif isinstance(op, kernel.BarrierOp):
            has_waited = True
        elif all(owner in free for owner in owners):
            is_early = all(free[owner] for owner in owners)
            if is_pure(type(op)) or isinstance(op, kernel.SharedOp):
                free[op] = is_early
            elif isinstance(op, kernel.CopyAsyncOp):
                early += [op] if is_early and op.source in constants and not has_waited else []
            elif isinstance(op, kernel.LoadOp) and isinstance(op.buffer, BlockArgument):
                is_early = is_early and op.buffer in constants
                size = ceil_div(type_of(op.result).size * type_of(op.buffer).dtype.itemsize, 4)
                size *= is_early or has_waited
                if op.buffer not in stored and size <= words:
                    free[op], words = is_early, words - size
                    (early if is_early else late if has_waited else []).append(op)
    if not early and not late:
        return
    first, second = _with_inputs(early, block), _with_inputs(late, block)
    front = [block.detach_op(op) for op in ops if op in first]
    front += [kernel.FollowOp.create()] if early else []
    front += [block.detach_op(op) for op in ops if op in second and op not in first]
    block.insert_ops_before(front, ops_of(block)[0])


def _with_inputs(ops: list[Operation], block: Block) -> set[Operation]:
    found, pending = set[Operation](), ops.copy()
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += _makers(op, block)
    return found


def _makers(op: Operation, block: Block) -> list[Operation]:
    owners = (x.owner for x in op.operands)
    return [x for x in owners if isinstance(x, Operation) and x.parent is block]
