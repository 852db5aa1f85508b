"""Exchanging pytrees of arrays between processes, under `jit` and `grad` too.

Each exchange is linear, and its transpose is another exchange. So when every process differentiates
its own loss, each gets the gradient of the sum of all the losses.

Reverse mode visits only what lies between the differentiated arguments and the loss, yet all sides
of an exchange must visit it. Therefore each also takes and gives a *link*, a zero whose only job is
to be on that path: `after` makes the first, and `send` returns the second.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwell.dialects import types
from stepwell.dialects.tensor import has_tangent
from stepwell.dialects.types import BOOL, F32, I32, Type
from stepwell.frontend import tree
from stepwell.frontend.array import Array, library, spec_of
from stepwell.frontend.distributed.job import job
from stepwell.frontend.specs import ShapeDtypeStruct, spec
from stepwell.frontend.transforms import staging
from stepwell.frontend.transforms.callbacks import pure_callback
from stepwell.frontend.transforms.custom import custom_vjp
from stepwell.frontend.transforms.derivatives import stop_gradient

__all__ = ["all_gather", "all_reduce", "broadcast", "rank", "receive", "send", "size"]

_PAIRS = {
    "all_reduce": "all_reduce",
    "all_gather": "reduce_scatter",
    "broadcast": "reduce",
    "send": "receive",
}
_TRANSPOSES = _PAIRS | {second: first for first, second in _PAIRS.items()}
_LINK = types.tensor((), F32)


@dataclass(frozen=True)
class _Exchange:
    """As a function, it runs on the host."""

    method: str
    """Of `Job`."""
    arguments: tuple[Type, ...]
    results: tuple[Type, ...]
    peer: int | None = None
    derivatives: int = 0

    def transposed(self) -> _Exchange:
        return replace(
            self,
            method=_TRANSPOSES[self.method],
            arguments=tuple(filter(has_tangent, self.results)),
            results=tuple(filter(has_tangent, self.arguments)),
            derivatives=self.derivatives + 1,
        )

    def label(self) -> str:
        """What all sides must agree on."""
        name = "message" if self.method in ("send", "receive") else self.method
        root = f" at rank {self.peer}" if self.method in ("broadcast", "reduce") else ""
        contents = ", ".join(str(spec(type)) for type in self.arguments or self.results)
        return f"the {name}{root} of {'the gradient of ' * self.derivatives}({contents})"

    def __call__(self, arrays: Sequence[NDArray[Any]], link: NDArray[Any]) -> Any:
        results = [np.zeros(type.shape, type.dtype) for type in self.results]
        peers = () if self.peer is None else (self.peer,)
        getattr(job(), self.method)(self.label(), arrays, results, *peers)
        return results, np.zeros_like(link)


@partial(custom_vjp, nondiff_argnums=(0,))
def _apply(exchange: _Exchange, arrays: list[Array], link: Array) -> Any:
    *results, zero = (ShapeDtypeStruct(t.shape, t.dtype) for t in (*exchange.results, _LINK))
    return pure_callback(exchange, (results, zero), arrays, link)


def _pull_back(exchange: _Exchange, _: None, cotangents: tuple[list[Any], Array]) -> Any:
    given, link = cotangents
    given = [x for x, type in zip(given, exchange.results, strict=True) if has_tangent(type)]
    results, link = _apply(exchange.transposed(), given, link)
    return staging.all_tangents(results, [spec(type) for type in exchange.arguments]), link


_apply.defvjp(lambda *arguments: (_apply(*arguments), None), _pull_back)


def _exchange(
    method: str, x: Any, like: Any, after: Any, peer: int | None = None
) -> tuple[Any, Array]:
    """Gives `x`, and gets a pytree with the types of `like`, and a link."""
    if peer is not None and not 0 <= (peer := operator.index(peer)) < size():
        raise ValueError(f"{method}: there is no rank {peer}; the ranks are 0 to {size() - 1}")
    arrays, _, given = staging.flatten(x, f"an argument of {method}")
    _, structure, wanted = staging.flatten(like, f"an argument of {method}")
    exchange = _Exchange(method, tuple(s.type for s in given), tuple(s.type for s in wanted), peer)
    link = _link(after)
    if not any(has_tangent(s.type) for s in given + wanted):
        link = stop_gradient(link)
    results, link = _apply(exchange, arrays, link)
    return tree.unflatten(structure, results), link


def _link(after: Any) -> Any:
    """A number that depends on each array of a pytree. Its value is never looked at."""
    link: Any = np.float32(0)
    for x in tree.leaves(after) if staging.is_differentiating() else ():
        if isinstance(x, Array) and x.size and has_tangent(x.type):
            link = library("real")(x[(0,) * x.ndim]).astype(F32) + link
    return link


def rank() -> int:
    """This process's number, from 0."""
    return job().rank


def size() -> int:
    """How many processes there are: 1 without `mpiexec`."""
    return job().size


def all_reduce(x: Any, op: str = "sum", *, after: Any = None) -> Any:
    """The "sum", "mean", "max" or "min" of every process's `x`, element by element."""
    if op in ("max", "min"):  # MPI's own would drop NaNs.
        return tree.map(partial(library(op), axis=0), all_gather(x, after=after))
    if op not in ("sum", "mean"):
        raise ValueError(f"all_reduce: op must be sum, mean, max or min, got {op!r}")
    x = tree.map(lambda y: library("asarray")(y, I32) if spec_of(y).type.dtype == BOOL else y, x)
    total = _exchange("all_reduce", x, x, after)[0]
    return total if op == "sum" else tree.map(lambda y: y / size(), total)


def all_gather(x: Any, *, after: Any = None) -> Any:
    """Every process's `x`, stacked in order of rank along a new first axis."""

    def stacked(y: Any) -> ShapeDtypeStruct:
        type = spec_of(y).type
        return ShapeDtypeStruct((size(), *type.shape), type.dtype)

    return _exchange("all_gather", x, tree.map(stacked, x), after)[0]


def broadcast(x: Any, root: int = 0, *, after: Any = None) -> Any:
    """The `x` of the process `root`. The others pass anything of the same shapes and types."""
    return _exchange("broadcast", x, x, after, root)[0]


def send(x: Any, to: int, *, after: Any = None) -> Array:
    """Sends `x` to a process, without waiting for it to `receive`.

    Returns zero. For a gradient to come back, add that to the loss, or make it the `after` of an
    exchange that leads to the loss.
    """
    return _exchange("send", x, (), after, to)[1]


def receive(like: Any, source: int, *, after: Any = None) -> Any:
    """The next pytree that `source` sends here, which must have the shapes and types of `like`.

    For a gradient to go back, `after` must hold something that is being differentiated, such as
    the parameters. With `after=()` none does.
    """
    floats = any(has_tangent(spec_of(x).type) for x in tree.leaves(like))
    if after is None and floats and staging.is_differentiating():
        raise TypeError(
            "receive: under `grad`, say whether a gradient goes back to the sender\n"
            "  hint: pass the parameters as `after` if it does, and `after=()` if not"
        )
    return _exchange("receive", (), like, after, source)[0]
