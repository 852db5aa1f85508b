"""Moving tiles between global and shared memory, with all of a block's threads."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from stepwell.dialects import kernel
from stepwell.dialects.kernel.schedule import Epilogue, Factors, Schedule, Stage
from stepwell.dialects.types import BOOL, U16, U32, DType, type_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain, Factor, Product
from stepwell.passes.schedule.gpu.windows import window
from stepwell.passes.shared_memory import Part, place
from stepwell.passes.sizes import ceil_div


def distinct_factors(domain: Domain) -> list[tuple[Factor, Product]]:
    """Each value that is a side of a contraction, with the last contraction that uses it."""
    sides = {x.position: (x, each) for each in domain.products for x in (each.lhs, each.rhs)}
    return list(sides.values())


def memory_order(domain: Domain, side: Factor, axes: Sequence[int]) -> tuple[int, ...]:
    """Some of a factor's axes, the one that its memory runs along first."""
    return tuple(axis for axis in domain.by_contiguity(side.loads) if axis in axes)


def runs(domain: Domain, side: Factor, axis: int, widths: Sequence[int]) -> int:
    """The first of `widths` in which a factor can be read along an axis, or 1."""
    whole = (width for width in widths if domain.extents[axis] % width == 0)
    return next((n for n in whole if side.is_contiguous(axis, n, aligned=True)), 1)


def stage(
    domain: Domain,
    target: Capabilities,
    side: Factor,
    steps: dict[int, int],
    threads: int,
    *,
    depth: int,
    format: str | None = None,
    fastest: int | None = None,
    padding: int = 0,
    swizzled: bool = False,
    in_patches: bool = False,
) -> Stage:
    """Fetches `steps` of two axes along whichever of them memory runs.

    The tile is kept that way too, unless the axis that is to be `fastest` is the other.
    """
    minor = memory_order(domain, side, list(steps))
    fastest = minor[0] if fastest is None else fastest
    narrow = format in kernel.HALVES
    share = math.prod(steps.values()) // threads
    widths = [n for n in (8, 4, 2)[not narrow :] if n <= max(share, 2) and steps[minor[0]] % n == 0]
    vectors = {minor[0]: runs(domain, side, minor[0], widths)}
    is_copy = side.is_plain and fastest == minor[0] and vectors[fastest] > narrow
    sizes = {axis: steps[axis] for axis in minor}
    factors = _cover(sizes, vectors, threads)
    if swizzled and fastest != minor[0]:
        is_copy = side.is_plain and in_patches
        factors = _patches(sizes, threads) if is_copy else _cover(sizes, {fastest: 4}, threads)
    copy = [factors.get(axis, Factors()) for axis in range(len(domain.extents))]
    order = sorted(side.axes, key=lambda axis: (axis in steps, axis == fastest))
    is_asynchronous = is_copy and "copy_async" in target.instructions
    is_bulk = is_asynchronous and swizzled and "copy_box" in target.instructions
    return Stage(
        side.position,
        tuple(copy),
        tuple(order),
        minor,
        padding=padding,
        narrow=narrow,
        swizzled=swizzled,
        asynchronous=is_asynchronous,
        bulk=is_bulk and window(domain, side, {a: steps[a] for a in order[-2:]}) is not None,
        depth=depth if is_asynchronous else min(depth, 2 + swizzled),
    )


def matrix_padding(format: str, *, is_along_depth: bool) -> int:
    """What keeps the rows that one matrix instruction reads in different banks."""
    return 8 if is_along_depth or format in kernel.HALVES else 4


def epilogue(
    domain: Domain, axes: Sequence[Factors], sides: Sequence[int], threads: int
) -> Epilogue:
    outer = [access for access in domain.accesses if set(sides) <= set(access.axes)]
    minor = tuple(axis for axis in domain.by_contiguity(outer) if axis in sides)
    tiles = {axis: axes[axis].tile for axis in minor}
    share = min(math.prod(tiles.values()) // threads, tiles[minor[0]])
    widths = (n for n in (4, 2) if n <= share and domain.extents[minor[0]] % n == 0)
    fits = (n for n in widths if any(x.is_contiguous(minor[0], n, aligned=True) for x in outer))
    factors = _cover(tiles, {minor[0]: next(fits, 1)}, threads, most=4)
    is_transposing = axes[minor[0]].lane == 8 and axes[minor[0]].vector == 1
    divided = tuple(factors.get(axis, Factors()) for axis in range(len(axes)))
    return Epilogue(divided, minor, 4 if is_transposing else 8)


def _cover(
    sizes: dict[int, int], vectors: dict[int, int], threads: int, most: int = 2**30
) -> dict[int, Factors]:
    """Deals threads to the axes in order. Up to `most` registers take the rest."""
    factors = {}
    for axis, size in sizes.items():
        vector = vectors.get(axis, 1)
        lanes = math.gcd(size // vector, threads)
        rest = size // vector // lanes
        registers = max(n for n in range(1, min(rest, most) + 1) if rest % n == 0)
        factors[axis] = Factors(register=registers, lane=lanes, vector=vector)
        threads, most = threads // lanes, most // registers
    return factors


def _patches(sizes: dict[int, int], threads: int) -> dict[int, Factors]:
    """Single elements, 16 by 2 for a subgroup: few lines to read and few banks in conflict."""
    factors, subgroups = {}, threads // 32
    for (axis, size), lanes in zip(sizes.items(), (16, 2), strict=True):
        own = math.gcd(subgroups, size // lanes)
        factors[axis] = Factors(subgroup=own, register=size // lanes // own, lane=lanes)
        subgroups //= own
    return factors


def kept_as(value: SSAValue, stage: Stage) -> DType:
    """The element type of a stage's memory."""
    if stage.narrow:
        return U16
    dtype = type_of(value).dtype
    return U32 if dtype == BOOL else dtype


def shared_bytes(domain: Domain, schedule: Schedule, target: Capabilities) -> int:
    """What tiling will allocate: the stages in one phase, and the epilogue's sums in the next."""
    parts = [Part(1, _stage_bytes(domain, schedule, each)) for each in schedule.stages]
    if any(each.bulk for each in schedule.stages):
        parts.append(Part(0, kernel.SWIZZLE_PERIOD))  # Signals, up to where a swizzle may start.
    if schedule.epilogue.axes:
        parts.append(Part(2, _epilogue_bytes(domain, schedule)))
    return place(parts, overlaps=target.overlaps_shared).nbytes


def _stage_bytes(domain: Domain, schedule: Schedule, stage: Stage) -> int:
    *outer, inner = (schedule.axes[axis].step for axis in stage.order)
    for axis in stage.span:
        steps = ceil_div(domain.extents[axis], schedule.axes[axis].step)
        outer.append(schedule.axes[axis].serial if axis in domain.parallel else steps)
    dtype = kept_as(domain.ops[stage.value].results[0], stage)
    return stage.slots * math.prod(outer) * (inner + stage.padding) * dtype.itemsize


def _epilogue_bytes(domain: Domain, schedule: Schedule) -> int:
    columns, rows = (schedule.axes[axis].tile for axis in schedule.epilogue.minor)
    depths = (schedule.axes[product.depth] for product in domain.products)
    count = sum(x.threads if schedule.instruction == "outer" else 1 for x in depths)
    return 4 * count * rows * (columns + schedule.epilogue.padding)
