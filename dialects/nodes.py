"""xDSL's IR nodes, with quicker ways to make and to read them. All use of its private API is here.

A large model takes tens of thousands of ops to compile, and each is read many times over. These
are still xDSL's classes with xDSL's invariants, so its printer, verifier and rewrites all apply.
"""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import (
    Attribute,
    Block,
    BlockArgument,
    Operation,
    OpResult,
    Region,
    SSAValue,
    SSAValues,
    Use,
)
from xdsl.irdl import IRDLOperation, VarIRConstruct
from xdsl.irdl.operations import (
    BaseAccessor,
    BeforeVariadicSingleAccessor,
    SameOptionalAccessor,
    UniqueVariadicAccessor,
)

_NOTHING, _NOWHERE = SSAValues[Any](), UnknownLoc()
_TYPE, _new = attrgetter("_type"), object.__new__


class _Result(OpResult):
    """Hashed, compared and read without a call into Python."""

    __hash__, __eq__ = object.__hash__, object.__eq__
    if not TYPE_CHECKING:
        __slots__ = ("_type", "first_use", "index", "op")


class _Argument(BlockArgument):
    """Likewise."""

    __hash__, __eq__ = object.__hash__, object.__eq__


class _Values(SSAValues[Any]):
    """Indexed without a call into Python. A slice is a plain tuple."""

    if not TYPE_CHECKING:
        __getitem__ = tuple.__getitem__


if not TYPE_CHECKING:
    _Result.type, _Result.owner = _Result._type, _Result.op
    _Argument.type, _Argument.owner = property(_TYPE), property(attrgetter("block"))


class _Operands(list[SSAValue]):
    """An op's own list of operands, in place of the view that xDSL makes for each access."""

    __slots__ = ("uses",)
    uses: list[Use]

    def __setitem__(self, index: Any, value: Any) -> None:
        self[index].remove_use(self.uses[index])
        value.add_use(self.uses[index])
        super().__setitem__(index, value)


def _link(op: Any, values: Iterable[SSAValue]) -> None:
    """Makes `op`, which uses nothing yet, the latest user of each value."""
    op._operands = operands = _Operands(values)
    uses: list[Use] = []
    op._operand_uses = operands.uses = uses
    for value in operands:
        use = _new(Use)
        use._operation, use._index, use._prev_use = op, len(uses), None
        use._next_use = following = value.first_use
        if following is not None:
            following._prev_use = use
        value.first_use = use
        uses.append(use)


class _NodeType(ABCMeta):
    # No op is a virtual subclass, and passes spend much of their time in `isinstance`.
    __instancecheck__ = type.__instancecheck__

    def __setattr__(cls, name: str, member: object) -> None:
        super().__setattr__(name, _shortened(member))


_FIELDS = {
    VarIRConstruct.OPERAND: attrgetter("_operands"),
    VarIRConstruct.RESULT: attrgetter("results"),
}


def _shortened(member: object) -> object:
    """The commonest of the accessors that IRDL gives an op, in one call where they take five."""
    if not isinstance(member, BaseAccessor) or member.construct not in _FIELDS:
        return member
    values, index = _FIELDS[member.construct], member.idx
    match member:
        case BeforeVariadicSingleAccessor():
            return property(lambda op: values(op)[index])
        case UniqueVariadicAccessor(num_defs=count):
            span = slice(index, index + 1 - count or None)
            return property(lambda op: _Values(values(op)[span]))
        case SameOptionalAccessor(num_defs=count):
            return property(lambda op: values(op)[index] if len(values(op)) == count else None)
    return member


class Node(IRDLOperation, metaclass=_NodeType):
    """An op that is quick to hash, to compare and to take apart."""

    __hash__, __eq__ = object.__hash__, object.__eq__

    def walk(self, *, reverse: bool = False, region_first: bool = False) -> Iterator[Operation]:
        if not self.regions:
            return iter((self,))
        return super().walk(reverse=reverse, region_first=region_first)

    def _set_operands(self, values: Iterable[SSAValue]) -> None:
        for value, use in zip(self._operands, self._operand_uses, strict=False):
            value.remove_use(use)
        _link(self, values)

    if not TYPE_CHECKING:
        operands = property(attrgetter("_operands"), _set_operands)


def append_op(
    block: Block,
    op_type: type[Operation],
    operands: Iterable[SSAValue],
    types: Iterable[Attribute],
    properties: dict[str, Attribute],
    regions: Sequence[Region],
    location: LocationAttr,
) -> Operation:
    """Does what `block.add_op(op_type.create(...))` would. No default is added to `properties`."""
    op = _new(op_type)
    is_ours = isinstance(op, Node)
    if is_ours:
        _link(op, operands)
    else:
        op.operands = [*operands]
    results: list[OpResult] = []
    for type in types:
        result = _new(_Result)
        result._type, result.first_use, result.index, result.op = type, None, len(results), op
        results.append(result)
    op.results = _Values(results) if is_ours else SSAValues(results)
    op.properties, op.attributes, op.location = properties.copy(), {}, location
    op.regions = ()
    for region in regions:
        op.add_region(region)
    op.parent, op._prev_op, op._next_op = block, block._last_op, None
    if block._last_op is None:
        block._first_op = op
    else:
        block._last_op._next_op = op
    block._last_op = op
    return op


def clone(region: Region, copies: dict[SSAValue, SSAValue] | None = None) -> Region:
    """`region.clone()`, for a region of one block or none."""
    if region.first_block is None:
        return Region()
    copies = {} if copies is None else copies
    block = new_block(region.block.arg_types)

    def pair(originals: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
        for original, value in zip(originals, values, strict=True):
            copies[original], value._name = value, original._name

    pair(region.block.args, block.args)
    for op in ops_of(region.block):
        regions = [clone(inner, copies) for inner in op.regions] if op.regions else ()
        operands, types = map(copies.__getitem__, op._operands), map(_TYPE, op.results)
        new = append_op(block, type(op), operands, types, op.properties, regions, op.location)
        new.attributes.update(op.attributes)
        pair(op.results, new.results)
    return Region(block)


def dismantle(region: Region) -> None:
    """Cuts the cycles in a closed region that is done with. Its ops keep only their own data.

    Reference counts then free it at once, and the next pass reuses the memory. The collector would
    take several times as long.
    """
    for block in region.blocks:
        for op in ops_of(block):
            for use in op._operand_uses:
                use._prev_use = use._next_use = None
            for inner in op.regions:
                dismantle(inner)
            op._operands, op._operand_uses, op.results = _NOTHING, (), _NOTHING
            op.parent = op._prev_op = op._next_op = None
        block._args, block._first_op, block._last_op = (), None, None


def new_block(types: Iterable[Attribute]) -> Block:
    block = Block()
    block._args = tuple(_Argument(type, block, i, _NOWHERE) for i, type in enumerate(types))
    return block


def ops_of(block: Block) -> list[Operation]:
    """`list(block.ops)`, in a tenth of the time."""
    ops, op = [], block._first_op
    while op is not None:
        ops.append(op)
        op = op._next_op
    return ops
