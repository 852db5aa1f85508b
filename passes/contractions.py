"""What the passes that prepare contractions for scheduling need to know about them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.types import DType, Shape, category, type_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.fusion import streams
from stepwell.passes.fusion.access import combined_extent
from stepwell.passes.schedule.gpu.blocks import Problem


class Side(NamedTuple):
    value: SSAValue
    batch: Shape
    contracted: Shape

    @property
    def is_across(self) -> bool:
        """Whether its memory runs across the contracted axes, and not along one."""
        return type_of(self.value).rank - 1 not in self.contracted

    def as_rows(self, x: Value) -> Value:
        """The side's new value `x`, as [batch..., other..., contracted]."""
        others = tensor.free_axes(x.rank, self.batch, self.contracted)
        return rows_of(x, (*self.batch, *others), self.contracted)


def rows_of(x: Value, kept: Sequence[int], combined: Sequence[int]) -> Value:
    """`x` with the `kept` axes first, and the `combined` ones as one last axis."""
    shape = [x.shape[axis] for axis in kept] + [math.prod(x.shape[axis] for axis in combined)]
    return tensor.reshape(tensor.transpose(x, (*kept, *combined)), shape)


def sides(op: tensor.DotOp) -> tuple[Side, Side]:
    left = Side(op.lhs, op.lhs_batch.data, op.lhs_contract.data)
    return left, Side(op.rhs, op.rhs_batch.data, op.rhs_contract.data)


def problem(op: tensor.DotOp) -> Problem:
    type, length = type_of(op.lhs), combined_extent(op)
    batch = math.prod(type.shape[axis] for axis in op.lhs_batch.data)
    rows, columns = (type_of(x).size // batch // length for x in op.operands)
    format = "bf16" if type.dtype.itemsize == 2 else op.precision.data
    is_coarse = category(type.dtype) == "f" and type.dtype.itemsize <= 4 and format != "highest"
    left, right = (format == "tf32" and side.is_across for side in sides(op))
    return Problem(batch, (rows, columns), (length,), format if is_coarse else None, (left, right))


def product(
    op: tensor.DotOp, lhs: Value, rhs: Value, batch: int, dtype: DType | None = None
) -> Value:
    """A contraction like `op`, of two sides that are laid out as rows."""
    axes = ([lhs.rank - 1], [rhs.rank - 1]), (range(batch), range(batch))
    dtype = type_of(op.result).dtype if dtype is None else dtype
    return tensor.dot_general(lhs, rhs, *axes, precision=op.precision.data, dtype=dtype)


def repeats(value: SSAValue) -> bool:
    """Whether a value is a view of fewer elements, as a convolution's windows are."""
    if not isinstance(op := value.owner, tensor.ViewOp):
        return False
    return type_of(op.x).size < type_of(value).size or repeats(op.x)


def in_attention(function: FuncOp, target: Capabilities) -> set[Operation]:
    """The ops that fusion will stream, and that must therefore keep their form."""
    streamed = streams.find(list(function.walk()), target)
    makers = {value.owner for value in streamed if isinstance(value.owner, Operation)}
    return makers | {use.operation for value in streamed for use in value.uses}
