"""Calling imported programs, whose types are declared and so do not depend on `enable_x64`."""

from __future__ import annotations

from typing import Any

import numpy as np

from stepwell.dialects.types import Type, category
from stepwell.frontend.array import Array
from stepwell.frontend.promotion import convert
from stepwell.frontend.specs import host_array


def as_declared(x: Any, type: Type, role: str) -> Any:
    """An argument with the declared type. Call it under `enable_x64`.

    The width may differ, since the caller's arrays may have been narrowed to 32 bits.
    """
    given = x if isinstance(x, Array) else np.asarray(x)
    kinds = {category(dtype).replace("u", "i") for dtype in (given.dtype, type.dtype)}
    if given.shape != type.shape or len(kinds) > 1:
        raise TypeError(
            f"{role} must be {type.dtype}{list(type.shape)}, got {given.dtype}{list(given.shape)}"
        )
    return convert(given, type.dtype) if isinstance(given, Array) else host_array(given, type.dtype)
