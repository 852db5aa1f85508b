"""Capability records for NVIDIA's GPUs, by architecture."""

from __future__ import annotations

import re
from functools import cache

from stepwell.backends.cuda.arithmetic import native
from stepwell.dialects.types import BF16, BOOL, F16, F32, F64, I32, I64, U8, U16, U32, U64
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.gpu import propose

OLDEST = 75
"""The first compute capability that NVRTC 13 compiles for."""

# Multiprocessors of the largest common chip, and the KiB of shared memory that a block may ask for.
_CHIPS = {
    75: (40, 64),
    80: (108, 163),
    86: (84, 99),
    89: (128, 99),
    90: (132, 227),
    100: (148, 227),
}
_OTHER_CHIP = (128, 99)


def compute_capability(arch: str) -> int:
    """90 for `sm_90` and `sm_90a`."""
    match = re.fullmatch(r"sm_(\d+)[af]?", arch)
    if not match or int(match[1]) < OLDEST:
        raise ValueError(f"expected sm_{OLDEST} or later, such as sm_80 or sm_90a, got {arch!r}")
    return int(match[1])


@cache
def for_arch(arch: str) -> Capabilities:
    """The record for an architecture such as `sm_80` or `sm_90a`."""
    processors, shared_kib = _CHIPS.get(compute_capability(arch), _OTHER_CHIP)
    numbers = frozenset({I32, U32, F32, I64, U64, F64})
    instructions = ["narrow", "copy_async", "mma"] if compute_capability(arch) >= 80 else []
    instructions += ["prefetch"] if compute_capability(arch) >= 90 else []
    instructions += ["wgmma", "copy_box"] if arch == "sm_90a" else []
    return Capabilities(
        name="cuda",
        registers=numbers | {BOOL},
        storage={BOOL: U8, F16: U16, BF16: U16},
        native=native,
        max_threads=1024,
        subgroup_size=32,
        processors=processors,
        shared_bytes=shared_kib << 10,
        overlaps_shared=True,
        atomics=numbers,
        instructions=frozenset(instructions),
        has_blas=True,
        max_buffers=480,  # A kernel's parameters take at most 4 KiB.
        propose_schedules=propose,
    )


CUDA = for_arch("sm_90a")
