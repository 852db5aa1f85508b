"""How JavaScript sees pytrees of arrays. backends/web/arrays.js reads these descriptions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, TypedDict

from stepwell.dialects.types import Type
from stepwell.frontend import tree

ELEMENTS = {
    "bool": ("BOOL", "Uint8Array"),
    "uint8": ("U8", "Uint8Array"),
    "int8": ("I8", "Int8Array"),
    "uint16": ("U16", "Uint16Array"),
    "int16": ("I16", "Int16Array"),
    "uint32": ("U32", "Uint32Array"),
    "int32": ("I32", "Int32Array"),
    "uint64": ("U64", "BigUint64Array"),
    "int64": ("I64", "BigInt64Array"),
    "float16": ("F16", "Uint16Array"),
    "bfloat16": ("BF16", "Uint16Array"),
    "float32": ("F32", "Float32Array"),
    "float64": ("F64", "Float64Array"),
    "complex64": ("C64", "Float32Array"),
}
"""For each element type, its name in safetensors and the typed array that holds it."""

TYPED_ARRAYS = dict(ELEMENTS.values())

Skeleton: TypeAlias = "int | list[Skeleton] | dict[str, list[Any]] | None"
"""A leaf's position, a list, the `keys` and `values` of an object, or null."""


class Leaf(TypedDict):
    name: str
    dtype: str
    shape: list[int]
    length: int
    """Of the typed array, in which a complex number is two elements."""


def leaf(name: str, type: Type) -> Leaf:
    if type.dtype.name not in ELEMENTS:
        raise TypeError(f"web.export: {name} is {type.dtype}, which JavaScript has no array for")
    length = type.size * (2 if type.dtype.kind == "c" else 1)
    return Leaf(name=name, dtype=ELEMENTS[type.dtype.name][0], shape=[*type.shape], length=length)


def describe(
    structure: tree.PyTreeDef, types: Sequence[Type], root: str, first: int = 0
) -> tuple[Skeleton, list[Leaf]]:
    """The skeleton of a pytree, numbered from `first`, and its leaves, named by their paths."""
    names: list[str] = []
    skeleton = _skeleton(structure, (root,) if root else (), names, itertools.count(first))
    return skeleton, [leaf(name or "state", type) for name, type in zip(names, types, strict=True)]


def _skeleton(
    node: tree.PyTreeDef, path: tuple[str, ...], names: list[str], numbers: Iterator[int]
) -> Skeleton:
    if node.is_leaf():
        names.append(".".join(path))
        return next(numbers)
    if node.type is type(None):
        return None
    entries = getattr(node.type, "_fields", None) or node.entries()
    keys = [x if isinstance(x, str) else tree.keystr((x,), simple=True) for x in entries]
    if len(set(keys)) < len(keys):
        raise ValueError(f"web.export: the keys {entries} would not be distinct in JavaScript")
    children = zip(keys, node.children(), strict=True)
    values = [_skeleton(child, (*path, key), names, numbers) for key, child in children]
    is_list = keys == [*map(str, range(len(keys)))] and not issubclass(node.type or list, dict)
    return values if is_list else {"keys": keys, "values": values}
