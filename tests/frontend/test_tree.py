"""Pytrees follow JAX's conventions."""

import collections
import dataclasses

import jax
import pytest

import stepwell as sw
from stepwell import tree, tree_util

Point = collections.namedtuple("Point", "x y")
NESTED = {"b": [1, None, (2,)], "a": Point(3, {"z": 4, "y": 5})}


@tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weight: float
    name: str = dataclasses.field(metadata={"static": True})


@tree_util.register_pytree_node_class
class Pair:
    def __init__(self, *items):
        self.items = items

    def tree_flatten(self):
        return self.items, None

    @classmethod
    def tree_unflatten(cls, static, items):
        return cls(*items)


def test_leaves_paths_and_order_are_jaxs():
    def describe(m):
        named = m.tree.map_with_path(lambda path, x: (m.tree_util.keystr(path), x), NESTED)
        simple = [
            m.tree_util.keystr(path, simple=True, separator="/")
            for path, _ in m.tree.leaves_with_path(NESTED)
        ]
        return m.tree.leaves(NESTED), repr(named), simple, m.tree.reduce(max, NESTED)

    assert describe(sw) == describe(jax)


def test_map_takes_the_first_tree_as_a_prefix():
    assert tree.map(lambda n, xs: xs * n, [2, None], [[1], None]) == [[1, 1], None]
    assert tree.broadcast((1, 2), ([0, 0], 0)) == ([1, 1], 2)
    with pytest.raises(ValueError):
        tree.map(max, [1], (1,))


def test_transpose():
    rows = [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    assert tree.transpose(tree.structure([0, 0]), None, rows) == {"a": [1, 3], "b": [2, 4]}


def test_registered_classes(reference):
    model = Pair(Layer(2.0, "first"), tree_util.Partial(pow, 3))
    paths = [tree_util.keystr(path) for path, _ in tree.leaves_with_path(model)]
    assert paths[0] == "[<flat index 0>].weight"
    result = sw.jit(lambda m: Layer(m.items[1](2) * m.items[0].weight, m.items[0].name))(model)
    assert result == Layer(18.0, "first")
    assert tree.structure(Layer(1, "a")) != tree.structure(Layer(1, "b"))
