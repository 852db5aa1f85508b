"""Sequences, which are lists whose length is known at compile time, and optionals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from stepwell.frontend import lax
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.importers.onnx.values import (
    Rules,
    ints,
    number,
)
from stepwell.frontend.promotion import as_axis


def _position(sequence: list[Array], position: Array | None, *, end: int = 0) -> int:
    """By default the last one. `end` is 1 where the place after the last item counts."""
    index = len(sequence) - 1 + end if position is None else number(position)
    if not -len(sequence) <= index < len(sequence) + end:
        raise IndexError(f"a sequence of {len(sequence)} has no position {index}")
    return index + len(sequence) * (index < 0)


def insert(sequence: list[Array], x: Array, position: Array | None = None) -> list[Array]:
    index = _position(sequence, position, end=1)
    return [*sequence[:index], x, *sequence[index:]]


def erase(sequence: list[Array], position: Array | None = None) -> list[Array]:
    index = _position(sequence, position)
    return sequence[:index] + sequence[index + 1 :]


def split(x: Array, sizes: Array | None = None, *, axis: int, keepdims: int) -> list[Array]:
    axis = as_axis(axis, x.ndim)
    if sizes is None and not keepdims:
        return list(jnp.unstack(x, axis=axis))
    if sizes is not None and sizes.ndim:
        return list(lax.split(x, ints(sizes), axis))
    step = 1 if sizes is None else number(sizes)
    return list(jnp.split(x, list(range(step, x.shape[axis], step)), axis))


def map_(
    sequence: list[Array], *others: Any, body: Callable[..., Any], outputs: int
) -> tuple[list[Array], ...]:
    columns = [x if isinstance(x, list) else [x] * len(sequence) for x in others]
    rows = [body(*items) for items in zip(sequence, *columns, strict=True)]
    return tuple([row[n] for row in rows] for n in range(outputs))


def element(optional: Any) -> Any:
    if optional is None:
        raise ValueError("the optional is empty")
    return optional


RULES: Rules = {
    "ConcatFromSequence": lambda xs, *, axis, new_axis: (
        jnp.stack if new_axis else jnp.concatenate
    )(xs, axis),
    "Optional": lambda x=None, *, type=None: x,
    "OptionalGetElement": element,
    "OptionalHasElement": lambda x=None: jnp.asarray(np.bool_(x is not None)),
    "SequenceAt": lambda xs, position: xs[_position(xs, position)],
    "SequenceConstruct": lambda *xs: list(xs),
    "SequenceEmpty": lambda *, dtype=None: [],
    "SequenceErase": erase,
    "SequenceInsert": insert,
    "SequenceLength": lambda xs: jnp.asarray(np.int64(len(xs))),
    "SequenceMap": map_,
    "SplitToSequence": split,
}
