"""The functions of an export, traced with the state as their first argument."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict

from xdsl.dialects.func import FuncOp

from stepwell.dialects import tensor
from stepwell.dialects.nodes import clone
from stepwell.dialects.params import Ints
from stepwell.dialects.replay import function
from stepwell.frontend import tree
from stepwell.frontend.array import spec_of
from stepwell.frontend.tracing import Traced, function_name, trace
from stepwell.frontend.web.interface import Leaf, Skeleton, describe


class Function:
    """A function to export, with examples of the arguments that JavaScript will pass.

    It is called as `function(state, *examples)`, or without the state if the export has none. With
    `updates_state` it returns `(new_state, result)`. An example is a pytree of arrays, numbers or
    `ShapeDtypeStruct`s.
    """

    def __init__(
        self, function: Callable[..., Any], /, *examples: Any, updates_state: bool = False
    ) -> None:
        if not callable(function):
            raise TypeError(f"web.Function: expected a function, got {function!r:.80}")
        self.function, self.examples, self.updates_state = function, examples, updates_state


class Parameter(TypedDict):
    name: str
    skeleton: Skeleton


class Signature(TypedDict):
    """What the loader knows of a variant."""

    program: int
    captures: list[int]
    """Positions among the export's constants."""
    updatesState: bool
    parameters: list[Parameter]
    leaves: list[Leaf]
    result: Skeleton
    results: list[Leaf]


@dataclass(frozen=True)
class Variant:
    """A function traced for one set of shapes. It takes its captures, the state and the inputs."""

    name: str
    source: Function
    traced: Traced
    takes_state: bool
    state_leaves: int

    @staticmethod
    def of(name: str, source: Function, state: Any) -> Variant:
        def body(state: Any, *arguments: Any) -> tuple[Any, Any]:
            answer = source.function(*(arguments if state is None else (state, *arguments)))
            return _checked_update(name, state, answer) if source.updates_state else (None, answer)

        if source.updates_state and state is None:
            raise ValueError(f"web.export: {name} updates the state, but there is no `state`")
        traced = trace(body, (state, *source.examples), name=function_name(source.function))
        if any(isinstance(op, tensor.CallbackOp) for op in traced.region.walk()):
            raise ValueError(
                f"web.export: {name} calls back into Python, which a page cannot do\n"
                "  hint: remove its `pure_callback` and `debug.print` calls"
            )
        return Variant(name, source, traced, state is not None, len(tree.leaves(state)))

    @property
    def updated_leaves(self) -> int:
        """How many of the first results are the new state."""
        return self.state_leaves if self.source.updates_state else 0

    def host_function(self, signature: Signature) -> FuncOp:
        op = function(f"f{signature['program']}", clone(self.traced.region))
        first = len(self.traced.captures)
        op.attributes["constants"] = Ints(tuple(signature["captures"]))
        if self.updated_leaves:
            op.attributes["donated"] = Ints(tuple(range(first, first + self.updated_leaves)))
        return op

    def signature(self, program: int, captures: list[int]) -> Signature:
        parameters, leaves = [], list[Leaf]()
        for name, example in zip(self._parameter_names(), self.source.examples, strict=True):
            arrays, structure = tree.flatten(example)
            types = [spec_of(x).type for x in arrays]
            skeleton, described = describe(structure, types, name, len(leaves))
            parameters.append(Parameter(name=name, skeleton=skeleton))
            leaves += described
        types = [spec.type for spec in self.traced.results[self.updated_leaves :]]
        result, results = describe(self.traced.result_tree.child(1), types, "result")
        return Signature(
            program=program,
            captures=captures,
            updatesState=self.source.updates_state,
            parameters=parameters,
            leaves=leaves,
            result=result,
            results=results,
        )

    def _parameter_names(self) -> list[str]:
        count = len(self.source.examples)
        declared = inspect.signature(self.source.function).parameters.values()
        names = [p.name for p in declared if p.kind <= p.POSITIONAL_OR_KEYWORD]
        names = names[self.takes_state :][:count]
        return names + [f"argument{n + 1}" for n in range(len(names), count)]


def _checked_update(name: str, state: Any, answer: Any) -> tuple[Any, Any]:
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise TypeError(
            f"web.export: {name} updates the state, so it must return (state, result), "
            f"not {tree.structure(answer)}\n  hint: the result may be None"
        )
    (before, structure), (after, new_structure) = tree.flatten(state), tree.flatten(answer[0])
    if structure != new_structure:
        raise TypeError(f"web.export: {name} turns the state {structure} into {new_structure}")
    for path, old, new in zip(tree.paths(structure), before, after, strict=True):
        if spec_of(old).type is not spec_of(new).type:
            raise TypeError(
                f"web.export: {name} turns state{tree.keystr(path)} "
                f"from {spec_of(old)} into {spec_of(new)}"
            )
    return answer[0], answer[1]
