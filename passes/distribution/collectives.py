"""Reductions and contractions of tiles, across registers, lanes and threads."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value, emit, emit_all, outside
from stepwell.dialects.kernel.layout import THREAD, Digit
from stepwell.dialects.types import BOOL, U32, DType, buffer, scalar
from stepwell.passes.distribution.fragments import (
    Fragment,
    Place,
    alike,
    places,
    thread_digit,
    widen,
)
from stepwell.passes.expand import legal
from stepwell.passes.tiling.reductions import multiply_add

if TYPE_CHECKING:
    from stepwell.passes.distribution.distributor import Distributor

_RADIX = 16
"""The most values that a thread reads in one exchange through shared memory."""


class Collectives:
    def __init__(self, owner: Distributor) -> None:
        self.owner = owner
        self._scratch: dict[DType, Value] = {}

    def contract(self, op: kernel.ContractOp) -> Fragment:
        """An outer product for each contracted element, all of which the thread holds."""
        lhs, rhs, total = map(self.owner.fragment, op.operands, op.layouts.data)
        layout, held = op.layouts.data[2], op.layouts.data[0].held
        # Going along the side with more registers, only the other's need be held throughout.
        outer = max(range(len(layout.axes)), key=layout.registers.__getitem__)
        ordered = sorted(places(layout), key=lambda place: place[outer])
        sums = {place: total.register(layout, place) for place in ordered}
        for inner in itertools.product(*[range(held[axis]) for axis in op.axes.data]):
            along = dict(zip(op.axes.data, inner, strict=True))
            for place, partial in sums.items():
                at = tuple(along.get(axis, i) for axis, i in enumerate(place))
                factors = lhs.register(layout, at), rhs.register(layout, at)
                sums[place] = multiply_add(op, *alike([*factors, partial]))
            if self.owner.target.defers_arithmetic:
                sums = dict(zip(sums, emit_all(kernel.FenceOp, [*sums.values()]), strict=True))
        return Fragment(layout, sums)

    def reduce(self, op: kernel.ReduceOp) -> Fragment:
        (layout,), axes = op.layouts.data, op.axes.data
        x, row = self.owner.fragment(op.x, layout), alu.COMBINERS[op.kind.data]
        reduced = layout.restrict(tuple(1 if a in axes else 2 for a in range(len(layout.axes))))

        def combine(x: Value, y: Value) -> Value:
            return legal(self.owner.target, row, *alike([x, y]))

        parts = defaultdict[Place, list[Value]](list)
        for place in places(layout):
            kept = tuple(0 if axis in axes else i for axis, i in enumerate(place))
            parts[kept].append(x.register(layout, place))
        totals = [_tree(combine, values) for values in parts.values()]
        digits = [digit for axis in axes for digit in layout.axes[axis] if digit.owner == THREAD]
        if layout.vector_axis in axes and not self.owner.target.has_threads:
            totals = [_butterfly(combine, total, layout.lanes) for total in totals]
        elif layout.vector_axis in axes:
            totals = [_tree(combine, _lanes(total, layout.lanes)) for total in totals]
        if digits:
            scalars = [lane for total in totals for lane in _lanes(total, reduced.lanes)]
            scalars = self._across_threads(scalars, digits, combine)
            starts = range(0, len(scalars), reduced.lanes)
            totals = [kernel.pack(scalars[i : i + reduced.lanes]) for i in starts]
        return Fragment(reduced, dict(zip(parts, totals, strict=True)))

    def _across_threads(
        self, values: list[Value], digits: Sequence[Digit], combine: Callable[[Value, Value], Value]
    ) -> list[Value]:
        """Combines each value over the threads that differ in `digits`. All get the same bits."""
        if values[0].dtype == BOOL:
            words = [alu.select(x, alu.constant(1, scalar(U32)), 0) for x in values]

            def on_words(x: Value, y: Value) -> Value:
                return alu.select(combine(alu.ne(x, 0), alu.ne(y, 0)), alu.constant_like(1, x), 0)

            return [alu.ne(x, 0) for x in self._across_threads(words, digits, on_words)]
        for digit in _rounds(digits, self.owner.target.subgroup_size):
            if digit.stride < self.owner.target.subgroup_size:
                values = [combine(x, emit(kernel.ShuffleOp, x, mask=digit.stride)) for x in values]
            else:
                values = self._exchange(values, digit, combine)
        return values

    def _exchange(
        self, values: list[Value], digit: Digit, combine: Callable[[Value, Value], Value]
    ) -> list[Value]:
        owner, dtype, threads = self.owner, values[0].dtype, self.owner.op.threads.data
        room = max(min(owner.target.shared_bytes // 4 // dtype.itemsize // threads, 4), 1)
        slots = min(room, len(values))
        if dtype not in self._scratch or self._scratch[dtype].type.size < slots * threads:
            # Most kernels exchange few values, and some drivers take long to clear memory.
            size = (room if dtype in self._scratch else slots) * threads
            with outside(0):
                self._scratch[dtype] = emit(kernel.SharedOp, type=buffer(size, dtype))
        scratch, own = self._scratch[dtype], owner.arithmetic.scalar(owner.thread)
        first = owner.thread - thread_digit(owner.thread, digit) * digit.stride
        index, results = owner.arithmetic.scalar(first), []
        for start in range(0, len(values), slots):
            batch = values[start : start + slots]
            emit_all(kernel.BarrierOp, [])
            for slot, value in enumerate(batch):
                kernel.store(scratch, own, value, offset=slot * threads)
            emit_all(kernel.BarrierOp, [])
            for slot in range(len(batch)):
                offsets = (slot * threads + i * digit.stride for i in range(digit.size))
                results.append(
                    _tree(combine, [kernel.load(scratch, index, offset=o) for o in offsets])
                )
        return results


def _rounds(digits: Sequence[Digit], subgroup_size: int) -> Iterator[Digit]:
    """The digits in pieces: single bits within a subgroup, and up to the radix beyond it."""
    for _, size, stride in sorted(digits, key=lambda digit: digit.stride):
        while size > 1:
            piece = 2 if stride < subgroup_size else size if size <= _RADIX else _RADIX // 2
            yield Digit(THREAD, piece, stride)
            size, stride = size // piece, stride * piece


def _lanes(x: Value, count: int) -> list[Value]:
    return [kernel.extract(widen(x, count), lane) for lane in range(count)]


def _butterfly(combine: Callable[[Value, Value], Value], x: Value, count: int) -> Value:
    """Combines a vector's lanes by shuffles, since a CPU's scalar `select` may be a branch."""
    for bit in range(count.bit_length() - 1):
        lanes = _lanes(x, count)
        x = combine(x, kernel.pack([lanes[lane ^ 1 << bit] for lane in range(count)]))
    return kernel.extract(widen(x, count), 0)


def _tree(combine: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    return combine(_tree(combine, values[:half]), _tree(combine, values[half:]))
