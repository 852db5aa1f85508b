"""PyTorch's element types and tensors as NumPy's, and back. Memory on the CPU is not copied."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from stepwell.dialects.types import BF16, DTYPES

OUR_DTYPES = {getattr(torch, dtype.name): dtype for dtype in DTYPES}
THEIR_DTYPES = {ours: theirs for theirs, ours in OUR_DTYPES.items()}


def to_numpy(x: torch.Tensor) -> NDArray[Any]:
    if x.dtype is torch.bfloat16:  # NumPy's side of the exchange lacks this type.
        return x.view(torch.int16).numpy(force=True).view(BF16)
    return x.numpy(force=True)


def from_numpy(array: NDArray[Any]) -> torch.Tensor:
    if array.dtype == BF16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
