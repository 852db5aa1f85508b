"""Attention on a CPU: vectors run along a strip of rows, whose scores are kept in the cache."""

from __future__ import annotations

from dataclasses import replace

from stepwell.dialects.kernel.schedule import Factors, Schedule, Stage
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.cpu.chunks import chunk, lanes_along
from stepwell.passes.schedule.domain import Domain, axes_of
from stepwell.passes.schedule.sizes import even_share


def choose(domain: Domain, stream: int, target: Capabilities) -> Schedule:
    row, extents = domain.queries, domain.extents
    assert row is not None, "fusion streams a CPU's scores only if they have many rows"
    axes = [Factors()] * len(extents)
    axes[row] = Factors(register=2, vector=lanes_along(domain, row))
    for axis in (stream, *domain.features):
        axes[axis] = Factors(register=even_share(extents[axis], target.accumulators // 2))
    heads = [axis for axis in domain.reduced if axis != stream]
    for axis in heads:
        axes[axis] = Factors(unroll=min(target.unroll, extents[axis]), peel=True)
    order = [*(axis for axis in domain.parallel if axis != row), row]
    axes = chunk(domain, target, axes, order)

    def kept(position: int, along: int) -> Stage:
        own = axes_of(domain.ops[position].results[0])
        copy = [replace(x, serial=1, unroll=1, peel=False) for x in axes]
        layout = sorted(own, key=lambda axis: (axis == row, axis == along))
        return Stage(position, tuple(copy), tuple(layout), (along, row), (along,))

    stages = {}
    for product in domain.products:
        side = product.lhs if row in product.lhs.axes else product.rhs
        stages[side.position] = kept(side.position, product.depth)
    if len(domain.reductions) > len(domain.products):  # The stream takes several passes.
        stages |= {domain.positions[op]: kept(domain.positions[op], stream) for op in domain.scores}
    if 4 * axes[row].tile * extents[stream] * len(stages) > target.shared_bytes:
        stages = {position: x for position, x in stages.items() if stream not in x.span}
    return Schedule(tuple(axes), tuple(order), (row,), "outer", tuple(stages.values()))
