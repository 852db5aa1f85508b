"""The `reference` device, which interprets `tensor` IR as it was traced."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from stepwell.backends.device import Buffer, Device, Executable
from stepwell.backends.reference import tensors
from stepwell.dialects.replay import entry
from stepwell.dialects.types import Type


class ReferenceDevice(Device):
    platform = "reference"
    device_kind = "NumPy interpreter"

    def upload(self, array: NDArray[Any]) -> Buffer:
        return np.array(array, order="C")

    def download(self, buffer: Buffer, type: Type) -> NDArray[Any]:
        return np.array(buffer, order="C").reshape(type.shape)

    def compile(self, module: ModuleOp) -> Executable:
        body = entry(module).body
        return lambda buffers: tensors.run(body, buffers)
