"""Index expressions as integer arithmetic, arranged so that loop invariants stand apart."""

from __future__ import annotations

from functools import partial

from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value, remembered
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import LIMIT, Apply, Atom, Expr, Var
from stepwell.dialects.types import BOOL, I32, U32, scalar, vector
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.expand import legal

LANE = Var(-1, 0, 0)
"""Equal to the variable that runs over a vector's lanes, however many they are."""


def lane(lanes: int) -> Expr:
    return indices.of(Var(LANE.number, 0, lanes - 1))


def at_lane(expr: Expr, which: int) -> Expr:
    return expr.substitute({LANE: Expr(which)})


def lane_stride(expr: Expr) -> int | None:
    """How much an expression grows from each lane to the next, if that is constant."""
    if LANE not in expr.variables:
        return 0
    varying = [(atom, weight) for atom, weight in expr.terms if LANE in atom.variables]
    return varying[0][1] if len(varying) == 1 and isinstance(varying[0][0], Var) else None


class Arithmetic:
    def __init__(self, target: Capabilities) -> None:
        self.target = target

    def scalar(self, expr: Expr) -> Value:
        return remembered(expr, lambda: self._sum(expr))

    def _sum(self, expr: Expr) -> Value:
        """Sums from the outermost value inwards, so that each partial sum can leave its loop."""
        terms = [(remembered(atom, partial(self._atom, atom)), w) for atom, w in expr.terms]
        total = alu.constant(expr.offset, scalar(I32))
        for value, weight in sorted(terms, key=lambda term: term[0].depth):
            total = total - value if weight == -1 else total + value * weight
        return total

    def lanes(self, expr: Expr, count: int) -> Value:
        """A vector, or a scalar if all lanes agree."""
        stride = lane_stride(expr)
        if stride == 0:
            return self.scalar(expr)
        if stride is None or len(expr.terms) == 1:
            return kernel.pack([self.scalar(at_lane(expr, i)) for i in range(count)])
        first = kernel.broadcast(self.scalar(Expr(0, at_lane(expr, 0).terms)), vector(count, I32))
        return first + self.lanes(lane(count) * stride + expr.offset, count)

    def test(self, expr: Expr, count: int = 1) -> Value:
        """Whether an expression is non-negative. Tests that differ by a constant share a sum."""
        expr = expr.sign_test()
        if not expr.terms:
            return alu.constant(expr.offset >= 0, scalar(BOOL))
        if lane_stride(expr) != 0 and len(expr.variables) == 1:
            return kernel.pack([self.test(at_lane(expr, i)) for i in range(count)])
        if all(weight < 0 for _, weight in expr.terms):
            return self.lanes(expr.offset - expr, count) <= expr.offset
        return self.lanes(expr - expr.offset, count) >= -expr.offset

    def address(self, expr: Expr) -> tuple[Value, int]:
        """An index that neighbouring accesses can share, and a constant. Neither is negative."""
        offset = max(expr.low, 0)
        return self.scalar(expr - offset), offset

    def _atom(self, atom: Atom) -> Value:
        if isinstance(atom, Var):
            source: Value = atom.source
            return source
        assert isinstance(atom, Apply)
        inner, constant = atom.inner, atom.constant
        if atom.operator in ("min", "max"):
            x = self.scalar(inner)
            return legal(self.target, alu.ROWS[atom.operator], x, alu.constant_like(constant, x))
        if constant & (constant - 1) == 0:
            x = self.scalar(inner)
            return x & constant - 1 if atom.operator == "mod" else x >> constant.bit_length() - 1
        # Unsigned division is the cheaper, and rounds down. A bias keeps the dividend in its range.
        bias = -(max(min(inner.low, 0), -LIMIT) // constant)
        x = alu.bitcast(self.scalar(inner + bias * constant), dtype=U32)
        if atom.operator == "mod":
            return alu.bitcast(x % constant, dtype=I32)
        return alu.bitcast(x / constant, dtype=I32) - bias
