"""Schedules for contractions on a GPU: register tiles, teams along the sum, and tensor cores."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from stepwell.dialects import kernel
from stepwell.dialects.kernel.schedule import Factors, Schedule
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain, Factor
from stepwell.passes.schedule.gpu import blocks, staging
from stepwell.passes.schedule.gpu.blocks import Choice
from stepwell.passes.sizes import ceil_div, power_above


def propose(domain: Domain, target: Capabilities) -> Iterator[Schedule]:
    product = domain.products[0]
    if product.row is None or product.column is None or domain.widest(product.depth) > 4:
        return
    outer = [x for x in domain.accesses if {product.row, product.column} <= set(x.axes)]
    column, row = sorted((product.row, product.column), key=domain.by_contiguity(outer).index)
    if domain.extents[column] < blocks.SHORTEST_SIDE:
        row, column = column, row
    formats = {each.format for each in domain.products}
    sides = sorted((product.lhs, product.rhs), key=lambda side: column in side.axes)
    if domain.extents[row] < blocks.SHORTEST_SIDE and not (
        domain.extents[column] >= 64 and sides[1].is_contiguous(column)
    ):
        return
    left, right = (formats == {"tf32"} and not x.is_contiguous(product.depth, 2) for x in sides)
    problem = blocks.Problem(
        domain.size(domain.parallel) // domain.size([row, column]),
        (domain.extents[row], domain.extents[column]),
        tuple(domain.extents[each.depth] for each in domain.products),
        formats.pop() if len(formats) == 1 else None,
        (left, right),
        0.1 * len(outer) + 0.005 * len(domain.arithmetic),
    )
    for choice in blocks.ranked(problem, target):
        axes = (column, row) if choice.is_swapped else (row, column)
        for schedule in _Plan(domain, target, choice, *axes).schedules():
            if staging.shared_bytes(domain, schedule, target) <= target.shared_bytes:
                yield replace(schedule, resident=choice.resident)
                break


class _Plan:
    def __init__(
        self, domain: Domain, target: Capabilities, choice: Choice, row: int, column: int
    ) -> None:
        block = choice.block
        self.resident_threads = block.threads * choice.resident
        self.domain, self.target, self.block, self.column = domain, target, block, column
        self.row, self.tiles = row, dict(zip((row, column), block.tiles, strict=True))
        self.sides: list[tuple[Factor, int, int]] = [
            (side, row if row in side.axes else column, product.depth)
            for side, product in staging.distinct_factors(domain)
        ]
        """Each factor, with the axis across it and the contracted one."""

    def schedules(self) -> Iterator[Schedule]:
        """From the longest step along the contracted axes to the shortest."""
        if self.block.instruction != "outer":
            yield self._on_tensor_cores(self.domain.products[0].op.precision.data)
        elif self.block.teams > 1:
            yield from map(self._in_teams, (8, 4))
        else:
            # What is fetched ahead through registers takes too many in a long step, above all
            # if it has to wait in them.
            steps = (32, 16, 8) if "copy_async" in self.target.instructions else (16, 8)
            most = 4096 if self.block.depth > 1 else 2560
            yield from (self._outer(n) for n in steps if n * sum(self.tiles.values()) <= most)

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

    def _outer(self, step: int) -> Schedule:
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
            stage = replace(stage, single=self.block.depth == 1)
            stages.append(replace(stage, padding=4 if stage.minor[0] == depth else 0))
        return Schedule(
            tuple(axes), minor=(self.column, self.row), instruction="outer", stages=tuple(stages)
        )

    def _in_teams(self, held: int) -> Schedule:
        """Vectors follow each side's memory, so nothing is transposed."""
        domain, block, vectors = self.domain, self.block, dict[int, int]()
        for side, across, depth in self.sides:
            along = staging.memory_order(domain, side, (across, depth))[0]
            is_narrow = along != depth and all(x.itemsize < 4 for x in side.loads)
            widths = (8, 4, 2) if is_narrow else (4, 2)
            vectors[along] = 4 if block.depth else staging.runs(domain, side, along, widths)
        deep, can_preload = {}, "prefetch" in self.target.instructions
        for *_, depth in self.sides:
            share = min(power_above(ceil_div(domain.extents[depth], block.teams)), held)
            vector = min(vectors.get(depth, 1), share)
            steps = ceil_div(domain.extents[depth], block.teams * share)
            size = min((x.itemsize for side, *_ in self.sides for x in side.loads), default=4)
            nbytes = steps * share * block.columns[1] * size * len(domain.products)
            is_held = can_preload and blocks.can_hold(nbytes, self.resident_threads)
            deep[depth] = Factors(
                unroll=1 if block.depth else steps if is_held else min(steps, 2),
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
                in_patches=block.copies_transposed,
            )
            padding = staging.matrix_padding(format, is_along_depth=stage.order[-1] == depth)
            stages.append(stage if is_warpgroup else replace(stage, padding=padding))
        last = staging.epilogue(domain, axes, list(self.tiles), block.threads)
        return Schedule(
            tuple(axes), (), (self.column, *deep, self.row), block.instruction, tuple(stages), last
        )
