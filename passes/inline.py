"""Flattens a program: no calls, and nothing that only differentiation reads."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, Region
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value, build
from stepwell.dialects.errors import OpError
from stepwell.dialects.nodes import ops_of
from stepwell.dialects.op import Signature
from stepwell.dialects.replay import (
    entry,
    erase_unused,
    functions,
    rebuild,
    replace_body,
    replace_op,
    replay,
)
from stepwell.dialects.types import Type


@dataclass(frozen=True)
class Inline(ModulePass):
    """Replaces calls by their callees, and derivative ops and composites by what they compute.

    Private functions are then dropped.
    """

    name = "inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            inline_calls(op, function)
        for function in functions(op):
            if function.sym_visibility and function.sym_visibility.data == "private":
                op.body.block.erase_op(function)
            else:
                _unwrap_all(function.body)


@dataclass(frozen=True)
class Transform(ModulePass):
    """Replaces the function `func` by another that is derived from it, with its calls inlined."""

    func: str = "main"

    @abstractmethod
    def transform(self, body: Region) -> Region: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = entry(op, self.func)
        called = {x.callee.root_reference.data for x in op.walk() if isinstance(x, CallOp)}
        if self.func in called:
            raise DiagnosticException(f"cannot change the type of @{self.func}, which is called")
        inline_calls(op, target)
        derived = self.transform(target.body)
        # Replaying it drops what the transform built and did not use.
        types = Signature.of(derived).arguments
        replace_body(target, build(types, lambda *xs: replay(derived, xs), ReturnOp))

    def chosen(self, positions: Sequence[int], arguments: Sequence[Type]) -> list[bool]:
        """For each argument, whether it is among `positions`."""
        if not all(0 <= position < len(arguments) for position in positions):
            count = len(arguments)
            raise DiagnosticException(f"@{self.func} has {count} arguments, got {list(positions)}")
        return [position in positions for position in range(len(arguments))]


STEERING = (tensor.WrapperOp, tensor.CompositeOp, tensor.StopGradientOp, tensor.CustomLinearOp)


def unwrap(op: Operation, operands: list[Value]) -> Sequence[Value] | None:
    """The rule that replaces a derivative op or a composite by what it computes."""
    if isinstance(op, tensor.WrapperOp):
        return replay(op.regions[0], operands, unwrap)
    if isinstance(op, tensor.CompositeOp):
        return replay(op.decomposition(), operands, unwrap)
    if isinstance(op, tensor.CustomLinearOp):
        raise OpError(op, "a custom_vjp function has no forward-mode derivative")
    return operands if isinstance(op, tensor.StopGradientOp) else None


def _unwrap_all(region: Region) -> None:
    for block in region.blocks:
        erase_unused(block)
        for op in ops_of(block):
            if isinstance(op, STEERING):
                replace_op(op, lambda *xs, op=op: unwrap(op, [*xs]) or ())
            else:
                for inner in op.regions:
                    _unwrap_all(inner)


def inline_calls(module: ModuleOp, function: FuncOp) -> None:
    """Replaces each call in `function` by the body of its callee."""
    active = [function]

    def rule(op: Operation, operands: list[Value]) -> Sequence[Value] | None:
        if not isinstance(op, CallOp):
            return None
        callee = entry(module, op.callee.root_reference.data)
        if callee in active or callee.is_declaration:
            raise OpError(op, f"cannot inline {op.callee}: it is recursive or has no body")
        active.append(callee)
        results = replay(callee.body, operands, rule)
        active.pop()
        return results

    if any(type(op) is CallOp for op in function.walk()):
        replace_body(function, rebuild(function.body, rule))
