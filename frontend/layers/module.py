"""The base of all layers, and the layers that have no parameters of their own."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from stepwell.frontend import numpy as jnp
from stepwell.frontend import random, tree
from stepwell.frontend.array import Array
from stepwell.frontend.checkpoints import named_leaves
from stepwell.frontend.random.keys import KeyLike
from stepwell.frontend.specs import ShapeDtypeStruct

__all__ = ["Dropout", "Lambda", "Module", "Sequential"]


def _is_module(x: Any) -> bool:
    return isinstance(x, Module)


class Module:
    """A pytree of its attributes. Subclass it, set them in `__init__`, and define `__call__`.

    An attribute that holds arrays or modules, at any depth, is a child. Any other is static: it
    must be hashable, and `jit` specialises on it. Which it is, is settled when it is set, so a
    module may be mapped to a tree of flags, axes or shapes.
    """

    __slots__ = ("__dict__", "_layout")
    _layout: tuple[tuple[tree.GetAttrKey, ...], tuple[tuple[str, Any], ...]]
    """The children's keys, and the static attributes: worked out once, not on each `jit` call."""

    def __init_subclass__(cls) -> None:
        tree.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        object.__setattr__(module, "_layout", ((), ()))
        return module

    def __setattr__(self, name: str, value: Any) -> None:
        parts = tree.leaves(value, is_leaf=_is_module)
        is_child = any(isinstance(x, Array | np.ndarray | ShapeDtypeStruct | Module) for x in parts)
        if not is_child:
            try:
                hash(value)
            except TypeError:
                raise TypeError(
                    f"{type(self).__name__}.{name} holds no arrays, so it is static and must be "
                    f"hashable; got {value!r:.80}\n  hint: use a tuple"
                ) from None
        vars(self)[name] = value
        self._settle(name, is_child)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._settle(name, is_child=False)

    def _settle(self, name: str, is_child: bool) -> None:
        """Brings the layout up to date with one attribute."""
        children = {key.name for key in self._layout[0]} - {name} | ({name} if is_child else set())
        static = tuple(sorted(item for item in vars(self).items() if item[0] not in children))
        object.__setattr__(self, "_layout", (tuple(map(tree.GetAttrKey, sorted(children))), static))

    def _flatten(self) -> tuple[list[Any], Any, Any]:
        attributes, keys = vars(self), self._layout[0]
        return [attributes[key.name] for key in keys], self._layout, keys

    @classmethod
    def _unflatten(cls, layout: Any, children: Any) -> Self:
        module = object.__new__(cls)
        object.__setattr__(module, "_layout", layout)
        vars(module).update(layout[1])
        vars(module).update(zip([key.name for key in layout[0]], children, strict=True))
        return module

    def __reduce__(self) -> tuple[Any, ...]:
        return self._unflatten, (self._layout, self._flatten()[0])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The layer's result at inference."""
        raise NotImplementedError(f"{type(self).__name__} does not define `__call__`")

    def train(self, x: Any, key: KeyLike | None = None) -> tuple[Any, Self]:
        """The layer's result in training, and the layer with any running statistics updated."""
        if self._differs_in_training():
            raise NotImplementedError(
                f"{type(self).__name__} holds a Dropout or a BatchNorm, but does not define `train`"
                "\n  hint: define `train(self, x, key)`, which calls theirs and returns "
                "`y, self.replace(...)`"
            )
        return self(x), self

    def _differs_in_training(self) -> bool:
        parts = tree.leaves(self._flatten()[0], is_leaf=_is_module)
        return any(_is_module(x) and x._differs_in_training() for x in parts)

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for some attributes."""
        if unknown := sorted(changes.keys() - vars(self).keys()):
            raise AttributeError(f"{type(self).__name__} has no attribute {', '.join(unknown)}")
        module = copy.copy(self)
        for name, value in changes.items():
            setattr(module, name, value)
        return module

    def parameters(self) -> dict[str, Any]:
        """Every array, by its attribute path: `blocks.0.attention.query.weight`."""
        return named_leaves(self)

    def __repr__(self) -> str:
        def show(x: Any) -> str:
            return str(x.spec) if isinstance(x, Array) else repr(x)

        attributes = ", ".join(f"{name}={show(x)}" for name, x in sorted(vars(self).items()))
        return f"{type(self).__name__}({attributes})"


class Lambda(Module):
    """A function without parameters, as a layer."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __call__(self, x: Any) -> Any:
        return self.function(x)


class Sequential(Module):
    """Applies layers, and plain functions, in order."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        self.layers = tuple(x if isinstance(x, Module) else Lambda(x) for x in layers)

    def __getitem__(self, index: int) -> Module:
        return self.layers[index]

    def __call__(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def train(self, x: Any, key: KeyLike | None = None) -> tuple[Any, Self]:
        updated = []
        for number, layer in enumerate(self.layers):
            x, layer = layer.train(x, None if key is None else random.fold_in(key, number))
            updated.append(layer)
        return x, self.replace(layers=tuple(updated))


class Dropout(Module):
    """Given a key, zeroes each element with probability `rate` and scales the rest to match."""

    def __init__(self, rate: float) -> None:
        if not 0 <= rate <= 1:
            raise ValueError(f"Dropout: the rate must lie between 0 and 1, got {rate}")
        self.rate = rate

    def __call__(self, x: Array, key: KeyLike | None = None) -> Array:
        if key is None or not self.rate:
            return x
        gain = 1 / (1 - self.rate) if self.rate < 1 else 0
        return jnp.where(random.bernoulli(key, 1.0 - self.rate, x.shape), x * gain, 0)

    def _differs_in_training(self) -> bool:
        return self.rate > 0

    def require(self, key: KeyLike | None) -> KeyLike | None:
        """Training without a key would silently drop nothing."""
        if key is None and self.rate:
            raise ValueError("Dropout needs a key to train: `model.train(x, key)`")
        return key

    def train(self, x: Any, key: KeyLike | None = None) -> tuple[Any, Self]:
        return self(x, self.require(key)), self
