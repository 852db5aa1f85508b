"""Where a kernel's shared buffers lie, and how much memory they take together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from stepwell.dialects import kernel
from stepwell.dialects.types import type_of


class Part(NamedTuple):
    phase: int
    """As for `kernel.shared`."""
    nbytes: int


class Placement(NamedTuple):
    offsets: list[int]
    nbytes: int


def parts_of(ops: Iterable[kernel.SharedOp]) -> list[Part]:
    return [Part(op.phase.data, type_of(op.result).nbytes) for op in ops]


def place(parts: Sequence[Part], *, overlaps: bool, alignment: int = 1) -> Placement:
    """Phase 0 comes first. If it `overlaps` the others, each starts where phase 0 ends."""
    offsets, ends = [0] * len(parts), Counter[int]()
    for position, part in sorted(enumerate(parts), key=lambda each: each[1].phase):
        phase = part.phase if overlaps else 0
        offsets[position] = ends[phase] or ends[0]
        ends[phase] = offsets[position] + part.nbytes + -part.nbytes % alignment
    return Placement(offsets, max(ends.values(), default=0))
