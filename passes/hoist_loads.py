"""Hoisting loads. A small kernel takes as long as its chain of waits for memory.

A GPU's compiler seldom moves a load above a barrier, so one after a reduction adds a wait. And a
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

from stepwell.dialects import alu, kernel
from stepwell.dialects.nodes import ops_of
from stepwell.dialects.op import is_pure
from stepwell.dialects.params import Ints
from stepwell.dialects.replay import functions
from stepwell.dialects.types import type_of
from stepwell.passes.base import TargetPass
from stepwell.passes.kernel_table import KernelTable
from stepwell.passes.schedule.gpu.blocks import spare_registers
from stepwell.passes.sizes import ceil_div

_SHORT_PIPELINE = 8
"""A load that is held through more steps than these costs them more than its own wait."""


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
                overlaps = "prefetch" in self.target.instructions
                _hoist(callee.body.block, constants if overlaps else (), words)
                _drop_prefetches(callee)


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
    """Puts the loads of `constants` ahead of `follow`, and others ahead of the first barrier."""
    ops = ops_of(block)
    free: dict[Operation, bool] = {}
    """The ops that may move up, and whether they may go ahead of `follow` too."""
    early: list[Operation] = []
    late: list[Operation] = []
    stored: set[SSAValue] = set()
    barrier: Operation | None = None
    for op in ops:
        inside, makers = list(op.walk()) if op.regions else [op], _makers(op, block)
        if any(isinstance(x, kernel.BarrierOp) for x in inside):
            if isinstance(op, scf.ForOp) and not _is_short(op):
                break
            used = (x for inner in inside for x in inner.operands)
            if isinstance(op, scf.IfOp) and stored.isdisjoint(used):  # As in a merged launch.
                _hoist(op.true_region.block, (), words)
            barrier = barrier or op
        stored.update(x.buffer for x in inside if isinstance(x, kernel.StoreOp))
        if op.regions or not all(maker in free for maker in makers):
            continue
        is_early = all(free[maker] for maker in makers)
        if is_pure(type(op)) or isinstance(op, kernel.SharedOp):
            free[op] = is_early
        elif isinstance(op, kernel.CopyAsyncOp):
            if is_early and op.source in constants and barrier is None:
                early.append(op)
        elif _reads_argument(op) and op.operands[0] not in stored:
            is_early = is_early and op.operands[0] in constants
            if not is_early and barrier is None:
                free[op] = False
            elif (size := _words(op)) <= words:
                free[op], words = is_early, words - size
                (early if is_early else late).append(op)
    if barrier and late:
        needed, behind = _with_inputs(late, block), ops[ops.index(barrier) :]
        block.insert_ops_before([block.detach_op(op) for op in behind if op in needed], barrier)
    if early:
        needed = _with_inputs(early, block)
        front = [block.detach_op(op) for op in ops if op in needed]
        block.insert_ops_before([*front, kernel.FollowOp.create()], ops_of(block)[0])


def _is_short(loop: scf.ForOp) -> bool:
    stop = loop.ub.owner
    return isinstance(stop, alu.ConstantOp) and bool(stop.number <= _SHORT_PIPELINE)


def _reads_argument(op: Operation) -> bool:
    return isinstance(op, kernel.LoadOp) and isinstance(op.buffer, BlockArgument)


def _words(load: Operation) -> int:
    return ceil_div(type_of(load.results[0]).size * type_of(load.operands[0]).dtype.itemsize, 4)


def _drop_prefetches(callee: kernel.KernelOp) -> None:
    """What is loaded ahead of `follow` needs none."""
    ops, arguments = ops_of(callee.body.block), callee.body.block.args
    follow = next((i for i, op in enumerate(ops) if isinstance(op, kernel.FollowOp)), 0)
    ahead = set(ops[:follow])
    late = {x.index for x in arguments if any(use.operation not in ahead for use in x.uses)}
    callee.prefetched = Ints(tuple(i for i in callee.prefetched.data if i in late))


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
