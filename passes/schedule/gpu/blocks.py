"""The shapes that a block of a GPU's contraction can take, and a model of how long each takes.

Times are nanoseconds on one processor of an H100. Only their ratios matter.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

from stepwell.dialects import kernel
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.sizes import ceil_div, round_up

SHORTEST_SIDE = 9
"""With a shorter side there is too little reuse to pay for staging."""
_REGISTERS = 2**16
_LATENCY = 1500
_CACHE_BYTES = 2**25


class Block(NamedTuple):
    instruction: str
    rows: tuple[int, int, int]
    columns: tuple[int, int, int]
    """Subgroups, elements for a thread, and lanes."""
    rate: float = 0
    """The products that it adds in a nanosecond; for `mma`, of tf32. Fetching bounds `wgmma`."""
    teams: int = 1
    """Groups of threads that each take a part of the contracted axis."""
    depth: int = 2
    """Steps kept in shared memory. With one, the next waits in registers. With none, threads read
    global memory themselves."""

    @property
    def tiles(self) -> tuple[int, int]:
        return math.prod(self.rows), math.prod(self.columns)

    @property
    def held(self) -> int:
        return self.rows[1] * self.columns[1]

    @property
    def threads(self) -> int:
        return math.prod(self.tiles) // self.held * self.teams

    @property
    def copies_transposed(self) -> bool:
        """Whether `wgmma`'s transposed factors are copied by the element, and skip registers."""
        return self.depth > 3


BLOCKS = (
    Block("wgmma", (8, 2, 8), (1, 64, 4), depth=4),
    Block("wgmma", (16, 2, 8), (1, 32, 4), depth=4),
    Block("wgmma", (8, 2, 8), (1, 48, 4), depth=5),
    Block("wgmma", (8, 2, 8), (1, 48, 4), depth=3),
    Block("wgmma", (8, 2, 8), (1, 32, 4), depth=5),
    Block("wgmma", (8, 2, 8), (1, 32, 4), depth=3),
    Block("wgmma", (8, 2, 8), (1, 16, 4), depth=4),
    Block("wgmma", (4, 2, 8), (1, 48, 4), depth=6),
    Block("wgmma", (4, 2, 8), (1, 32, 4), depth=4),
    Block("wgmma", (4, 2, 8), (1, 16, 4), depth=4),
    Block("wgmma", (4, 2, 8), (1, 16, 4), depth=3),
    Block("mma", (2, 8, 8), (4, 8, 4), 560, depth=3),
    Block("mma", (2, 8, 8), (2, 8, 4), 480, depth=3),
    Block("mma", (2, 4, 8), (2, 8, 4), 360, depth=4),
    Block("mma", (2, 2, 8), (2, 4, 4), 170, depth=6),
    Block("mma", (1, 2, 8), (2, 4, 4), 100, depth=8),
    Block("outer", (4, 8, 4), (2, 8, 8), 194),
    Block("outer", (4, 8, 4), (1, 8, 8), 160, depth=1),
    Block("outer", (1, 8, 4), (4, 4, 8), 130, depth=1),
    Block("outer", (4, 8, 4), (1, 8, 8), 135),
    Block("outer", (2, 8, 4), (2, 4, 8), 150),
    Block("outer", (2, 4, 4), (2, 4, 8), 105),
    Block("outer", (2, 2, 4), (2, 2, 8), 50),
    *(
        Block("outer", rows, columns, rate * part, teams, depth)
        for rows, columns, rate, teams in [
            ((1, 8, 4), (2, 4, 8), 140, 4),
            ((1, 8, 4), (1, 4, 8), 125, 8),
            ((2, 4, 4), (1, 4, 8), 112, 4),
            ((1, 4, 4), (1, 4, 8), 95, 8),
            ((1, 4, 4), (1, 4, 4), 60, 16),
            ((1, 4, 4), (1, 4, 4), 55, 8),
            ((1, 2, 4), (1, 4, 2), 30, 16),
            ((1, 1, 8), (1, 4, 2), 28, 16),
        ]
        for depth, part in [(4, 1), (0, 0.8)]
    ),
)

FLAT_BLOCKS = tuple(
    Block("outer", (1, rows, 1), (1, held, lanes), rate * rows, 256 // lanes, depth=0)
    for rows in (2, 4, 8)
    for held, lanes, rate in [(4, 2, 7), (4, 4, 9), (4, 8, 10), (8, 2, 9.5), (8, 4, 10.5)]
    if rows * held <= 32
)
"""For a few rows, by a matrix that runs along its columns. Reading that bounds the time."""


class Problem(NamedTuple):
    batch: int
    sides: tuple[int, int]
    lengths: tuple[int, ...]
    """For each contraction that the kernel holds, how many products go into a sum."""
    format: str | None
    is_awkward: tuple[bool, bool] = (False, False)
    """Whether `wgmma` must have each side transposed on the way, or finds it misaligned."""
    epilogue: float = 0.1
    """The time to finish and store an element."""

    @property
    def swapped(self) -> Problem:
        return self._replace(sides=self.sides[::-1], is_awkward=self.is_awkward[::-1])


class Choice(NamedTuple):
    time: float
    block: Block
    is_swapped: bool
    resident: int
    """As many blocks as there are for a processor, and as it has registers and memory for."""


def ranked(problem: Problem, target: Capabilities) -> list[Choice]:
    """The blocks that a target could use, the quickest first."""
    is_flat = problem.sides[0] < SHORTEST_SIDE
    if "mma" not in target.instructions or is_flat:
        problem = problem._replace(format=None)
    usable = target.instructions if problem.format else {"outer"}
    return sorted(
        _estimate(block, problem, is_swapped, target)
        for block in (FLAT_BLOCKS if is_flat else BLOCKS)
        if block.instruction in usable and block.threads <= target.max_threads
        if block.instruction != "outer" or _suits(block, target)
        if block.held * len(problem.lengths) <= (128 if problem.format else 64)
        for is_swapped in (False, True)[: 1 + (block.instruction == "wgmma")]
    )


def _suits(block: Block, target: Capabilities) -> bool:
    """Whether the shortest step of an outer product fits, and the sums of its teams."""
    if block.depth == 1 and "copy_async" in target.instructions:
        return False
    sums = 4 * block.teams * math.prod(block.tiles) if block.teams > 1 else 0
    return max(_staged_bytes(block, 8), sums) < target.shared_bytes


def _staged_bytes(block: Block, step: int) -> int:
    return 4 * min(block.depth, 2) * step * (sum(block.tiles) + 8)


def spare_registers(threads: int) -> int:
    """The words that each of a processor's threads can hold, besides what any kernel needs."""
    return min(_REGISTERS // threads, 160) - 48


def can_hold(nbytes: int, threads: int) -> bool:
    """Whether each of a processor's threads has registers for so much of a matrix. The loop that
    reads it is then best written out, so that all its loads are under way at once."""
    return nbytes // 4 <= spare_registers(threads)


def copy_time(size: int) -> float:
    """That of a kernel that moves this many bytes."""
    return 2000 + size / 2400


def share(length: int, parts: int) -> int:
    """The length of each part of a contraction that is split."""
    return round_up(ceil_div(length, parts), 32)


@lru_cache(256)
def best_split(problem: Problem, target: Capabilities) -> tuple[float, int]:
    """The least time, and into how many parts it takes the contracted axis to be cut."""
    (length,), results = problem.lengths, problem.batch * math.prod(problem.sides)

    def time(parts: int) -> float:
        split = problem._replace(batch=problem.batch * parts, lengths=(share(length, parts),))
        quickest = ranked(split, target)[0].time
        # The model is rough, so a split must promise a clear gain.
        return quickest if parts == 1 else 1.2 * (quickest + copy_time(4 * results * (parts + 1)))

    most = min(length // 256, 4 * target.processors * 2**14 // results)
    counts = {*range(1, 17), *(n << k for n in (5, 6, 7, 8) for k in range(2, 7))}
    return min((time(n), n) for n in counts if n <= max(most, 1))


def _estimate(block: Block, problem: Problem, is_swapped: bool, target: Capabilities) -> Choice:
    problem, area = problem.swapped if is_swapped else problem, math.prod(block.tiles)
    count = problem.batch * math.prod(map(ceil_div, problem.sides, block.tiles))
    waves, sums = ceil_div(count, target.processors), block.held * len(problem.lengths)
    resident = min(waves, _REGISTERS // block.threads // (sums + 64))
    if problem.format is None:
        length = sum(round_up(n, 4 * block.teams) for n in problem.lengths)
        # Several products keep a thread busy and share their barriers, if copies cost it nothing.
        is_busy = len(problem.lengths) > 1 and block.depth and "prefetch" in target.instructions
        is_starved = resident * block.threads < (128 if is_busy else 256)
        main = area * length / block.rate * (1.5 if is_starved else 1)
        if block.teams == 1 and _staged_bytes(block, 16) > target.shared_bytes:
            main *= 1.1  # Shorter steps take more barriers.
        is_cached = 4 * problem.batch * sum(problem.sides) * length < _CACHE_BYTES
        if block.depth and not is_cached and "copy_async" not in target.instructions:
            # Registers hold only one step ahead, so none is quicker than memory answers.
            main = max(main, length / max(16, 4 * block.teams) * _LATENCY / resident)
        is_short = block.teams > 1 and max(problem.lengths) <= 16 * block.teams
        if is_short and block.depth and not is_busy:
            main *= 1.4  # With so few steps, a pipeline only adds its barriers.
    else:
        staged = block.depth * sum(block.tiles) * kernel.SWIZZLE_BYTES + kernel.SWIZZLE_PERIOD
        resident = max(min(resident, target.shared_bytes // staged), 1)
        step = 4 * kernel.instruction_depth(problem.format)
        main = sum(ceil_div(n, step) for n in problem.lengths) * _step(block, problem, resident)
    # Eight subgroups are too few to hide the latency of a long epilogue.
    epilogue = max(problem.epilogue / 2, 0.13) if block.threads > 256 else problem.epilogue
    rest = area * (epilogue + 0.03 * len(problem.lengths) * (block.teams - 1))
    # Where blocks share a processor, one's start and end overlap the others' steps.
    time = waves * main + (_LATENCY + rest) * ceil_div(waves, resident) + rest * (waves - 1) / 4
    return Choice(time, block, is_swapped, resident)


def _step(block: Block, problem: Problem, resident: int) -> float:
    """The time for 128 bytes of the contracted axis."""
    if block.instruction == "mma":
        return max(32 * math.prod(block.tiles) / block.rate, 250 / resident)
    slow = 3.5 if block.copies_transposed else 2.35
    fetch = sum(
        n * (slow if x else 1.8) for n, x in zip(block.tiles, problem.is_awkward, strict=True)
    )
    return max(fetch, (250 if block.copies_transposed else 950) / resident)
