"""Recognising what a region says, where the `tensor` dialect has a name for it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from stepwell.frontend.importers.stablehlo.rules import rule_name
from stepwell.frontend.importers.stablehlo.syntax import Block, Op

_COMBINERS = {"add": "add", "multiply": "mul", "maximum": "max", "minimum": "min"}
_COMBINERS |= {name: name for name in ("and", "or", "xor")}


def expression(block: Block, value: str, names: Mapping[str, Hashable] | None = None) -> Hashable:
    """A value as nested tuples `(op, *operands)`. By default an argument is its position."""
    known: dict[str, Hashable] = dict(names or {x: i for i, x in enumerate(block.arguments)})
    for op in block.ops:
        head = op.get("comparison_direction", rule_name(op))
        details = [] if head != rule_name(op) else [*op.attributes.items(), *op.regions]
        operands = [known.get(x, x) for x in op.operands]
        for number, result in enumerate(op.results):
            known[result] = (head, *operands, *details, *range(number))
    return known.get(value, value)


def combiner(block: Block) -> str | None:
    """The `alu` combiner that a region of two arguments is; "set" if it returns the second."""
    if len(block.arguments) == 2:
        match expression(block, block.returned[0]):
            case 1:
                return "set"
            case (str(name), 0, 1) | (str(name), 1, 0):
                return _COMBINERS.get(name)
    return None


def extreme(block: Block) -> str | None:
    """ "max" or "min" for the reducer of argmax or argmin: NaN wins, and then the lower index."""
    results = [expression(block, value) for value in block.returned]
    for kind, direction in (("max", "GT"), ("min", "LT")):
        wins = ("or", (direction, 0, 2), ("NE", 0, 0))
        is_first = ("or", wins, ("and", ("EQ", 0, 2), ("LT", 1, 3)))
        if results == [("select", wins, 0, 2), ("select", is_first, 1, 3)]:
            return kind
    return None


def selection(block: Block) -> str | None:
    """ "max" or "min" for a region that prefers the first of a window's extremes."""
    kinds: dict[Hashable, str] = {("GE", 0, 1): "max", ("LE", 0, 1): "min"}
    return kinds.get(expression(block, block.returned[0]))


def sort_keys(block: Block) -> list[Op] | None:
    """The strict comparisons, weightiest first, of a comparator that is lexicographic:

    key(x) < key(y)  or  (key(x) == key(y) and ...)
    """

    def comparison(value: str, *directions: str) -> Op | None:
        op = block.definition(value)
        if op is None or op.get("comparison_direction") not in directions:
            return None
        left, right = (
            expression(block, x, {name: i for i, name in enumerate(block.arguments[side::2])})
            for side, x in enumerate(op.operands)
        )
        return op if left == right and op.operands[0] != op.operands[1] else None

    def operands(value: str, name: str) -> Sequence[str]:
        op = block.definition(value)
        return op.operands if op and rule_name(op) == name else ("", "")

    keys, rest = [], block.returned[0]
    while not (last := comparison(rest, "LT", "GT")):
        strict, tied = operands(rest, "or")
        equal, rest = operands(tied, "and")
        key, tie = comparison(strict, "LT", "GT"), comparison(equal, "EQ")
        if not key or not tie or _compared(block, key) != _compared(block, tie):
            return None
        keys.append(key)
    return [*keys, last]


def _compared(block: Block, compare: Op) -> Hashable:
    return compare.get("compare_type"), *(expression(block, x) for x in compare.operands)


class Count(NamedTuple):
    """`while carries[position] < limit: carries[position] += step`"""

    position: int
    limit: str
    step: str


def count(loop: Op) -> Count | None:
    condition, body = loop.regions
    test = condition.definition(condition.returned[0])
    if not test or test.get("comparison_direction") != "LT":
        return None
    counter, limit = test.operands
    if counter not in condition.arguments:
        return None
    position = condition.arguments.index(counter)
    step = body.definition(body.returned[position])
    if not step or rule_name(step) != "add" or step.operands[0] != body.arguments[position]:
        return None
    return Count(position, limit, step.operands[1])
