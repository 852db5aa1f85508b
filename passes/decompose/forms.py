"""Concatenation and scan, as updates in place."""

from __future__ import annotations

from xdsl.ir import Region

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.op import Signature
from stepwell.dialects.replay import replay
from stepwell.dialects.types import I32
from stepwell.passes.decompose.arrays import repeat, rows, with_rows

MAX_PARTS = 4
"""A fused concatenation tests every part for every element."""

SMALL = 1 << 14
"""The number of elements below which a kernel costs no more than its launch."""


def concatenate(*parts: Value, axis: int) -> Value:
    """Many parts are copied into place one by one, or a few at a time if they are small."""
    if len(parts) <= MAX_PARTS:
        return tensor.concatenate(parts, axis)
    groups: list[list[Value]] = [[]]
    for part in parts:
        joined = [*groups[-1], part]
        if len(joined) > MAX_PARTS or (groups[-1] and sum(x.type.size for x in joined) > SMALL):
            groups.append([])
        groups[-1].append(part)
    whole = tensor.ConcatenateOp.infer(*[part.type for part in parts], axis=axis)
    result, offset = tensor.empty(whole.shape, whole.dtype), 0
    for group in groups:
        piece = tensor.concatenate(group, axis)
        result = tensor.scatter(result, piece, [tensor.full((), offset, I32)], [axis])
        offset += piece.shape[axis]
    return result


def scan(
    body: Region, *operands: Value, length: int, consts: int, carries: int, reverse: bool
) -> list[Value]:
    """A counted loop that gathers its items, and carries its outputs to update them in place."""
    invariants = [*operands[:consts], *operands[consts + carries :]]

    def step(number: Value, *xs: Value) -> list[Value]:
        index = length - 1 - number if reverse else number
        state, stacks = xs[len(invariants) :][:carries], xs[len(invariants) + carries :]
        items = [rows(x, index) for x in xs[consts : len(invariants)]]
        results = replay(body, [*xs[:consts], *state, *items])
        outputs = zip(stacks, results[carries:], strict=True)
        return [*results[:carries], *(with_rows(stack, index, y) for stack, y in outputs)]

    stacks = [
        tensor.empty((length, *y.shape), y.dtype) for y in Signature.of(body).results[carries:]
    ]
    return repeat(length, invariants, [*operands[consts : consts + carries], *stacks], step)
