"""Prefetching: a kernel that starts while the one before still runs can fetch its weights."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from stepwell.dialects import alu, kernel
from stepwell.dialects.params import Ints
from stepwell.dialects.replay import functions
from stepwell.dialects.types import type_of
from stepwell.passes.base import TargetPass
from stepwell.passes.kernel_table import KernelTable

_FEWEST_BYTES, _MOST_BYTES = 2**10, 2**24
"""A few times the most must fit in the cache together."""


@dataclass(frozen=True)
class Prefetch(TargetPass):
    """Marks the arguments that a kernel should start to fetch before it may read them."""

    name = "prefetch"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if "prefetch" not in self.target.instructions:
            return
        kernels = KernelTable(op).kernels
        # The arguments that some launch will find in the cache, or not yet written.
        recent = defaultdict[kernel.KernelOp, set[int]](set)
        for function in functions(op):
            untouched = set(function.args)
            for launch in function.walk():
                if isinstance(launch, kernel.LaunchOp):
                    is_repeated = launch.parent_op() is not function
                    found = (
                        i
                        for i, x in enumerate(launch.operands)
                        if is_repeated or x not in untouched
                    )
                    recent[kernels[launch.symbol.data]].update(found)
                    untouched.difference_update(launch.operands)
        for callee, warm in recent.items():
            if callee.grid.data <= 3 * self.target.processors:
                arguments = (x for x in callee.body.block.args if x.index not in warm)
                sized = (x for x in arguments if _FEWEST_BYTES <= type_of(x).nbytes <= _MOST_BYTES)
                callee.prefetched = Ints(tuple(x.index for x in sized if _is_read_whole(x)))


def _is_read_whole(buffer: SSAValue) -> bool:
    """Whether no data decides which of its elements are read."""
    users = [use.operation for use in buffer.uses]
    places = [op.index for op in users if isinstance(op, kernel.LoadOp)]
    places += [op.origin for op in users if isinstance(op, kernel.CopyBoxOp)]
    return bool(places) and all(map(_is_static, places))


def _is_static(index: SSAValue) -> bool:
    if isinstance(op := index.owner, kernel.IndexOp):
        return all(map(_is_static, op.inputs))
    if isinstance(op, Block) and isinstance(loop := op.parent_op(), scf.ForOp):
        return _is_static(loop.lb) and _is_static(loop.ub)
    return isinstance(op, kernel.IotaOp | kernel.BlockIdOp | alu.ConstantOp)
