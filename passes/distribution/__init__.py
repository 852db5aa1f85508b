"""Distribution: from `tile` form to `thread` form."""

from __future__ import annotations

from dataclasses import dataclass

from stepwell._collector import release
from stepwell.dialects.builder import located
from stepwell.dialects.kernel import KernelOp
from stepwell.dialects.params import Name
from stepwell.dialects.replay import replace_body
from stepwell.passes.base import KernelPass
from stepwell.passes.distribution.distributor import Distributor, remove_dead_code
from stepwell.passes.distribution.sinking import sink_broadcasts


@dataclass(frozen=True)
class Distribute(KernelPass):
    """Writes out the code of one thread, in which every tile is a few scalars or vectors."""

    name = "distribute"
    FORM = "tile"

    def transform(self, kernel: KernelOp) -> None:
        distributor = Distributor(kernel, self.target)
        with located(kernel.location):
            replace_body(kernel, distributor.run())
        release(distributor)
        if not self.target.has_threads and kernel.schedule.data.instruction == "outer":
            sink_broadcasts(kernel.body.block)
        remove_dead_code(kernel.body.block)
        kernel.form = Name("thread")
