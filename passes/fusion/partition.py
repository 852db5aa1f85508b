"""Deciding which kernel computes each op, in one sweep from the results back to the arguments.

When the sweep reaches an op, all the uses of its result are known. The op is then *inlined* into
every group that uses it, or it is stored: by a group that *adopts* it, or by a new one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.kernel.index import Var
from stepwell.dialects.op import has_effects
from stepwell.dialects.types import Kind, type_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.fusion import access, domains, matvecs, streams
from stepwell.passes.fusion.groups import Group, Use, distinct, volume
from stepwell.passes.fusion.order import Order
from stepwell.passes.fusion.reasons import Reason
from stepwell.passes.fusion.recipes import POINTWISE, Recipes, is_repacked

LARGEST_GROUP = 600
"""Ops in a kernel. Larger kernels gain nothing, and the engines compile them slowly."""

_MOST_SIBLINGS = 4
"""More reductions side by side run out of registers, and keep their operands alive."""

_COMBINING = (tensor.ReduceOp, tensor.DotOp)
_FUSABLE = (*POINTWISE, *_COMBINING)
_SOURCELESS = (alu.ConstantOp, tensor.IotaOp, tensor.CounterOp)


def partition(
    ops: Sequence[Operation], results: Sequence[SSAValue], target: Capabilities
) -> tuple[list[Group], dict[SSAValue, Reason]]:
    """The groups of a block, consumers first, and why each value that they store is stored."""
    recipes, apart, streamed = Recipes(ops, target), set[SSAValue](), streams.find(ops, target)
    while True:
        sweep = _Sweep(target, recipes, apart, streamed.keys())
        sweep.run(ops, results)
        if sweep.conflicts <= apart and not sweep.unstreamable:
            return sweep.order.groups, sweep.reasons
        apart |= sweep.conflicts
        streamed = {x: s for x, s in streamed.items() if s.isdisjoint(sweep.unstreamable)}


def storage(value: SSAValue) -> SSAValue:
    """The tensor whose memory holds a value: a reshaped tensor needs none of its own."""
    while isinstance(value.owner, tensor.ReshapeOp):
        value = value.owner.x
    return value


def _viewed(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, tensor.ViewOp) and not is_repacked(value.owner):
        value = value.owner.x
    return value


class _Sweep:
    def __init__(
        self, target: Capabilities, recipes: Recipes, apart: Set[SSAValue], streamed: Set[SSAValue]
    ) -> None:
        self.target, self.recipes, self.streamed = target, recipes, streamed
        self.spares_launches = matvecs.has_slow_launches(target)
        self.unstreamable: set[SSAValue] = set()
        """Streamed values that some group turned out to have no place for."""
        self.apart = apart
        """Values that get a kernel of their own."""
        self.conflicts: set[SSAValue] = set()
        """Those that turned out to need one: pieces of a product that is cut, and operands of
        scatters that were computed from the very tensor being updated."""
        self.order = Order()
        self.uses: defaultdict[SSAValue, list[Use]] = defaultdict(list)
        self.whole: defaultdict[SSAValue, list[Group]] = defaultdict(list)
        """The groups that need each value in memory."""
        self.stored: defaultdict[object, list[Use]] = defaultdict(list)
        """The stored values, by what another must have in common to be computed alongside."""
        self.reasons: dict[SSAValue, Reason] = {}
        self.time = 0
        self.sources: dict[SSAValue, tuple[SSAValue, int]] = {}

    def run(self, ops: Sequence[Operation], results: Sequence[SSAValue]) -> None:
        for result in results:
            self.whole.setdefault(storage(result), [])
        last_effect: list[Group] = []
        for self.time, op in reversed(list(enumerate(ops))):
            if isinstance(op, _FUSABLE):
                self.place(op)
            elif isinstance(op, tensor.ScatterOp):
                self.place_scatter(op)
            else:
                group = self.new_group(op.results, opaque=op)
                for operand in op.operands:
                    self.whole[storage(operand)].append(group)
                if has_effects(op):
                    group.consumers.update(last_effect)
                    last_effect = [group]
        for group in self.order.groups:
            if update := group.update:
                uses = self.uses[storage(update.x)]
                if any(use.group is group and use.operands is None for use in uses):
                    self.conflicts.update(map(_viewed, update.operands[1:]))

    def place(self, op: Operation) -> None:
        value = op.results[0]
        uses = distinct(self.uses[value])
        is_needed_whole = value in self.whole
        if value in self.streamed:
            for use in uses:
                if self.may_stream(use, op):
                    self.compute(use, op)
                else:
                    self.unstreamable.add(value)
        elif is_repacked(op):
            self.reasons[value] = Reason.REPACKED
            self.store_alone(op, self.readers(value))
        elif isinstance(op, tensor.SliceOp) and value in self.apart:
            self.reasons[value] = Reason.PIECE
            self.store_alone(op, self.readers(value))
        elif isinstance(op, (tensor.ViewOp, *_SOURCELESS)):
            for use in uses:
                self.compute(use, op)
            if is_needed_whole:
                self.reasons[value] = Reason.WHOLE
                self.store_alone(op, self.whole[value])
        elif reason := Reason.WHOLE if is_needed_whole else self.why_not_inline(op, uses):
            self.reasons[value] = reason
            if not self.adopt(op, uses):
                self.store_alone(op, self.readers(value))
        else:
            for use in uses:
                self.compute(use, op)

    def place_scatter(self, op: tensor.ScatterOp) -> None:
        group = self.new_group(op.results)
        group.scatter = Use(group, op.result, group.new_index(type_of(op.updates).shape))
        self.whole[storage(op.x)].append(group)
        self.reasons[op.result] = Reason.SCATTER
        self.store(group.scatter, op)

    # Should we?

    def why_not_inline(self, op: Operation, uses: list[Use]) -> Reason | None:
        value = op.results[0]
        if value in self.apart or not all(self.has_room(use.group, op) for use in uses):
            return Reason.APART if value in self.apart else Reason.FULL
        if self.spares_launches and matvecs.is_prologue(op, uses, self.recipes):
            return None
        if isinstance(op, _COMBINING):
            # Never twice; but a group may take the result apart, as a recurrent cell does.
            fits = all(self.admits(use, op) for use in uses)
            elements = sum(volume(use.group.spanned(use.index)) for use in uses)
            is_repeated = elements > type_of(value).size
            if len({x.group for x in uses}) > 1 and (is_repeated or not self.should_cut(op, uses)):
                return Reason.SHARED
            if not fits:
                return Reason.MISFIT
            return Reason.REPEATED if is_repeated else None
        if sum(map(domains.evaluations, uses)) <= type_of(value).size:
            return None
        if self.recipes[value].cost > 1 and any(map(domains.is_redone_at_each_step, uses)):
            return Reason.STREAM
        if any(use.is_factor and domains.evaluations(use) > type_of(value).size for use in uses):
            return None if self.recipes.is_free(value) else Reason.FACTOR
        is_cheap = self.recipes.is_cheap(value) or self.recipes[value].cost == 0
        return None if is_cheap else Reason.COSTLY

    def should_cut(self, op: domains.Combining, uses: list[Use]) -> bool:
        """Whether a scatter should compute its own piece of a product, as for a cache of keys.

        The pieces then run side by side. The next sweep stores those that fit no user's kernel.
        """
        if not self.spares_launches or not matvecs.is_small(op):
            return False
        misfits = [use for use in uses if not self.admits(use, op)]
        pieces = [{*matvecs.pieces(op.result, use.group, self.uses)} for use in misfits]
        if not all(pieces) or not any(x.group.update for x in {*uses} - {*misfits}):
            return False
        self.conflicts.update(*pieces)
        return not misfits

    def should_adopt(self, use: Use, op: Operation) -> bool:
        """Whether a group should compute, and store for others, an op whose result it uses."""
        group, value = use.group, op.results[0]
        if use.guards or not domains.covers(use) or not self.has_room(group, op, stores=True):
            return False
        if isinstance(op, _COMBINING):
            return self.admits(use, op)
        sources = [source.owner for source in self.recipes[value].sources]
        if group.reductions and any(isinstance(source, tensor.DotOp) for source in sources):
            return False  # It is stored either way, so let it be the contraction's epilogue.
        reduced = group.spanned(each.reduced for each in group.contractions if each.reduced)
        if not group.spanned(use.index).isdisjoint(reduced):
            return False
        missing: set[Var] = set(group.axes) - group.spanned(use.index)
        rows = {access.combined_extent(s) for s in sources if isinstance(s, tensor.ReduceOp)}
        return missing <= group.inner or (not group.inner and volume(missing) in rows)

    # May we?

    def admits(self, use: Use, op: domains.Combining) -> bool:
        return domains.admits(use, op, reads_stream=not self.streamed.isdisjoint(op.operands))

    def may_stream(self, use: Use, op: Operation) -> bool:
        fits = domains.admits_scores(use) if isinstance(op, tensor.DotOp) else True
        return fits and use.value not in self.apart and self.has_room(use.group, op)

    def has_room(self, group: Group, op: Operation, *, stores: bool = False) -> bool:
        value, buffers = op.results[0], group.buffers
        operands = dict(map(self.source, op.operands))
        new = sum(map(operands.__getitem__, operands.keys() - buffers.keys()))
        own = (self.source(value)[1] if stores else 0) - buffers.get(value, 0)
        total = sum(buffers.values()) + new + own
        return total <= self.target.max_buffers and group.size < LARGEST_GROUP

    def source(self, value: SSAValue) -> tuple[SSAValue, int]:
        """The tensor of which a value is a view, and the bindings that it takes."""
        if value not in self.sources:
            x = _viewed(value)
            is_free = isinstance(x.owner, _SOURCELESS) or type_of(x).kind is Kind.SCALAR
            count = 0 if is_free or x in self.streamed else self.target.bindings(type_of(x))
            self.sources[value] = x, count
        return self.sources[value]

    def readers(self, value: SSAValue) -> list[Group]:
        return [use.group for use in self.uses[value]] + self.whole.get(value, [])

    # Doing it.

    def adopt(self, op: Operation, uses: list[Use]) -> bool:
        """Has an existing group store the result: one that uses it, or reads what it reads."""
        value = op.results[0]
        if value in self.apart:
            return False
        readers = [use.group for use in uses] + self.whole.get(value, [])
        own = sorted(uses, key=lambda use: -use.group.rank)[:3]
        for use in own + self.siblings(op):
            group = use.group
            others = [reader for reader in readers if reader is not group]
            is_only_use = len(readers) - len(others) == (use in own)
            if is_only_use and self.should_adopt(use, op) and self.order.put_before(group, others):
                self.store(use, op)
                return True
        return False

    def siblings(self, op: Operation) -> list[Use]:
        """Places for an op beside like ops that read the same memory."""
        value, sources = op.results[0], self.large_sources(op)
        return [
            Use(other.group, value, other.index)
            for other in self.stored[self.likeness(op)][-4:][::-1]
            if not isinstance(op, tensor.DotOp)
            and other.group.stream is None
            and len(other.group.reductions) < _MOST_SIBLINGS
            and (
                type_of(value).size == 1
                or any(not sources.isdisjoint(self.recipes[x].sources) for x in other.group.buffers)
            )
        ]

    def large_sources(self, op: Operation) -> set[SSAValue]:
        read = op.operands[0] if isinstance(op, _COMBINING) else op.results[0]
        return {x for x in self.recipes[read].sources if type_of(x).size >= type_of(read).size}

    @staticmethod
    def likeness(op: Operation) -> object:
        shape = type_of(op.results[0]).shape
        return (shape, access.combined_extent(op)) if isinstance(op, _COMBINING) else shape

    def new_group(self, results: Iterable[SSAValue], opaque: Operation | None = None) -> Group:
        group = self.order.prepend(Group(opaque, time=self.time))
        for result in results:
            group.consumers.update(self.readers(result))
        return group

    def store_alone(self, op: Operation, readers: list[Group]) -> None:
        group, value = self.new_group([]), op.results[0]
        group.consumers.update(readers)
        use = Use(group, value, group.new_index(type_of(value).shape))
        self.store(use, op)

    def store(self, use: Use, op: Operation) -> None:
        self.compute(use, op)
        use.group.stores.append(use)
        use.group.buffers[use.value] = self.target.bindings(type_of(use.value))
        if use.group.scatter is None:
            self.stored[self.likeness(op)].append(use)

    def compute(self, use: Use, op: Operation) -> None:
        group = use.group
        if isinstance(op, _COMBINING):
            streamed = (i for i, operand in enumerate(op.operands) if operand in self.streamed)
            domains.admit(use, op, streamed=next(streamed, None))
            group.time = self.time
        group.size += not isinstance(op, tensor.ViewOp)
        if use.value not in self.reasons or all(x.value is not use.value for x in group.stores):
            group.buffers.pop(use.value, None)
        for operand in access.expand(use, op):
            operand.is_factor &= operand.value not in self.streamed
            self.uses[operand.value].append(operand)
            source, bindings = self.source(operand.value)
            group.buffers[source] = bindings
