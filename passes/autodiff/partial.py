"""Partial evaluation: builds now what follows from the known arguments, and keeps the rest.

Applied to a function with its tangents, of which the primals are known, the rest is linear.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from xdsl.ir import Operation, Region

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, build, builder, current_depth, outside
from stepwell.dialects.op import Signature, has_effects
from stepwell.dialects.replay import Values, copy, replay
from stepwell.passes import sparse
from stepwell.passes.dependence import Dependence
from stepwell.passes.sparse import Flags, Sparse, flags, merged, only, present, spread, without

_UNKNOWN = Dependence()

_FREE = (
    alu.ConstantOp,
    tensor.DenseOp,
    tensor.IotaOp,
    tensor.BroadcastOp,
    tensor.ReshapeOp,
    tensor.TransposeOp,
    tensor.ReverseOp,
    tensor.WindowsOp,
)
"""Built again, never kept: these compute nothing, and are no smaller than their operands."""


class Split(NamedTuple):
    known: Sparse
    """The results that are known already."""
    residuals: list[Value]
    rest: Region
    """Maps the residuals and then the unknown arguments to the other results."""
    built: Values
    """What became of each value of the region that is known."""


def split(
    region: Region, arguments: Sparse, deferred: Flags | None = None, *, divide: bool = True
) -> Split:
    """Builds here the part of a region that needs none of the missing arguments.

    The results marked as `deferred` come from the rest even if they are known. Without `divide`,
    control flow is moved whole or not at all, and effects stay where they are.
    """
    splitter = _Splitter(divide)
    known: list[Value | None] = []
    values: Values = {}

    def rest(*unknown: Value) -> list[Value]:
        given = merged(arguments, spread(unknown, [x is None for x in arguments]))
        results = replay(region, given, splitter.rule, values)
        late = splitter.unknown(results, deferred)
        known.extend(without(results, late))
        return present(splitter.lift_all(only(results, late)))

    remainder = build(present(without(Signature.of(region).arguments, flags(arguments))), rest)
    built = {ssa: x for ssa, x in values.items() if x.depth <= splitter.depth}
    return Split(known, splitter.residuals, remainder, built)


class _Halves(NamedTuple):
    """A region, split once for all the times that it runs."""

    early: Region
    """Maps the known arguments to the known results and then the residuals."""
    late: Region
    passed: list[int | None]
    """For each residual that is just an argument, that argument's position."""
    returned: list[int | None]
    """Likewise for each residual that is a known result."""


def _halve(region: Region, unknown: Flags, deferred: Flags) -> _Halves:
    details: list[Any] = []

    def early(*arguments: Value | None) -> Sparse:
        known, residuals, late, _ = split(region, arguments, deferred)
        details.append(late)
        for values in (arguments, known):
            places = {value: place for place, value in enumerate(values)}
            details.append([places.get(residual) for residual in residuals])
        return [*known, *residuals]

    types = without(Signature.of(region).arguments, unknown)
    return _Halves(sparse.closed(types, early)[0], *details)


class _Splitter:
    """Builds known values in the scope where it was made, and unknown ones in the next one in."""

    def __init__(self, divide: bool) -> None:
        self.divide = divide
        self.depth = current_depth()
        self.residuals: list[Value] = []
        self.lifted: dict[Value, Value] = {}

    def unknown(self, values: Sequence[Value], also: Flags | None = None) -> list[bool]:
        pairs = zip(values, also or [False] * len(values), strict=True)
        return [x.depth > self.depth or marked for x, marked in pairs]

    def lift(self, x: Value) -> Value:
        """`x`, as the rest sees it."""
        if x.depth > self.depth:
            return x
        if x not in self.lifted:
            if isinstance(x.op, _FREE):
                (self.lifted[x],) = copy(x.op, [self.lift(operand) for operand in x.operands])
            else:
                argument = builder.scopes[-1].block.insert_arg(x.ssa.type, len(self.residuals))
                self.lifted[x] = Value(argument, x.type, self.depth + 1)
                self.residuals.append(x)
        return self.lifted[x]

    def lift_all(self, values: Sparse) -> list[Value | None]:
        return [x and self.lift(x) for x in values]

    def rule(self, op: Operation, xs: list[Value]) -> Sequence[Value]:
        unknown = self.unknown(xs)
        if not any(unknown) and (self.divide or not has_effects(op)):
            with outside(self.depth):
                return copy(op, xs)
        if self.divide and isinstance(op, (tensor.CustomJvpOp, tensor.CustomVjpOp)):
            return replay(op.body, xs, self.rule)
        if self.divide and type(op) in _DIVIDERS:
            late = _UNKNOWN.of(op, unknown)
            if not all(late) or isinstance(op, (tensor.ScanOp, tensor.CondOp)):
                return merged(*_DIVIDERS[type(op)](self, op, xs, late))
        return self.defer(op, xs)

    def defer(self, op: Operation, xs: Sequence[Value]) -> list[Value]:
        return copy(op, [self.lift(x) for x in xs])

    def scan(self, op: tensor.ScanOp, xs: list[Value], late: Flags) -> tuple[Sparse, Sparse]:
        """Two scans. The first stacks only those residuals that the second cannot get otherwise."""
        first, count = op.consts.data, op.carries.data
        unknown = self.unknown(xs)
        unknown[first : first + count] = late[:count]
        halves = _halve(op.body, unknown, late)
        with outside(self.depth):
            known, invariants, stacks = _early_scan(op, without(xs, unknown), halves, late)
        consts, carries, sequences = sparse.scan_parts(op, self.lift_all(only(xs, unknown)))
        size = len(invariants)

        def body(*values: Value | None) -> Sparse:
            residuals = merged(values[:size], values[size + len(xs) :])
            operands = residuals + present(values[size : size + len(xs)])
            return spread(replay(halves.late, operands), late)

        consts, sequences = self.lift_all(invariants) + consts, sequences + self.lift_all(stacks)
        return known, sparse.scan_like(op, consts, carries, sequences, body)

    def cond(self, op: tensor.CondOp, xs: list[Value], late: Flags) -> tuple[Sparse, Sparse]:
        """Two conds. The first yields every branch's residuals: zeros, unless it was taken."""
        (index, *operands), (undecided, *unknown) = xs, self.unknown(xs)
        if undecided:
            return [None] * len(late), self.defer(op, xs)
        halves = [_halve(branch, unknown, late) for branch in op.branches]
        count = late.count(False)
        slots = [(half, place) for half in halves for place in half.passed]
        types = [type for half in halves for type in Signature.of(half.early).results[count:]]
        types_kept = only(types, [place is None for _, place in slots])

        def early(half: _Halves, *values: Value | None) -> Sparse:
            results = replay(half.early, present(values))
            own = spread(results[count:], [owner is half for owner, _ in slots])
            return [*results[:count], *sparse.zero_filled(only(own, flags(types_kept)), types_kept)]

        def rest(half: _Halves, *values: Value | None) -> Sparse:
            own = [owner is half for owner, _ in slots] + [True] * len(operands)
            return spread(replay(half.late, present(only(values, own))), late)

        with outside(self.depth):
            branches = [partial(early, half) for half in halves]
            results = sparse.cond(index, without(operands, unknown), branches)
        passed = [None if place is None else operands[place] for _, place in slots]
        residuals = self.lift_all(merged(results[count:], passed))
        branches = [partial(rest, half) for half in halves]
        deferred = sparse.cond(self.lift(index), residuals + only(operands, unknown), branches)
        return spread(results[:count], [not mark for mark in late]), deferred

    def while_(self, op: tensor.WhileOp, xs: list[Value], late: Flags) -> tuple[Sparse, Sparse]:
        """There is nowhere to stack residuals, so the rest runs the whole loop again."""
        consts = op.consts.data
        with outside(self.depth):
            known = sparse.while_(
                without(xs[:consts], self.unknown(xs[:consts])),
                without(xs[consts:], late),
                lambda *values: split(op.condition, values).known,
                lambda *values: split(op.body, values, late).known,
            )
        return known, self.defer(op, xs)

    def checkpoint(
        self, op: tensor.CheckpointOp, xs: list[Value], late: Flags
    ) -> tuple[Sparse, Sparse]:
        """The residuals are the operands and what is saved. The rest runs the whole body again."""
        candidates = [inner for inner in op.body.block.ops if op.is_saved(inner)]

        def early(*values: Value | None) -> Sparse:
            pieces = split(op.body, values, late)
            return [*pieces.known, *(pieces.built.get(inner.results[0]) for inner in candidates)]

        def rest(*values: Value | None) -> Sparse:
            saved = dict(zip(candidates, values[len(xs) :], strict=True))
            results = replay(op.body, present(values[: len(xs)]), lambda inner, _: saved.get(inner))
            return only(results, late)

        with outside(self.depth):
            results = sparse.checkpoint(without(xs, self.unknown(xs)), early, op.saves.data)
        operands = self.lift_all([*xs, *results[len(late) :]])
        return results[: len(late)], sparse.checkpoint(operands, rest, op.saves.data)


def _early_scan(
    op: tensor.ScanOp, xs: Sparse, halves: _Halves, late: Flags
) -> tuple[Sparse, Sparse, Sparse]:
    """A scan's known results; the residuals that are the same at every step; and the others."""
    consts, carries, sequences = sparse.scan_parts(op, xs)
    count, fixed = late.count(False), len(consts) + len(carries)
    arguments = present(consts) + [None] * len(present(carries + sequences))
    deferred = [True] * count + [False] * len(halves.passed)
    invariant = split(halves.early, arguments, deferred, divide=False)
    varies = [x is None for x in invariant.known]
    # A residual that is an item of an operand or of a result is stacked already.
    given = [xs[at] if at is not None and at >= fixed else None for at in halves.passed]
    output = [at if at is not None and at >= len(carries) else None for at in halves.returned]
    stacked = [False] * count + [
        bool(x) or at is not None for x, at in zip(given, output, strict=True)
    ]

    def body(*values: Value | None) -> Sparse:
        return without(spread(replay(invariant.rest, present(values)), varies), stacked)

    results = sparse.scan_like(op, invariant.residuals, carries, sequences, body)
    known = spread(results[:count], [not mark for mark in late])
    sources = zip(results[count:], given, output, strict=True)
    stacks = [new or x or (None if at is None else known[at]) for new, x, at in sources]
    return known, invariant.known[count:], only(stacks, varies[count:])


_DIVIDERS: dict[type[Operation], Callable[..., tuple[Sparse, Sparse]]] = {
    tensor.ScanOp: _Splitter.scan,
    tensor.CondOp: _Splitter.cond,
    tensor.WhileOp: _Splitter.while_,
    tensor.CheckpointOp: _Splitter.checkpoint,
}
"""Each returns an op's known results and its deferred ones."""
