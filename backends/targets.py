"""The targets by name. A back end is imported when it is first asked for."""

from __future__ import annotations

import pkgutil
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
        module = f"stepwell.backends.{self.name}.capabilities"
        record: Capabilities
        if arch is None:
            record = pkgutil.resolve_name(f"{module}:{self.record}")
        elif self.has_architectures:
            record = pkgutil.resolve_name(f"{module}:for_arch")(arch)
        else:
            raise ValueError(f"the target {self.name} has no `arch` option")
        return record

    def print(self, module: ModuleOp) -> str:
        """The source of a module that `pipeline` has lowered."""
        printer = pkgutil.resolve_name(f"stepwell.backends.{self.name}.printer:print_module")
        source: str = printer(module)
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
