"""Schedules: how a kernel's domain is divided, as data that can be printed, pinned and searched."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.irdl import irdl_attr_definition

from stepwell.dialects.params import Param


@dataclass(frozen=True)
class Factors:
    """How one axis is divided, from the outside in. The last four factors make up a tile.

    The grid takes `serial` tiles of a parallel axis at a time, so its own factor follows from the
    extent. A reduced axis is never on the grid: a loop takes its tiles, `unroll` at each step.
    """

    serial: int = 1
    unroll: int = 1
    subgroup: int = 1
    register: int = 1
    lane: int = 1
    vector: int = 1
    peel: bool = False
    """Whether a last, partial step gets code of its own, so that full steps need no masks."""
    streams: int = 1
    """A full step takes its elements from so many equal parts of the axis, in place of one run."""

    @property
    def tile(self) -> int:
        return self.subgroup * self.register * self.lane * self.vector

    @property
    def step(self) -> int:
        return self.unroll * self.tile

    @property
    def threads(self) -> int:
        return self.subgroup * self.lane


@dataclass(frozen=True)
class Stage:
    """Keeps a value in shared memory: computed once, in a layout of its own, and read often."""

    value: int
    """The position in the kernel's body of the op that defines the value."""
    copy: tuple[Factors, ...]
    """How each axis is divided while the value is computed."""
    order: tuple[int, ...]
    """The axes of one step's elements as they lie in memory, slowest first."""
    minor: tuple[int, ...] = ()
    """As in `Schedule`, while the value is computed."""
    span: tuple[int, ...] = ()
    """The axes along which all the serial tiles are kept, not only the current one."""
    block: int = 0
    """For a reduction's result: how many of its steps are added to all the kept tiles at a time."""
    padding: int = 0
    """Elements left unused after each row, against bank conflicts."""
    narrow: bool = False
    """Whether a factor is kept in the 16 bits that its contraction's precision asks for."""
    swizzled: bool = False
    """Whether rows are cut into pieces of 128 bytes, as warpgroup instructions want them."""
    asynchronous: bool = False
    """Whether the value, which is only loaded, goes to shared memory without passing registers."""
    bulk: bool = False
    """Whether the bulk copy engine does that, where a loop that runs once fetches ahead."""
    depth: int = 1
    """How many steps of a reduction are kept. Later ones are fetched while the first is used."""
    single: bool = False
    """Whether the next step waits in registers until the first is used up, to save memory."""

    @property
    def slots(self) -> int:
        """How many steps shared memory has room for."""
        return 1 if self.single else self.depth


@dataclass(frozen=True)
class Epilogue:
    """Passes a block's sums through shared memory, so that it stores them in another layout."""

    axes: tuple[Factors, ...] = ()
    minor: tuple[int, ...] = ()
    padding: int = 0


@dataclass(frozen=True)
class Schedule:
    axes: tuple[Factors, ...] = ()
    order: tuple[int, ...] = ()
    """The parallel axes, outermost loop first; by default in the order of the domain."""
    minor: tuple[int, ...] = ()
    """The axes in the order that threads and vectors prefer them; by default the last first."""
    instruction: str = "none"
    """What computes a contraction: `none` (multiply, then reduce), `outer` (an outer product), or
    the matrix instructions of a subgroup (`mma`) or of four (`wgmma`)."""
    stages: tuple[Stage, ...] = ()
    epilogue: Epilogue = Epilogue()
    resident: int = 0
    """How many blocks should fit on a processor, if the device's compiler is not to decide."""
    backwards: bool = False
    """Whether the grid starts at the end of the domain."""
    online: bool = False
    """Whether a running maximum shares a loop with the sums that use it."""


@irdl_attr_definition
class ScheduleParam(Param[Schedule]):
    name = "kernel.schedule"
    HOLDS = Schedule
