"""From ONNX's messages to a `Graph`: checking each node against its schema, and finding its rule.

A node gets the attributes' defaults of its own opset, so a rule sees old and new nodes alike. An
operator without a rule runs as the function body that its schema gives.
"""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

import numpy as np
import onnx
from onnx import AttributeProto, defs, helper, numpy_helper

from stepwell.frontend.importers.errors import CorruptModelError
from stepwell.frontend.importers.onnx.graph import Graph, Node
from stepwell.frontend.importers.onnx.operators import NEWEST_OPSET, RANDOM, RULES
from stepwell.frontend.importers.onnx.values import (
    ELEMENT_TYPES,
    Constant,
    describe_type,
    unsupported,
)

_NAMES_A_TYPE = {"to", "dtype", "output_dtype", "output_datatype"}
_WITHOUT_EFFECT = {"consumed_inputs", "output_sequence"}
_SUB_BYTE: dict[int, type] = {
    onnx.TensorProto.INT4: np.int8,
    onnx.TensorProto.UINT4: np.uint8,
}


@functools.cache
def _parameters(rule: Callable[..., Any]) -> dict[str, tuple[Any, ...]]:
    """The names that a rule takes, each with the values that it allows, if it lists them."""
    return {
        name: get_args(p.annotation) if get_origin(p.annotation) is Literal else ()
        for name, p in inspect.signature(rule, eval_str=True).parameters.items()
    }


def read_model(model: onnx.ModelProto) -> Graph:
    reader = _Reader(_opsets(model), {})
    graph = reader.finish(reader.graph(model.graph))
    if graph.free:
        raise CorruptModelError(f"{sorted(graph.free)} are used before anything defines them")
    return graph


def tensor_type(declared: onnx.TypeProto) -> onnx.TypeProto.Tensor:
    """The type of a tensor, or of those that a sequence or an optional holds."""
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return tensor_type(getattr(declared, kind).elem_type)
    return declared.tensor_type


class _Reader:
    def __init__(self, opsets: Mapping[str, int], bound: Mapping[str, AttributeProto]) -> None:
        self.opsets = opsets
        self.bound = bound
        """In a function's body, the attributes of the node that calls it."""
        self.missing: set[str] = set()
        if self.opsets.get("", 0) > (newest := min(NEWEST_OPSET, defs.onnx_opset_version())):
            raise unsupported(f"opset {self.opsets['']} (the newest known is {newest})")

    def finish(self, graph: Graph) -> Graph:
        if self.missing:
            raise unsupported(*self.missing)
        return graph

    def graph(self, proto: onnx.GraphProto) -> Graph:
        for value in (*proto.input, *proto.output):
            self.require_type(tensor_type(value.type).elem_type)
        others = {x for n in _all_nodes(proto) if n.op_type != "DequantizeLinear" for x in n.input}
        constants = {x.name: self.tensor(x, x.name not in others) for x in proto.initializer}
        constants |= {x.values.name: self.sparse(x) for x in proto.sparse_initializer}
        inputs, outputs = ([x.name for x in values] for values in (proto.input, proto.output))
        return Graph(inputs, constants, list(map(self.node, proto.node)), outputs)

    def require_type(self, code: int) -> None:
        if code and code not in ELEMENT_TYPES:
            self.missing.add(describe_type(code))

    def tensor(self, proto: onnx.TensorProto, only_dequantised: bool = False) -> Constant:
        if proto.data_location == proto.EXTERNAL:
            raise ValueError(
                f"the elements of {proto.name!r} are in another file\n"
                "  hint: pass the model's path, so that the file can be found beside it"
            )
        try:
            array = numpy_helper.to_array(proto)
        except (ValueError, TypeError, KeyError) as error:
            raise CorruptModelError(f"cannot read the tensor {proto.name!r}: {error}") from None
        if only_dequantised and proto.data_type in _SUB_BYTE:
            return Constant(array.astype(_SUB_BYTE[proto.data_type]))
        self.require_type(proto.data_type)
        return Constant(array)

    def sparse(self, proto: onnx.SparseTensorProto) -> Constant:
        values, places = self.tensor(proto.values).array, self.tensor(proto.indices).array
        try:
            dense = np.zeros(tuple(proto.dims), values.dtype)
            flat = np.ravel_multi_index(tuple(places.T), dense.shape) if places.ndim > 1 else places
            dense.reshape(-1)[flat] = values
        except (ValueError, IndexError) as error:
            raise CorruptModelError(f"cannot read {proto.values.name!r}: {error}") from None
        return Constant(dense)

    def attribute(self, proto: AttributeProto) -> Any:
        value = helper.get_attribute_value(proto)
        match proto.type:
            case AttributeProto.GRAPH:
                return self.graph(value)
            case AttributeProto.TENSOR:
                return self.tensor(value)
            case AttributeProto.SPARSE_TENSOR:
                return self.sparse(value)
            case AttributeProto.STRING:
                return value.decode(errors="replace")
            case AttributeProto.STRINGS:
                return [x.decode(errors="replace") for x in value]
            case AttributeProto.INT if proto.name in _NAMES_A_TYPE:
                self.require_type(value)
        return value

    def node(self, proto: onnx.NodeProto) -> Node:
        domain = _domain(proto.domain)
        name = f"{domain}.{proto.op_type}".lstrip(".")
        label = f"the {name} node {proto.name or ', '.join(proto.output)!r}"
        if domain not in self.opsets:
            raise CorruptModelError(f"{label} needs an opset that the model does not import")
        inputs, outputs = _trimmed(proto.input), _trimmed(proto.output)
        given = self.resolved(proto.attribute)
        attributes = {key: self.attribute(x) for key, x in given.items()}
        rule, opset = RULES.get(name), self.opsets[domain]
        exists = defs.has(proto.op_type, opset, domain) and name not in RANDOM
        schema = defs.get_schema(proto.op_type, opset, domain) if exists else None
        if schema is None or not (rule or _has_body(schema)):
            self.missing.add(name)
            return Node(label, _not_supported, inputs, outputs, {})
        _check(label, schema, inputs, given)
        declared = schema.attributes.items()
        defaults = {key: x.default_value for key, x in declared if x.default_value.type}
        if rule is None:
            call = helper.make_node(proto.op_type, inputs, outputs, domain=domain)
            call.attribute.extend((defaults | given).values())
            graphs = {key: x for key, x in attributes.items() if isinstance(x, Graph)}
            if any(graph.free for graph in graphs.values()):
                self.missing.add(f"{name} whose subgraphs read the enclosing graph")
            return Node(
                label, functools.partial(_expand, schema, self.opsets, call), inputs, outputs, {}
            )
        usual = {key: self.attribute(x) for key, x in defaults.items()}
        accepted = _parameters(rule)
        for key, value in attributes.items():
            allowed = accepted.get(key, [usual.get(key)])
            if allowed and value not in allowed and key not in _WITHOUT_EFFECT:
                self.missing.add(f"{name} with {key}={value!r:.40}")
        offered = usual | attributes | {"opset": opset, "outputs": len(outputs)}
        return Node(label, rule, inputs, outputs, {k: offered[k] for k in accepted if k in offered})

    def resolved(self, attributes: Iterable[AttributeProto]) -> dict[str, AttributeProto]:
        """A node's attributes. One that refers to the caller's is replaced by it, or dropped."""
        found = {}
        for attribute in attributes:
            if not attribute.ref_attr_name:
                found[attribute.name] = attribute
            elif attribute.ref_attr_name in self.bound:
                found[attribute.name] = copy.copy(self.bound[attribute.ref_attr_name])
                found[attribute.name].name = attribute.name
        return found


def _opsets(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {_domain(x.domain): x.version for x in owner.opset_import}


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _trimmed(names: Iterable[str]) -> list[str]:
    """Without the empty names at the end, which stand for absent values."""
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _not_supported(*inputs: Any) -> None:
    raise AssertionError("a graph with such a node is refused before it can run")


def _check(
    label: str, schema: defs.OpSchema, inputs: list[str], given: Mapping[str, AttributeProto]
) -> None:
    single = defs.OpSchema.FormalParameterOption.Single
    absent = [
        x.name
        for n, x in enumerate(schema.inputs)
        if x.option == single and not any(inputs[n : n + 1])
    ]
    absent += [key for key, x in schema.attributes.items() if x.required and key not in given]
    if absent:
        raise CorruptModelError(f"{label} lacks {', '.join(absent)}")
    if len(inputs) > schema.max_input:
        raise CorruptModelError(f"{label} has {len(inputs)} inputs, of at most {schema.max_input}")
    for key, attribute in given.items():
        declared: Any = schema.attributes.get(key)  # onnx's stubs hide that its type is a number.
        if declared is None or int(declared.type) != attribute.type:
            kind = AttributeProto.AttributeType.Name(attribute.type).lower()
            raise CorruptModelError(f"{label} cannot have an attribute {key!r} of type {kind}")


def _has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def _body(schema: Any, opset: int, call: onnx.NodeProto, inputs: Iterable[Any]) -> bytes:
    """An operator's function body. Some are written only for later opsets than the operator's."""
    versions = schema.function_opset_versions or schema.context_dependent_function_opset_versions
    version = max((v for v in versions if v <= opset), default=min(versions))
    if schema.function_opset_versions:
        return bytes(schema.get_function_with_opset_version(version))
    types = [_type_proto(x).SerializeToString() for x in inputs]
    write = schema.get_context_dependent_function_with_opset_version
    return bytes(write(version, call.SerializeToString(), types))


def _expand(
    schema: defs.OpSchema, opsets: Mapping[str, int], call: onnx.NodeProto, *inputs: Any
) -> tuple[Any, ...]:
    """Runs an operator as its function body, which may depend on the inputs' types."""
    body = onnx.FunctionProto.FromString(_body(schema, opsets[schema.domain], call, inputs))
    if not body.node:
        raise ValueError(f"ONNX does not define {call.op_type} for these inputs and attributes")
    reader = _Reader({**opsets, **_opsets(body)}, {x.name: x for x in call.attribute})
    outputs = [formal for formal, actual in zip(body.output, call.output, strict=False) if actual]
    graph = reader.finish(Graph(body.input, {}, list(map(reader.node, body.node)), outputs))
    results = iter(graph.call([*inputs, *[None] * (len(body.input) - len(inputs))], {}))
    return tuple(next(results) if actual else None for actual in call.output)


def _type_proto(x: Any) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
