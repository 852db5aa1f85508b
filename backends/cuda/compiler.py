"""Compiles kernels to machine code with NVRTC, which needs no GPU."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cuda.bindings import nvrtc

from stepwell.backends.cuda.printer import Source, program

BATCH_CHARACTERS = 4000
"""Source that takes about as long to compile as NVRTC takes to start."""

KERNELS_KEPT = 512
"""Programs share many kernels, so the latest are remembered."""

_cubins: dict[tuple[str, str], bytes] = {}


def compile_kernels(sources: Sequence[Source], arch: str) -> list[bytes]:
    """For each kernel, a cubin that holds it. New kernels are compiled in batches, on threads."""
    known = _cubins.copy()
    new = [source for source in sources if (arch, source.text) not in known]
    if new:
        batches = _share_out(new)
        with ThreadPoolExecutor(len(batches)) as threads:
            cubins = threads.map(lambda batch: compile_program(program(batch), arch), batches)
            for batch, cubin in zip(batches, cubins, strict=True):
                known.update({(arch, source.text): cubin for source in batch})
        _cubins.clear()
        _cubins.update(list(known.items())[-KERNELS_KEPT:])
    return [known[arch, source.text] for source in sources]


def compile_program(text: str, arch: str, *, ptx: bool = False) -> bytes:
    """The cubin of a translation unit, or its PTX."""
    unit = _call(nvrtc.nvrtcCreateProgram, text.encode(), b"kernels.cu", 0, [], [])

    def fetch(size: Any, contents: Any) -> bytes:
        data = bytearray(_call(size, unit))
        _call(contents, unit, data)
        return bytes(data)

    try:
        options = [f"--gpu-architecture={arch}".encode(), b"--std=c++17"]
        [status] = nvrtc.nvrtcCompileProgram(unit, len(options), options)
        if status:
            log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0")
            raise RuntimeError(f"NVRTC failed for {arch} with {status.name}:\n{log.decode()}")
        if ptx:
            return fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        return fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        _call(nvrtc.nvrtcDestroyProgram, unit)


def release() -> str:
    _, major, minor = nvrtc.nvrtcVersion()
    return f"{major}.{minor}"


def supported_architectures() -> list[int]:
    """The compute capabilities that this NVRTC knows."""
    return list(_call(nvrtc.nvrtcGetSupportedArchs))


def _share_out(sources: list[Source]) -> list[list[Source]]:
    """Batches with about equal amounts of source, at most one for each core."""
    total = sum(len(source.text) for source in sources)
    count = min(os.cpu_count() or 1, len(sources), total // BATCH_CHARACTERS + 1)
    batches: list[list[Source]] = [[] for _ in range(count)]
    loads = [0] * count
    for source in sorted(sources, key=lambda source: -len(source.text)):
        lightest = loads.index(min(loads))
        batches[lightest].append(source)
        loads[lightest] += len(source.text)
    return batches


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status:
        raise RuntimeError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None
