"""Keeping vector registers free for a loop, on engines that spill the wrong ones."""

from __future__ import annotations

from xdsl.dialects import scf
from xdsl.ir import Block, SSAValue

from stepwell.dialects import kernel
from stepwell.dialects.nodes import ops_of


def sink_broadcasts(block: Block) -> None:
    """What follows a loop makes its own vectors of the scalars that it needs.

    The builder hoists them, and then they push a product's sums out of the registers.
    """
    fresh: dict[SSAValue, SSAValue] | None = None  # The vectors made since the latest loop.
    for op in ops_of(block):
        for inner in (inner for region in op.regions for inner in region.blocks):
            sink_broadcasts(inner)
        if isinstance(op, scf.ForOp):
            fresh = {}
        elif fresh is not None:
            fresh.update((x, x) for x in op.results)
            for position, x in enumerate(op.operands):
                if isinstance(x.owner, kernel.BroadcastOp):
                    if x not in fresh:
                        block.insert_op_before(copy := x.owner.clone(), op)
                        fresh[x] = copy.results[0]
                    op.operands[position] = fresh[x]
