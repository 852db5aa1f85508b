"""Lists of values with gaps, and control flow over them.

A transform often has a value for only some positions: a tangent unless it is zero, an operand if
it is known. Keeping the gaps keeps the positions, so that no rule has to renumber anything.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import Region

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, build, emit_all
from stepwell.dialects.types import Type

T = TypeVar("T")
Sparse: TypeAlias = Sequence[Value | None]
Flags: TypeAlias = Sequence[bool]
Body: TypeAlias = Callable[..., Sparse]
"""Takes a value or None for each operand."""


def flags(items: Iterable[object]) -> list[bool]:
    return [item is not None for item in items]


def present(items: Iterable[T | None]) -> list[T]:
    return [item for item in items if item is not None]


def spread(items: Iterable[T], where: Flags) -> list[T | None]:
    """The inverse of `present`."""
    remaining = iter(items)
    return [next(remaining) if here else None for here in where]


def only(items: Iterable[T | None], where: Flags) -> list[T | None]:
    return [item if here else None for item, here in zip(items, where, strict=True)]


def without(items: Iterable[T | None], where: Flags) -> list[T | None]:
    return only(items, [not here for here in where])


def merged(first: Sparse, second: Sparse) -> list[Value]:
    """`first`, with its gaps filled from `second`."""
    return present(x or y for x, y in zip(first, second, strict=True))


def zero_filled(values: Sparse, types: Iterable[Type | None]) -> list[Value | None]:
    """`values`, with zeros in the gaps for which there is a type."""
    pairs = zip(values, types, strict=True)
    return [alu.constant(0, type) if type and not x else x for x, type in pairs]


def types_of(values: Sparse) -> list[Type | None]:
    return [x.type if x else None for x in values]


def closed(types: Sequence[Type | None], body: Body) -> tuple[Region, list[bool]]:
    """A region that takes and yields only what is present, and where its results belong."""
    where: list[bool] = []

    def dense_body(*arguments: Value) -> list[Value]:
        results = body(*spread(arguments, flags(types)))
        where.extend(flags(results))
        return present(results)

    return build(present(types), dense_body), where


def _emit(
    op_type: type[tensor.RegionOp],
    operands: Sparse,
    types: Sequence[Type | None],
    bodies: Sequence[Body],
    **params: Any,
) -> Sparse:
    regions, where = zip(*(closed(types, body) for body in bodies), strict=True)
    return spread(emit_all(op_type, present(operands), regions, **params), where[-1])


def scan(
    consts: Sparse, carries: Sparse, sequences: Sparse, body: Body, *, length: int, reverse: bool
) -> Sparse:
    items = [x.type.with_shape(x.shape[1:]) if x else None for x in sequences]
    return _emit(
        tensor.ScanOp,
        [*consts, *carries, *sequences],
        [*types_of(consts), *types_of(carries), *items],
        [body],
        length=length,
        consts=len(present(consts)),
        carries=len(present(carries)),
        reverse=reverse,
    )


def while_(consts: Sparse, carries: Sparse, condition: Body, body: Body) -> Sparse:
    operands, count = [*consts, *carries], len(present(consts))
    return _emit(tensor.WhileOp, operands, types_of(operands), [condition, body], consts=count)


def cond(index: Value, operands: Sparse, branches: Sequence[Body]) -> Sparse:
    return _emit(tensor.CondOp, [index, *operands], types_of(operands), branches)


def checkpoint(operands: Sparse, body: Body, saves: str) -> Sparse:
    return _emit(tensor.CheckpointOp, operands, types_of(operands), [body], saves=saves)


def scan_parts(op: tensor.ScanOp, items: Iterable[T]) -> tuple[list[T], list[T], list[T]]:
    """One item for each operand, divided into invariants, carries and sequences."""
    items, consts = list(items), op.consts.data
    fixed = consts + op.carries.data
    return items[:consts], items[consts:fixed], items[fixed:]


def scan_like(
    op: tensor.ScanOp, consts: Sparse, carries: Sparse, sequences: Sparse, body: Body
) -> Sparse:
    """A scan over the same steps as `op`."""
    return scan(consts, carries, sequences, body, length=op.length.data, reverse=op.reverse.data)
