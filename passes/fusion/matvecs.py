"""What a GPU fuses with small products of a matrix and a vector, as in decoding.

A launch takes about as long as such a product, so saving one is worth some repeated work.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.types import type_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.fusion.access import combined_extent
from stepwell.passes.fusion.groups import Group, Use
from stepwell.passes.fusion.recipes import Recipes

_LARGEST_MATRIX = 2**23
_MOST_READERS = 3
"""As many as project a norm to queries, keys and values."""


def has_slow_launches(target: Capabilities) -> bool:
    """Whether a kernel can do nothing, not even fetch weights, until the one before has ended."""
    return target.has_threads and "prefetch" not in target.instructions


def is_small(op: object) -> bool:
    if not isinstance(op, tensor.DotOp):
        return False
    vector, matrix = sorted(type_of(x).size for x in op.operands)
    return 1 < combined_extent(op) == vector < matrix <= _LARGEST_MATRIX


def is_prologue(op: Operation, uses: Sequence[Use], recipes: Recipes) -> bool:
    """Whether an op is part of a norm that only such products use, along the axis that they
    contract. Every block of theirs then computes it for itself."""
    value, groups = op.results[0], {use.group for use in uses}
    lengths = set(map(_length, groups))
    if None in lengths or len(groups) > _MOST_READERS or any(use.guards for use in uses):
        return False
    reductions = [x.owner for x in recipes[value].sources if isinstance(x.owner, tensor.ReduceOp)]
    return (
        bool(reductions)
        and all(type_of(x.result).size == 1 and {combined_extent(x)} == lengths for x in reductions)
        and type_of(value).size in {1, *lengths}
    )


def _length(group: Group) -> int | None:
    """That of the vectors, if a group has only such products and they agree."""
    products = [use.value.owner for use in group.contractions]
    if group.stream is not None or not all(map(is_small, products)):
        return None
    lengths = {use.reduced.high + 1 for use in group.contractions if use.reduced}
    return lengths.pop() if len(lengths) == 1 else None


def pieces(
    value: SSAValue, group: Group, uses: Mapping[SSAValue, Sequence[Use]]
) -> Iterator[SSAValue]:
    """The slices through which a group reads a product, or what is made of its elements."""
    for op in (use.operation for use in value.uses):
        is_read = any(use.group is group for x in op.results for use in uses.get(x, ()))
        if is_read and isinstance(op, tensor.SliceOp):
            yield op.result
        elif is_read and isinstance(op, alu.AluOp | tensor.ViewOp) and value.has_one_use():
            yield from pieces(op.result, group, uses)
