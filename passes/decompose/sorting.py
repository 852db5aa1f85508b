"""Stable sorts of any length.

Short runs are ranked by counting, and then merged in pairs, in one kernel for each doubling. On a
CPU, where a step of a loop costs next to nothing, long rows get a radix sort instead.

Keys become i32 words, which are sorted along with each element's position. The operands are
gathered once, at the end, so that they keep their bits and those that are not used cost nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.types import I32, I64, category
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.decompose.arrays import flat, repeat, rows, widened, with_rows
from stepwell.passes.decompose.reductions import cumulative
from stepwell.passes.sizes import ceil_div

RUN = 32
"""The length up to which comparing every pair beats merging. A power of two."""

DIGITS = 256
"""The values of one digit of the radix sort, which is also the shortest row that repays it."""

LANES = 16
"""How many elements a step of the radix sort should take, at least."""

LOWEST, HIGHEST = -(2**31), 2**31 - 1


def sort(target: Capabilities, *xs: Value, axis: int, keys: int) -> list[Value]:
    length = xs[0].shape[axis]
    if length == 1:
        return list(xs)
    moved = [tensor.move_axis(x, axis, x.rank - 1) for x in xs]
    shape = (xs[0].type.size // length, length)
    order = sorting_order(target, [tensor.reshape(x, shape) for x in moved[:keys]])
    results = [tensor.reshape(rows(flat(x), order), x.shape) for x in moved]
    return [tensor.move_axis(x, x.rank - 1, axis) for x in results]


def sorting_order(target: Capabilities, keys: Sequence[Value]) -> Value:
    """For matrices of keys, the flat position of the element that each sorted row has next."""
    words = [word for key in keys for word in _words(key)]
    if target.has_threads or words[0].shape[1] < DIGITS:
        return _merge_order(words)
    return _radix_order(target, words)


def _merge_order(words: Sequence[Value]) -> Value:
    _, length = shape = words[0].shape
    positions = tensor.iota(shape, 0) * length + tensor.iota(shape, 1)
    state = _placed([*words, positions], _places_in_runs(words))

    def merge(step: Value, *state: Value) -> list[Value]:
        width = tensor.broadcast(alu.shl(RUN, step), shape)
        return _placed(state, _merged_places(state[:-1], width, RUN << (passes - 1)))

    passes = ((length - 1) // RUN).bit_length()
    return repeat(passes, [], state, merge)[-1]


def _words(key: Value) -> list[Value]:
    """Signed words, the most significant first, that are ordered as `sort` orders `key`."""
    key = widened(key)
    signed = I64 if key.dtype.itemsize == 8 else I32
    limits = np.iinfo(signed)
    if category(key.dtype) == "f":
        bits = alu.bitcast(key, dtype=signed)
        infinity = int(np.array(np.inf, key.dtype).view(signed))
        magnitude = bits & limits.max
        key = alu.select(magnitude > infinity, limits.max, alu.select(bits < 0, -magnitude, bits))
    elif category(key.dtype) == "u":
        key = alu.bitcast(key, dtype=signed) ^ limits.min
    if signed == I32:
        return [alu.convert(key, dtype=I32)]
    return [alu.convert(key >> 32, dtype=I32), alu.convert(key, dtype=I32) ^ LOWEST]


def _precedes(others: Sequence[Value], words: Sequence[Value], on_tie: Value) -> Value:
    result = on_tie
    for other, word in zip(others[::-1], words[::-1], strict=True):
        result = (other < word) | (alu.eq(other, word) & result)
    return result


def _placed(xs: Sequence[Value], places: Value) -> list[Value]:
    """Moves each element to its place in its row."""
    places += tensor.iota(places.shape, 0) * places.shape[1]
    moved = [with_rows(tensor.empty([x.type.size], x.dtype), places, x) for x in xs]
    return [tensor.reshape(x, places.shape) for x in moved]


def _places_in_runs(words: Sequence[Value]) -> Value:
    """Where each element goes to sort its run: after all of the run that precede it."""
    count, length = words[0].shape
    run = min(RUN, length)
    runs = ceil_div(length, run)
    # The filler comes last even on a tie, and so precedes nothing.
    padded = [tensor.pad_axis(word, HIGHEST, 1, 0, runs * run - length) for word in words]
    blocks = [tensor.reshape(word, (count, runs, run)) for word in padded]
    pairs = (count, runs, run, run)
    others, own = ([tensor.broadcast(b, pairs, (0, 1, axis)) for b in blocks] for axis in (2, 3))
    before = _precedes(others, own, tensor.iota(pairs, 2) < tensor.iota(pairs, 3))
    ranks = tensor.reduce(alu.convert(before, dtype=I32), "add", [2])
    places = tensor.reshape(ranks + tensor.iota(ranks.shape, 1) * run, (count, runs * run))
    return tensor.slice_axis(places, 1, 0, length)


def _merged_places(words: Sequence[Value], width: Value, widest: int) -> Value:
    """Where each element goes to merge two sorted runs, by a binary search of the other run."""
    _, length = shape = words[0].shape
    index, row = tensor.iota(shape, 1), tensor.iota(shape, 0) * length
    second = alu.ne(index & width, 0)
    start = (index & -width) ^ width
    size = alu.min_(width, length - start)
    found = alu.constant_like(0, index)
    for bit in reversed(range(widest.bit_length())):
        tried = found + (1 << bit)
        others = [rows(flat(word), (row + start - 1) + alu.min_(tried, size)) for word in words]
        found = alu.select((tried <= size) & _precedes(others, words, second), tried, found)
    return (index & ~width) + found


def _radix_order(target: Capabilities, words: Sequence[Value]) -> Value:
    """Sorts by each byte in turn, from the least significant."""
    count, length = words[0].shape
    chunks = max(1, LANES // count)
    filler = -length % chunks
    shape = (count, length + filler)

    def by_byte(step: Value, key: Value, order: Value) -> list[Value]:
        digits = (key >> tensor.broadcast(step * 8, shape)) & (DIGITS - 1)
        return _placed([key, order], _places_by_digit(target, digits, chunks))

    order = tensor.iota(shape, 0) * length + tensor.iota(shape, 1)
    for number, word in enumerate(words[::-1]):
        so_far = rows(flat(word), tensor.slice_axis(order, 1, 0, length)) if number else word
        key = tensor.pad_axis(so_far, HIGHEST, 1, 0, filler)  # The filler stays last.
        _, order = repeat(4, [], [key ^ LOWEST, order], by_byte)
    return tensor.slice_axis(order, 1, 0, length)


def _places_by_digit(target: Capabilities, digits: Value, chunks: int) -> Value:
    """A counting sort. Each chunk of a row has its own counters, so that all advance together."""
    count, length = digits.shape
    columns = tensor.move_axis(tensor.reshape(digits, (count, chunks, length // chunks)), 2, 0)
    row, chunk = tensor.iota(columns.shape, 1), tensor.iota(columns.shape, 2)
    slots = (row * DIGITS + columns) * chunks + chunk

    def tally(step: Value, slots: Value, counts: Value, ranks: Value) -> list[Value]:
        seen = rows(counts, slot := rows(slots, step))
        return [with_rows(counts, slot, seen + 1), with_rows(ranks, step, seen)]

    state = [tensor.full([count * DIGITS * chunks], 0, I32), tensor.empty(slots.shape, I32)]
    counts, ranks = repeat(length // chunks, [slots], state, tally)
    counts = tensor.reshape(counts, (count, DIGITS * chunks))
    firsts = cumulative(target, counts, kind="add", axis=1, reverse=False) - counts
    return tensor.reshape(tensor.move_axis(rows(flat(firsts), slots) + ranks, 0, 2), digits.shape)
