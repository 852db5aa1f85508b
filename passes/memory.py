"""Memory planning: temporaries whose lives do not overlap share memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from stepwell.dialects.kernel import AllocOp, KernelOp
from stepwell.dialects.op import yielded
from stepwell.dialects.params import Int
from stepwell.dialects.replay import functions
from stepwell.dialects.types import Kind, type_of
from stepwell.passes.base import TargetPass
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.sizes import round_up

ALIGNMENT = 256


@dataclass(frozen=True)
class PlanMemory(TargetPass):
    """Gives each temporary buffer a place in an arena."""

    name = "plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, KernelOp):
                _check_bindings(kernel, self.target)
        for function in functions(op):
            lives = lifetimes(function.body)
            allocs = sorted(lives, key=lambda alloc: -type_of(alloc.result).nbytes)
            first, last = np.array([lives[alloc] for alloc in allocs]).reshape(-1, 2).T
            # Where nothing can be suballocated, think of each arena as one unit of memory.
            sizes = np.array([round_up(type_of(x.result).nbytes, ALIGNMENT) for x in allocs])
            sizes = sizes if self.target.suballocates else np.ones_like(sizes)
            places = np.zeros_like(sizes)
            for i, alloc in enumerate(allocs):
                (beside,) = np.nonzero((first[:i] <= last[i]) & (last[:i] >= first[i]))
                beside = beside[np.argsort(places[beside])]
                ends = np.maximum.accumulate(np.append(0, places[beside] + sizes[beside]))
                fits = np.append(places[beside] - ends[:-1] >= sizes[i], True)
                places[i] = place = int(ends[np.argmax(fits)])
                arena, offset = (0, place) if self.target.suballocates else (place, 0)
                alloc.arena, alloc.offset = Int(arena), Int(offset)


def _check_bindings(kernel: KernelOp, target: Capabilities) -> None:
    """Fusion keeps within the bindings where it has a choice, but one op's arrays may not fit."""
    types = [type for x in kernel.body.block.args if (type := type_of(x)).kind is Kind.BUFFER]
    count = sum(map(target.bindings, types))
    if count > max(target.max_buffers, len(types)):
        raise MemoryError(
            f"a kernel's arrays of {sum(type.nbytes for type in types):,} bytes need {count} "
            f"bindings, but {target.name} has {target.max_buffers} of {target.max_binding_bytes:,} "
            "bytes\n  hint: work on the arrays in parts"
        )


def lifetimes(body: Region) -> dict[AllocOp, tuple[int, int]]:
    """When each temporary is first and last needed. A use in a region lasts through it."""
    lives: dict[AllocOp, tuple[int, int]] = {}
    clock = 0

    def visit(block: Block) -> list[AllocOp]:
        """Returns the buffers from outside that the block uses."""
        nonlocal clock
        outer: dict[AllocOp, None] = {}
        for op in block.ops:
            clock += 1
            start, used = clock, [x.owner for x in op.operands if isinstance(x.owner, AllocOp)]
            used += [x for region in op.regions for inner in region.blocks for x in visit(inner)]
            for alloc in used:
                if alloc.parent is block:
                    lives[alloc] = lives.get(alloc, (start,))[0], clock
                else:
                    outer[alloc] = None
        return list(outer)

    visit(body.block)
    returned = set(yielded(body))
    return {alloc: life for alloc, life in lives.items() if alloc.result not in returned}
