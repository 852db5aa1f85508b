"""Array code that several decompositions share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, build, emit, emit_all
from stepwell.dialects.types import F32, I32, U32, DType, category, scalar


def accumulator(dtype: DType) -> DType:
    """The type in which numbers are combined: theirs, but of at least 32 bits."""
    return (
        {"i": I32, "u": U32, "f": F32}.get(category(dtype), dtype) if dtype.itemsize < 4 else dtype
    )


def widened(x: Value) -> Value:
    return alu.convert(x, dtype=accumulator(x.dtype))


def repeat(
    count: int,
    invariants: Sequence[Value],
    state: Sequence[Value],
    body: Callable[..., Sequence[Value]],
) -> list[Value]:
    """`for step in range(count): state = body(step, *invariants, *state)`, with a rank-0 step.

    `body` may use no value but its arguments.
    """
    if count <= 1:
        return list(body(tensor.full((), 0, I32), *invariants, *state) if count else state)
    operands = [*invariants, *state]
    types = [scalar(I32), *(x.type for x in operands)]
    region = build(types, lambda step, *xs: body(emit(tensor.CounterOp, step), *xs))
    return emit_all(tensor.ForOp, operands, [region], count=count, consts=len(invariants))


def rows(x: Value, indices: Value) -> Value:
    """`x[indices]`, with the indices clamped into range."""
    taken = tensor.gather(x, [indices], [0], (1, *x.shape[1:]))
    return tensor.reshape(taken, indices.shape + x.shape[1:])


def with_rows(x: Value, indices: Value, values: Value) -> Value:
    """`x` with `x[indices] = values`. Indices out of range are dropped; the others must differ."""
    updates = tensor.reshape(values, (*indices.shape, 1, *x.shape[1:]))
    return tensor.scatter(x, updates, [indices], [0], unique=True)


def flat(x: Value) -> Value:
    return tensor.reshape(x, [x.type.size])
