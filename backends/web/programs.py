"""Compiling a module into the files that each of the loader's back ends reads."""

from __future__ import annotations

import base64
import itertools
import json
import re
from collections.abc import Callable, Sized
from typing import Any, NamedTuple

import wasmtime
from xdsl.dialects.builtin import ModuleOp

from stepwell.backends import plan as plans
from stepwell.backends.wasm import pool
from stepwell.backends.wasm.capabilities import V8
from stepwell.backends.wasm.printer import FRAME_HEADER, print_program
from stepwell.backends.webgpu.capabilities import WEB_LIMITS, for_adapter
from stepwell.backends.webgpu.printer import Shader, print_kernel
from stepwell.dialects.replay import functions
from stepwell.passes.pipelines import lower

SUBGROUP_SIZES = (32, 4)
"""The smallest subgroups that get kernels of their own: most GPUs', and what WebGPU promises."""

SEPARATOR = "/* The next shader module. */"


class Build(NamedTuple):
    manifest: dict[str, Any]
    """What the back end's `start` needs to choose among the files."""
    files: dict[str, bytes]
    scripts: tuple[str, ...]
    """The loader's sources that only this back end uses. The first has `start`."""


def build_wasm(make_module: Callable[[], ModuleOp]) -> Build:
    """A module for each mix of relaxed SIMD and threads that makes a difference, best first."""
    module = make_module()
    lower(module, V8)
    modules, files = [], {}
    for shared, relaxed in itertools.product((True, False), repeat=2):
        printed = print_program(module, relaxed=relaxed, threads=shared)
        if (shared and not printed.is_parallel) or (relaxed and ".relaxed_" not in printed.text):
            continue
        name = f"kernels{'-relaxed' * relaxed}{'-threads' * shared}.wasm"
        modules.append({"file": name, "relaxed": relaxed, "shared": shared})
        files[name] = _without_names(bytes(wasmtime.wat2wasm(printed.text)))
    described = []
    for name, artifact in printed.functions.items():
        plan = artifact.plan
        words: tuple[Sized, ...] = (
            plan["arguments"],
            plan["allocations"],
            artifact.constants,
            plan["scalars"],
        )
        frame_words = FRAME_HEADER + sum(map(len, words))
        described.append(_memories(artifact) | {"name": name, "frameWords": frame_words})
    files["wasm.json"] = _json(
        reservedBytes=pool.RESERVED_BYTES, scratchBytes=printed.scratch_bytes, functions=described
    )
    return Build({"modules": modules, "plans": "wasm.json"}, files, ("wasm.js", "worker.js"))


def build_webgpu(make_module: Callable[[], ModuleOp]) -> Build:
    """Shaders and plans for any adapter, after those for subgroups if a kernel can use them."""
    variants, files = [], {}
    for size in (*SUBGROUP_SIZES, 1):
        target, module = for_adapter(WEB_LIMITS, ["subgroups"], size), make_module()
        lower(module, target)
        shaders = [print_kernel(op) for op in plans.kernels(module)]
        size = size if any(shader["shuffles"] for shader in shaders) else 1
        artifacts = [plans.flatten(module, shaders, f.sym_name.data) for f in functions(module)]
        suffix = f"-subgroups{size}" * (size > 1)
        source, described = f"kernels{suffix}.wgsl", f"webgpu{suffix}.json"
        files[source] = SEPARATOR.join(map(browser_source, shaders)).encode()
        files[described] = _json(
            pageBytes=target.max_binding_bytes,
            separator=SEPARATOR,
            shaders=[
                {key: x for key, x in shader.items() if key != "source"} for shader in shaders
            ],
            functions=[
                _memories(x) | {"scalars": x.plan["scalars"], "steps": x.plan["steps"]}
                for x in artifacts
            ],
        )
        variants.append({"subgroup": size, "source": source, "plans": described})
        if size == 1:
            break
    return Build({"variants": variants}, files, ("webgpu.js",))


BUILDERS = {"webgpu": build_webgpu, "wasm": build_wasm}


def browser_source(shader: Shader) -> str:
    """A shader as a page downloads it: on one line, so that no change of line ends alters it."""
    code = " ".join(re.sub("//.*", "", shader["source"]).split())
    # Two operators stay apart, or `a - -b` would become a decrement.
    return "enable subgroups;" * shader["shuffles"] + re.sub(
        r"(?<=[;,:{}]) | (?=[{}])|\b \B|\B \b", "", code
    )


def _memories(artifact: plans.Artifact[Any]) -> dict[str, Any]:
    return {
        "allocations": artifact.plan["allocations"],
        "constants": [base64.b64encode(data).decode() for data in artifact.constants],
        "results": artifact.plan["results"],
    }


def _json(**fields: Any) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode()


def _without_names(binary: bytes) -> bytes:
    """A Wasm module less its custom sections, where the name of every local would be kept."""
    kept, position = [binary[:8]], 8
    while position < len(binary):
        end, size = position + 1, 0
        for shift in itertools.count(0, 7):
            size |= (binary[end] & 0x7F) << shift
            end += 1
            if binary[end - 1] < 0x80:
                break
        if binary[position]:
            kept.append(binary[position : end + size])
        position = end + size
    return b"".join(kept)
