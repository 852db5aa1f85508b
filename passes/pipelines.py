"""The order of the passes."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell.passes import driver
from stepwell.passes.arrange import ArrangeConstants
from stepwell.passes.bufferise import Bufferise
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.decompose import Decompose
from stepwell.passes.distribution import Distribute
from stepwell.passes.expand import ExpandMaths, ExpandTypes
from stepwell.passes.fusion import Fuse
from stepwell.passes.hoist_loads import HoistLoads
from stepwell.passes.inline import Inline
from stepwell.passes.legalise import LegaliseTypes
from stepwell.passes.memory import PlanMemory
from stepwell.passes.merge_launches import MergeLaunches
from stepwell.passes.pairing import PairFactors
from stepwell.passes.plain_products import MarkProducts
from stepwell.passes.prefetch import Prefetch
from stepwell.passes.quads import QuadFactors
from stepwell.passes.repack import RepackFactors
from stepwell.passes.schedule import ChooseSchedules
from stepwell.passes.simplify import Simplify
from stepwell.passes.split_reductions import SplitReductions
from stepwell.passes.streaming import StreamSoftmax
from stepwell.passes.tiling import Tile


def lowering(target: Capabilities) -> list[ModulePass]:
    """From `tensor` IR, as it is traced, to what a printer reads."""
    return [
        # The graph.
        Inline(),
        Simplify(),
        Decompose(target),
        LegaliseTypes(target),
        ArrangeConstants(target),
        QuadFactors(target),
        PairFactors(target),
        RepackFactors(target),
        SplitReductions(target),
        # Kernels and a host program.
        Fuse(target),
        Bufferise(target),  # Before the kernels are lowered, since some become in-place ones.
        # Each distinct kernel.
        MarkProducts(target),  # While 16-bit floats are still types of their own.
        StreamSoftmax(target),
        ExpandTypes(target),
        ExpandMaths(target),  # Before scheduling, which counts the instructions.
        ChooseSchedules(target),
        Tile(target),
        MergeLaunches(target),
        Prefetch(target),
        Distribute(target),
        HoistLoads(target),
        PlanMemory(target),  # Last, since merging changes when buffers are in use.
    ]


def lower(module: ModuleOp, target: Capabilities) -> None:
    """Lowers a module in place. The ops that it had are used up."""
    driver.run(module, lowering(target), recycle=True)
