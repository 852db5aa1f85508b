"""The one way to make ops: `emit` infers types, folds, shares equal ops and stamps the location.

Code that builds IR reads as array code. It runs inside `build`, which holds the insertion point:

    region = build([tensor((4,), F32)], lambda x: [alu.exp(x) * 2.0 + x])
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import irdl_op_definition, traits_def, var_operand_def
from xdsl.traits import IsTerminator

from stepwell.dialects import alu
from stepwell.dialects.nodes import append_op, new_block
from stepwell.dialects.op import Op, Signature, is_pure, param_definitions
from stepwell.dialects.params import Blob
from stepwell.dialects.types import DType, Shape, Type

Number: TypeAlias = bool | int | float | complex | np.generic
Operand: TypeAlias = "Value | Number"


class Value:
    """An SSA value under construction. Its operators build `alu` ops.

    `==` stays identity, so that values can key dictionaries; use `alu.eq` to compare elements.
    `/` and `%` truncate on integers, as `alu.div` and `alu.rem` do.
    """

    __slots__ = ("constant", "depth", "op", "operands", "serial", "ssa", "type")
    __array_ufunc__ = None  # Makes NumPy's scalars defer to the reflected operators.

    def __init__(
        self,
        ssa: SSAValue,
        type: Type,
        depth: int,
        op: Operation | None = None,
        operands: Sequence[Value] = (),
    ) -> None:
        self.ssa = ssa
        self.type = type
        self.depth = depth
        """How many regions enclose the definition."""
        self.op = op
        self.operands = operands
        self.serial = next(_serials)
        """Orders values by when they were made."""
        self.constant: Any = op.number if op.__class__ is alu.ConstantOp else None
        """The NumPy scalar that every element equals, if that is known."""

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    def __repr__(self) -> str:
        return f"Value({self.op.name if self.op else 'argument'} : {self.type})"

    def __neg__(self) -> Value:
        return alu.neg(self)

    def __abs__(self) -> Value:
        return alu.abs_(self)

    def __invert__(self) -> Value:
        return alu.not_(self)

    def __add__(self, other: Operand) -> Value:
        return alu.add(self, other)

    def __radd__(self, other: Operand) -> Value:
        return alu.add(other, self)

    def __sub__(self, other: Operand) -> Value:
        return alu.sub(self, other)

    def __rsub__(self, other: Operand) -> Value:
        return alu.sub(other, self)

    def __mul__(self, other: Operand) -> Value:
        return alu.mul(self, other)

    def __rmul__(self, other: Operand) -> Value:
        return alu.mul(other, self)

    def __truediv__(self, other: Operand) -> Value:
        return alu.div(self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return alu.div(other, self)

    def __mod__(self, other: Operand) -> Value:
        return alu.rem(self, other)

    def __and__(self, other: Operand) -> Value:
        return alu.and_(self, other)

    def __or__(self, other: Operand) -> Value:
        return alu.or_(self, other)

    def __xor__(self, other: Operand) -> Value:
        return alu.xor(self, other)

    def __lshift__(self, other: Operand) -> Value:
        return alu.shl(self, other)

    def __rshift__(self, other: Operand) -> Value:
        return alu.shr(self, other)

    def __lt__(self, other: Operand) -> Value:
        return alu.lt(self, other)

    def __le__(self, other: Operand) -> Value:
        return alu.le(self, other)

    def __gt__(self, other: Operand) -> Value:
        return alu.lt(other, self)

    def __ge__(self, other: Operand) -> Value:
        return alu.le(other, self)


_serials = itertools.count()
_TYPE, _SSA, _ATTRIBUTE = map(attrgetter, ("type", "ssa", "attribute"))


@irdl_op_definition
class YieldOp(Op):
    """Ends a region, and gives its results to the op that holds it."""

    name = "tensor.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())

    @staticmethod
    def infer(*values: Type) -> Sequence[Type]:
        return ()


@dataclass
class Scope:
    """A block that is open for appending."""

    block: Block
    floor: int
    """The depth of the outermost scope to which a pure op built here may move."""
    horizon: int
    """The depth of the outermost scope whose ops may be used in place of equal ones."""
    known: dict[object, list[Value]] = field(default_factory=dict)


class _Builder(threading.local):
    def __init__(self) -> None:
        self.scopes: list[Scope] = []
        self.location: LocationAttr = UnknownLoc()


builder = _Builder()
"""This thread's open scopes, outermost first, and the location that new ops receive."""


def emit(op_type: type[Op], *operands: Value, **params: Any) -> Value:
    """Builds an op that has one result."""
    return emit_op(op_type, operands, (), params)[0]


def emit_all(
    op_type: type[Op], operands: Sequence[Value], regions: Sequence[Region] = (), **params: Any
) -> list[Value]:
    """Builds an op and returns its results. The op takes ownership of the regions."""
    return [*emit_op(op_type, operands, regions, params)]


def emit_op(
    op_type: type[Op], operands: Sequence[Value], regions: Sequence[Region], params: dict[str, Any]
) -> Sequence[Value]:
    """`emit_all`, without copying the parameters or the results."""
    scopes = builder.scopes
    depth = len(scopes) - 1
    key = None
    if is_pure(op_type) and not regions:
        key = (op_type, *operands)
        if params:
            key += (*(params.values() if len(params) == 1 else map(params.get, sorted(params))),)
        available = scopes[-1].horizon
        for operand in operands:
            if operand.depth > available:
                available = operand.depth
        for scope in scopes[available:]:
            if (known := scope.known.get(key)) is not None:
                return known
        depth = scopes[-1].floor
        if available > depth:
            depth = available

    if regions:
        bodies = [Signature.of(region) for region in regions]
        types, properties = _describe(op_type, *map(_TYPE, operands), **params, bodies=bodies)
    else:
        types, properties = _describer(op_type)(op_type, *map(_TYPE, operands), **params)
    if (folded := op_type.fold(*operands, **params)) is not None:
        if key is not None and folded.depth <= depth:
            scopes[depth].known[key] = [folded]
        return [folded]

    results = append(op_type, operands, types, properties, regions, depth)
    if key is not None:
        scopes[depth].known[key] = results
    return results


_Description: TypeAlias = tuple[Sequence[Type], dict[str, Attribute]]
"""The result types and the properties of an op."""


def _describe(op_type: type[Op], /, *operands: Type, **params: Any) -> _Description:
    types = op_type.infer(*operands, **params)
    properties: dict[str, Attribute] = {}
    for name, (param_type, default) in param_definitions(op_type).items():
        omitted = default is not None and name not in params
        properties[name] = default if default and omitted else param_type(params[name])
    return [types] if isinstance(types, Type) else types, properties


_recall = lru_cache(2048, typed=True)(_describe)


@cache
def _describer(op_type: type[Op]) -> Callable[..., _Description]:
    """Ops recur, so their descriptions are remembered, unless that would keep an array alive."""
    holds_array = any(param is Blob for param, _ in param_definitions(op_type).values())
    return _describe if holds_array else _recall


def append(
    op_type: type[Operation],
    operands: Sequence[Value],
    types: Sequence[Type] = (),
    properties: dict[str, Attribute] | None = None,
    regions: Sequence[Region] = (),
    depth: int | None = None,
) -> list[Value]:
    """Appends any xDSL op, as it is, to the innermost scope or to the one at `depth`."""
    scopes = builder.scopes
    if depth is None:
        depth = len(scopes) - 1
    op = append_op(
        scopes[depth].block,
        op_type,
        map(_SSA, operands),
        map(_ATTRIBUTE, types),
        properties or {},
        regions,
        builder.location,
    )
    if len(types) == 1:
        return [Value(op.results[0], types[0], depth, op, operands)]
    return [Value(ssa, t, depth, op, operands) for ssa, t in zip(op.results, types, strict=True)]


def build(
    types: Sequence[Type],
    body: Callable[..., Sequence[Value]],
    terminator: type[Operation] = YieldOp,
    *,
    hoist: bool = False,
    share: bool = False,
) -> Region:
    """A region whose block takes `types` and yields what `body` makes of its arguments.

    By default the region stands alone: all that `body` builds lands in it. With `share`, an equal
    op in an enclosing region is used instead. With `hoist`, pure ops also move out as far as their
    operands allow.
    """
    block = new_block(map(_ATTRIBUTE, types))
    scopes = builder.scopes
    depth = len(scopes)
    floor = scopes[-1].floor if hoist else depth
    horizon = scopes[-1].horizon if hoist or share else depth
    scopes.append(Scope(block, floor, horizon))
    try:
        arguments = [Value(ssa, t, depth) for ssa, t in zip(block.args, types, strict=True)]
        append(terminator, body(*arguments))
    finally:
        scopes.pop()
    return Region(block)


def existing(op_type: type[Op], *operands: Value) -> Value | None:
    """The result of an op without parameters, if it has been built and is within reach."""
    return _find((op_type, *operands))


def _find(key: object) -> Value | None:
    scopes = builder.scopes
    for scope in scopes[scopes[-1].horizon :]:
        if (known := scope.known.get(key)) is not None:
            return known[0]
    return None


def remembered(key: object, make: Callable[[], Value]) -> Value:
    """The pure value that `make` builds, which is built once while it stays within reach."""
    if (value := _find(key)) is None:
        value, scopes = make(), builder.scopes
        scopes[max(value.depth, scopes[-1].horizon)].known[key] = [value]
    return value


def current_depth() -> int:
    return len(builder.scopes) - 1


class outside:
    """Builds in the enclosing scope at `depth`, ahead of the regions that are still open."""

    def __init__(self, depth: int) -> None:
        self.depth = depth

    def __enter__(self) -> None:
        self.scopes = builder.scopes
        builder.scopes = self.scopes[: self.depth + 1]

    def __exit__(self, *_: object) -> None:
        builder.scopes = self.scopes


class located:
    """Gives a source location to the ops built inside."""

    def __init__(self, location: LocationAttr) -> None:
        self.location = location

    def __enter__(self) -> None:
        self.previous, builder.location = builder.location, self.location

    def __exit__(self, *_: object) -> None:
        builder.location = self.previous
