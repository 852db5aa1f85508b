"""Schedules for contractions on a GPU: tiles of both sides staged in shared memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stepwell.dialects.kernel.schedule import Factors, Schedule, Stage
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain, Factor
from stepwell.passes.schedule.sizes import ceil_div

_SHORTEST_SIDE = 9
"""With a shorter side there is too little reuse to pay for staging."""


class _Shape(NamedTuple):
    rows: Factors
    columns: Factors
    efficiency: float
    """The share of a processor's peak that such blocks reach."""


def _side(subgroup: int, register: int, lane: int, vector: int) -> Factors:
    return Factors(subgroup=subgroup, register=register, lane=lane, vector=vector)


_SHAPES = (
    _Shape(_side(4, 2, 4, 4), _side(2, 2, 8, 4), 1.0),
    _Shape(_side(4, 2, 4, 4), _side(1, 2, 8, 4), 0.9),
    _Shape(_side(2, 2, 4, 4), _side(2, 1, 8, 4), 0.75),
    _Shape(_side(2, 1, 4, 4), _side(2, 1, 8, 4), 0.55),
    _Shape(_side(4, 1, 4, 2), _side(1, 1, 8, 4), 0.35),
    _Shape(_side(2, 1, 4, 2), _side(2, 1, 8, 2), 0.22),
    _Shape(_side(4, 1, 4, 1), _side(1, 1, 8, 2), 0.13),
)


def choose(domain: Domain, target: Capabilities) -> Schedule | None:
    product = domain.products[0]
    row, column = product.row, product.column
    if (
        row is None
        or column is None
        or min(domain.extents[row], domain.extents[column]) < _SHORTEST_SIDE
    ):
        return None
    ranking = domain.by_contiguity(x for x in domain.accesses if {row, column} <= set(x.axes))
    if ranking.index(row) < ranking.index(column):
        row, column = column, row
    batch = domain.size(domain.parallel) // domain.size([row, column])
    sides = {f.position: (f, p.depth) for p in domain.products for f in (p.lhs, p.rhs)}.values()

    def tile_bytes(shape: _Shape, padding: int = 0) -> int:
        tiles = (shape.rows if row in side.axes else shape.columns for side, _ in sides)
        return 2 * domain.widest * sum(factors.tile + padding for factors in tiles)

    def time(shape: _Shape) -> float:
        blocks = batch * ceil_div(domain.extents[row], shape.rows.tile)
        blocks *= ceil_div(domain.extents[column], shape.columns.tile)
        waves = ceil_div(blocks, target.processors)
        return waves * shape.rows.tile * shape.columns.tile / shape.efficiency

    def fits(shape: _Shape) -> bool:
        threads = shape.rows.threads * shape.columns.threads
        held = shape.rows.tile * shape.columns.tile // threads * len(domain.products)
        is_small = held * domain.widest <= 256 and threads <= target.max_threads
        return is_small and 8 * tile_bytes(shape) <= target.shared_bytes

    shape = min(filter(fits, _SHAPES), key=time, default=None)
    if shape is None or domain.widest > 4:
        return None
    budget = min(target.shared_bytes, 48 * 1024)
    step = next((n for n in (32, 16) if n * tile_bytes(shape, 4) <= min(budget, 36 * 1024)), 8)
    padding = 4 if step * tile_bytes(shape, 4) <= budget else 0
    axes = [Factors()] * len(domain.extents)
    axes[row], axes[column] = shape.rows, shape.columns
    for _, depth in sides:
        axes[depth] = Factors(
            unroll=min(step, max(8, 1 << (domain.extents[depth] - 1).bit_length()))
        )
    threads = shape.rows.threads * shape.columns.threads
    stages = tuple(
        _stage(domain, side, axes, row if row in side.axes else column, depth, threads, padding)
        for side, depth in sides
    )
    return Schedule(tuple(axes), minor=(column, row), instruction="outer", stages=stages)


def _stage(
    domain: Domain,
    side: Factor,
    axes: Sequence[Factors],
    across: int,
    depth: int,
    threads: int,
    padding: int,
) -> Stage:
    """Fetches a side along whichever axis its memory runs, and keeps it with `across` minor."""
    minor = tuple(axis for axis in domain.by_contiguity(side.loads) if axis in (across, depth))
    inner, outer = (axes[axis].step for axis in minor)
    fits = (
        width
        for width in (4, 2)
        if domain.extents[minor[0]] % width == 0 and inner * outer >= width * threads
        if side.is_contiguous(minor[0], width, aligned=True)
    )
    vector = next(fits, 1)
    lanes = min(inner // vector, threads)
    rows = min(threads // lanes, outer)
    copy = [Factors()] * len(axes)
    copy[minor[0]] = Factors(register=inner // vector // lanes, lane=lanes, vector=vector)
    copy[minor[1]] = Factors(register=outer // rows, lane=rows)
    order = (*(axis for axis in side.axes if axis not in minor), depth, across)
    padding = padding if minor[0] == depth else 0
    return Stage(side.position, tuple(copy), order, minor, padding=padding, depth=2)
