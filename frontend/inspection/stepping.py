"""Following a program one op at a time, with every value on the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray
from xdsl.ir import Operation, Region, SSAValue

from stepwell.backends.device import Device
from stepwell.backends.reference import tensors
from stepwell.dialects import tensor
from stepwell.dialects.op import yielded
from stepwell.dialects.replay import live_ops
from stepwell.dialects.types import type_of
from stepwell.frontend.array import DeviceArray
from stepwell.frontend.config import using
from stepwell.frontend.execution import run_op
from stepwell.frontend.specs import spec

Arrays: TypeAlias = Sequence[NDArray[Any]]


class Stepper:
    """The device computes each op by itself, and the host takes the loops and branches."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def run(self, region: Region, arguments: Arrays) -> list[NDArray[Any]]:
        values: dict[SSAValue, NDArray[Any]] = dict(zip(region.block.args, arguments, strict=True))
        ops, results = live_ops(region.block), yielded(region)
        last_use = {x: op for op in ops for x in op.operands if x not in results}
        for op in ops:
            outputs = self.step(op, [values[x] for x in op.operands])
            values.update(zip(op.results, outputs, strict=True))
            for x in op.operands:
                if last_use.get(x) is op:
                    values.pop(x, None)
        return [values[x] for x in results]

    def step(self, op: Operation, operands: Arrays) -> Arrays:
        if is_computed(op):
            return compute(self.device, op, operands)
        return tensors.evaluate(op, operands, self.run)


def is_computed(op: Operation) -> bool:
    """Whether an op is a device's work, and not a constant, control flow or a callback."""
    is_host = isinstance(op, tensor.CallbackOp | tensor.CounterOp)
    return bool(op.operands or isinstance(op, tensor.IotaOp)) and not (op.regions or is_host)


def compute(device: Device, op: Operation, operands: Arrays) -> Arrays:
    arrays = [
        DeviceArray(device.upload(array), spec(type_of(value), False, device))
        for value, array in zip(op.operands, operands, strict=True)
    ]
    with using(device=device, compiler=None, checker=None):
        results: Sequence[Any] = run_op(op, arrays)
    return [device.download(x.buffer, x.type) for x in results]
