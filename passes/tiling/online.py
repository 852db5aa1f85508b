"""The running softmax: a maximum shares its loop with sums, which are rescaled as it grows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value
from stepwell.dialects.types import F32
from stepwell.passes.expand import legal
from stepwell.passes.tiling.bindings import Bindings

if TYPE_CHECKING:
    from stepwell.passes.tiling.reductions import Reduction
    from stepwell.passes.tiling.tiler import Tiler


class Online:
    def __init__(self, tiler: Tiler) -> None:
        self.tiler, domain = tiler, tiler.domain
        # A single step's tiles are kept for later passes, and so must have the final maximum.
        has_loop = domain.stream is not None and tiler.divisions[domain.stream].steps > 1
        is_online = tiler.schedule.online and has_loop
        self.peaks: dict[Reduction, list[Reduction]] = {
            peak: [op for op in domain.reductions if peak in domain.cone(op.operands)]
            for peak in domain.reductions
            if is_online and isinstance(peak, kernel.ReduceOp) and peak.running.data
        }
        """Each running maximum, with the sums that use it."""

    def rescale(
        self, peak: Reduction, new: Value, totals: dict[Reduction, Value], bound: Bindings
    ) -> None:
        """Makes this step's weights, and the sums so far, relative to the `new` maximum."""
        self.tiler.remember(peak.result, bound, self._finite(new))
        for op in self.peaks[peak]:
            if op in totals:
                totals[op] *= self._ratio(totals[peak], new)

    def finish(
        self, op: Reduction, total: Value, totals: dict[Reduction, Value], bound: Bindings
    ) -> Value:
        """An accumulator, relative to the final maximum."""
        for peak in (x for x in totals if op in self.peaks.get(x, ())):
            final = self.tiler.value(peak.result, bound)
            if final is not totals[peak]:
                total *= self._ratio(totals[peak], final)
            # Where every score is minus infinity, the weights are NaN.
            total += legal(self.tiler.target, alu.sub, final, final)
        return total

    def _finite(self, peak: Value) -> Value:
        """A row may begin with scores of minus infinity, whose weights must come out as zero."""
        return legal(self.tiler.target, alu.max_, peak, alu.constant_like(np.finfo(F32).min, peak))

    def _ratio(self, old: Value, new: Value) -> Value:
        exponent, target = self._finite(old) - self._finite(new), self.tiler.target
        if target.native("exp2", F32):
            return alu.exp2(exponent * math.log2(math.e))
        return legal(target, alu.exp, exponent)
