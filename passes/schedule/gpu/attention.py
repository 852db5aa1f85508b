"""Schedules for attention on a GPU. A block takes some rows, and runs along the stream once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from stepwell.dialects import kernel
from stepwell.dialects.kernel.index import Var
from stepwell.dialects.kernel.schedule import Factors, Schedule
from stepwell.dialects.types import F32
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain, Factor
from stepwell.passes.schedule.gpu import staging
from stepwell.passes.sizes import ceil_div, power_above, round_up


def propose(domain: Domain, stream: int, target: Capabilities) -> Iterator[Schedule]:
    row = domain.queries
    if row is not None and domain.extents[row] > 8:
        for schedule in _Rows(domain, target, row, stream).schedules():
            if staging.shared_bytes(domain, schedule, target) <= target.shared_bytes:
                yield schedule
    is_few = domain.size(domain.parallel) < 2 * target.processors
    larger = [(512, 4), (1024, 2), (1024, 4), (512, 8), (256, 8)] if is_few else []
    for threads, held in [*larger, (256, 4)]:
        yield _one_row(domain, target, stream, min(threads, target.max_threads), held)


def _heads(domain: Domain) -> list[int]:
    return [axis for axis in (*domain.reduced, *domain.features) if axis != domain.stream]


def whole_heads(domain: Domain) -> dict[int, Factors]:
    """The factors with which one thread holds all the features of a row."""
    extents = domain.extents
    return {axis: Factors(register=ceil_div(extents[axis], 4), vector=4) for axis in _heads(domain)}


def _one_row(
    domain: Domain, target: Capabilities, stream: int, threads: int, held: int
) -> Schedule:
    """As in decoding: neighbouring threads share a key, and the others take other keys.

    All the threads of a key work out its weight. Where that takes dozens of instructions, fewer
    threads share a key, and a thread's keys share one running maximum.
    """
    is_slow = not target.native("exp2", F32)
    axes, heads = [Factors()] * len(domain.extents), _heads(domain)
    for axis in heads:
        vector = 4 if domain.extents[axis] % 4 == 0 else 1
        lanes = min(power_above(ceil_div(domain.extents[axis], vector << is_slow)), 32)
        registers = ceil_div(domain.extents[axis], lanes * vector)
        axes[axis] = Factors(register=registers, lane=lanes, vector=vector)
    lanes = threads // max(axes[axis].lane for axis in heads)
    lanes = min(lanes, power_above(domain.extents[stream]))
    keys = min(held, ceil_div(domain.extents[stream], lanes))
    if is_slow and keys * lanes < domain.extents[stream]:
        axes[stream] = Factors(unroll=keys, lane=lanes)
    else:
        axes[stream] = Factors(register=keys, lane=lanes)
    return Schedule(tuple(axes), minor=(*heads, stream), resident=1, online=True)


class _Rows:
    """Blocks of many rows, which share keys and values through shared memory."""

    def __init__(self, domain: Domain, target: Capabilities, row: int, stream: int) -> None:
        self.domain, self.target, self.row, self.stream = domain, target, row, stream
        self.heads = _heads(domain)
        self.shared: list[tuple[Factor, int, str | None]] = [
            (side, axis, product.format)
            for side, product in staging.distinct_factors(domain)
            for axis in self.heads
            if {axis, stream} <= set(side.axes)
        ]
        """The factors that all rows use, each with its axis of features and its format."""
        tests = (domain.expr(op.test) for op in domain.ops if isinstance(op, kernel.SupportOp))
        self.grows = any(dict(test.terms).get(Var(row, 0, 0), 0) > 0 for test in tests)
        """Whether later rows have more to do, as under a causal mask."""

    def schedules(self) -> Iterator[Schedule]:
        is_coarse = all(product.format for product in self.domain.products)
        has_cores = "mma" in self.target.instructions
        return self.on_tensor_cores() if is_coarse and has_cores else self.by_thread()

    def schedule(self, instruction: str, axes: dict[int, Factors], depth: int) -> Schedule:
        stages, is_warpgroup = [], instruction == "wgmma"
        for side, axis, coarse in self.shared:
            format = None if instruction == "outer" else coarse
            stage = staging.stage(
                self.domain,
                self.target,
                side,
                {axis: axes[axis].step, self.stream: axes[self.stream].step},
                axes[self.row].threads * axes[self.stream].threads,
                depth=depth,
                format=format,
                fastest=None if format else axis,
                swizzled=is_warpgroup,
            )
            if format and not is_warpgroup:
                is_along = (stage.order[-1] == axis) == (axis in self.domain.reduced)
                stage = replace(
                    stage, padding=staging.matrix_padding(format, is_along_depth=is_along)
                )
            stages.append(stage)
        factors = tuple(axes.get(axis, Factors()) for axis in range(len(self.domain.extents)))
        order = (self.row, *(axis for axis in self.domain.parallel if axis != self.row))
        minor = (*self.heads, self.stream, self.row)
        return Schedule(
            factors, order, minor, instruction, tuple(stages), backwards=self.grows, online=True
        )

    def by_thread(self) -> Iterator[Schedule]:
        """Each thread has a row to itself, so nothing passes between threads."""
        extents, axes = self.domain.extents, whole_heads(self.domain)
        for rows, keys in [(64, 4), (64, 8), (128, 4), (32, 4), (64, 2)]:
            rows = min(rows, max(power_above(extents[self.row]), 32))
            own = {self.row: Factors(lane=rows), self.stream: Factors(register=keys)}
            yield self.schedule("outer", axes | own, depth=2)

    def on_tensor_cores(self) -> Iterator[Schedule]:
        extents = self.domain.extents
        has_tf32 = any(product.format == "tf32" for product in self.domain.products)
        shapes = [
            ("wgmma", 4, 2, 64, 2),
            ("wgmma", 8, 2, 64, 3),
            ("wgmma", 4, 2, 128, 2),
            ("wgmma", 8, 2, 128, 2),
            ("mma", 4, 2, 64, 2),
            ("mma", 4, 4, 64, 2),
            ("mma", 8, 2, 64, 2),
            ("mma", 4, 4, 32, 2),
            ("mma", 4, 2, 32, 2),
            ("mma", 4, 2, 32, 3),
            ("mma", 2, 2, 32, 2),
            ("mma", 4, 2, 16, 2),
        ]
        for instruction, subgroups, held, keys, depth in shapes:
            is_warpgroup = instruction == "wgmma"
            if instruction not in self.target.instructions or (is_warpgroup and has_tf32):
                continue
            unit = kernel.SWIZZLE_BYTES // 2 if is_warpgroup else 16
            sizes = {axis: round_up(extents[axis], unit) for axis in self.heads}
            sizes[self.stream] = min(keys, round_up(extents[self.stream], unit))
            axes = {a: Factors(register=n // 8, lane=4, vector=2) for a, n in sizes.items()}
            axes[self.row] = Factors(subgroup=subgroups, register=held, lane=8)
            yield self.schedule(instruction, axes, depth)
