"""Choosing schedules. A target's record names its chooser; these are `cpu` and `gpu`."""

from __future__ import annotations

from dataclasses import dataclass

from stepwell.dialects.kernel import KernelOp
from stepwell.dialects.kernel.schedule import ScheduleParam
from stepwell.passes.base import KernelPass
from stepwell.passes.schedule import trips


@dataclass(frozen=True)
class ChooseSchedules(KernelPass):
    """Gives a schedule to each kernel that has none."""

    name = "schedule"

    def transform(self, kernel: KernelOp) -> None:
        if not kernel.schedule.data.axes:
            kernel.schedule = ScheduleParam(next(trips.fitting(kernel, self.target)))
