"""The targets by name. A back end is imported when it is first asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name

from xdsl.dialects.builtin import ModuleOp

from stepwell.dialects.plugins import with_plugins
from stepwell.passes.capabilities import Capabilities


@dataclass(frozen=True)
class Target:
    """A capability record and a printer. The parts are named as `module:attribute`."""

    name: str
    language: str
    """What its printer writes."""
    record: str
    """Its default `Capabilities`."""
    printer: str
    """A function from a lowered module to its source."""
    kernel_printer: str | None = None
    """A function from a lowered kernel to what a host needs to launch it."""
    architectures: str | None = None
    """A function from the `arch` option to a record."""

    @property
    def pipeline(self) -> str:
        return f"lower-to-{self.language}"

    def capabilities(self, arch: str | None = None) -> Capabilities:
        if arch is None:
            record: Capabilities = resolve_name(self.record)
            return record
        if not self.architectures:
            raise ValueError(f"the target {self.name} has no `arch` option")
        for_arch: Callable[[str], Capabilities] = resolve_name(self.architectures)
        return for_arch(arch)

    def print(self, module: ModuleOp) -> str:
        """The source of a module that `pipeline` has lowered."""
        source: str = resolve_name(self.printer)(module)
        return source


TARGETS = {
    "wasm": Target(
        "wasm",
        "wat",
        record="stepwell.backends.wasm.capabilities:WASM",
        printer="stepwell.backends.wasm.printer:print_module",
        architectures="stepwell.backends.wasm.capabilities:for_arch",
    ),
    "webgpu": Target(
        "webgpu",
        "wgsl",
        record="stepwell.backends.webgpu.capabilities:WEBGPU",
        printer="stepwell.backends.webgpu.printer:print_module",
        kernel_printer="stepwell.backends.webgpu.printer:print_kernel",
        architectures="stepwell.backends.webgpu.capabilities:for_arch",
    ),
    "cuda": Target(
        "cuda",
        "cuda",
        record="stepwell.backends.cuda.capabilities:CUDA",
        printer="stepwell.backends.cuda.launcher:print_module",
        kernel_printer="stepwell.backends.cuda.printer:print_kernel",
        architectures="stepwell.backends.cuda.capabilities:for_arch",
    ),
}


@cache
def all_targets() -> dict[str, Target]:
    """Ours and those of other packages. Each has a language, and so a pipeline, of its own."""
    languages = {"mlir": None} | {target.language: target for target in TARGETS.values()}
    return with_plugins(
        TARGETS,
        "targets",
        lambda x: isinstance(x, Target) and languages.setdefault(x.language, x) is x,
    )


def get_target(name: str) -> Target:
    if (target := TARGETS.get(name) or all_targets().get(name)) is None:
        raise ValueError(f"unknown target {name!r}; the targets are {', '.join(all_targets())}")
    return target
