"""Capability records for WebGPU: one for any browser, and one for each adapter."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from stepwell.backends.webgpu.arithmetic import native
from stepwell.dialects.types import BF16, BOOL, F16, F32, I8, I16, I32, U8, U16, U32
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.gpu import propose, software

WEB_LIMITS = {
    "max-buffer-size": 256 << 20,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-storage-size": 16 << 10,
    "max-compute-workgroups-per-dimension": 65535,
    "max-storage-buffer-binding-size": 128 << 20,
    "max-storage-buffers-per-shader-stage": 8,
    "min-storage-buffer-offset-alignment": 256,
    "min-uniform-buffer-offset-alignment": 256,
}
"""What every implementation grants by default."""
RAISED_LIMITS = {
    "max-compute-invocations-per-workgroup": 1024,
    "max-compute-workgroup-size-x": 1024,
    "max-compute-workgroup-storage-size": 32 << 10,
    "max-storage-buffers-per-shader-stage": 10,
}
"""What a browser grants on request, on most desktop and laptop GPUs."""


def for_adapter(
    limits: Mapping[str, int], features: Collection[str] = (), subgroup_min_size: int = 1
) -> Capabilities:
    """The record of a device that was granted these limits and features.

    A driver picks the subgroup size for each pipeline. Sizes are powers of two, so a shuffle that
    stays within the smallest is right for all of them.

    With `shader-f16`, buffers hold f16 as it is, and it is added and multiplied as such. All else
    is computed in f32 and rounded by its bits, since drivers differ in how a conversion rounds.
    """
    binding = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"])
    has_f16 = "shader-f16" in features
    widened = (BOOL, U8, U16, BF16) if has_f16 else (BOOL, U8, U16, BF16, F16)
    return Capabilities(
        name="webgpu",
        registers=frozenset({BOOL, I32, U32, F32}),
        storage={I8: I32, I16: I32} | dict.fromkeys(widened, U32),
        native=native,
        max_threads=min(
            limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"]
        ),
        subgroup_size=subgroup_min_size if "subgroups" in features else 1,
        processors=128,  # WebGPU does not tell. Too many blocks cost less than too few.
        shared_bytes=limits["max-compute-workgroup-storage-size"],
        max_trips=2**16 - 1,  # Mesa's lavapipe silently ends a thread's loops there.
        atomics=frozenset({I32, U32, F32}),
        instructions=frozenset({"half"} if has_f16 else ()),
        # Some drivers report millions, and the cost of a dispatch grows with the number in use.
        max_buffers=min(limits["max-storage-buffers-per-shader-stage"], 64),
        max_binding_bytes=binding // 256 * 256,
        suballocates=False,  # No buffer may be bound both read-only and writable.
        propose_schedules=propose,
    )


def in_software(target: Capabilities) -> Capabilities:
    """The record of an adapter that grants as much, but is a program on the CPU."""
    return replace(target, processors=4, subgroup_size=1, propose_schedules=software.propose)


WEBGPU = for_adapter(WEB_LIMITS)

_ARCHITECTURES = {
    "web": WEBGPU,
    "desktop": for_adapter(WEB_LIMITS | RAISED_LIMITS, ["subgroups", "shader-f16"], 32),
}


def for_arch(arch: str) -> Capabilities:
    if arch not in _ARCHITECTURES:
        raise ValueError(f"unknown WebGPU arch {arch!r}; they are {', '.join(_ARCHITECTURES)}")
    return _ARCHITECTURES[arch]
