"""Running an executable on PyTorch's tensors: where they are, or by way of copies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

from stepwell.dialects.types import Type
from stepwell.frontend.execution import Program
from stepwell.frontend.importers.pytorch.layouts import Layout
from stepwell.frontend.importers.pytorch.tensors import from_numpy, to_numpy

Launch: TypeAlias = Callable[[list[torch.Tensor]], list[torch.Tensor]]


class Slot(NamedTuple):
    """An argument or a result."""

    type: Type
    """That of the memory which it spans."""
    layout: Layout
    dtype: torch.dtype
    device: torch.device
    is_repacked: bool = False
    """Whether an argument comes in another layout."""

    def empty(self, device: torch.device) -> torch.Tensor:
        shape, strides, _ = self.layout
        return torch.empty_strided(shape, strides, dtype=self.dtype, device=device)

    def memory(self, x: torch.Tensor) -> torch.Tensor:
        x = self.empty(x.device).copy_(x) if self.is_repacked else x
        return x.as_strided(self.type.shape, (1,))


def launcher(
    program: Program,
    constants: Sequence[Any],
    arguments: Sequence[Slot],
    results: Sequence[Slot],
    is_random: bool,
) -> Launch:
    """`program` takes the constants, a seed of two words, and the arguments."""
    if not results:
        return lambda tensors: []
    devices = {slot.device for slot in (*arguments, *results) if slot.device.type != "cpu"}
    if program.device.sharing and devices == {gpu := torch.device("cuda", program.device.id)}:
        return in_place(program, constants, arguments, results, is_random, gpu)
    if program.device.sharing and devices:
        raise ValueError(f"Stepwell uses the first visible GPU, but tensors are on {devices}")
    device, unused_seed = program.device, program.device.upload(to_numpy(torch.zeros(2).long()))

    def launch(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        seed = device.upload(to_numpy(_new_seed("cpu"))) if is_random else unused_seed
        buffers = [device.upload(to_numpy(x)) for x in map(Slot.memory, arguments, tensors)]
        filled = program.executable([*(x.buffer for x in constants), seed, *buffers])
        return [
            from_numpy(device.download(buffer, slot.type))
            .to(slot.device)
            .as_strided(slot.layout.shape, slot.layout.strides)
            .detach()
            for buffer, slot in zip(filled, results, strict=True)
        ]

    return launch


def in_place(
    program: Program,
    constants: Sequence[Any],
    arguments: Sequence[Slot],
    results: Sequence[Slot],
    is_random: bool,
    gpu: torch.device,
) -> Launch:
    """PyTorch allocates the results and orders the work, so that its allocator need not know."""
    sharing, executable = program.device.sharing, program.executable
    moved = [i for i, slot in enumerate(arguments) if slot.is_repacked or slot.device != gpu]
    elsewhere = [i for i, slot in enumerate(results) if slot.device != gpu]

    def launch(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        for i in moved:
            tensors[i] = arguments[i].memory(tensors[i]).to(gpu)
        addresses = [x.data_ptr() for x in tensors]
        for i in [i for i, address in enumerate(addresses) if address % sharing.ALIGNMENT]:
            tensors[i] = tensors[i].as_strided(arguments[i].type.shape, (1,)).clone()
            addresses[i] = tensors[i].data_ptr()
        seed = _new_seed(gpu) if is_random else None
        leading = [*(x.buffer.handle for x in constants), 0 if seed is None else seed.data_ptr()]
        outputs = [slot.empty(gpu) for slot in results]
        stream = torch._C._cuda_getCurrentRawStream(gpu.index)
        sharing.run(executable, leading + addresses, [x.data_ptr() for x in outputs], stream)
        for i in elsewhere:
            outputs[i] = outputs[i].to(results[i].device)
        return outputs

    return launch


def _new_seed(device: torch.device | str) -> torch.Tensor:
    return torch.randint(2**32, (2,), device=device)
