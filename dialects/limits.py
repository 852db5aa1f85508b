"""How large a program may be. The limits are far above what models need: see docs/limits.md."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp
from xdsl.ir import Operation

from stepwell.dialects.errors import OpError
from stepwell.dialects.replay import functions
from stepwell.dialects.types import type_of

MAX_RANK = 64
"""NumPy's limit too."""
MAX_OPS = 500_000
MAX_DEPTH = 64
"""How many loops, branches and calls may enclose an op."""
MAX_TEXT_BYTES = 2**28

TOO_MANY_OPS = f"a program may have at most {MAX_OPS:,} ops\n  hint: roll long loops up with `scan`"
TOO_MANY_AXES = f"an array may have at most {MAX_RANK} axes"
_TOO_DEEP = f"loops, branches and calls may nest at most {MAX_DEPTH} deep"


class _Extent(NamedTuple):
    ops: int
    depth: int


def check(module: ModuleOp) -> None:
    """Raises `OpError` if a valid module would be past a limit once its calls are inlined."""
    by_name = {function.sym_name.data: function for function in functions(module)}
    measured: dict[Operation, _Extent] = {}

    def contents(op: Operation) -> Iterator[Operation]:
        for region in op.regions:
            for block in region.blocks:
                if any(type_of(x).rank > MAX_RANK for x in block.args):
                    raise OpError(op, TOO_MANY_AXES)
                yield from block.ops

    def measure(op: Operation, enclosing: int) -> _Extent:
        if isinstance(op, CallOp):
            op = by_name.get(op.callee.root_reference.data, op)
        if op not in measured:
            measured[op] = _Extent(0, 0)  # Recursion is for the inliner to refuse.
            ops = depth = 0
            for inner in contents(op):
                if any(type_of(x).rank > MAX_RANK for x in inner.results):
                    raise OpError(inner, TOO_MANY_AXES)
                ops += 1
                if inner.regions or isinstance(inner, CallOp):
                    if enclosing == MAX_DEPTH:
                        raise OpError(inner, _TOO_DEEP)
                    extent = measure(inner, enclosing + 1)
                    ops, depth = ops + extent.ops, max(depth, extent.depth + 1)
                if ops > MAX_OPS or enclosing + depth > MAX_DEPTH:
                    raise OpError(inner, TOO_MANY_OPS if ops > MAX_OPS else _TOO_DEEP)
            measured[op] = _Extent(ops, depth)
        return measured[op]

    for function in by_name.values():
        measure(function, 0)
