"""Attention on a CPU: vectors run along a strip of rows, whose scores are kept in the cache."""

from __future__ import annotations

import math
from dataclasses import replace

from xdsl.ir import Operation

from stepwell.dialects import kernel
from stepwell.dialects.kernel.schedule import Factors, Schedule, Stage
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.cpu.chunks import chunk, lanes_along
from stepwell.passes.schedule.cpu.panels import PANEL_BYTES, packed
from stepwell.passes.schedule.domain import Domain, axes_of
from stepwell.passes.sizes import even_share, round_up


def choose(domain: Domain, stream: int, target: Capabilities) -> Schedule:
    row, extents = domain.queries, domain.extents
    assert row is not None, "fusion streams a CPU's scores only if they have many rows"
    axes = [Factors()] * len(extents)
    axes[row] = Factors(register=2, vector=lanes_along(domain, row))
    tall = target.accumulators // 2
    axes[stream] = Factors(unroll=tall, peel=True)
    for axis in domain.features:
        axes[axis] = Factors(register=even_share(extents[axis], tall), peel=True)
    heads = [axis for axis in domain.reduced if axis != stream]
    for axis in heads:
        axes[axis] = Factors(unroll=min(target.unroll, extents[axis]), peel=True)
    order = [*(axis for axis in domain.parallel if axis != row), row]
    axes = chunk(domain, target, axes, order)

    # What several passes over the stream use is kept: the scores, as a maximum reads them.
    sums = [op for op in domain.reductions if isinstance(op, kernel.ReduceOp)]
    scores = [op.x.owner for op in sums if op.kind.data == "max"] or (domain.scores if sums else [])
    early = [domain.positions[op] for op in scores if isinstance(op, Operation)]

    def kept(position: int, along: int) -> Stage:
        own = axes_of(domain.ops[position].results[0])
        copy = [replace(x, serial=1, unroll=1, peel=False) for x in axes]
        if along == stream:
            # Scores are an outer product. What only follows from kept ones needs fewer registers.
            is_product = position in early or not early
            copy[stream] = Factors(register=tall if is_product else 2, peel=True)
        layout = sorted(own, key=lambda axis: (axis == row, axis == along))
        return Stage(position, tuple(copy), tuple(layout), (along, row), (along,))

    stages = {}
    for product in domain.products:
        side, _ = product.sides(row)
        stages[side.position] = kept(side.position, product.depth)
    stages |= {position: kept(position, stream) for position in early}
    room = target.shared_bytes - 4 * axes[row].tile * extents[stream] * len(stages)
    if room < 0:
        stages = {position: x for position, x in stages.items() if stream not in x.span}
    elif axes[row].serial >= 8:
        stages |= _packed_values(domain, axes, row, stream, room)
    return Schedule(tuple(axes), tuple(order), (row,), "outer", tuple(stages.values()))


def _packed_values(
    domain: Domain, axes: list[Factors], row: int, stream: int, room: int
) -> dict[int, Stage]:
    """Values that outgrow the cache as they lie are packed, once for all of a block's strips."""
    sides = [x.sides(row)[1] for x in domain.products if x.depth == stream]
    if len(sides) != 1 or len(domain.features) != 1:
        return {}
    (side,), (feature,) = sides, domain.features
    size = 4 * math.prod(round_up(domain.extents[a], axes[a].step) for a in (stream, feature))
    if not PANEL_BYTES < size < room * 7 // 8 or {stream, feature} - {*side.axes}:
        return {}
    return {side.position: packed(side, axes, feature, stream, (feature, stream))}
