"""A graph of ATen ops as array code."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx import GraphModule, Node, map_arg

from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.importers.errors import UnsupportedOpsError
from stepwell.frontend.importers.pytorch import elementwise, networks, structure
from stepwell.frontend.importers.pytorch.layouts import Layout, Sizes, declared
from stepwell.frontend.importers.pytorch.rule import Call, Rule, cast
from stepwell.frontend.importers.pytorch.tensors import OUR_DTYPES, to_numpy
from stepwell.frontend.tracing import from_host

_RULES = elementwise.RULES | structure.RULES | networks.RULES
_RESULT_OPTIONS = frozenset(
    ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "requires_grad")
)
_IGNORED = ("_assert_", "sym_")
"""Checks, and ops whose results PyTorch has worked out from the inputs' sizes."""

# fmt: off
_DECOMPOSED = (
    "_batch_norm_no_update", "_batch_norm_with_update_functional", "_native_batch_norm_legit",
    "_native_batch_norm_legit_functional", "_native_batch_norm_legit_no_training",
    "native_batch_norm", "native_batch_norm_backward", "batch_norm_backward", "cudnn_batch_norm",
    "cudnn_batch_norm_backward", "native_group_norm", "native_dropout", "_fused_rms_norm", "elu",
    "leaky_relu", "fill", "linalg_vector_norm", "reflection_pad1d", "reflection_pad2d",
    "reflection_pad3d", "reflection_pad1d_backward", "reflection_pad2d_backward",
    "replication_pad1d", "replication_pad2d", "replication_pad3d", "upsample_nearest1d",
    "upsample_nearest2d", "upsample_nearest3d", "upsample_bilinear2d", "upsample_bicubic2d",
    "grid_sampler_2d", "affine_grid_generator", "clamp_min", "clamp_max",
    "col2im", "addmv", "bucketize", "dist", "ldexp",
)
# fmt: on


def _rule_name(op: Any) -> str:
    """An op's key in the tables, if it has one."""
    name = str(op).removeprefix("aten.")
    return name if name in _RULES else name.rpartition(".")[0]


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's own definitions of the ops that have no rule."""
    more = get_decompositions([getattr(torch.ops.aten, name) for name in _DECOMPOSED])
    table = dict(core_aten_decompositions()) | more
    return {op: definition for op, definition in table.items() if _rule_name(op) not in _RULES}


def _tensors(node: Node) -> list[torch.Tensor]:
    x = declared(node)
    return [x for x in (x if isinstance(x, list | tuple) else [x]) if isinstance(x, torch.Tensor)]


def _objections(node: Node) -> Iterator[str]:
    for x in _tensors(node):
        if x.dtype not in OUR_DTYPES or x.layout != torch.strided:
            yield f"a tensor of {x.layout if x.dtype in OUR_DTYPES else x.dtype}"
    if node.op != "call_function" or not isinstance(node.target, torch._ops.OperatorBase):
        return
    name, operands = _rule_name(node.target), node.all_input_nodes
    if name not in _RULES and not name.startswith(_IGNORED):
        yield str(node.target)
    elif name == "as_strided" and viewed(operands[0]) is not operands[0]:
        yield f"{node.target} of a view"
    elif "index" in name and isinstance(indices := node.args[1], list):
        kinds = [declared(index).dtype for index in indices if isinstance(index, Node)]
        is_fill = "put" in name and kinds == [torch.bool] and not declared(node.args[2]).ndim  # type: ignore[arg-type]
        if {torch.bool, torch.uint8} & set(kinds) and not is_fill:
            yield f"{node.target} with a mask"


def viewed(node: Node) -> Node:
    """The tensor whose memory `node` is a view of, with the same elements; or else `node`."""
    source: Any = node.args[0] if node.target is operator.getitem else node
    if not getattr(source.target, "is_view", False):
        return node
    base = source.args[0]
    before, after = declared(base), declared(node)
    is_same = before is not None and (before.dtype, before.is_conj()) == (
        after.dtype,
        after.is_conj(),
    )
    return viewed(base) if is_same else node


class Graph:
    """A graph all of whose ops are supported."""

    def __init__(self, module: GraphModule) -> None:
        self.module, self.nodes = module, list(module.graph.nodes)
        if unsupported := [objection for node in self.nodes for objection in _objections(node)]:
            raise UnsupportedOpsError("the PyTorch graph", unsupported)
        self.placeholders = [node for node in self.nodes if node.op == "placeholder"]
        self.outputs: list[Any] = list(self.nodes[-1].args[0])

    def needed(self, wanted: Iterable[Node]) -> list[Node]:
        """The nodes, in order, that lead to these. A size needs no tensor."""
        found = set(wanted)
        for node in reversed(self.nodes):
            if node in found and _tensors(node):
                found.update(node.all_input_nodes)
        return [node for node in self.nodes if node in found]

    def apply(
        self,
        inputs: dict[Node, Any],
        wanted: Sequence[Node],
        sizes: Sizes,
        new_key: Callable[[], Array],
    ) -> list[Any]:
        """Builds nodes into the current trace, which must have `enable_x64`."""
        values = dict(inputs)
        for node in self.needed(wanted):
            if node.op == "get_attr":
                values[node] = from_host(
                    to_numpy(operator.attrgetter(str(node.target))(self.module))
                )
            elif not _tensors(node):
                values[node] = sizes.number(declared(node))
            elif node.op != "placeholder":
                try:
                    values[node] = _results(node, values, sizes, new_key)
                except Exception as error:
                    error.add_note(f"while importing {node.format_node()}")
                    raise
        return [values[node] for node in wanted]


def _results(
    node: Node, values: dict[Node, Any], sizes: Sizes, new_key: Callable[[], Array]
) -> Any:
    operands: Any = map_arg((node.args, node.kwargs), values.__getitem__)
    args, kwargs = operands
    op: Any = node.target
    if op is operator.getitem:
        return args[0][args[1]]
    name, first = _rule_name(op), _tensors(node)[0]
    rule: Rule = _RULES[name]
    call = Call(sizes.shape(first.shape), OUR_DTYPES[first.dtype], new_key)
    if name in networks.ATTENTIONS:
        defaults = {x.name: x.default_value for x in op._schema.arguments}
        given = iter(rule(call, **defaults | dict(zip(defaults, args, strict=False)) | kwargs))
        # What a kernel leaves for its backward is in shapes of its own choice, and partly unused.
        return [_as_declared(next(given, 0), x, sizes, fits=False) for x in declared(node)]
    if name == "as_strided":
        args = (stored(args[0], sizes.layout(declared(node.all_input_nodes[0]))), *args[1:])
    results = rule(call, *args, **{k: x for k, x in kwargs.items() if k not in _RESULT_OPTIONS})
    if isinstance(declared(node), torch.Tensor):
        return _as_declared(results, first, sizes)
    return [_as_declared(x, y, sizes) for x, y in zip(results, declared(node), strict=True)]


def _as_declared(x: Any, like: Any, sizes: Sizes, *, fits: bool = True) -> Array | None:
    if not isinstance(like, torch.Tensor):
        return None
    result, shape = cast(0 if x is None else x, OUR_DTYPES[like.dtype]), sizes.shape(like.shape)
    if result.shape == shape:
        return result
    if 0 in shape:
        return jnp.zeros(shape, result.dtype)
    if fits:
        raise TypeError(f"the result has the shape {result.shape}, but is declared as {shape}")
    return jnp.broadcast_to(result, shape)


def stored(x: Array, layout: Layout) -> Array:
    """The elements in the order of a packed layout's memory."""
    if not layout.is_packed:
        raise UnsupportedOpsError("the PyTorch graph", ["aten.as_strided.default of a view"])
    return x.transpose(layout.order).ravel()
