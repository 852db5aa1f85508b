"""Replaces the `alu` ops that a target lacks, or gets wrong, with ops that it gets right.

An expansion is branch-free array code, so it serves tiles, vectors and scalars alike. The ops in
it are final: they are native, or are partial instructions whose operands it has made safe. Each
back end's `arithmetic.py` lists both kinds.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from xdsl.ir import Operation

from stepwell.dialects import alu
from stepwell.dialects.builder import Value
from stepwell.dialects.kernel import KernelOp, broadcast
from stepwell.dialects.replay import rebuild, replace_body
from stepwell.dialects.types import category
from stepwell.passes.base import KernelPass
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.expand import exact, exponential, integers, logarithm, remainder, trigonometry
from stepwell.passes.expand.shortcuts import shortcut

Expansions: TypeAlias = dict[alu.Row, Callable[..., Value]]
"""Each takes the target, then the row's operands."""

_INTEGER: Expansions = {
    alu.abs_: integers.absolute,
    alu.sign: integers.sign,
    alu.div: integers.divide,
    alu.rem: integers.remainder,
    alu.shl: integers.shift_left,
    alu.shr: integers.shift_right,
}
_FLOAT: Expansions = {
    **{row: partial(exact.arithmetic, row) for row in (alu.add, alu.sub, alu.mul)},
    alu.div: exact.divide,
    **{row: partial(exact.compare, row) for row in (alu.eq, alu.ne, alu.lt, alu.le)},
    **{row: partial(exact.extreme, row) for row in (alu.max_, alu.min_)},
    alu.sign: exact.sign,
    alu.rem: remainder.remainder,
    alu.rsqrt: exponential.rsqrt,
    alu.exp: exponential.exp,
    alu.exp2: exponential.exp2,
    alu.expm1: exponential.expm1,
    alu.logistic: exponential.logistic,
    alu.tanh: exponential.tanh,
    alu.erf: exponential.erf,
    alu.erfc: exponential.erfc,
    alu.log: logarithm.log,
    alu.log1p: logarithm.log1p,
    alu.pow_: logarithm.power,
    alu.sin: trigonometry.sin,
    alu.cos: trigonometry.cos,
    alu.tan: trigonometry.tan,
    alu.atan2: trigonometry.atan2,
}
_EXPANSIONS = {"b": integers.BOOLEAN, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT}


def legal(target: Capabilities, row: alu.Row, *operands: Value, **params: Any) -> Value:
    """Builds `row(*operands)` from ops that the target's printer spells."""
    dtype = operands[-1].dtype
    if row is not alu.convert and target.native(row.name, dtype):
        return row(*operands, **params)
    if (folded := row.fold(*operands, **params)) is not None:
        return folded
    if row is alu.convert:
        return exact.convert(target, operands[0], params["dtype"])
    result = _EXPANSIONS[category(dtype)][row](target, *operands)
    # An expansion that has no use for one of its operands may give a smaller tile.
    return broadcast(result, alu.joined([x.type for x in operands], row.returns(dtype)))


@dataclass(frozen=True)
class ExpandMaths(KernelPass):
    """Expands the elementwise ops that the target lacks or gets wrong."""

    name = "expand-maths"

    def transform(self, kernel: KernelOp) -> None:
        def rule(op: Operation, operands: list[Value]) -> Value | None:
            if not self.target.has_threads and (cheaper := shortcut(self.target, op, operands)):
                return cheaper
            if isinstance(op, alu.AluOp):
                return legal(self.target, op.ROW, *operands, **op.params)
            return None

        replace_body(kernel, rebuild(kernel.body, rule))
