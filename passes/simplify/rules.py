"""How a rule is written and applied.

A rule takes an op's simplified operands and its parameters, and returns the value that replaces its
result, or None. It builds ordinary array code, and passes through `again` whatever may simplify
further.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import Operation

from stepwell.dialects.alu import AluOp
from stepwell.dialects.builder import Value
from stepwell.dialects.op import Op

Again: TypeAlias = Callable[[Value], Value]
Equation: TypeAlias = Callable[..., Value | None]
"""`equation(again, *operands, **params)`. One for every `alu` row takes the row after `again`."""

MAX_DEPTH = 8
"""How many rules may fire inside one another. The bound keeps the sweep linear."""


@dataclass
class Rewriter:
    equations: Mapping[type[Operation], Sequence[Equation]]
    depth: int = 0

    def apply(self, op: Operation, operands: Sequence[Value]) -> Value | None:
        """What the first equation that holds makes of `op` on `operands`."""
        equations = self.equations.get(type(op))
        if not equations or self.depth == MAX_DEPTH:
            return None
        assert isinstance(op, Op)
        arguments = (op.ROW, *operands) if isinstance(op, AluOp) else operands
        params = op.params
        self.depth += 1
        try:
            for equation in equations:
                if (result := equation(self.again, *arguments, **params)) is not None:
                    return result
            return None
        finally:
            self.depth -= 1

    def again(self, x: Value) -> Value:
        if x.op is None or not x.type.size:
            return x
        return self.apply(x.op, x.operands) or x
