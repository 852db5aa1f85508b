"""Ops that are defined by a decomposition, which other packages may add."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Region
from xdsl.irdl import result_def, traits_def, var_operand_def
from xdsl.traits import Pure

from stepwell.dialects.builder import Value, build
from stepwell.dialects.op import Op, Signature
from stepwell.dialects.types import Type, type_of

__all__ = ["CompositeOp"]


class CompositeOp(Op):
    """A name for array code. A subclass has a `name`, its parameters, and `decompose`.

    Its type rule, derivatives, batching and meaning all follow from that, and `inline` expands it.
    """

    inputs = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())

    @staticmethod
    def decompose(*operands: Any, **params: Any) -> Value:
        """Builds the result from other ops. `require` states what the operands must be."""
        raise NotImplementedError

    @classmethod
    def infer(cls, *operands: Type, **params: Any) -> Type:
        return Signature.of(build(operands, lambda *xs: [cls.decompose(*xs, **params)])).results[0]

    def decomposition(self) -> Region:
        types = [type_of(x) for x in self.operands]
        return build(types, lambda *xs: [self.decompose(*xs, **self.params)])
