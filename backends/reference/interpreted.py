"""The `cuda-interpreted` device, which checks what CUDA would run on a machine without a GPU."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from stepwell.backends.device import Buffer, Device, Executable
from stepwell.backends.reference import programs
from stepwell.backends.reference.blocks import Checks
from stepwell.backends.targets import get_target
from stepwell.dialects.types import Type
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.pipelines import lower


class InterpretedDevice(Device):
    """Lowers all the way for a target, by default CUDA, and interprets the result.

    A buffer is a flat array of the tensor's own element type. The program takes its bytes as the
    type that the target stores.
    """

    platform = "cuda-interpreted"
    device_kind = "NumPy interpreter of CUDA's kernels"
    is_emulated = True

    def __init__(self, target: Capabilities | None = None) -> None:
        self.target = target or get_target("cuda").capabilities()

    def upload(self, array: NDArray[Any]) -> Buffer:
        return array.flatten()

    def download(self, buffer: Buffer, type: Type) -> NDArray[Any]:
        return programs.reinterpret(buffer, type).copy()

    def compile(self, module: ModuleOp) -> Executable:
        lower(module, self.target)
        checks = Checks(alignment=self.target.aligned_vectors)
        return lambda buffers: programs.run(module, buffers, checks)
