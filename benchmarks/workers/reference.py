"""Computes in float64 the results that all others are checked against.

Programs are run by PyTorch, and models by ONNX's reference evaluator. A quantised model keeps its
own types, since where it rounds is part of its meaning.

The arguments are pairs of paths: a pickled workload, and where its samples go.
"""

from __future__ import annotations

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import torch

from benchmarks.data import Tree
from benchmarks.workers import torch_programs
from benchmarks.workers.on_torch import sample, uncompiled, upload
from benchmarks.workloads import Workload


def of_program(workload: Workload) -> Tree:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    inputs = upload(workload.arrays(), device, torch.float64)
    return getattr(torch_programs, workload.program)(uncompiled, *inputs, **workload.options)()


def of_model(workload: Workload) -> Tree:
    import onnx
    from onnx import TensorProto, numpy_helper, version_converter
    from onnx.reference import ReferenceEvaluator

    model = onnx.load(workload.options["path"])
    if workload.precision == "f32":
        attributes = [attribute for node in model.graph.node for attribute in node.attribute]
        for attribute in attributes:
            if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.DOUBLE
        for tensor in [*model.graph.initializer, *(attribute.t for attribute in attributes)]:
            if tensor.data_type == TensorProto.FLOAT:
                widened = numpy_helper.to_array(tensor).astype(np.float64)
                tensor.CopyFrom(numpy_helper.from_array(widened, tensor.name))
    else:  # The evaluator lacks the older versions of DequantizeLinear.
        model = version_converter.convert_version(model, 19)
    inputs = (array.astype(np.int64) for array in workload.arrays())
    feeds = dict(zip(workload.options["names"], inputs, strict=True))
    return [torch.tensor(result) for result in ReferenceEvaluator(model).run(None, feeds)]


def main(paths: list[Path]) -> None:
    for source, destination in zip(paths[::2], paths[1::2], strict=True):
        workload = pickle.loads(source.read_bytes())
        result = (of_model if workload.program == "onnx" else of_program)(workload)
        destination.write_text(json.dumps(sample(result)))


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
