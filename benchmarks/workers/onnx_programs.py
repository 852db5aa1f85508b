"""`programs` again, as ONNX models. Each function adds nodes, and returns its result's name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from benchmarks.programs import NORM_EPSILON

_CONTRIBUTED = "com.microsoft"


class Graph:
    """A model in the making, whose inputs and result are f32."""

    def __init__(self) -> None:
        self.proto = helper.make_graph([], "benchmark", [], [])
        self.shapes: dict[str, tuple[int, ...]] = {}

    def input(self, array: NDArray[Any]) -> str:
        name = f"input{len(self.proto.input)}"
        self.proto.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape))
        self.shapes[name] = array.shape
        return name

    def constant(self, value: Any) -> str:
        name, array = f"constant{len(self.proto.initializer)}", np.asarray(value)
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        self.shapes[name] = array.shape
        return name

    def __call__(self, op: str, *operands: str, **attributes: Any) -> str:
        name = f"value{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(op, operands, [name], **attributes))
        return name

    def finish(self, result: str) -> bytes:
        self.proto.output.append(helper.make_tensor_value_info(result, TensorProto.FLOAT, None))
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(_CONTRIBUTED, 1)]
        model: onnx.ModelProto = helper.make_model(self.proto, opset_imports=opsets, ir_version=9)
        return bytes(model.SerializeToString())


def matmul(g: Graph, a: str, b: str, *, transposed: str) -> str:
    if not transposed:
        return g("MatMul", a, b)
    return g("Gemm", a, b, transA=int("a" in transposed), transB=int("b" in transposed))


def dense(g: Graph, a: str, b: str, bias: str) -> str:
    return g("Relu", g("Add", g("MatMul", a, b), bias))


def gelu(g: Graph, x: str, a: str, b: str) -> str:
    return g("Gelu", g("Add", g("Mul", x, a), b), approximate="tanh")


def fast_gelu(g: Graph, x: str, a: str, b: str) -> str:
    return g("FastGelu", g("Mul", x, a), b, domain=_CONTRIBUTED)


def softmax(g: Graph, x: str) -> str:
    return g("Softmax", x)


def layer_norm(g: Graph, *inputs: str) -> str:
    return g("LayerNormalization", *inputs, epsilon=NORM_EPSILON)


def total(g: Graph, x: str, *, axis: int | None = None) -> str:
    return g("ReduceSum", x, *([] if axis is None else [g.constant([axis])]), keepdims=0)


def conv(g: Graph, x: str, filters: str, *, stride: int) -> str:
    return g("Conv", x, filters, strides=[stride] * 2, pads=[g.shapes[filters][-1] // 2] * 4)


def attention(g: Graph, q: str, k: str, v: str) -> str:
    _, length, _, depth = g.shapes[k]
    mask = np.triu(np.full((length, length), -1e30, np.float32), 1)
    q, v = (g("Transpose", x, perm=[0, 2, 1, 3]) for x in (q, v))
    q = g("Mul", q, g.constant(np.float32(depth**-0.5)))
    scores = g("Add", g("MatMul", q, g("Transpose", k, perm=[0, 2, 3, 1])), g.constant(mask))
    return g("Transpose", g("MatMul", g("Softmax", scores), v), perm=[0, 2, 1, 3])


def fused_attention(g: Graph, *inputs: str) -> str:
    shape = g.shapes[inputs[1]]
    flat = [g("Reshape", x, g.constant([*shape[:2], -1])) for x in inputs]
    y = g("MultiHeadAttention", *flat, num_heads=shape[2], unidirectional=1, domain=_CONTRIBUTED)
    return g("Reshape", y, g.constant(shape))


WAYS: dict[str, list[Callable[..., str]]] = {
    **{f.__name__: [f] for f in (matmul, dense, softmax, layer_norm, total, conv)},
    "gelu": [gelu, fast_gelu],
    "attention": [attention, fused_attention],
}
"""For each program that needs no training, the ways of writing it."""
