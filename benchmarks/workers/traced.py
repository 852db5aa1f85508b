"""Running `programs` on a module with JAX's API."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from benchmarks import data, programs
from benchmarks.data import Tree
from benchmarks.programs import Module
from benchmarks.workers.protocol import Way
from benchmarks.workloads import Workload

_PRECISIONS = {"f32": "highest", "tf32": "tensorfloat32", "int8": "highest"}
_NARROW = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}


def _program(m: Module, workload: Workload) -> Callable[..., Tree]:
    if workload.program != "onnx":
        return partial(getattr(programs, workload.program), m, **workload.options)
    model = importlib.import_module(f"{m.__name__}.onnx").load(workload.options["path"])
    names = workload.options["names"]
    return lambda *inputs: m.tree.leaves(model(**dict(zip(names, inputs, strict=True))))


def function_of(m: Module, workload: Workload, **options: Any) -> Callable[..., Tree]:
    program = _program(m, workload)

    def function(*arguments: Tree) -> Tree:
        with m.default_matmul_precision(_PRECISIONS.get(workload.precision)):
            return program(*arguments, **options)

    return m.jit(function, donate_argnums=(0,) if workload.has_state else ())


def lower_abstractly(m: Module, workload: Workload) -> Any:
    """Traces a workload in f32 without making its inputs."""

    def described(leaf: data.Normal | data.Integers) -> Any:
        dtype = np.float32 if isinstance(leaf, data.Normal) else np.int32
        return m.ShapeDtypeStruct(leaf.shape, dtype)

    return function_of(m, workload).lower(*data.map_tree(described, workload.inputs))


def way_of(m: Module, workload: Workload, **options: Any) -> Way:
    def upload(array: Any) -> Any:
        is_narrow = workload.is_narrow and array.dtype == np.float32
        return m.device_put(array.astype(_NARROW[workload.precision]) if is_narrow else array)

    arguments = m.block_until_ready(data.map_tree(upload, workload.arrays()))
    function = function_of(m, workload, **options)

    def step() -> Tree:
        result = function(*arguments)
        arguments[0] = result[0]
        return result

    def pick(array: Any, positions: Any) -> list[float]:
        return np.asarray(array).ravel()[positions].astype(float).tolist()

    call = step if workload.has_state else partial(function, *arguments)
    return Way(call, m.block_until_ready, partial(data.sample, pick=pick))
