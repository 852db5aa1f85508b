"""Building `scf` loops and branches, for kernels and for the host program."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects import scf
from xdsl.ir import Region

from stepwell.dialects import alu
from stepwell.dialects.builder import Value, append, build
from stepwell.dialects.op import Signature
from stepwell.dialects.types import I32, scalar


def for_(
    start: Value | int,
    stop: Value | int,
    initial: Sequence[Value],
    body: Callable[..., Sequence[Value]],
) -> list[Value]:
    """`for i in range(start, stop): state = body(i, *state)`. Invariant ops move out of it."""
    counter = scalar(I32)
    bounds = [x if isinstance(x, Value) else alu.constant(x, counter) for x in (start, stop, 1)]
    types = [value.type for value in initial]
    region = build([counter, *types], body, scf.YieldOp, hoist=True)
    return append(scf.ForOp, [*bounds, *initial], types, regions=[region])


def if_(
    condition: Value,
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]] | None = None,
) -> Sequence[Value]:
    """The results of one branch or the other. A constant condition builds only its own."""
    if condition.constant is not None:
        return then() if condition.constant else otherwise() if otherwise else []
    regions = [
        build([], branch, scf.YieldOp, share=True) if branch else Region()
        for branch in (then, otherwise)
    ]
    return append(scf.IfOp, [condition], Signature.of(regions[0]).results, regions=regions)


def while_(condition: Callable[[], Value], body: Callable[[], Sequence[Value]]) -> None:
    """A loop that carries no values."""
    before = build([], lambda: [condition()], scf.ConditionOp, share=True)
    append(scf.WhileOp, [], regions=[before, build([], body, scf.YieldOp, share=True)])
