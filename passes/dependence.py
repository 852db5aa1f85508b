"""Which results depend on some marked operands, through loops and branches.

Transforms ask this first, so that they know a loop's final signature and build its body only once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import or_

from xdsl.ir import Operation, Region

from stepwell.dialects import tensor
from stepwell.dialects.op import yielded


def _every_result(op: Operation, marked: Sequence[bool]) -> list[bool]:
    return [True] * len(op.results)


@dataclass(frozen=True)
class Dependence:
    through: Callable[[Operation, Sequence[bool]], list[bool]] = _every_result
    """The marked results of an op, other than control flow, that has a marked operand."""

    def of_region(self, region: Region, arguments: Sequence[bool]) -> list[bool]:
        marked = {value for value, mark in zip(region.block.args, arguments, strict=True) if mark}
        for op in region.block.ops:
            if op.results and not marked.isdisjoint(op.operands):
                results = self.of(op, [operand in marked for operand in op.operands])
                marked.update(
                    value for value, mark in zip(op.results, results, strict=True) if mark
                )
        return [value in marked for value in yielded(region)]

    def of(self, op: Operation, operands: Sequence[bool]) -> list[bool]:
        """A loop's carry is marked if it is at any step. A marked decision marks every result."""
        match op:
            case tensor.ScanOp():
                return self._settle(op.body, operands, op.consts.data, op.carries.data)
            case tensor.WhileOp():
                carries = self._settle(op.body, operands, op.consts.data, len(op.results))
                (decision,) = self.of_region(op.condition, [*operands[: op.consts.data], *carries])
                return [carry or decision for carry in carries]
            case tensor.CondOp():
                branches = [self.of_region(branch, operands[1:]) for branch in op.branches]
                return [operands[0] or any(marks) for marks in zip(*branches, strict=True)]
            case tensor.CheckpointOp():
                return self.of_region(op.body, operands)
        return self.through(op, operands)

    def _settle(self, body: Region, operands: Sequence[bool], first: int, count: int) -> list[bool]:
        arguments, state = list(operands), slice(first, first + count)
        while True:
            results = self.of_region(body, arguments)
            carries = list(map(or_, arguments[state], results))
            if carries == arguments[state]:
                return carries + results[count:]
            arguments[state] = carries
