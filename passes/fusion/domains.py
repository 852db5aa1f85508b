"""How reductions and contractions fit into a group's domain."""

from __future__ import annotations

from xdsl.ir import Operation

from stepwell.dialects import tensor
from stepwell.dialects.kernel.index import Expr, Var, flatten
from stepwell.dialects.types import type_of
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.fusion import access
from stepwell.passes.fusion.groups import Group, Use, is_injective, volume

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
    if not group.contractions:
        group.refine(use.index if volume(group.axes) > type_of(use.value).size else ())
    spanned = group.spanned(use.index)
    if use.is_factor:
        others = {axis for axis in group.axes if axis not in group.reduced}
        return volume(spanned | others)
    if group.contractions:
        return volume(spanned | set(group.axes) - group.reduced)
    last = max(map(group.axes.index, spanned), default=-1)
    count = volume(group.axes[: last + 1])
    return min(count, type_of(use.value).size) if use.guards and count == volume(spanned) else count


def admits(use: Use, op: tensor.ReduceOp | tensor.DotOp, target: Capabilities) -> bool:
    """Whether a group can compute each element of a reduction or contraction that it uses, once."""
    group = use.group
    update: Operation | object = group.scatter.value.owner if group.scatter else None
    if use.guards or (isinstance(update, tensor.ScatterOp) and not update.unique.data):
        return False
    (position,) = group.refine([use.position])
    if not is_injective(position) or not position.variables.isdisjoint(group.reduced):
        return False
    missing = set(group.axes) - group.reduced - position.variables
    if isinstance(op, tensor.DotOp):
        return not missing and not group.reductions and _matches_contractions(use, op)
    if group.contractions:
        return False
    # Reducing along the axes that the result is repeated along makes a row-wise kernel.
    return not missing or (not group.reduced and volume(missing) == access.combined_extent(op))


def admit(use: Use, op: tensor.ReduceOp | tensor.DotOp) -> None:
    """Gives a reduction or a contraction the axes to combine along."""
    group, extent = use.group, access.combined_extent(op)
    if isinstance(op, tensor.DotOp):
        roles(use, op)
    missing = set(group.axes) - group.reduced - use.position.variables
    earlier = [other.reduced for other in group.reductions + group.contractions]
    alike = (position for position in earlier if position and position.high + 1 == extent)
    if missing:
        group.reduced |= missing
        use.reduced = group.flat(missing)
    else:
        use.reduced = next(alike, None) or group.new_axis(extent, reduced=True)
    (group.contractions if isinstance(op, tensor.DotOp) else group.reductions).append(use)


def roles(use: Use, op: tensor.DotOp) -> list[Expr]:
    """A contraction's positions along its batch, its rows and its columns."""
    shape, positions = type_of(op.result).shape, []
    for part in access.dot_indices(op, use.index):
        positions.append(flatten(part, shape[: len(part)]))
        shape = shape[len(part) :]
    return use.group.refine(positions)


def _role_axes(group: Group, use: Use) -> list[set[Var]]:
    assert isinstance(use.value.owner, tensor.DotOp)
    return [group.spanned([position]) for position in roles(use, use.value.owner)]


def _matches_contractions(use: Use, op: tensor.DotOp) -> bool:
    """Whether each axis has one role in a contraction, and the same as in the group's others."""
    group = use.group
    axes = _role_axes(group, use)
    if sum(map(len, axes)) > len(set[Var]().union(*axes)):
        return False
    others = group.contractions
    return len(others) < _MOST_CONTRACTIONS and all(_role_axes(group, u) == axes for u in others)
