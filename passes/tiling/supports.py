"""Narrowing a loop to the steps in which a `kernel.support` test can hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stepwell.dialects import kernel
from stepwell.dialects.kernel.index import ZERO, Expr, Var
from stepwell.dialects.types import Kind
from stepwell.passes.schedule.domain import axes_of
from stepwell.passes.tiling.bindings import Bindings

if TYPE_CHECKING:
    from stepwell.passes.tiling.tiler import Tiler


def relevant_steps(tiler: Tiler, axis: int, bound: Bindings) -> tuple[Expr, Expr]:
    """The first step that a reduction must take under these bindings, and one past the last."""
    (start, stop), division = tiler.ranges[axis], tiler.divisions[axis]
    step, last = division.factors.step, division.steps - 1
    for op in tiler.domain.ops:
        if not isinstance(op, kernel.SupportOp) or op.axis.data != axis:
            continue
        weight, rest = _at_best(tiler, tiler.domain.expr(op.test), axis, bound)
        if weight > 0 and not start.terms:
            start = (-(rest // weight) // step).clamp(0, last)
        elif weight < 0 and not stop.terms:
            stop = (rest // -weight // step).clamp(0, last) + 1
    return start, stop


def _at_best(tiler: Tiler, test: Expr, axis: int, bound: Bindings) -> tuple[int, Expr]:
    """`w` and `r`, such that the test is at most `w * x + r` at coordinate `x` of the axis."""

    def shared(var: Var) -> Expr | None:
        """A variable's value, if that is the same all over the tile."""
        if var.source is None:
            binding = bound.get(var.number)
            return binding.origin if binding and binding.size == 1 else None
        if not set(axes_of(var.source)) <= bound.keys():
            return None
        x = tiler.value(var.source, bound)
        return kernel.variable(x) if x.type.kind is Kind.SCALAR else None

    along, rest = 0, ZERO + test.offset
    for atom, weight in test.terms:
        term = Expr(0, ((atom, weight),))
        values = {var: x for var in atom.variables if (x := shared(var)) is not None}
        if isinstance(atom, Var) and atom.number == axis:
            along = weight
        elif isinstance(atom, Var) and (binding := bound.get(atom.number)):
            reach = binding.division.factors.step - 1 if weight > 0 else 0
            rest += (binding.step.origin + reach) * weight
        else:
            rest += term.substitute(values) if len(values) == len(atom.variables) else term.high
    return along, rest
