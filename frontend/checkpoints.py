"""Pytrees in safetensors files. Each array is named by its path, as in `blocks.0.up.weight`."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from stepwell.dialects.types import C128, F64, category
from stepwell.frontend import tree as trees
from stepwell.frontend.array import spec_of, upload
from stepwell.frontend.specs import host_array

__all__ = ["CheckpointError", "load", "named_leaves", "read", "restore", "save"]

_PAIRED = "stepwell.complex128:"
"""The format has no complex128. A metadata key with this prefix marks pairs of floats as one."""


class CheckpointError(ValueError):
    """A file is damaged, or its arrays are not the ones that a pytree needs."""


def named_leaves(tree: Any) -> dict[str, Any]:
    """The leaves of a pytree, by their dotted paths."""
    named: dict[str, Any] = {}
    for path, leaf in trees.leaves_with_path(tree):
        name = trees.keystr(path, simple=True, separator=".")
        if name in named:
            raise CheckpointError(f"two leaves would both be named {name!r}")
        named[name] = leaf
    return named


def save(path: str | os.PathLike[str], tree: Any) -> None:
    """Writes a pytree of arrays and numbers. If that fails at any point, `path` is as it was."""
    target, arrays, metadata = Path(path).resolve(), {}, {}
    for name, leaf in named_leaves(tree).items():
        if name == "__metadata__":
            raise CheckpointError(f"cannot save {name!r}: safetensors reserves the name")
        try:
            spec_of(leaf)
        except TypeError as error:
            raise TypeError(f"cannot save {name!r}: {error}") from None
        array = np.asarray(leaf, order="C")
        if array.dtype == C128:
            array, metadata[_PAIRED + name] = array[..., None].view(F64), "pairs"
        arrays[name] = array
    target.parent.mkdir(parents=True, exist_ok=True)
    # A rename is atomic within one file system, once the data has reached the disk.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
        draft = Path(folder, target.name)
        draft.touch()
        mode = (target if target.exists() else draft).stat().st_mode
        save_file(arrays, draft, metadata or None)  # Which makes the file private.
        with draft.open("rb+") as file:
            draft.chmod(mode)
            os.fsync(file.fileno())
        draft.replace(target)


def read(path: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
    """Everything in any safetensors file, as NumPy arrays by name."""
    try:
        # Python's `open` says why a path cannot be read, where the library does not.
        with open(path, "rb"), safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            marks = file.metadata() or {}
    except SafetensorError as error:
        raise CheckpointError(f"{path} is truncated, or is not safetensors: {error}") from None
    return {k: x.view(C128)[..., 0] if _PAIRED + k in marks else x for k, x in arrays.items()}


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def restore(like: Any, arrays: Mapping[str, Any], *, strict: bool = True) -> Any:
    """The pytree `like` with each leaf replaced by the array of its name, in the leaf's own type.

    The leaves of `like` may be `ShapeDtypeStruct`s, as from `eval_shape`. Each must have an array
    of its shape and its kind of number. If `strict`, no array may be left over.
    """
    wanted = {name: spec_of(leaf) for name, leaf in named_leaves(like).items()}
    found, problems = {}, []
    for name in filter(arrays.__contains__, wanted):
        x, type = np.asarray(arrays[name]), wanted[name].type
        if (x.shape, category(x.dtype)) != (type.shape, category(type.dtype)):
            problems.append(f"{name} is {x.dtype}{list(x.shape)}, but should be {wanted[name]}")
            continue
        try:
            found[name] = host_array(x, type.dtype)
        except OverflowError as error:
            problems.append(f"{name}: {error}")
    if missing := [name for name in wanted if name not in arrays]:
        problems.append(f"missing: {_listed(missing)}")
    if strict and (extra := [name for name in arrays if name not in wanted]):
        problems.append(f"unexpected: {_listed(extra)} (`strict=False` ignores them)")
    if problems:
        raise CheckpointError("\n  ".join(["the arrays do not fit the tree", *problems]))
    leaves = [
        upload(found[k], s.weak, s.device if s.committed else None) for k, s in wanted.items()
    ]
    return trees.unflatten(trees.structure(like), leaves)


def load(path: str | os.PathLike[str], like: Any, *, strict: bool = True) -> Any:
    """The pytree in a file, given one `like` it. See `restore`."""
    arrays = read(path)
    try:
        return restore(like, arrays, strict=strict)
    except CheckpointError as error:
        raise CheckpointError(f"{path}: {error}") from None
