"""The host program: first calls of kernels on tensors, then launches on buffers.

After bufferisation an entry function takes buffers and returns buffers. Each result is an `alloc`
without a place, which the runtime makes anew for every call, or a donated argument. Loops and
branches are `scf.for` with constant bounds, `scf.while` and `scf.if`, and none carries a value:
the buffers that an op touches are the same every time that it runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import MemoryReadEffect, Pure

from stepwell.dialects.kernel.ops import SymbolOp
from stepwell.dialects.op import Op, require
from stepwell.dialects.params import Blob, Int, Ints, Name
from stepwell.dialects.types import BOOL, I32, Kind, Type, scalar

__all__ = ["AllocOp", "CallOp", "CallbackOp", "CopyOp", "DataOp", "LaunchOp", "ReadOp"]


def _buffers(*types: Type) -> None:
    require(all(t.kind is Kind.BUFFER for t in types), "(C1) expected buffers, got {}", list(types))


@irdl_op_definition
class CallOp(SymbolOp):
    """Runs a kernel on tensors. The kernel takes the operands, and then each result that is new.

    A result whose tie is not -1 starts as a copy of that operand, which the kernel updates.

    (C1) There is a tie for each result: -1, or an operand of the result's size and element type.
    """

    name = "kernel.call"
    inputs = var_operand_def()
    outputs = var_result_def()
    ties = prop_def(Ints)
    traits = traits_def(Pure())
    DERIVED: ClassVar = ("types",)

    @staticmethod
    def infer(
        *inputs: Type, symbol: str, ties: Sequence[int], types: Sequence[Type]
    ) -> Sequence[Type]:
        valid = len(ties) == len(types) and all(
            tie == -1 or (0 <= tie < len(inputs) and inputs[tie].nbytes == type.nbytes)
            for tie, type in zip(ties, types, strict=True)
        )
        require(valid, "(C1) ties {} do not fit the operands and results", list(ties))
        return types


@irdl_op_definition
class LaunchOp(SymbolOp):
    """Runs a kernel's whole grid on buffers and loop counters. No buffer is passed twice."""

    name = "kernel.launch"
    arguments = var_operand_def()

    @staticmethod
    def infer(*arguments: Type, symbol: str) -> Sequence[Type]:
        _buffers(*[type for type in arguments if type is not scalar(I32)])
        return ()


@irdl_op_definition
class AllocOp(Op):
    """A buffer with unspecified contents.

    Memory planning gives each temporary a place: `offset` bytes into the arena numbered `arena`.

    (C1) The result is a buffer.
    """

    name = "kernel.alloc"
    result = result_def()
    arena = prop_def(Int, default_value=Int(-1))
    offset = prop_def(Int, default_value=Int(0))
    traits = traits_def(MemoryReadEffect())  # Removable when unused, but never the same as another.
    DERIVED: ClassVar = ("type",)

    @staticmethod
    def infer(*, type: Type, arena: int = -1, offset: int = 0) -> Type:
        _buffers(type)
        return type


@irdl_op_definition
class DataOp(Op):
    """A read-only buffer with these bytes.

    (C1) The result is a buffer.
    (C2) `data` has exactly its size.
    """

    name = "kernel.data"
    result = result_def()
    data = prop_def(Blob)
    traits = traits_def(Pure())
    DERIVED: ClassVar = ("type",)

    @staticmethod
    def infer(*, data: bytes, type: Type) -> Type:
        _buffers(type)
        require(len(data) == type.nbytes, "(C2) expected {} bytes, got {}", type.nbytes, len(data))
        return type


@irdl_op_definition
class CopyOp(Op):
    """Copies one buffer to another.

    (C1) The operands are buffers.
    (C2) They have the same size in bytes.
    """

    name = "kernel.copy"
    source = operand_def()
    target = operand_def()

    @staticmethod
    def infer(source: Type, target: Type) -> Sequence[Type]:
        _buffers(source, target)
        require(source.nbytes == target.nbytes, "(C2) cannot copy {} to {}", source, target)
        return ()


@irdl_op_definition
class ReadOp(Op):
    """Waits for the device, and tells whether a buffer's one integer is at least `threshold`.

    (C1) The operand is a buffer.
    (C2) It holds one integer, of at most 32 bits.
    """

    name = "kernel.read"
    buffer = operand_def()
    result = result_def()
    threshold = prop_def(Int, default_value=Int(1))
    traits = traits_def(MemoryReadEffect())

    @staticmethod
    def infer(buffer: Type, *, threshold: int = 1) -> Type:
        _buffers(buffer)
        valid = buffer.size == 1 and buffer.dtype.kind in "iu" and buffer.nbytes <= 4
        require(valid, "(C2) cannot branch on {}", buffer)
        return scalar(BOOL)


@irdl_op_definition
class CallbackOp(Op):
    """`tensor.callback` on buffers: those of its arguments, then those that receive its results.

    (C1) The operands are buffers.
    """

    name = "kernel.callback"
    buffers = var_operand_def()
    callee = prop_def(Name)

    @staticmethod
    def infer(*buffers: Type, callee: str) -> Sequence[Type]:
        _buffers(*buffers)
        return ()
