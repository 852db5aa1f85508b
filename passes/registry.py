"""Every pass that `stepwell-opt` offers. Its `--help` shows the first line of each docstring."""

from __future__ import annotations

from functools import cache

from xdsl.passes import ModulePass

from stepwell.dialects.plugins import subclasses, with_plugins
from stepwell.passes.arrange import ArrangeConstants
from stepwell.passes.autodiff import Grad, Jvp
from stepwell.passes.batching import Vmap
from stepwell.passes.bufferise import Bufferise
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
from stepwell.passes.simplify import Cse, Dce, Simplify
from stepwell.passes.split_reductions import SplitReductions
from stepwell.passes.streaming import StreamSoftmax
from stepwell.passes.tiling import Tile

PASSES: list[type[ModulePass]] = [
    ArrangeConstants,
    Bufferise,
    ChooseSchedules,
    Cse,
    Dce,
    Decompose,
    Distribute,
    ExpandMaths,
    ExpandTypes,
    Fuse,
    Grad,
    HoistLoads,
    Inline,
    Jvp,
    LegaliseTypes,
    MarkProducts,
    MergeLaunches,
    PairFactors,
    PlanMemory,
    Prefetch,
    QuadFactors,
    RepackFactors,
    Simplify,
    SplitReductions,
    StreamSoftmax,
    Tile,
    Vmap,
]


@cache
def all_passes() -> dict[str, type[ModulePass]]:
    """Ours and those of other packages, by name."""
    return with_plugins({known.name: known for known in PASSES}, "passes", subclasses(ModulePass))
