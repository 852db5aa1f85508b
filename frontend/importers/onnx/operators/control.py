"""If, Loop and Scan. A subgraph arrives as a function that returns a tuple."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from stepwell.frontend import numpy as jnp
from stepwell.frontend import tree
from stepwell.frontend.array import Array
from stepwell.frontend.errors import ConcretizationTypeError
from stepwell.frontend.importers.onnx.values import (
    Rules,
    known,
    number,
    unsupported,
)
from stepwell.frontend.jit import eval_shape
from stepwell.frontend.transforms.control import cond, scan, while_loop
from stepwell.frontend.transforms.vmap import vmap

Subgraph: TypeAlias = Callable[..., tuple[Any, ...]]


def _types(values: Any) -> Any:
    return tree.map(lambda x: (x.shape, x.dtype), list(values))


def _stacked(rows: Sequence[Sequence[Array]]) -> list[Array]:
    return [jnp.stack(column) for column in zip(*rows, strict=True)]


def if_(condition: Array, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Any, ...]:
    """Branches that do not both work, with results of one shape, need the condition's value."""
    if known(condition) is None:
        with suppress(TypeError, ValueError, IndexError):
            return tuple(cond(condition.reshape(()), then_branch, else_branch))
    return then_branch() if number(condition) else else_branch()


def loop(
    limit: Array | None = None, going: Array | None = None, *carried: Any, body: Subgraph
) -> tuple[Any, ...]:
    """A `scan` if the count is known, else a `while_loop`. If neither fits, it is unrolled."""
    if limit is None and going is None:
        raise ValueError("a loop with neither a trip count nor a condition never ends")
    true, count = jnp.asarray(np.True_), len(carried)
    endless = []

    def step(index: Array, state: Sequence[Any]) -> tuple[Array, list[Any], list[Array]]:
        again, *results = body(index, true, *state)
        return true if going is None else again.reshape(()), results[:count], results[count:]

    def probe(index: Array, state: Sequence[Any]) -> tuple[list[Any], list[Array]]:
        again, state, row = step(index, state)
        endless.append(bool(known(again)))
        return state, row

    def continues(index: Array, again: Array) -> Array:
        return again if limit is None else again & (index < limit.reshape(()))

    zero, first = jnp.asarray(np.int64(0)), true if going is None else going.reshape(())
    try:
        after, row = eval_shape(probe, zero, carried)
        is_uniform = _types(after) == _types(carried)
    except ConcretizationTypeError:
        is_uniform, row = False, None

    if (
        is_uniform
        and endless[0]
        and limit is not None
        and (row or known(continues(zero, first)) is not None)
    ):

        def scanned(state: tuple[Array, list[Any]], _: None) -> Any:
            results, row = step(*state)[1:]
            return (state[0] + 1, results), row

        (_, final), columns = scan(
            scanned, (zero, list(carried)), length=max(number(limit), 0) * number(first)
        )
        return *final, *columns
    if is_uniform and not row:
        advance = lambda state: (state[0] + 1, *step(state[0], state[2])[:2])  # noqa: E731
        return tuple(
            while_loop(lambda state: continues(*state[:2]), advance, (zero, first, list(carried)))[
                2
            ]
        )

    index, again, state, rows = zero, first, list(carried), []
    while number(continues(index, again)):
        again, state, outputs = step(index, state)
        rows.append(outputs)
        index = jnp.asarray(np.int64(len(rows)))
    if rows:
        return *state, *_stacked(rows)
    return *state, *[
        jnp.zeros((0, *x.shape), x.dtype) for x in (step(zero, state)[2] if row is None else row)
    ]


def scan_(
    *inputs: Any,
    body: Subgraph,
    num_scan_inputs: int,
    opset: int,
    directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Array, ...]:
    def step(state: list[Array], items: list[Array]) -> tuple[list[Array], list[Array]]:
        results = list(body(*state, *items))
        return results[: len(state)], results[len(state) :]

    def run(*arrays: Array) -> tuple[Array, ...]:
        state, xs = list(arrays[:-num_scan_inputs]), arrays[-num_scan_inputs:]
        ins: Iterable[tuple[Any, Any, Any]] = itertools.zip_longest(
            xs, scan_input_axes, scan_input_directions or directions, fillvalue=0
        )
        state, ys = scan(
            step, state, [jnp.moveaxis(x, axis, 0)[:: -1 if back else 1] for x, axis, back in ins]
        )
        outs: Iterable[tuple[Any, Any, Any]]
        outs = itertools.zip_longest(ys, scan_output_axes, scan_output_directions, fillvalue=0)
        return *state, *[jnp.moveaxis(y[:: -1 if back else 1], 0, axis) for y, axis, back in outs]

    if opset >= 9:
        return run(*inputs)
    if inputs[0] is not None:
        raise unsupported("Scan with sequence_lens")
    return tuple(vmap(run)(*inputs[1:]))  # Opset 8 had a batch axis.


RULES: Rules = {"If": if_, "Loop": loop, "Scan": scan_}
