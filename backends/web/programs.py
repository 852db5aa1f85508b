"""Compiling a module into the files that each of the loader's back ends reads."""

from __future__ import annotations

import base64
import itertools
import json
import re
from collections.abc import Callable, Iterator, Sized
from typing import Any, NamedTuple

import wasmtime
from xdsl.dialects.builtin import ModuleOp

from stepwell.backends import plan as plans
from stepwell.backends.wasm import pool, probes
from stepwell.backends.wasm.capabilities import V8, V8_VNNI
from stepwell.backends.wasm.printer import FRAME_HEADER, Printed, print_program
from stepwell.backends.webgpu.capabilities import (
    RAISED_LIMITS,
    WEB_LIMITS,
    for_adapter,
    in_software,
)
from stepwell.backends.webgpu.printer import Shader, print_kernel
from stepwell.dialects import kernel
from stepwell.dialects.replay import functions
from stepwell.dialects.types import F16, type_of
from stepwell.passes.arrange import arrangements
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.legalise.sweep import element_types
from stepwell.passes.pipelines import lower
from stepwell.passes.sizes import round_up

ADAPTERS = ((WEB_LIMITS | RAISED_LIMITS, 32), (WEB_LIMITS, 4), (WEB_LIMITS, 1))
"""The limits and smallest subgroups that get kernels of their own: those of most GPUs, and what
WebGPU promises with subgroups and without."""

SEPARATOR = "/* The next shader module. */"


class Build(NamedTuple):
    manifest: dict[str, Any]
    """What the back end's `start` needs to choose among the files."""
    files: dict[str, bytes]
    scripts: tuple[str, ...]
    """The loader's sources that only this back end uses. The first has `start`."""


def build_wasm(make_module: Callable[[], ModuleOp]) -> Build:
    """A module for each kind of engine that makes a difference, the most special first.

    A module's entry in the manifest says what it needs of an engine.
    """
    modules: list[dict[str, Any]] = []
    files = {}
    for target in (V8_VNNI, V8):
        lower(module := make_module(), target)
        has_quads = any(isinstance(op, kernel.MultiplyQuadsOp) for op in module.walk())
        suffix = "-vnni" * has_quads
        relaxations = [True] if has_quads else [True, False]
        common = {"plans": f"wasm{suffix}.json"}
        if has_quads:
            common["probe"] = base64.b64encode(_assembled(probes.QUADS)).decode()
        for shared, relaxed in itertools.product((True, False), relaxations):
            printed = print_program(module, relaxed=relaxed, threads=shared)
            if shared > printed.is_parallel or relaxed > (".relaxed_" in printed.text):
                continue
            name = f"kernels{suffix or '-relaxed' * relaxed}{'-threads' * shared}.wasm"
            modules.append({"file": name, "relaxed": relaxed, "shared": shared} | common)
            files[name] = _assembled(printed.text)
        files[common["plans"]] = _wasm_plans(module, printed)
        if not has_quads:
            break  # The two records then give the same code.
    return Build({"modules": modules}, files, ("wasm.js", "worker.js"))


def _wasm_plans(module: ModuleOp, printed: Printed) -> bytes:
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
    return _json(
        reservedBytes=pool.RESERVED_BYTES,
        scratchBytes=printed.scratch_bytes,
        functions=described,
        arrangements={x.constant: [x.shape, x.strides] for x in arrangements(module)},
    )


def build_webgpu(make_module: Callable[[], ModuleOp]) -> Build:
    """Shaders and plans for each kind of adapter that makes a difference, the most special first.

    A variant's entry in the manifest says what it needs of an adapter.
    """
    variants, files = [], {}
    for variant in _webgpu_variants(make_module):
        source, described = f"kernels{variant.suffix}.wgsl", f"webgpu{variant.suffix}.json"
        files[source] = SEPARATOR.join(map(browser_source, variant.shaders)).encode()
        files[described] = variant.plans()
        variants.append(variant.needs | {"source": source, "plans": described})
    variants.sort(key=lambda variant: not variant["software"])
    return Build({"variants": variants}, files, ("webgpu.js",))


class _Variant:
    """A module that is lowered for one kind of adapter."""

    def __init__(self, module: ModuleOp, target: Capabilities, *, software: bool = False) -> None:
        lower(module, in_software(target) if software else target)
        self.module, self.page_bytes = module, target.max_binding_bytes
        self.shaders = [print_kernel(op) for op in plans.kernels(module)]
        subgroup = target.subgroup_size if any(x["shuffles"] for x in self.shaders) else 1
        f16, limits = target.stored_as(F16) == F16, self.limits()
        self.needs = {"software": software, "subgroup": subgroup, "f16": f16, "limits": limits}
        self.is_modest = subgroup == 1 and not limits
        self.suffix = "-software" * software + f"-subgroups{subgroup}" * (subgroup > 1)
        self.suffix += "-raised" * bool(limits) + "-f16" * f16

    def limits(self) -> dict[str, int]:
        """Those that the shaders need above the defaults, by their names in JavaScript."""
        needed: dict[str, int] = {}
        for op, shader in zip(plans.kernels(self.module), self.shaders, strict=True):
            shared = (type_of(x.result) for x in op.walk() if isinstance(x, kernel.SharedOp))
            for name, amount in {
                "max-compute-invocations-per-workgroup": op.threads.data,
                "max-compute-workgroup-size-x": op.threads.data,
                "max-compute-workgroup-storage-size": sum(round_up(x.nbytes, 16) for x in shared),
                "max-storage-buffers-per-shader-stage": len(shader["bindings"]),
            }.items():
                if amount > needed.get(name, WEB_LIMITS[name]):
                    needed[name] = amount
        return {re.sub("-(.)", lambda m: m[1].upper(), name): x for name, x in needed.items()}

    def plans(self) -> bytes:
        names = [function.sym_name.data for function in functions(self.module)]
        artifacts = [plans.flatten(self.module, self.shaders, name) for name in names]
        return _json(
            pageBytes=self.page_bytes,
            separator=SEPARATOR,
            shaders=[
                {key: x for key, x in shader.items() if key != "source"} for shader in self.shaders
            ],
            functions=[
                _memories(x) | {"scalars": x.plan["scalars"], "steps": x.plan["steps"]}
                for x in artifacts
            ],
        )


def _webgpu_variants(make_module: Callable[[], ModuleOp]) -> Iterator[_Variant]:
    has_f16 = any(F16 in element_types(function.body) for function in functions(make_module()))
    for features in (["shader-f16"], []) if has_f16 else ([],):
        for limits, subgroup in ADAPTERS:
            target = for_adapter(limits, ["subgroups", *features], subgroup)
            yield (variant := _Variant(make_module(), target))
            if variant.is_modest:
                break
        if any(isinstance(op, kernel.BarrierOp) for op in variant.module.walk()):
            yield _Variant(make_module(), for_adapter(WEB_LIMITS, features), software=True)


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


def _assembled(text: str) -> bytes:
    """A Wasm module less its custom sections, where the name of every local would be kept."""
    binary = bytes(wasmtime.wat2wasm(text))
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
