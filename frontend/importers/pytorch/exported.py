"""A PyTorch model as a function of arrays, by way of `torch.export`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree as pytree

from stepwell.dialects.types import tensor
from stepwell.frontend.array import Array, upload
from stepwell.frontend.config import enable_x64
from stepwell.frontend.importers.declared import as_declared
from stepwell.frontend.importers.errors import UnsupportedOpsError
from stepwell.frontend.importers.pytorch.graph import Graph, decompositions
from stepwell.frontend.importers.pytorch.layouts import Sizes, declared
from stepwell.frontend.importers.pytorch.tensors import OUR_DTYPES, to_numpy
from stepwell.frontend.jit import jit

_MODEL, _HINT = "the PyTorch model", "(call `model.eval()` first)"


class Model:
    """Called like the model, with a copy of its weights. `apply` takes them as an argument."""

    def __init__(self, model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        # A tensor that is given twice would be exported as one argument.
        examples = pytree.tree_map_only(torch.Tensor, torch.clone, (tuple(args), dict(kwargs)))
        program = torch.export.export(model, *examples)
        program = program.run_decompositions(dict(decompositions()))
        signature, self.__name__ = program.graph_signature, type(model).__name__
        self._graph = Graph(program.graph_module)
        changed = [x.target for x in signature.output_specs if x.kind != OutputKind.USER_OUTPUT]
        if changed:
            raise UnsupportedOpsError(_MODEL, [f"a change to {name} {_HINT}" for name in changed])
        self._inputs, self._keywords = program.call_spec.in_spec, list(kwargs)
        self._outputs = program.call_spec.out_spec
        nodes = dict(zip(self._graph.placeholders, signature.input_specs, strict=True))
        self._arguments = [node for node, x in nodes.items() if x.kind == InputKind.USER_INPUT]

        tensors, names = {**program.state_dict, **program.constants}, dict[int, str]()
        self._weights = {
            node: names.setdefault(id(tensors[x.target]), x.target)
            for node, x in nodes.items()
            if x.kind != InputKind.USER_INPUT
        }
        self.state = {name: upload(to_numpy(tensors[name])) for name in names.values()}
        """The parameters and buffers, by their names in PyTorch. Tied ones appear once."""
        self._jitted = jit(self._main)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.apply(self.state, *args, **kwargs)

    def apply(self, state: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
        if kwargs.keys() == set(self._keywords):
            kwargs = {name: kwargs[name] for name in self._keywords}
        leaves, structure = pytree.tree_flatten((args, kwargs))
        if structure != self._inputs:
            expected = pytree.tree_unflatten([x.name for x in self._arguments], self._inputs)
            raise TypeError(f"{self.__name__} was exported for the arguments {expected}")
        given = [*(state[name] for name in self._weights.values()), *leaves]
        with enable_x64():
            results = self._jitted(list(map(_as_input, given, [*self._weights, *self._arguments])))
        result = pytree.tree_unflatten(results, self._outputs)
        return dict(result) if isinstance(result, Mapping) else result

    def _main(self, arrays: list[Array | None]) -> list[Any]:
        inputs = dict(zip([*self._weights, *self._arguments], arrays, strict=True))
        wanted = [x for x in self._graph.outputs if isinstance(x, Node)]
        values = iter(self._graph.apply(inputs, wanted, Sizes([], []), _no_key))
        return [next(values) if isinstance(x, Node) else x for x in self._graph.outputs]


def _as_input(x: Any, node: Node) -> Any:
    like = declared(node)
    if isinstance(like, torch.Tensor):
        x = to_numpy(x) if isinstance(x, torch.Tensor) else x
        return as_declared(x, tensor(like.shape, OUR_DTYPES[like.dtype]), node.name)
    if isinstance(x, Array) or x != like:
        raise TypeError(f"{node.name} was exported as the constant {like!r}, but is {x!r}")
    return None


def _no_key() -> NoReturn:
    raise UnsupportedOpsError(_MODEL, [f"random numbers {_HINT}"])
