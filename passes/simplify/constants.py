"""Ops on small tables of numbers are computed now."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.passes.simplify.rules import Again, Equation

MAX_ELEMENTS = 1024
"""Every result is a new table, so folding large ones would multiply the program's size."""


def _arrays(xs: Sequence[Value]) -> list[NDArray[Any]] | None:
    arrays = []
    for x in xs:
        if x.type.size > MAX_ELEMENTS:
            return None
        if isinstance(x.op, tensor.DenseOp):
            arrays.append(x.op.array)
        elif x.constant is not None:
            arrays.append(np.full(x.shape, x.constant, x.dtype))
        else:
            return None
    return arrays


def elementwise(again: Again, row: alu.Row, *xs: Value, **params: Any) -> Value | None:
    # A bitcast can make a NaN, whose payload a literal would not keep.
    if row is alu.bitcast or (arrays := _arrays(xs)) is None:
        return None
    dtype = row.infer(*[x.type for x in xs], **params).dtype
    return tensor.dense(row.evaluate(*arrays, dtype=dtype))


def _moved_by(function: Callable[..., NDArray[Any]]) -> Equation:
    def equation(again: Again, *xs: Value, **params: Any) -> Value | None:
        arrays = _arrays(xs) if sum(x.type.size for x in xs) <= MAX_ELEMENTS else None
        return None if arrays is None else tensor.dense(function(*arrays, **params))

    return equation


reshape = _moved_by(lambda x, shape: x.reshape(shape))
transpose = _moved_by(lambda x, perm: x.transpose(perm))
slice_ = _moved_by(lambda x, start, stop, step: x[(*map(slice, start, stop, step), ...)])
reverse = _moved_by(lambda x, axes: np.flip(x, axes))
concatenate = _moved_by(lambda *parts, axis: np.concatenate(parts, axis))
