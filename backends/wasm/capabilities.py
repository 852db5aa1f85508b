"""Capability records for WebAssembly. The engines differ in what they keep in registers."""

from __future__ import annotations

from dataclasses import replace

from stepwell.backends.wasm.arithmetic import native
from stepwell.dialects.types import BF16, BOOL, F16, F32, F64, I32, I64, U8, U16, U32, U64
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule import cpu

WASM = Capabilities(
    name="wasm",
    registers=frozenset([BOOL, I32, U32, I64, U64, F32, F64]),
    storage={BOOL: U8, F16: U16, BF16: U16},
    native=native,
    max_threads=1,
    processors=4,
    shared_bytes=2**21,
    unroll=8,
    defers_arithmetic=True,
    aligned_vectors=False,
    instructions=frozenset(["multiply_pairs"]),
    max_buffers=32,
    propose_schedules=cpu.propose,
)
"""For Cranelift, which is wasmtime's compiler."""

V8 = replace(WASM, accumulators=12, unroll=2, defers_arithmetic=False)
"""For browsers and Node."""

V8_VNNI = replace(V8, instructions=V8.instructions | {"multiply_quads"})
"""For those whose relaxed dot product is that of x86's VNNI, as `probes.py` finds out."""

_ARCHITECTURES = {"cranelift": WASM, "v8": V8, "v8_vnni": V8_VNNI}


def for_arch(arch: str) -> Capabilities:
    if arch not in _ARCHITECTURES:
        raise ValueError(f"unknown Wasm arch {arch!r}; they are {', '.join(_ARCHITECTURES)}")
    return _ARCHITECTURES[arch]
