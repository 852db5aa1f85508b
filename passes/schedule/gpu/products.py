"""Schedules for contractions on a GPU: the shapes that a block can take, cheapest first."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from stepwell.dialects import kernel
from stepwell.dialects.kernel.schedule import Factors, Schedule
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain, Factor
from stepwell.passes.schedule.gpu import staging
from stepwell.passes.schedule.sizes import ceil_div, power_above

_REGISTERS = 2**16
SHORTEST_SIDE = 9
"""With a shorter side there is too little reuse to pay for tiles."""


class Block(NamedTuple):
    """A block's shape. Each side is subgroups, elements for a thread, and lanes."""

    instruction: str
    rows: tuple[int, int, int]
    columns: tuple[int, int, int]
    rate: float
    """Its share of a processor's peak, for its instruction."""
    teams: int = 1
    """Groups of threads that each take a part of the contracted axis."""
    depth: int = 2
    """Steps kept in shared memory. With none, threads read global memory themselves."""

    @property
    def threads(self) -> int:
        return self.rows[0] * self.rows[2] * self.columns[0] * self.columns[2] * self.teams


BLOCKS = (
    Block("wgmma", (8, 2, 8), (1, 64, 4), 1.0, depth=4),
    Block("wgmma", (8, 2, 8), (1, 48, 4), 0.95, depth=5),
    Block("wgmma", (8, 2, 8), (1, 32, 4), 0.85, depth=3),
    Block("wgmma", (8, 2, 8), (1, 32, 4), 0.8, depth=5),
    Block("wgmma", (8, 2, 8), (1, 16, 4), 0.55, depth=4),
    Block("wgmma", (4, 2, 8), (1, 32, 4), 0.55, depth=4),
    Block("wgmma", (4, 2, 8), (1, 16, 4), 0.4, depth=4),
    Block("mma", (2, 8, 8), (4, 8, 4), 0.5, depth=3),
    Block("mma", (2, 8, 8), (2, 8, 4), 0.45, depth=3),
    Block("mma", (2, 4, 8), (2, 8, 4), 0.35, depth=4),
    Block("mma", (2, 2, 8), (2, 4, 4), 0.15, depth=6),
    Block("mma", (1, 2, 8), (2, 4, 4), 0.08, depth=8),
    Block("outer", (4, 8, 4), (2, 8, 8), 1.0),
    Block("outer", (4, 8, 4), (1, 8, 8), 0.9),
    Block("outer", (2, 8, 4), (2, 4, 8), 0.75),
    Block("outer", (2, 4, 4), (2, 4, 8), 0.55),
    Block("outer", (4, 2, 4), (1, 4, 8), 0.35),
    Block("outer", (2, 2, 4), (2, 2, 8), 0.22),
    Block("outer", (4, 1, 4), (1, 2, 8), 0.13),
    *(
        Block("outer", rows, columns, rate, teams, depth)
        for rows, columns, rate, teams in [
            ((1, 8, 4), (2, 4, 8), 0.6, 4),
            ((1, 8, 4), (1, 4, 8), 0.55, 8),
            ((1, 4, 4), (1, 4, 8), 0.45, 8),
            ((2, 4, 4), (1, 4, 8), 0.45, 4),
            ((1, 4, 4), (1, 4, 4), 0.4, 16),
            ((1, 2, 4), (1, 4, 4), 0.3, 16),
            ((1, 2, 4), (1, 4, 2), 0.3, 32),
            ((1, 1, 8), (1, 4, 2), 0.2, 16),
        ]
        for depth in (0, 4)
    ),
)


def propose(domain: Domain, target: Capabilities) -> Iterator[Schedule]:
    row, column = domain.products[0].row, domain.products[0].column
    if row is None or column is None or domain.widest > 4:
        return
    if min(domain.extents[row], domain.extents[column]) < SHORTEST_SIDE:
        return
    ranking = domain.by_contiguity(x for x in domain.accesses if {row, column} <= set(x.axes))
    column, row = sorted((row, column), key=ranking.index)
    formats = {product.format for product in domain.products}
    format = formats.pop() if len(formats) == 1 and "mma" in target.instructions else None
    usable = target.instructions if format else {"outer"}
    plans = [
        _Plan(domain, target, block, *sides, format)
        for block, sides in itertools.product(BLOCKS, [(row, column), (column, row)])
        if block.instruction in usable and block.threads <= target.max_threads
        if sides[0] == row or block.instruction == "wgmma"
        if block.rows[1] * block.columns[1] * len(domain.products) <= (128 if format else 64)
    ]
    for plan in sorted(plans, key=_Plan.time):
        fitting = (
            x
            for x in plan.schedules()
            if staging.shared_bytes(domain, x, target) <= target.shared_bytes
        )
        for schedule in itertools.islice(fitting, 1):
            yield replace(schedule, resident=plan.resident(schedule))


@dataclass
class _Plan:
    domain: Domain
    target: Capabilities
    block: Block
    row: int
    column: int
    format: str | None

    def __post_init__(self) -> None:
        products = self.domain.products
        self.sides: list[tuple[Factor, int, int]] = [
            (side, self.row if self.row in side.axes else self.column, depth)
            for side, depth in {
                f.position: (f, p.depth) for p in products for f in (p.lhs, p.rhs)
            }.values()
        ]
        """Each factor, with the axis across it and the contracted one."""
        self.tiles = {
            axis: subgroups * held * lanes
            for axis, (subgroups, held, lanes) in [
                (self.row, self.block.rows),
                (self.column, self.block.columns),
            ]
        }

        self.blocks = self.domain.size(self.domain.parallel) // self.domain.size(self.tiles)
        for axis, tile in self.tiles.items():
            self.blocks *= ceil_div(self.domain.extents[axis], tile)

    def resident(self, schedule: Schedule) -> int:
        """As many blocks as there are for a processor, and as it has registers and memory for."""
        sums = self.block.rows[1] * self.block.columns[1] * len(self.domain.products)
        memory = staging.shared_bytes(self.domain, schedule, self.target) + 1024
        by_registers = _REGISTERS // self.block.threads // (sums + 64)
        wanted = ceil_div(self.blocks, self.target.processors)
        return max(min(wanted, by_registers, self.target.shared_bytes // memory), 1)

    def time(self) -> float:
        """Roughly, in a processor's cycles."""
        domain, block, blocks = self.domain, self.block, self.blocks
        area = self.tiles[self.row] * self.tiles[self.column]
        length = sum(domain.extents[product.depth] for product in domain.products)
        peak = {None: 100, "tf32": 650}.get(self.format, 1400)
        return (
            ceil_div(blocks, self.target.processors)
            * area
            * (length / (peak * block.rate) + block.teams / 16)
        )

    def schedules(self) -> Iterator[Schedule]:
        """From the longest step along the contracted axes to the shortest."""
        if self.format:
            yield self._on_tensor_cores(self.format)
        elif self.block.teams > 1:
            yield from map(self._in_teams, (8, 4))
        else:
            yield from (
                self._outer(*each)
                for each in [(32, 4), (16, 4), (8, 4), (8, 0)]
                if each[0] * sum(self.tiles.values()) <= 4096
            )

    def _axes(self, vectors: dict[int, int], deep: dict[int, Factors]) -> list[Factors]:
        axes = [deep.get(axis, Factors()) for axis in range(len(self.domain.extents))]
        for axis, (subgroups, held, lanes) in zip(
            self.tiles, (self.block.rows, self.block.columns), strict=True
        ):
            vector = min(vectors.get(axis, 1), held)
            axes[axis] = Factors(
                subgroup=subgroups, register=held // vector, lane=lanes, vector=vector
            )
        return axes

    def _outer(self, step: int, padding: int) -> Schedule:
        """Both sides are kept so that a thread reads its part of a row as vectors."""
        domain = self.domain
        deep = {
            d: Factors(unroll=min(step, max(8, power_above(domain.extents[d]))))
            for *_, d in self.sides
        }
        axes = self._axes(dict.fromkeys(self.tiles, 4), deep)
        stages = []
        for side, across, depth in self.sides:
            steps = {across: self.tiles[across], depth: deep[depth].step}
            stage = staging.stage(
                domain, self.target, side, steps, self.block.threads, depth=2, fastest=across
            )
            stages.append(replace(stage, padding=padding if stage.minor[0] == depth else 0))
        return Schedule(
            tuple(axes), minor=(self.column, self.row), instruction="outer", stages=tuple(stages)
        )

    def _in_teams(self, held: int) -> Schedule:
        """Vectors follow each side's memory, so nothing is transposed."""
        domain, block, vectors = self.domain, self.block, dict[int, int]()
        for side, across, depth in self.sides:
            along = staging.memory_order(domain, side, (across, depth))[0]
            vectors[along] = 4 if block.depth else staging.runs(domain, side, along, (4, 2))
        deep = {}
        for *_, depth in self.sides:
            share = min(power_above(ceil_div(domain.extents[depth], block.teams)), held)
            vector = min(vectors.get(depth, 1), share)
            unroll = (
                1 if block.depth else min(2, ceil_div(domain.extents[depth], block.teams * share))
            )
            deep[depth] = Factors(
                unroll=unroll,
                subgroup=block.teams,
                register=share // vector,
                vector=vector,
                peel=not block.depth,
            )
        axes = self._axes(vectors, deep)
        stages = tuple(
            staging.stage(
                domain,
                self.target,
                side,
                {a: axes[a].step for a in pair},
                block.threads,
                depth=block.depth,
                padding=4,
            )
            for side, *pair in self.sides
            if block.depth
        )
        last = staging.epilogue(domain, axes, list(self.tiles), block.threads)
        return Schedule(tuple(axes), (), (self.column, self.row, *deep), "outer", stages, last)

    def _on_tensor_cores(self, format: str) -> Schedule:
        domain, block = self.domain, self.block
        step = kernel.SWIZZLE_BYTES // kernel.FACTOR_STORAGE[format].itemsize
        is_warpgroup = block.instruction == "wgmma"
        tile = step if is_warpgroup else kernel.instruction_depth(format)
        deep = {
            d: Factors(unroll=step // tile, register=tile // 8, lane=4, vector=2)
            for *_, d in self.sides
        }
        axes = self._axes({self.column: 2}, deep)
        stages = []
        for side, across, depth in self.sides:
            steps = {across: self.tiles[across], depth: step}
            fastest = depth if is_warpgroup and format == "tf32" else None
            stage = staging.stage(
                domain,
                self.target,
                side,
                steps,
                block.threads,
                depth=block.depth,
                format=format,
                fastest=fastest,
                swizzled=is_warpgroup,
            )
            padding = staging.matrix_padding(format, is_along_depth=stage.order[-1] == depth)
            stages.append(stage if is_warpgroup else replace(stage, padding=padding))
        last = staging.epilogue(domain, axes, list(self.tiles), block.threads)
        return Schedule(
            tuple(axes), (), (self.column, *deep, self.row), block.instruction, tuple(stages), last
        )
