"""Running each exported function in Python, for `stepwell verify` to compare a browser with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from stepwell.dialects.replay import rebuild
from stepwell.frontend import tree
from stepwell.frontend.array import spec_of
from stepwell.frontend.config import default_device
from stepwell.frontend.execution import Program
from stepwell.frontend.specs import ShapeDtypeStruct, host_array
from stepwell.frontend.web.functions import Signature, Variant
from stepwell.frontend.web.interface import Leaf

CASES, ARRAYS = "recorded.json", "recorded.safetensors"


class Case(TypedDict):
    """A call from the exported state. Each leaf's name is its key among the recorded arrays."""

    function: str
    signature: Signature
    inputs: list[Leaf]
    results: list[Leaf]
    state: dict[str, Leaf]
    """The leaves that the call changes, by their own names."""


def to_host(x: Any) -> NDArray[Any]:
    return np.asarray(host_array(x, spec_of(x).type.dtype), order="C")


def record(
    variant: Variant,
    signature: Signature,
    state: Sequence[tuple[Leaf, NDArray[Any]]],
    arrays: dict[str, NDArray[Any]],
) -> Case | None:
    """Adds to `arrays`. There is no case if an example has a shape but no elements."""
    examples = tree.leaves(variant.source.examples)
    if any(isinstance(x, ShapeDtypeStruct) for x in examples):
        return None
    inputs = list(map(to_host, examples))
    operands = [*map(to_host, variant.traced.captures), *(x for _, x in state), *inputs]
    with default_device("wasm"):
        program = Program(rebuild(variant.traced.region), list(map(spec_of, operands)))
        outputs = list(map(to_host, program(operands)))

    def keep(leaf: Leaf, array: NDArray[Any]) -> Leaf:
        arrays[key := f"{len(arrays)}:{leaf['name']}"] = array
        return {**leaf, "name": key}

    updated = zip(state, outputs[: variant.updated_leaves], strict=False)
    return Case(
        function=variant.name,
        signature=signature,
        inputs=list(map(keep, signature["leaves"], inputs)),
        results=list(map(keep, signature["results"], outputs[variant.updated_leaves :])),
        state={
            leaf["name"]: keep(leaf, new)
            for (leaf, old), new in updated
            if not np.array_equal(old, new)
        },
    )
