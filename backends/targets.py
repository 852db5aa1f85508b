"""The targets by name. A back end is imported when it is first asked for."""

from __future__ import annotations

import importlib
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from stepwell.passes.capabilities import Capabilities


@dataclass(frozen=True)
class Target:
    name: str
    """Also the back end's folder."""
    language: str
    """What its printer writes."""
    record: str
    """The name of its default capability record."""
    has_architectures: bool = False
    """Whether its `capabilities` module has `for_arch`."""

    @property
    def pipeline(self) -> str:
        return f"lower-to-{self.language}"

    def capabilities(self, arch: str | None = None) -> Capabilities:
        if arch is not None and not self.has_architectures:
            raise ValueError(f"the target {self.name} has no `arch` option")
        module = importlib.import_module(f"stepwell.backends.{self.name}.capabilities")
        record: Capabilities = (
            getattr(module, self.record) if arch is None else module.for_arch(arch)
        )
        return record

    def print(self, module: ModuleOp) -> str:
        """The source of a module that `pipeline` has lowered."""
        printer = importlib.import_module(f"stepwell.backends.{self.name}.printer")
        source: str = printer.print_module(module)
        return source


TARGETS = {
    target.name: target
    for target in (
        Target("wasm", "wat", "WASM"),
        Target("webgpu", "wgsl", "WEBGPU"),
        Target("cuda", "cuda", "CUDA", has_architectures=True),
    )
}


def get_target(name: str) -> Target:
    if name not in TARGETS:
        raise ValueError(f"unknown target {name!r}; the targets are {', '.join(TARGETS)}")
    return TARGETS[name]
