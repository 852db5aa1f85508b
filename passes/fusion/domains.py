"""How reductions and contractions fit into a group's domain."""

from __future__ import annotations

from typing import TypeAlias

from stepwell.dialects import tensor
from stepwell.dialects.kernel.index import Expr, Var
from stepwell.dialects.types import type_of
from stepwell.passes.fusion import access
from stepwell.passes.fusion.groups import Group, Use, flatten, is_injective, volume

Combining: TypeAlias = tensor.ReduceOp | tensor.DotOp

_MOST_CONTRACTIONS = 4


def covers(use: Use) -> bool:
    """Whether some of the axes run over a value's elements exactly once."""
    (position,) = use.group.refine([use.position])
    return is_injective(position) and volume(position.variables) == type_of(use.value).size


def evaluations(use: Use) -> int:
    """How many elements a group would compute for a use.

    Code moves out of the loops over trailing axes on which it does not depend.
    """
    group = use.group
    if group.contractions:
        return volume(group.spanned(use.index) | group.parallel)
    if volume(group.axes) > type_of(use.value).size:
        group.refine(use.index)
    spanned = group.spanned(use.index)
    count = volume(group.axes[: max(map(group.axes.index, spanned), default=-1) + 1])
    is_padding = use.guards and count == volume(spanned)
    return min(count, type_of(use.value).size) if is_padding else count


def is_redone_at_each_step(use: Use) -> bool:
    """Whether attention's inner loop would compute what does not vary from block to block."""
    group, spanned = use.group, use.group.spanned(use.index)
    is_along = group.stream is not None and not spanned.isdisjoint(group.spanned([group.stream]))
    return is_along and not group.parallel <= spanned and type_of(use.value).dtype.kind not in "biu"


def admits(use: Use, op: Combining, *, reads_stream: bool) -> bool:
    """Whether a group can compute each element of a reduction or contraction that it uses, once."""
    group = use.group
    if use.guards or (group.update is not None and not group.update.unique.data):
        return False
    (position,) = group.refine([use.position])
    if not is_injective(position) or not position.variables.isdisjoint(group.inner):
        return False
    missing = group.parallel - position.variables
    if group.stream is not None:
        is_along = access.combined_extent(op) == group.stream.high + 1
        return reads_stream and isinstance(op, tensor.ReduceOp) and is_along and not missing
    if reads_stream and (missing or group.inner):
        return False
    if isinstance(op, tensor.DotOp):
        return not missing and not group.reductions and _matches_contractions(use)
    if group.contractions:
        return False
    # Reducing along the axes that the result is repeated along makes a row-wise kernel.
    return not missing or (not group.inner and volume(missing) == access.combined_extent(op))


def admits_scores(use: Use) -> bool:
    """Whether a streamed product has the group's stream on one side and its rows on the other."""
    group = use.group
    if use.guards or group.stream is None or not covers(use):
        return False
    batch, *sides = _role_axes(use)
    along = group.spanned([group.stream])
    rows = sides[sides[0] == along]
    if along not in sides or batch | rows != group.parallel or not batch.isdisjoint(rows):
        return False
    others = map(_role_axes, group.contractions)
    return all(other[0] == batch and rows in other[1:] for other in others)


def admit(use: Use, op: Combining, *, streamed: int | None) -> None:
    """Gives a reduction or a contraction the axes to combine along.

    `streamed` is the position of the operand that is a stream, if one is.
    """
    group, extent = use.group, access.combined_extent(op)
    sides = _role_axes(use)[1:] if isinstance(op, tensor.DotOp) else []
    spanned = use.position.variables
    earlier = (other.reduced for other in group.reductions + group.contractions)
    alike = (
        x for x in earlier if x and x.high + 1 == extent and spanned.isdisjoint(group.spanned([x]))
    )
    if streamed is not None and group.stream is not None:
        use.reduced = group.stream
    elif not group.contractions and (missing := group.parallel - spanned):
        group.inner |= missing
        use.reduced = group.flat(missing)
    else:
        use.reduced = next(alike, None) or group.new_axis(extent, is_inner=True)
    if streamed is not None:
        group.stream = use.reduced
        group.inner |= sides[1 - streamed] if sides else set()
    (group.contractions if sides else group.reductions).append(use)


def roles(use: Use) -> list[Expr]:
    """A contraction's positions along its batch, its rows and its columns."""
    op = use.value.owner
    assert isinstance(op, tensor.DotOp)
    shape, positions = type_of(op.result).shape, []
    for part in access.dot_indices(op, use.index):
        positions.append(flatten(part, shape[: len(part)]))
        shape = shape[len(part) :]
    return use.group.refine(positions)


def bundles(group: Group) -> list[list[Var]]:
    """The axes that make up each axis of a kernel: those with the same role in each product."""
    places: dict[Var, list[tuple[int, int, int]]] = {axis: [] for axis in group.axes}
    for number, use in enumerate(group.contractions):
        assert use.reduced is not None
        for role, position in enumerate([*roles(use), group.resolve(use.reduced)]):
            for axis, weight in position.terms:
                assert isinstance(axis, Var)
                places[axis].append((number, role, -abs(weight)))
    bundled: dict[object, list[Var]] = {}
    for axis in sorted(group.axes, key=lambda axis: (axis in group.inner, places[axis])):
        key = tuple(place[:2] for place in places[axis]) or axis
        bundled.setdefault(key, []).append(axis)
    return list(bundled.values()) if group.contractions else [[axis] for axis in group.axes]


def _role_axes(use: Use) -> list[set[Var]]:
    return [use.group.spanned([position]) for position in roles(use)]


def _matches_contractions(use: Use) -> bool:
    """Whether each axis has one role in a contraction, and the same as in the group's others."""
    axes, others = _role_axes(use), use.group.contractions
    if sum(map(len, axes)) > len(set[Var]().union(*axes)):
        return False
    return len(others) < _MOST_CONTRACTIONS and all(_role_axes(other) == axes for other in others)
