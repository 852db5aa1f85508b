"""Loops, branches and callbacks. Regions capture nothing: whatever they read is an operand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.traits import IsolatedFromAbove, RecursiveMemoryEffect

from stepwell.dialects.op import Op, Signature, require
from stepwell.dialects.params import Flag, Int, Name
from stepwell.dialects.tensor import checks
from stepwell.dialects.tensor.movement import TensorOp
from stepwell.dialects.types import BOOL, I32, Type, scalar, tensor

__all__ = ["CallbackOp", "CondOp", "CounterOp", "ForOp", "RegionOp", "ScanOp", "WhileOp"]


class RegionOp(Op):
    """An op whose regions are closed functions of its operands."""

    inputs = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(IsolatedFromAbove(), RecursiveMemoryEffect())


@irdl_op_definition
class ScanOp(RegionOp):
    """Runs `body` once for each of `length` steps, from the last to the first if `reverse`.

    The operands are `consts` invariants, `carries` initial values, and then sequences. The body
    maps (invariants, carries, one item of each sequence) to (next carries, output items). The
    results are the final carries and the stacked output items.

    (C1) The counts are not negative, and there are at least `consts + carries` operands.
    (C2) Each sequence has `length` items along its first axis.
    (C3) The body takes the invariants, the carries and the items.
    (C4) The body yields the carries' types first.
    """

    name = "tensor.scan"
    length = prop_def(Int)
    consts = prop_def(Int)
    carries = prop_def(Int)
    reverse = prop_def(Flag, default_value=Flag(False))
    body = region_def("single_block")

    @staticmethod
    def infer(
        *inputs: Type,
        length: int,
        consts: int,
        carries: int,
        bodies: Sequence[Signature],
        reverse: bool = False,
    ) -> Sequence[Type]:
        checks.tensors(*inputs)
        (body,), fixed = bodies, consts + carries
        valid = min(length, consts, carries) >= 0 and fixed <= len(inputs)
        require(valid, "(C1) the counts do not fit {} operands", len(inputs))
        sequences, state = inputs[fixed:], inputs[consts:fixed]
        valid = all(x.shape[:1] == (length,) for x in sequences)
        require(valid, "(C2) expected sequences of length {}, got {}", length, list(sequences))
        taken = (*inputs[:fixed], *(x.with_shape(x.shape[1:]) for x in sequences))
        require(body.arguments == taken, "(C3) the body must take {}", list(taken))
        require(body.results[:carries] == state, "(C4) the body must yield {} first", list(state))
        return [*state, *(y.with_shape((length, *y.shape)) for y in body.results[carries:])]


@irdl_op_definition
class WhileOp(RegionOp):
    """Runs `body` while `condition` holds. The operands are `consts` invariants, then the carries.

    (C1) Both regions take all the operands.
    (C2) The condition yields one rank-0 boolean.
    (C3) The body yields the carries' types.
    """

    name = "tensor.while"
    consts = prop_def(Int)
    condition = region_def("single_block")
    body = region_def("single_block")

    @staticmethod
    def infer(*inputs: Type, consts: int, bodies: Sequence[Signature]) -> Sequence[Type]:
        checks.tensors(*inputs)
        (condition, body), state = bodies, inputs[consts:]
        valid = condition.arguments == body.arguments == inputs and 0 <= consts <= len(inputs)
        require(valid, "(C1) both regions must take {}", list(inputs))
        require(condition.results == (tensor((), BOOL),), "(C2) the condition must be tensor<i1>")
        require(body.results == state, "(C3) the body must yield {}", list(state))
        return state


@irdl_op_definition
class CondOp(RegionOp):
    """Runs the branch that the first operand names, clamped into range, on the other operands.

    (C1) The first operand is a rank-0 i32.
    (C2) There is at least one branch, and each takes the other operands.
    (C3) All branches yield the same types.
    """

    name = "tensor.cond"
    branches = var_region_def("single_block")

    @staticmethod
    def infer(*inputs: Type, bodies: Sequence[Signature] = ()) -> Sequence[Type]:
        checks.tensors(*inputs)
        require(inputs[:1] == (tensor((), I32),), "(C1) the index must be tensor<i32>")
        valid = {body.arguments for body in bodies} == {inputs[1:]}
        require(valid, "(C2) every branch must take {}", list(inputs[1:]))
        require(len({body.results for body in bodies}) == 1, "(C3) the branches' results differ")
        return bodies[0].results


@irdl_op_definition
class ForOp(RegionOp):
    """A counted loop, which is what a scan lowers to. The operands are as in `while`.

    (C1) The body takes the step's number, as a scalar i32, and then all the operands.
    (C2) The body yields the carries' types.
    """

    name = "tensor.for"
    count = prop_def(Int)
    consts = prop_def(Int)
    body = region_def("single_block")

    @staticmethod
    def infer(
        *inputs: Type, count: int, consts: int, bodies: Sequence[Signature]
    ) -> Sequence[Type]:
        checks.tensors(*inputs)
        (body,), taken, state = bodies, (scalar(I32), *inputs), inputs[consts:]
        require(body.arguments == taken, "(C1) the body must take {}", list(taken))
        require(body.results == state, "(C2) the body must yield {}", list(state))
        return state


@irdl_op_definition
class CounterOp(TensorOp):
    """A loop's step number as a rank-0 tensor. Kernels receive it by value, not through memory.

    (C1) The operand is a scalar i32.
    """

    name = "tensor.counter"
    step = operand_def()

    @staticmethod
    def infer(step: Type) -> Type:
        require(step is scalar(I32), "(C1) expected i32, got {}", step)
        return tensor((), I32)


@irdl_op_definition
class CallbackOp(Op):
    """Calls the host function registered as `callee`. Callbacks run in program order."""

    name = "tensor.callback"
    inputs = var_operand_def()
    outputs = var_result_def()
    callee = prop_def(Name)
    DERIVED: ClassVar = ("types",)

    @staticmethod
    def infer(*inputs: Type, callee: str, types: Sequence[Type]) -> Sequence[Type]:
        checks.tensors(*inputs, *types)
        return types
