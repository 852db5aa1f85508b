"""Keys, and the Threefry hash that turns a key and a counter into new keys or random bits."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from stepwell.dialects.builder import Value
from stepwell.dialects.types import U32, U64, DType, Shape, category
from stepwell.frontend import numpy as jnp
from stepwell.frontend import tree
from stepwell.frontend.array import Array, spec_of
from stepwell.frontend.dispatch import bind_all, operation
from stepwell.frontend.dtypes import DTypeLike, canonical
from stepwell.frontend.promotion import broadcast, convert
from stepwell.frontend.specs import as_shape

__all__ = ["Key", "PRNGKey", "bits", "fold_in", "key", "key_data", "split", "wrap_key_data"]

R = TypeVar("R")


@dataclass(frozen=True, eq=False, repr=False)
class Key:
    """An array of keys: a pytree of their two 32-bit words, each with the array's own shape."""

    high: Array
    low: Array

    dtype = "key<fry>"

    @property
    def shape(self) -> Shape:
        return self.low.shape

    @property
    def ndim(self) -> int:
        return self.low.ndim

    @property
    def size(self) -> int:
        return self.low.size

    def reshape(self, *shape: Any) -> Key:
        return Key(self.high.reshape(*shape), self.low.reshape(*shape))

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, index: Any) -> Key:
        return Key(self.high[index], self.low[index])

    def __iter__(self) -> Iterator[Key]:
        return map(Key, self.high, self.low)

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, Key):
            return NotImplemented
        return (self.high == other.high) & (self.low == other.low)

    def __ne__(self, other: object) -> Any:
        return ~(self == other) if isinstance(other, Key) else NotImplemented

    def __repr__(self) -> str:
        return f"Key({self.high}, {self.low})"


tree.register_dataclass(Key)

KeyLike: TypeAlias = Key | Array
"""A typed key, or a raw one: its two words as `uint32[2]`."""

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def _threefry(high: Value, low: Value, counter: Value) -> tuple[Value, Value]:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011) of the block `(0, counter)`."""
    words = (high, low, high ^ low ^ _PARITY)
    x, y = high, counter + low
    for stage in range(1, 6):
        for distance in _ROTATIONS[(stage - 1) % 2]:
            x = x + y
            y = x ^ ((y << distance) | (y >> (32 - distance)))
        x, y = x + words[stage % 3], y + (words[(stage + 1) % 3] + stage)
    return x, y


def _hash(high: Array, low: Array, counter: Array) -> Key:
    return Key(*bind_all(_threefry, broadcast(high, low, counter)))


def _counters(shape: Shape) -> Array:
    return jnp.arange(math.prod(shape), dtype=U32).reshape(shape)


def _require_one(name: str, key: KeyLike) -> None:
    """Refuses anything but a single key, of either kind."""
    if isinstance(key, Key):
        valid, given = not key.shape, f"keys of shape {key.shape}"
    else:
        spec = spec_of(key)
        valid, given = (spec.type.shape, spec.type.dtype) == ((2,), U32), str(spec)
    if not valid:
        raise KeyTypeError(
            f"{name}: expected one key, got {given}\n"
            "  hint: make one with `random.key(seed)`, and go over several with `vmap`"
        )


class KeyTypeError(TypeError, ValueError):
    """An argument is not one key. JAX raises either of the bases, depending on the mistake."""


def sampler(function: Callable[..., R]) -> Callable[..., R]:
    """Makes an operation that takes one key of either kind first. Its body sees a raw one."""
    compiled = operation(function)

    @functools.wraps(function)
    def sample(key: KeyLike, *args: Any, **kwargs: Any) -> R:
        _require_one(function.__name__, key)
        return compiled(key_data(key), *args, **kwargs)

    return sample


def sample_dtype(name: str, dtype: DTypeLike, default: DTypeLike, accepted: str) -> DType:
    """The type to draw. `accepted` lists letters of `types.category`."""
    result = canonical(default if dtype is None else dtype)
    if category(result) not in accepted:
        raise ValueError(f"{name}: cannot draw {result}; expected a type like {canonical(default)}")
    return result


@operation
def _from_seed(seed: Array) -> Key:
    if seed.ndim or category(seed.dtype) not in "iu":
        raise TypeError(f"a seed must be one integer, got {seed.spec}\n  hint: `vmap` over several")
    high = convert(seed >> 32, U32) if seed.itemsize == 8 else jnp.zeros((), U32)
    return Key(high, convert(seed, U32))


def key(seed: Array | int, *, impl: str | None = None, dtype: str | None = None) -> Key:
    """A typed key. Outside `enable_x64`, only the low 32 bits of `seed` count."""
    if (generator := impl or dtype) not in (None, "threefry2x32", Key.dtype):
        raise ValueError(f"the only generator is threefry2x32, got {generator!r}")
    is_number = isinstance(seed, int | np.integer)
    return _from_seed(np.int64(seed).astype(canonical(int)) if is_number else seed)


def PRNGKey(seed: Array | int, *, impl: str | None = None) -> Array:
    """A raw key: an ordinary `uint32[2]`."""
    return key_data(key(seed, impl=impl))


@operation
def _joined(high: Array, low: Array) -> Array:
    return jnp.stack([high, low], -1)


def key_data(keys: KeyLike) -> Array:
    """Keys of either kind as raw ones, with the two words along a last axis."""
    return _joined(keys.high, keys.low) if isinstance(keys, Key) else jnp.asarray(keys)


@operation
def wrap_key_data(key_bits_array: Array) -> Key:
    """Raw keys as typed ones."""
    if key_bits_array.shape[-1:] != (2,) or key_bits_array.dtype != U32:
        raise TypeError(f"wrap_key_data: expected uint32[...,2], got {key_bits_array.spec}")
    return Key(key_bits_array[..., 0], key_bits_array[..., 1])


@operation
def _derive(words: Sequence[Array], counter: Array | None, shape: Shape) -> Any:
    """New keys of the kind whose leaves are `words`: for one counter, or for `shape` of them."""
    if counter is not None and counter.ndim:
        raise TypeError(f"fold_in: expected one integer, got {counter.spec}")
    counter = _counters(shape) if counter is None else convert(counter, U32)
    if len(words) == 2:
        return _hash(words[0], words[1], counter)
    return key_data(_hash(words[0][0], words[0][1], counter))


def split(key: KeyLike, num: int | Sequence[int] = 2) -> Any:
    """An array of shape `num` of independent keys, of the same kind as `key`."""
    _require_one("split", key)
    return _derive(tree.leaves(key), None, as_shape(num))


def fold_in(key: KeyLike, data: Array | int) -> Any:
    """An independent key for each 32-bit integer `data`, such as a step's number."""
    _require_one("fold_in", key)
    return _derive(tree.leaves(key), np.uint32(data) if isinstance(data, int) else data, ())


@sampler
def bits(key: Array, shape: Sequence[int] = (), dtype: DTypeLike = None) -> Array:
    """Unsigned integers in which every bit is uniformly random."""
    dtype = sample_dtype("bits", dtype, U64, "u")
    words = _hash(key[0], key[1], _counters(as_shape(shape)))
    if dtype == U64:
        return (convert(words.high, U64) << 32) | convert(words.low, U64)
    return convert(words.high ^ words.low, dtype)
