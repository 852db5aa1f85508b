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


def if_(condition: Array, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Any, ...]:
    """Branches that do not both work, with results of one shape, need the condition's value."""
    if known(condition) is None:
        with suppress(TypeError, ValueError, IndexError):
            return tuple(cond(condition.reshape(()), then_branch, else_branch))
    return then_branch() if number(condition) else else_branch()


class _Loop:
    """Three ways to run a loop. Each gives the final values, and then the rows, stacked."""

    def __init__(self, limit: Array | None, going: Array | None, body: Subgraph) -> None:
        self.limit, self.going, self.body = limit, going, body
        self.zero, self.true = jnp.asarray(np.int64(0)), jnp.asarray(np.True_)
        self.enters = self.true if going is None else going.reshape(())

    def step(self, index: Array, values: list[Any]) -> tuple[Array, list[Any], list[Array]]:
        """Whether to go on, the new values, and a row for each output that collects them."""
        again, *results = self.body(index, self.true, *values)
        again = self.true if self.going is None else again.reshape(())
        return again, results[: len(values)], results[len(values) :]

    def continues(self, index: Array, again: Array) -> Array:
        return again if self.limit is None else again & (index < self.limit.reshape(()))

    def counted(self, values: list[Any], length: int) -> tuple[Any, ...]:
        def advance(state: tuple[Array, list[Any]], _: None) -> Any:
            values, row = self.step(*state)[1:]
            return (state[0] + 1, values), row

        state, columns = scan(advance, (self.zero, values), length=length)
        return *state[1], *columns

    def conditional(self, values: list[Any]) -> tuple[Any, ...]:
        def advance(state: tuple[Array, Array, list[Any]]) -> Any:
            index, _, values = state
            return index + 1, *self.step(index, values)[:2]

        start = self.zero, self.enters, values
        return tuple(while_loop(lambda state: self.continues(*state[:2]), advance, start)[2])

    def unrolled(self, values: list[Any]) -> tuple[Any, ...]:
        index, again, rows = self.zero, self.enters, []
        while number(self.continues(index, again)):
            again, values, row = self.step(index, values)
            rows.append(row)
            index = jnp.asarray(np.int64(len(rows)))
        if not rows:
            return *values, *[x[None][:0] for x in self.step(index, values)[2]]
        return *values, *map(jnp.stack, zip(*rows, strict=True))


def loop(
    limit: Array | None = None, going: Array | None = None, *carried: Any, body: Subgraph
) -> tuple[Any, ...]:
    """A `scan` if the count is known, else a `while_loop`. If neither fits, it is unrolled."""
    if limit is None and going is None:
        raise ValueError("a loop with neither a trip count nor a condition never ends")
    runner, values, never_breaks = _Loop(limit, going, body), list(carried), False

    def probe(index: Array, values: list[Any]) -> tuple[list[Any], list[Array]]:
        nonlocal never_breaks
        again, values, row = runner.step(index, values)
        never_breaks = bool(known(again))
        return values, row

    try:
        after, row = eval_shape(probe, runner.zero, values)
    except ConcretizationTypeError:
        return runner.unrolled(values)
    if _types(after) != _types(values):
        return runner.unrolled(values)
    is_count_known = known(runner.continues(runner.zero, runner.enters)) is not None
    if never_breaks and limit is not None and (is_count_known or row):
        return runner.counted(values, max(number(limit), 0) * number(runner.enters))
    return runner.unrolled(values) if row else runner.conditional(values)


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
