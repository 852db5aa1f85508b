"""An ONNX model as a function, compiled for the shapes of each call."""

from __future__ import annotations

import inspect
import keyword
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from stepwell.dialects.types import DType, tensor
from stepwell.frontend import tree
from stepwell.frontend.array import Array
from stepwell.frontend.config import enable_x64
from stepwell.frontend.errors import ConcretizationTypeError
from stepwell.frontend.importers.declared import as_declared
from stepwell.frontend.importers.errors import CorruptModelError
from stepwell.frontend.importers.onnx import files
from stepwell.frontend.importers.onnx.reader import read_model, tensor_type
from stepwell.frontend.importers.onnx.values import ELEMENT_TYPES, UndecidedError, known
from stepwell.frontend.jit import jit
from stepwell.frontend.tracing import LARGEST_CONSTANT, Tracer, from_host


@dataclass(frozen=True)
class Input:
    """What a model declares of an input, or of each tensor in it if it is a sequence."""

    dtype: DType
    shape: tuple[int | str, ...] | None
    """A size that may vary is its name, or "?". None if even the rank may."""
    is_sequence: bool = False
    is_optional: bool = False

    @staticmethod
    def of(value: onnx.ValueInfoProto) -> Input:
        declared, outer = tensor_type(value.type), value.type
        if not declared.elem_type:
            raise CorruptModelError(f"the input {value.name!r} is not declared as a tensor")
        sizes = tuple(
            x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else x.dim_param or "?"
            for x in declared.shape.dim
        )
        is_optional = outer.HasField("optional_type")
        return Input(
            ELEMENT_TYPES[declared.elem_type],
            sizes if declared.HasField("shape") else None,
            (outer.optional_type.elem_type if is_optional else outer).HasField("sequence_type"),
            is_optional,
        )

    def __str__(self) -> str:
        return f"{self.dtype}[{'...' if self.shape is None else ', '.join(map(str, self.shape))}]"

    def accept(self, name: str, x: Any) -> Any:
        if x is None and self.is_optional:
            return None
        if self.is_sequence:
            return [self._tensor(name, item) for item in x]
        return self._tensor(name, x)

    def _tensor(self, name: str, x: Any) -> Any:
        shape = np.shape(x)
        if self.shape is not None and (
            len(shape) != len(self.shape)
            or any(isinstance(m, int) and m != n for m, n in zip(self.shape, shape, strict=True))
        ):
            raise TypeError(f"the input {name!r} must be {self}, got the shape {list(shape)}")
        return as_declared(x, tensor(shape, self.dtype), f"the input {name!r}")


class _NeedsValuesError(Exception):
    """Tracing can go on if the inputs that are its `args` are constants."""


class Model:
    """A function of a model's inputs, by position or by name, that returns its outputs by name.

    An array passed under the name of one of the `initializers` takes its place.
    """

    def __init__(self, proto: onnx.ModelProto) -> None:
        self._graph = graph = read_model(proto)
        self.initializers: dict[str, NDArray[Any]] = {
            name: constant.array for name, constant in graph.constants.items()
        }
        self._accepted = {name: Input(x.dtype, x.shape) for name, x in self.initializers.items()}
        self._accepted |= {value.name: Input.of(value) for value in proto.graph.input}
        self.inputs = {x: self._accepted[x] for x in graph.inputs if x not in self.initializers}
        self.outputs = list(graph.outputs)
        self._declared = [tensor_type(value.type).elem_type for value in proto.graph.output]
        self._deciding: set[str] = set()
        """The inputs whose elements have turned out to decide a shape."""
        self._is_op_by_op = False
        self._compiled = jit(self._specialised, static_argnums=1)
        self.__name__ = proto.graph.name or "model"
        self.__signature__ = signature(list(self.inputs))

    def __repr__(self) -> str:
        inputs = ", ".join(f"{name}: {declared}" for name, declared in self.inputs.items())
        return f"<ONNX model ({inputs}) -> {', '.join(self.outputs)}>"

    def __call__(self, /, *args: Any, **named: Any) -> dict[str, Any]:
        with enable_x64():
            given = self._by_name(args, named)
            inputs = {name: self._accepted[name].accept(name, x) for name, x in given.items()}
            return dict(zip(self.outputs, self._dispatch(inputs), strict=True))

    def _by_name(self, args: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(self.inputs, args, strict=False))
        optional = {name: None for name, x in self.inputs.items() if x.is_optional}
        problems = {
            "surplus arguments": list(range(len(self.inputs), len(args))),
            "inputs given twice": sorted(given.keys() & named.keys()),
            "unknown inputs": sorted(named.keys() - self._accepted.keys()),
            "missing inputs": sorted(self.inputs.keys() - {*given, *named, *optional}),
        }
        if found := [f"{problem} {names}" for problem, names in problems.items() if names]:
            raise TypeError(f"{', '.join(found)} in a call of {self}")
        return optional | given | named

    def _dispatch(self, inputs: dict[str, Any]) -> tuple[Any, ...]:
        """Compiles the whole graph if the values of a few small inputs settle all its shapes."""
        while not self._is_op_by_op:
            fixed = tuple(_Fixed(x, inputs[x]) for x in sorted(self._deciding & {*inputs}))
            traced = {name: x for name, x in inputs.items() if name not in self._deciding}
            try:
                return tuple(self._compiled(traced, fixed))
            except _NeedsValuesError as error:
                self._deciding.update(error.args)
            except ConcretizationTypeError:
                self._is_op_by_op = True
        return self._run(tree.map(lambda x: x if isinstance(x, Array) else from_host(x), inputs))

    def _specialised(self, inputs: dict[str, Any], fixed: tuple[_Fixed, ...]) -> tuple[Any, ...]:
        try:
            return self._run(inputs | {x.name: from_host(x.array) for x in fixed})
        except UndecidedError as error:
            unknowns = error.tracer.unknowns()
            small = [
                name
                for name, x in inputs.items()
                if isinstance(x, Tracer) and x.value in unknowns and x.size <= LARGEST_CONSTANT
            ]
            if len(small) < len(unknowns):
                raise
            raise _NeedsValuesError(*small) from None

    def _run(self, inputs: Mapping[str, Any]) -> tuple[Any, ...]:
        results = self._graph.run(inputs)
        for name, code, result in zip(self.outputs, self._declared, results, strict=True):
            if code and (others := {x.dtype for x in tree.leaves(result)} - {ELEMENT_TYPES[code]}):
                types = f"{others.pop()}, not the declared {ELEMENT_TYPES[code]}"
                raise CorruptModelError(f"the output {name!r} comes out as {types}")
        return results


class _Fixed:
    """An input as a static argument."""

    def __init__(self, name: str, x: Any) -> None:
        if (array := known(x)) is None:
            raise ConcretizationTypeError(
                f"the elements of the input {name!r} decide a shape, so it cannot be traced\n"
                "  hint: close over it as a NumPy array, or call the model outside `jit`"
            )
        self.name, self.array = name, array.copy()
        self._key = name, array.shape, array.tobytes()

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fixed) and self._key == other._key


def signature(names: list[str]) -> inspect.Signature:
    """For `help` and for an export's declarations, which need identifiers."""
    words = [re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) for name in names]
    if len(set(words)) < len(words) or any(map(keyword.iskeyword, words)) or not all(words):
        words = [f"{word}_{position}" for position, word in enumerate(words)]
    parameters = [inspect.Parameter(x, inspect.Parameter.POSITIONAL_OR_KEYWORD) for x in words]
    return inspect.Signature(parameters)


def load(source: str | os.PathLike[str] | bytes | onnx.ModelProto) -> Model:
    """Reads a model from a path, from a file's bytes or from a `ModelProto`.

    Raises `UnsupportedOpsError`, which lists all that is missing, or `CorruptModelError`.
    """
    path, content = None, source
    if not isinstance(content, bytes | onnx.ModelProto):
        path = Path(content)
        content = path.read_bytes()
    try:
        proto = content if isinstance(content, onnx.ModelProto) else files.parse(content)
        del content
        return Model(files.self_contained(proto, path and path.parent))
    except CorruptModelError as error:
        raise CorruptModelError(f"{path or 'this'} is not a valid ONNX model: {error}") from None
