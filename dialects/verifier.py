"""Verifying a whole module: each op's own constraints, and what no op can see by itself."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.scf import IfOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.errors import OpError
from stepwell.dialects.kernel import CallOp, KernelOp, LaunchOp
from stepwell.dialects.op import require
from stepwell.dialects.params import Name
from stepwell.dialects.types import type_of


def verify(module: ModuleOp) -> None:
    """Raises `OpError` for the first op that is not valid."""
    named = [(op.properties.get("symbol"), op) for op in module.ops if isinstance(op, KernelOp)]
    _verify(module, set(), {name.data: op for name, op in named if isinstance(name, Name)})


def _verify(op: Operation, visible: set[SSAValue], kernels: dict[str, KernelOp]) -> None:
    """`visible` holds the values that `op` may use, and receives its results."""
    try:
        for position, operand in enumerate(op.operands):
            require(operand in visible, "operand {} is not defined at this point", position)
        _verify_regions(op, set() if op.has_trait(IsolatedFromAbove) else visible, kernels)
        _verify_alone(op)
        if isinstance(op, CallOp | LaunchOp):
            _verify_callee(op, kernels)
        elif isinstance(op, KernelOp):
            unique = kernels.get(op.symbol.data) is op
            require(unique, "@{} must be defined once, in the outermost module", op.symbol.data)
    except VerifyException as error:
        raise OpError(op, str(error)) from None
    visible.update(op.results)


def _verify_alone(op: Operation) -> None:
    try:
        op.verify(verify_nested_ops=False)
    except (AssertionError, LookupError, OverflowError) as error:
        # xDSL's verifiers take the op around theirs for granted, and a size may fit no C integer.
        raise VerifyException(f"is misplaced or malformed ({error!r})") from error


def _verify_regions(op: Operation, visible: set[SSAValue], kernels: dict[str, KernelOp]) -> None:
    for region in op.regions:
        require(region.first_block is region.last_block, "a region may have only one block")
        if (block := region.first_block) is None:
            require(isinstance(op, IfOp), "a region may not be empty")
            continue
        ends = block.last_op is not None and block.last_op.has_trait(IsTerminator)
        require(ends or isinstance(op, ModuleOp), "a region must end with a terminator")
        for argument in block.args:
            type_of(argument)  # Refuses the types that are not ours.
        visible.update(block.args)
        for inner in block.ops:
            _verify(inner, visible, kernels)
        visible.difference_update(block.args, *(inner.results for inner in block.ops))


def _verify_callee(op: CallOp | LaunchOp, kernels: dict[str, KernelOp]) -> None:
    name = op.symbol.data
    require(name in kernels, "there is no kernel @{}", name)
    given = len(op.operands) + (op.ties.data.count(-1) if isinstance(op, CallOp) else 0)
    taken = sum(len(block.args) for block in kernels[name].body.blocks)
    require(given == taken, "@{} takes {} arguments, but is given {}", name, taken, given)
