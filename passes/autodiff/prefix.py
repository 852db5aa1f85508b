"""Prefix combinations in logarithmic depth, as ordinary ops that can be differentiated."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value

Combine = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]


def associative_scan(
    combine: Combine, xs: Sequence[Value], axis: int, *, reverse: bool = False
) -> list[Value]:
    """Combines each item of `xs` along `axis` with all before it, or all after it if `reverse`."""
    if reverse:
        results = associative_scan(combine, [tensor.reverse(x, [axis]) for x in xs], axis)
        return [tensor.reverse(result, [axis]) for result in results]
    length = xs[0].shape[axis]
    if length < 2:
        return list(xs)

    def part(values: Sequence[Value], start: int, stop: int, step: int = 1) -> list[Value]:
        return [tensor.slice_axis(x, axis, start, stop, step) for x in values]

    pairs = combine(part(xs, 0, length - 1, 2), part(xs, 1, length, 2))
    odd, even = associative_scan(combine, pairs, axis), part(xs, 0, 1)
    if length > 2:
        later = combine(part(odd, 0, (length - 1) // 2), part(xs, 2, length, 2))
        even = [tensor.concatenate(parts, axis) for parts in zip(even, later, strict=True)]
    return [_interleave(a, b, axis) for a, b in zip(even, odd, strict=True)]


def _interleave(even: Value, odd: Value, axis: int) -> Value:
    before, (count, *after) = even.shape[:axis], even.shape[axis:]
    padded = tensor.pad_axis(odd, 0, axis, 0, count - odd.shape[axis])
    columns = [tensor.reshape(x, (*before, count, 1, *after)) for x in (even, padded)]
    both = tensor.reshape(tensor.concatenate(columns, axis + 1), (*before, 2 * count, *after))
    return tensor.slice_axis(both, axis, 0, count + odd.shape[axis])
