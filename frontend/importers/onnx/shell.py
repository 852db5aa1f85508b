"""What `stepwell run`, `export` and `explain` do with a model."""

from __future__ import annotations

import itertools
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from stepwell.frontend.config import enable_x64
from stepwell.frontend.importers.onnx.model import Input, Model, signature
from stepwell.frontend.jit import Lowered, jit
from stepwell.frontend.web.export import export
from stepwell.frontend.web.functions import Function

Arrays = dict[str, NDArray[Any]]


def read_inputs(model: Model, arguments: Sequence[str]) -> Arrays:
    """Each argument is NAME=FILE.npy, a FILE.npy for the next input not named, or a FILE.npz."""
    named: list[tuple[str, NDArray[Any]]] = []
    unnamed: list[NDArray[Any]] = []
    for argument in arguments:
        name, path = ("", argument) if Path(argument).exists() else argument.rpartition("=")[::2]
        content = _read(path)
        if isinstance(content, dict):
            named += content.items()
        elif name:
            named.append((name, content))
        else:
            unnamed.append(content)
    inputs = dict(named)
    left = [name for name in model.inputs if name not in inputs]
    if len(inputs) < len(named) or len(unnamed) > len(left):
        raise ValueError(f"an input is given twice, or there are too many, for {model}")
    return inputs | dict(zip(left, unnamed, strict=False))


def _read(path: str) -> NDArray[Any] | Arrays:
    try:
        with open(path, "rb") as file:
            content = np.load(file)
            return content if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise ValueError(f"{path} is not a whole .npy or .npz file of numbers") from None


def run(model: Model, inputs: Arrays) -> Arrays:
    """The outputs. The items of a sequence are NAME.0, NAME.1 and so on."""
    outputs: dict[str, Any] = {}
    for name, result in model(**inputs).items():
        if isinstance(result, list):
            outputs |= {f"{name}.{number}": np.asarray(x) for number, x in enumerate(result)}
        elif result is not None:
            outputs[name] = np.asarray(result)
    return outputs


def save(path: Path, arrays: Arrays) -> None:
    """Writes a .npz file. `np.savez` would take a name such as "file" for its own."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)


def export_model(
    model: Model,
    directory: Path,
    examples: Arrays,
    fixed: Arrays,
    sizes: Mapping[str, Sequence[int]],
) -> None:
    """Exports `run`, which takes the inputs that are not `fixed`, for each choice of sizes."""
    function, free = _with_fixed(model, examples, fixed)
    with enable_x64():
        variants = [Function(function, *arrays) for arrays in _examples(free, examples, sizes)]
        export(directory, functions={"run": variants})


def lower_model(
    model: Model, examples: Arrays, fixed: Arrays, sizes: Mapping[str, Sequence[int]]
) -> ModuleOp:
    """The function that `export_model` would export, for one choice of sizes."""
    function, free = _with_fixed(model, examples, fixed)
    if any(len(choices) > 1 for choices in sizes.values()):
        raise ValueError("give each --dim one size")
    with enable_x64():
        lowered: Lowered = jit(function).lower(*next(_examples(free, examples, sizes)))
    return lowered.compiler_ir()


def _with_fixed(
    model: Model, examples: Arrays, fixed: Arrays
) -> tuple[Callable[..., Any], dict[str, Input]]:
    """The model as a function of the inputs that are not `fixed`, and those inputs."""
    free = {name: declared for name, declared in model.inputs.items() if name not in fixed}
    if unknown := sorted(examples.keys() - free.keys()):
        raise ValueError(f"{unknown} are not among the inputs to export, {list(free)}")

    def function(*arrays: Any) -> dict[str, Any]:
        return model(**dict(zip(free, arrays, strict=True)), **fixed)

    function.__signature__ = signature(list(free))  # type: ignore[attr-defined]
    return function, free


def _examples(
    inputs: Mapping[str, Input], given: Arrays, sizes: Mapping[str, Sequence[int]]
) -> Iterator[list[NDArray[Any]]]:
    """Zeros stand in for the inputs that have no example."""
    shapes = {name: x.shape for name, x in inputs.items() if name not in given}
    if unsized := [name for name, shape in shapes.items() if shape is None or "?" in shape]:
        raise ValueError(f"the model leaves the shapes of {unsized} open; give example .npy files")
    names = {size for shape in shapes.values() for size in shape or () if isinstance(size, str)}
    if names != sizes.keys():
        wanted = " ".join(f"--dim {name}=N" for name in sorted(names)) or "no --dim"
        raise ValueError(f"an export has fixed shapes, and this one needs {wanted}")
    for choice in itertools.product(*sizes.values()):
        chosen: dict[int | str, int] = dict(zip(sizes, choice, strict=True))
        yield [
            x.accept(name, given[name])
            if name in given
            else np.zeros([int(chosen.get(size, size)) for size in x.shape or ()], x.dtype)
            for name, x in inputs.items()
        ]
