"""Tiling: from `domain` form to `tile` form, as the kernel's schedule says."""

from __future__ import annotations

import math
from dataclasses import dataclass

from stepwell._collector import release
from stepwell.dialects.builder import located
from stepwell.dialects.kernel import KernelOp
from stepwell.dialects.params import Int, Name
from stepwell.dialects.replay import replace_body
from stepwell.passes.base import KernelPass
from stepwell.passes.tiling.tiler import Tiler


@dataclass(frozen=True)
class Tile(KernelPass):
    """Applies a schedule's grid and loops, and gives its other factors to tiles as layouts."""

    name = "tile"

    def transform(self, kernel: KernelOp) -> None:
        tiler = Tiler(kernel, self.target)
        grid = math.prod(tiler.blocks)
        with located(kernel.location):
            replace_body(kernel, tiler.run(grid))
        kernel.form, kernel.grid, kernel.threads = Name("tile"), Int(grid), Int(tiler.threads)
        kernel.resident = Int(tiler.schedule.resident)
        release(tiler)
