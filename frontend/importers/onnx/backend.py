"""ONNX's backend API, through which its test suite and other tools drive a runtime."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from stepwell.backends.device import Device, DeviceUnavailableError
from stepwell.frontend.config import as_device, default_device
from stepwell.frontend.importers.errors import UnsupportedOpsError
from stepwell.frontend.importers.onnx.model import Model, load
from stepwell.frontend.importers.onnx.operators import NEWEST_OPSET
from stepwell.frontend.placement import device_get


class Prepared(base.BackendRep):
    def __init__(self, model: Model, device: Device) -> None:
        self.model, self.device = model, device
        self._outputs = base.namedtupledict("Outputs", model.outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list or a dictionary. Gives NumPy arrays, by position or by name."""
        with default_device(self.device):
            if isinstance(inputs, Mapping):
                results = self.model(**inputs)
            else:
                results = self.model(*(inputs if isinstance(inputs, list | tuple) else [inputs]))
        return self._outputs(*[device_get(results[name]) for name in self.model.outputs])


class Backend(base.Backend):
    """A device is "CPU", which is Wasm, "CUDA", or any other name that Stepwell has for one."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        return Prepared(load(model), _device(device))

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            load(model)
        except UnsupportedOpsError:
            return False
        return True

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            _device(device)
        except (DeviceUnavailableError, ValueError):
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = kwargs.get("opset_version", min(NEWEST_OPSET, onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, opset)])
        return cls.prepare(model, device).run(arrays)


def _device(name: str) -> Device:
    return as_device(name.lower().removesuffix(":0"))
