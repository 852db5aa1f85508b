"""Combining the rows of an array by the segment that each belongs to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from stepwell.dialects import alu
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.numpy import asarray, full
from stepwell.frontend.numpy.searching import known_size
from stepwell.frontend.promotion import ShapeError

__all__ = ["segment_max", "segment_min", "segment_prod", "segment_sum"]


@operation
def _combine(data: Array, ids: Array, kind: str, count: int, unique: bool, mode: Any) -> Array:
    if data.shape[: ids.ndim] != ids.shape:
        raise ShapeError(
            f"segment ids of shape {ids.shape} do not label data of shape {data.shape}"
        )
    neutral = full((count, *data.shape[ids.ndim :]), alu.identity(kind, data.dtype), data.dtype)
    update: Callable[..., Array] = getattr(neutral.at[ids], kind)
    return update(data, mode=mode, unique_indices=unique, wrap_negative_indices=False)


def _segmented(name: str, kind: str) -> Callable[..., Array]:
    def segmented(
        data: Any,
        segment_ids: Any,
        num_segments: int | None = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        bucket_size: int | None = None,
        mode: Any = None,
    ) -> Array:
        ids = asarray(segment_ids)
        count = known_size(name, num_segments, lambda: ids.max() + 1, "num_segments")
        return _combine(data, ids, kind, count, unique_indices, mode)

    segmented.__name__ = segmented.__qualname__ = name
    segmented.__doc__ = (
        f"Row `i` is the `{name.removeprefix('segment_')}` of the rows of `data` whose id is `i`. "
        "Ids outside `range(num_segments)` are dropped."
    )
    return segmented


segment_sum, segment_prod = _segmented("segment_sum", "add"), _segmented("segment_prod", "mul")
segment_max, segment_min = _segmented("segment_max", "max"), _segmented("segment_min", "min")
