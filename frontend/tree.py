"""Pytrees: nested containers whose leaves are arrays. optree does the walking.

As in JAX, None is a container with nothing in it, and a dictionary's keys are sorted.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import optree

PyTreeDef: TypeAlias = optree.PyTreeSpec
IsLeaf: TypeAlias = Callable[[Any], bool] | None
KeyPath: TypeAlias = tuple[Any, ...]
Class = TypeVar("Class", bound=type)

NAMESPACE = "stepwell"


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], PyTreeDef]:
    """The leaves, with dictionaries in the order of their keys, and the structure around them."""
    return optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)


def _with_sorted_keys(node: Any) -> Any:
    """optree rebuilds a dictionary in its first order, which equal structures need not share."""
    if type(node) is not dict:
        return node
    return {key: node[key] for key in optree.utils.total_order_sorted(node)}


def unflatten(treedef: PyTreeDef, leaves: Iterable[Any]) -> Any:
    """The pytree of this structure that holds these leaves."""
    return treedef.traverse(leaves, _with_sorted_keys)


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves, in the order of `flatten`."""
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: IsLeaf = None) -> PyTreeDef:
    """A pytree without its leaves."""
    return flatten(tree, is_leaf)[1]


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """Applies `f` to each leaf of `tree` and to what the other trees hold in the same place."""
    first, treedef = flatten(tree, is_leaf)
    columns = [first, *(treedef.flatten_up_to(other) for other in rest)]
    return unflatten(treedef, [f(*row) for row in zip(*columns, strict=True)])


_MISSING: Any = object()


def reduce(
    function: Callable[[Any, Any], Any],
    tree: Any,
    initializer: Any = _MISSING,
    is_leaf: IsLeaf = None,
) -> Any:
    """Folds a function over the leaves."""
    start = () if initializer is _MISSING else (initializer,)
    return functools.reduce(function, leaves(tree, is_leaf), *start)


def all_(tree: Any, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return all(leaves(tree, is_leaf))


def transpose(outer_treedef: PyTreeDef, inner_treedef: PyTreeDef | None, tree: Any) -> Any:
    """Turns a tree of trees inside out."""
    parts = outer_treedef.flatten_up_to(tree)
    inner = structure(parts[0]) if inner_treedef is None else inner_treedef
    columns = zip(*(inner.flatten_up_to(part) for part in parts), strict=True)
    return unflatten(inner, [unflatten(outer_treedef, column) for column in columns])


def broadcast(prefix_tree: Any, full_tree: Any, is_leaf: IsLeaf = None) -> Any:
    """`full_tree` with each leaf replaced by the leaf of `prefix_tree` that lies above it."""
    return map(lambda x, below: map(lambda _: x, below), prefix_tree, full_tree, is_leaf=is_leaf)


@dataclass(frozen=True)
class SequenceKey:
    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


@dataclass(frozen=True)
class DictKey:
    key: Hashable

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclass(frozen=True)
class GetAttrKey:
    name: str

    def __str__(self) -> str:
        return f".{self.name}"


@dataclass(frozen=True)
class FlattenedIndexKey:
    key: int

    def __str__(self) -> str:
        return f"[<flat index {self.key}>]"


def _key(step: Any) -> Any:
    if isinstance(step, optree.NamedTupleEntry | optree.StructSequenceEntry):
        return GetAttrKey(step.field)
    if isinstance(step, optree.FlattenedEntry):
        return FlattenedIndexKey(step.entry) if type(step.entry) is int else step.entry
    return (
        SequenceKey(step.entry) if isinstance(step, optree.SequenceEntry) else DictKey(step.entry)
    )


def paths(treedef: PyTreeDef) -> list[KeyPath]:
    """The way from the root to each leaf."""
    return [tuple(_key(step) for step in accessor) for accessor in treedef.accessors()]


def keystr(keys: KeyPath, *, simple: bool = False, separator: str = "") -> str:
    """A path as text, such as `['layers'][0].weight`; if `simple`, without the punctuation."""
    if simple:
        keys = tuple(
            next(iter(vars(k).values())) if dataclasses.is_dataclass(k) else k for k in keys
        )
    return separator.join(str(key) for key in keys)


def flatten_with_path(
    tree: Any, is_leaf: IsLeaf = None
) -> tuple[list[tuple[KeyPath, Any]], PyTreeDef]:
    """Like `flatten`, with each leaf paired with the keys that lead to it."""
    values, treedef = flatten(tree, is_leaf)
    return list(zip(paths(treedef), values, strict=True)), treedef


def leaves_with_path(tree: Any, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf, paired with the keys that lead to it."""
    return flatten_with_path(tree, is_leaf)[0]


def map_with_path(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """Like `map`, with each leaf's path as the first argument."""
    remaining = iter(paths(structure(tree, is_leaf)))
    return map(lambda *row: f(next(remaining), *row), tree, *rest, is_leaf=is_leaf)


def register_pytree_node(
    nodetype: type,
    flatten_func: Callable[[Any], Any],
    unflatten_func: Callable[[Any, Any], Any],
) -> None:
    """Makes a class a container.

    `flatten_func(node)` gives `(children, static)`, which `unflatten_func(static, children)`
    puts together again.
    """
    optree.register_pytree_node(
        nodetype,
        flatten_func,
        unflatten_func,
        path_entry_type=optree.FlattenedEntry,
        namespace=NAMESPACE,
    )


def register_pytree_with_keys(
    nodetype: type,
    flatten_with_keys: Callable[[Any], Any],
    unflatten_func: Callable[[Any, Any], Any],
    flatten_func: Callable[[Any], Any] | None = None,
) -> None:
    """Like `register_pytree_node`, with each child given as a pair of its key and itself."""

    def flatten_node(node: Any) -> tuple[Any, ...]:
        pairs, static = flatten_with_keys(node)
        pairs = list(pairs)
        return [child for _, child in pairs], static, [key for key, _ in pairs]

    register_pytree_node(nodetype, flatten_node, unflatten_func)


def register_pytree_node_class(cls: Class) -> Class:
    """Registers a class by its method `tree_flatten` and its class method `tree_unflatten`."""
    members: Any = cls
    register_pytree_node(cls, members.tree_flatten, members.tree_unflatten)
    return cls


def register_pytree_with_keys_class(cls: Class) -> Class:
    members: Any = cls
    register_pytree_with_keys(cls, members.tree_flatten_with_keys, members.tree_unflatten)
    return cls


def register_static(cls: Class) -> Class:
    """Makes a hashable class a container with no leaves, so that `jit` specialises on it."""
    register_pytree_node(cls, lambda node: ((), node), lambda node, _: node)
    return cls


def register_dataclass(
    nodetype: Class,
    data_fields: Sequence[str] | None = None,
    meta_fields: Sequence[str] | None = None,
    drop_fields: Sequence[str] = (),
) -> Class:
    """Makes a dataclass a container of its `data_fields`; its `meta_fields` are static.

    Without the two lists, the static fields are those whose metadata has `static=True`.
    """
    if (data_fields is None) != (meta_fields is None):
        raise TypeError("register_dataclass: give both data_fields and meta_fields, or neither")
    if data_fields is None or meta_fields is None:
        fields = [f for f in dataclasses.fields(nodetype) if f.init and f.name not in drop_fields]
        data_fields = [f.name for f in fields if not f.metadata.get("static")]
        meta_fields = [f.name for f in fields if f.metadata.get("static")]
    data, meta = tuple(data_fields), tuple(meta_fields)
    if dataclasses.is_dataclass(nodetype):
        expected = {f.name for f in dataclasses.fields(nodetype) if f.init} - {*drop_fields}
        if wrong := expected ^ {*data, *meta}:
            raise ValueError(f"register_dataclass: fields {sorted(wrong)} are missing or unknown")
    keys = tuple(GetAttrKey(name) for name in data)

    def flatten_node(node: Any) -> tuple[Any, ...]:
        return [getattr(node, n) for n in data], tuple(getattr(node, n) for n in meta), keys

    def unflatten_node(static: Any, children: Any) -> Any:
        return nodetype(**dict(zip(data + meta, (*children, *static), strict=True)))

    register_pytree_node(nodetype, flatten_node, unflatten_node)
    return nodetype


class Partial(functools.partial[Any]):
    """A partial application that is a pytree of its arguments, so that `jit` can take it."""


register_pytree_node(
    Partial,
    lambda node: ((node.args, node.keywords), node.func),
    lambda function, parts: Partial(function, *parts[0], **parts[1]),
)
