"""The compiler as a library: from IR to source, a launch plan and buffer layouts. Nothing runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell.backends import plan
from stepwell.backends.targets import Target, get_target
from stepwell.dialects import verifier
from stepwell.dialects.builder import Value
from stepwell.dialects.op import Signature
from stepwell.dialects.params import Ints
from stepwell.dialects.replay import entry, trace
from stepwell.dialects.types import DType, Shape, Type
from stepwell.passes import driver
from stepwell.passes.pipelines import lowering


class BufferLayout(NamedTuple):
    """A tensor in memory: its elements in row-major order, without gaps."""

    shape: Shape
    dtype: DType
    stored_as: DType
    """Where it differs from `dtype`, each element is extended to it; a float, by its bits."""
    nbytes: int


@dataclass(frozen=True)
class Compilation:
    source: str
    plan: plan.Plan
    """The host's steps, as data that JSON can hold."""
    kernels: list[Any]
    """In the plan's order, what the target's `kernel_printer` gives, or else their names."""
    constants: list[bytes]
    arguments: list[BufferLayout]
    results: list[BufferLayout]


def build_module(
    arguments: Sequence[Type], body: Callable[..., Sequence[Value]], *, donated: Sequence[int] = ()
) -> ModuleOp:
    """A module whose `main` computes `body`. Results may take the donated arguments' memory."""
    if not set(donated) <= set(range(len(arguments))):
        raise ValueError(f"there are {len(arguments)} arguments, but {donated} are donated")
    main = trace("main", arguments, body)
    if donated:
        main.attributes["donated"] = Ints(tuple(donated))
    return ModuleOp([main])


def compile(
    module: ModuleOp,
    target: Target | str,
    *,
    arch: str | None = None,
    passes: Sequence[ModulePass] = (),
) -> Compilation:
    """Runs `passes`, and then the target's pipeline, on a copy of a module of `tensor` IR."""
    target = target if isinstance(target, Target) else get_target(target)
    record = target.capabilities(arch)
    verifier.verify(module)
    driver.run(module := module.clone(), passes)
    signature = Signature.of(entry(module).body)
    driver.run(module, lowering(record))

    def layout(type: Type) -> BufferLayout:
        stored = record.stored_as(type.dtype)
        return BufferLayout(type.shape, type.dtype, stored, type.size * stored.itemsize)

    printer = target.kernel_printer and resolve_name(target.kernel_printer)
    kernels = [printer(op) if printer else op.symbol.data for op in plan.kernels(module)]
    artifact = plan.flatten(module, kernels)
    layouts = ([*map(layout, types)] for types in signature)
    return Compilation(target.print(module), artifact.plan, kernels, artifact.constants, *layouts)
