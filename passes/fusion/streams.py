"""Finding the scores of attention: large matrices that are cheaper to compute again than to store.

A *stream* starts at a product with a short contracted axis, runs through elementwise ops of its
size, among them an `exp`, and ends only in reductions and in further products. Each kernel that
needs a stream computes it tile by tile. No composite op is involved, so this covers attention
however it was written or imported, and also the gradient that autodiff made of it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.types import category, type_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.fusion.access import combined_extent

LARGEST_HEAD = 128


def find(ops: Sequence[Operation], target: Capabilities) -> dict[SSAValue, frozenset[SSAValue]]:
    """Each streamed value, with all that are streamed with it."""
    streams: list[set[SSAValue]] = []
    live = set(ops)
    for op in ops:
        if isinstance(op, tensor.DotOp) and _makes_scores(op, target):
            stream = _follow(op.result, live)
            if stream is None:
                continue
            touching = [other for other in streams[-8:] if not other.isdisjoint(stream)]
            streams = [other for other in streams if other not in touching]
            streams.append(stream.union(*touching))
    frozen = [frozenset(s) for s in streams if any(type(x.owner) is alu.exp.op_type for x in s)]
    return {value: stream for stream in frozen for value in stream}


def _sides(op: tensor.DotOp) -> list[int]:
    batch = math.prod(type_of(op.lhs).shape[axis] for axis in op.lhs_batch.data)
    return [type_of(x).size // batch // combined_extent(op) for x in op.operands]


def _makes_scores(op: tensor.DotOp, target: Capabilities) -> bool:
    dtype, (few, many) = type_of(op.result).dtype, sorted(_sides(op))
    if category(dtype) != "f" or dtype.itemsize > 4 or not 8 <= combined_extent(op) <= LARGEST_HEAD:
        return False
    if few < 16 and not op.lhs_batch.data:
        return False  # More likely a classifier's logits, which are small.
    # A GPU also gains by the launches that it saves when there is one query.
    return many >= 16 and (few >= 8 or target.has_threads)


def _follow(scores: SSAValue, live: set[Operation]) -> set[SSAValue] | None:
    """All that follows from a product at its own size, unless some of it must be stored."""
    stream, pending, size = {scores}, [scores], type_of(scores).size
    feeds_product = False
    while pending:
        value = pending.pop()
        for user in (use.operation for use in value.uses):
            if user not in live and user.results:
                continue
            if isinstance(user, tensor.DotOp):
                other = _sides(user)[user.lhs is value]
                if not 8 <= other <= LARGEST_HEAD or user.lhs is user.rhs:
                    return None
                feeds_product = True
            elif isinstance(user, alu.AluOp | tensor.ViewOp) and type_of(user.result).size == size:
                if user.result not in stream:
                    stream.add(user.result)
                    pending.append(user.result)
            elif not isinstance(user, tensor.ReduceOp):
                return None
    return stream if feeds_product else None
