"""A graph whose nodes are bound to their rules, and running it as array code."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stepwell.frontend.importers.errors import CorruptModelError
from stepwell.frontend.importers.onnx.values import Constant


@dataclass(frozen=True)
class Node:
    label: str
    rule: Callable[..., Any]
    """Takes the inputs by position and the attributes by name. Several results are a tuple."""
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, Any]

    @property
    def reads(self) -> set[str]:
        """The inputs, and the names that subgraphs take from around the node."""
        inner = [x.free for x in self.attributes.values() if isinstance(x, Graph)]
        return set(self.inputs).union(*inner) - {""}

    def run(self, scope: Mapping[str, Any]) -> dict[str, Any]:
        try:
            inputs = [scope[name] if name else None for name in self.inputs]
            attributes = {name: _bound(x, scope) for name, x in self.attributes.items()}
            result = self.rule(*inputs, **attributes)
            results = result if isinstance(result, tuple) else (result,)
            if len(results) < len(self.outputs):
                raise CorruptModelError(f"{len(self.outputs)} outputs, but {len(results)} results")
        except Exception as error:
            error.add_note(f"  in {self.label}")
            raise
        return dict(zip(self.outputs, results, strict=False))


def _bound(attribute: Any, scope: Mapping[str, Any]) -> Any:
    if isinstance(attribute, Graph):
        return lambda *inputs: attribute.call(inputs, scope)
    return attribute.load() if isinstance(attribute, Constant) else attribute


class Graph:
    def __init__(
        self,
        inputs: Sequence[str],
        constants: Mapping[str, Constant],
        nodes: Sequence[Node],
        outputs: Sequence[str],
    ) -> None:
        self.inputs, self.constants, self.outputs = inputs, constants, outputs
        self._steps: list[tuple[Node, set[str]]] = []
        """Each node that an output needs, with the names that nothing reads after it."""
        live = set(outputs)
        for node in reversed(nodes):
            if not live.isdisjoint(node.outputs):
                self._steps.append((node, node.reads - live))
                live.difference_update(node.outputs)
                live.update(node.reads)
        self._steps.reverse()
        self.free = live.difference(inputs, constants)
        """The names that are read from enclosing graphs."""

    def call(self, inputs: Sequence[Any], outer: Mapping[str, Any]) -> tuple[Any, ...]:
        """Runs a subgraph, whose inputs go by position."""
        given = dict(zip(self.inputs, inputs, strict=False))
        return self.run({name: outer[name] for name in self.free} | given)

    def run(self, values: Mapping[str, Any]) -> tuple[Any, ...]:
        scope = _Scope(self.constants)
        scope.update(values)
        for node, finished in self._steps:
            scope.update(node.run(scope))
            for name in finished:
                scope.pop(name, None)
        return tuple(scope[name] for name in self.outputs)


class _Scope(dict[str, Any]):
    """Values by name. A constant is loaded when it is read, unless an input took its place."""

    def __init__(self, constants: Mapping[str, Constant]) -> None:
        self._constants = constants

    def __missing__(self, name: str) -> Any:
        return self._constants[name].load()
