"""The shapes that passes come in. A pass is a frozen dataclass whose fields are its options."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Region
from xdsl.passes import ModulePass

from stepwell.dialects.kernel import KernelOp
from stepwell.dialects.params import Ints
from stepwell.dialects.replay import functions, replace_body
from stepwell.passes.capabilities import Capabilities


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """Gives every host function a new body."""

    @abstractmethod
    def rewrite(self, body: Region) -> Region: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            replace_body(function, self.rewrite(function.body))


@dataclass(frozen=True)
class TargetPass(ModulePass):
    """A pass that needs a capability record. In `stepwell-opt`, `target=` names the record."""

    target: Capabilities


@dataclass(frozen=True)
class KernelPass(TargetPass):
    """Changes every kernel that is in the form `FORM`."""

    FORM = "domain"

    @abstractmethod
    def transform(self, kernel: KernelOp) -> None: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, KernelOp) and kernel.form.data == self.FORM:
                self.transform(kernel)


def donated_arguments(function: FuncOp) -> list[BlockArgument]:
    """The arguments whose memory the caller gives up."""
    donated = function.attributes.get("donated")
    return [function.args[i] for i in donated.data] if isinstance(donated, Ints) else []
