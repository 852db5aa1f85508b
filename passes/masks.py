"""Following a mask through a softmax: where scores stand for minus infinity, and weights are 0."""

from __future__ import annotations

import math
from collections.abc import Sequence

from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value
from stepwell.dialects.kernel.index import Expr
from stepwell.dialects.types import category

_MASKED = -1e9
"""A score at or below this constant stands for minus infinity."""


class Masks:
    """Each value maps to tests on coordinates. What is said of it holds where any of them fails."""

    def __init__(self, axis: int, extent: int, *, is_softmax_axis: bool) -> None:
        self.axis, self.extent, self.is_softmax_axis = axis, extent, is_softmax_axis
        self.lowest: dict[Value, list[Value]] = {}
        self.zero: dict[Value, list[Value]] = {}

    def propagate(self, row: alu.Row, operands: Sequence[Value], result: Value) -> None:
        x, lowest, zero = operands[0], self.lowest, self.zero
        if row is alu.select and category(result.dtype) == "f":
            self._select(x, operands[2].constant, result)
        elif row is alu.exp and x in lowest:
            zero[result] = lowest[x]
        elif row in (alu.sub, alu.convert) and x in lowest:
            lowest[result] = lowest[x]
        elif row in (alu.mul, alu.div, alu.convert, alu.neg):
            factors = operands if row is alu.mul else operands[:1]
            zero[result] = list(dict.fromkeys(test for y in factors for test in zero.get(y, [])))
        elif row is alu.add:
            zero[result] = [test for test in zero.get(x, []) if test in zero.get(operands[1], [])]

    def _select(self, mask: Value, fill: float | None, result: Value) -> None:
        tests = _tests(mask)
        if fill == 0:
            self.zero[result] = tests
        elif fill == -math.inf:
            self.lowest[result] = tests
        elif fill is not None and float(fill) <= _MASKED and tests == [mask]:
            self.lowest[result] = self._sparing_empty_rows(mask)

    def _sparing_empty_rows(self, test: Value) -> list[Value]:
        """A row that is all masked by a finite number has equal weights, so none can be skipped."""
        expr = kernel.expression(test, _variable)
        axes = {
            var: var.source.shape.index(var.high + 1)
            for var in expr.variables
            if isinstance(var.source.op, kernel.IotaOp)
        }

        def along(axis: int) -> Expr:
            linear = {var for var in axes if axes[var] == axis}
            return Expr(0, tuple(term for term in expr.terms if term[0] in linear))

        def at_best(axis: int) -> Expr:
            return expr - along(axis) + along(axis).high

        if all(at_best(axis).low >= 0 for axis in self._row_axes(set(axes.values()))):
            return [test]
        best = at_best(self.axis)
        if not self.is_softmax_axis or any(axes.get(v) == self.axis for v in best.variables):
            return []
        return _tests(kernel.test(expr + best.clamp(-1, 0) * expr.low))

    def _row_axes(self, candidates: set[int]) -> set[int]:
        """In a gradient's kernel it is no longer evident which axis the softmax ran along."""
        return {self.axis} if self.is_softmax_axis else candidates | {self.axis}


def _tests(mask: Value) -> list[Value]:
    return [x for x in kernel.conjuncts(mask) if isinstance(x.op, kernel.TestOp)]


def _variable(x: Value) -> Expr:
    is_coordinate = isinstance(x.op, kernel.IotaOp)
    return kernel.variable(x, 0, x.type.size - 1) if is_coordinate else kernel.variable(x)
