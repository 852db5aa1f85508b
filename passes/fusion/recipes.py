"""The cost model of fusion: what it takes to compute a value again instead of storing it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.types import type_of
from stepwell.passes.capabilities import Capabilities

POINTWISE = (
    alu.AluOp,
    alu.ConstantOp,
    tensor.ViewOp,
    tensor.IotaOp,
    tensor.CounterOp,
    tensor.PadOp,
    tensor.ConcatenateOp,
    tensor.GatherOp,
)
"""The ops of which any one element can be computed by itself, in constant time."""

# Rough instruction counts; every other op is one.
_COSTS = {
    **dict.fromkeys(["div", "sqrt", "rsqrt", "rem"], 4),
    **dict.fromkeys(
        ["exp", "exp2", "log", "tanh", "logistic", "expm1", "log1p", "erf", "erfc"], 12
    ),
    **dict.fromkeys(["pow", "sin", "cos", "tan", "atan2"], 80),
}
_MOST_SOURCES = 6
_NONE = frozenset[SSAValue]()


class Recipe(NamedTuple):
    """How to get an element of a value from tensors that are likely to be in memory."""

    cost: int
    sources: frozenset[SSAValue]


class Recipes(dict[SSAValue, Recipe]):
    """A recipe for each value of a block. A costly value is a source for those made from it."""

    def __init__(self, ops: Sequence[Operation], target: Capabilities) -> None:
        # A GPU does far more arithmetic than a CPU in the time that a store and a load take.
        self._affordable = 64 if target.has_threads else 10
        self._masks_are_free = target.has_threads
        for op in ops:
            if isinstance(op, POINTWISE) and not is_repacked(op):
                cost, sources = _own_cost(op), _NONE
                for operand in () if isinstance(op, tensor.CounterOp) else set(op.operands):
                    part = self._as_operand(operand)
                    cost, sources = cost + part.cost, sources | part.sources
                self[op.results[0]] = Recipe(cost, sources)

    def __missing__(self, value: SSAValue) -> Recipe:
        self[value] = recipe = Recipe(0, frozenset([value]))
        return recipe

    def _as_operand(self, value: SSAValue) -> Recipe:
        recipe = self[value]
        shared = value.has_more_than_one_use() and not isinstance(value.owner, tensor.ViewOp)
        if len(recipe.sources) > _MOST_SOURCES or (shared and not self.is_cheap(value)):
            return Recipe(0, frozenset([value]))
        return recipe

    def is_cheap(self, value: SSAValue) -> bool:
        """Whether computing a value twice beats storing it."""
        cost, sources = self[value]
        elements = sum(min(type_of(source).size, type_of(value).size) for source in sources)
        return cost <= self._affordable and elements <= max(1.5 * type_of(value).size, 4)

    def is_free(self, value: SSAValue) -> bool:
        """Whether a contraction can compute a value as it loads, as when it widens weights.

        What follows from another kernel's result is better computed there, once.
        """
        if isinstance(value.owner, tensor.PadOp) and not self._masks_are_free:
            return False
        if isinstance(value.owner, tensor.PadOp) and _is_shared(value.owner.x):
            return True  # What it pads is stored for others anyway.
        cost, sources = self[value]
        fusable = (tensor.DotOp, tensor.ReduceOp, *POINTWISE)
        computed = any(isinstance(source.owner, fusable) for source in sources)
        return cost == 0 or (cost <= 4 and not computed and self.is_cheap(value))


def is_repacked(op: Operation) -> bool:
    return isinstance(op, tensor.OpaqueOp) and op.stored.data


def _is_shared(value: SSAValue) -> bool:
    op = value.owner
    return value.has_more_than_one_use() or (isinstance(op, tensor.ViewOp) and _is_shared(op.x))


def _own_cost(op: Operation) -> int:
    if isinstance(op, alu.AluOp):
        return _COSTS.get(op.ROW.name, 1)
    return 2 if isinstance(op, tensor.GatherOp | tensor.ConcatenateOp) else 0
