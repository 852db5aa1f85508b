"""Constraints that several `tensor` ops share."""

from __future__ import annotations

from collections.abc import Sequence

from stepwell.dialects import alu
from stepwell.dialects.op import require
from stepwell.dialects.types import I32, DType, Kind, Shape, Type, category


def tensors(*types: Type) -> None:
    require(all(t.kind is Kind.TENSOR for t in types), "expected tensors, got {}", list(types))


def distinct_axes(label: str, axes: Sequence[int], rank: int) -> None:
    valid = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
    require(valid, "({}) {} are not distinct axes of a rank-{} tensor", label, list(axes), rank)


def one_per_axis(label: str, rank: int, **lists: Sequence[int]) -> None:
    for name, values in lists.items():
        require(len(values) == rank, "({}) {} needs {} entries, got {}", label, name, rank, values)


def combiner(label: str, kind: str, dtype: DType) -> None:
    known = kind in alu.COMBINERS and category(dtype) in alu.COMBINERS[kind].accepts
    require(known, "({}) cannot combine elements of {} by `{}`", label, dtype, kind)


def window_starts(x: Type, starts: Sequence[Type], axes: Shape, sizes: Shape) -> Shape:
    """Checks (C1) to (C3) of gather and scatter, and returns the shape of the starts."""
    tensors(x, *starts)
    distinct_axes("C1", axes, x.rank)
    require(
        len(starts) == len(axes) > 0 and len(set(starts)) == 1 and starts[0].dtype == I32,
        "(C2) expected one i32 tensor for each of axes {}, all of one shape, got {}",
        list(axes),
        list(starts),
    )
    fits = len(sizes) == x.rank and all(0 <= s <= n for s, n in zip(sizes, x.shape, strict=True))
    require(fits, "(C3) a window of {} does not fit in {}", list(sizes), x)
    return starts[0].shape
