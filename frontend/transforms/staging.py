"""What the transforms share: applying the IR that they make, and checking what users return."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwell.dialects.builder import Value, build
from stepwell.dialects.replay import replay
from stepwell.dialects.tensor import has_tangent
from stepwell.frontend import tree
from stepwell.frontend.array import Array, spec_of
from stepwell.frontend.config import state
from stepwell.frontend.dispatch import bind_all
from stepwell.frontend.execution import run_stepwise
from stepwell.frontend.placement import device_put
from stepwell.frontend.promotion import convert
from stepwell.frontend.specs import Spec
from stepwell.frontend.tracing import Traced, Tracer, specs_of

float0 = np.dtype([("float0", np.void, 0)])
"""The element type of an integer's tangent, which holds nothing."""


def apply(code: Callable[..., Sequence[Value]], operands: Sequence[Any]) -> list[Array]:
    """Applies builder code to arrays. Outside a trace it runs op by op, as eager code does."""
    if state.trace is not None:
        return bind_all(code, operands)
    for x in operands:
        if isinstance(x, Tracer):
            x.require_open()
    arrays = device_put(list(operands))
    return run_stepwise(build([x.type for x in arrays], code), arrays)


def is_differentiating() -> bool:
    """Whether what is being traced may come to be differentiated."""
    return state.trace is not None and state.settings.differentiation_depth > 0


def like(arrays: Iterable[Array], specs: Iterable[Spec]) -> list[Array]:
    """The arrays, each as weak as its spec."""
    return [convert(x, x.dtype, s.weak) for x, s in zip(arrays, specs, strict=True)]


def nothing(spec: Spec) -> NDArray[Any]:
    """The tangent of an array of integers or booleans."""
    return np.zeros(spec.type.shape, float0)


def all_tangents(tangents: Iterable[Array], primals: Sequence[Spec]) -> list[Any]:
    """A tangent for each primal, given those of the floats and complex numbers."""
    remaining = iter(like(tangents, (s for s in primals if has_tangent(s.type))))
    return [next(remaining) if has_tangent(s.type) else nothing(s) for s in primals]


def tangent_leaves(
    given: Any, structure: tree.PyTreeDef, primals: Sequence[Spec], role: str
) -> list[Any]:
    """The inverse of `all_tangents`, for a pytree from the user that must match its primals."""
    leaves = matching_leaves(given, structure, role)
    pairs = zip(leaves, primals, strict=True)
    checked = [x if has_tangent(s.type) else s for x, s in pairs]
    require_types(specs_of(checked, structure, role), primals, structure, role)
    return [x for x, s in zip(leaves, primals, strict=True) if has_tangent(s.type)]


class MismatchError(TypeError, ValueError):
    """Two pytrees of arrays should agree. JAX raises either base, depending on the function."""


def matching_leaves(given: Any, structure: tree.PyTreeDef, role: str) -> list[Any]:
    leaves, actual = tree.flatten(given)
    require_structure(actual, structure, role)
    return leaves


def require_structure(actual: tree.PyTreeDef, expected: tree.PyTreeDef, role: str) -> None:
    if actual != expected:
        wanted, got = (tree.unflatten(t, ["*"] * t.num_leaves) for t in (expected, actual))
        raise MismatchError(f"{role} must have the structure {wanted!r}, got {got!r}")


def require_types(
    actual: Sequence[Spec], expected: Sequence[Spec], structure: tree.PyTreeDef, role: str
) -> None:
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if got.type is not wanted.type:
            path = tree.keystr(tree.paths(structure)[number])
            raise MismatchError(f"{role}{path and ' at '}{path} must be {wanted}, got {got}")


def require_like(given: Any, structure: tree.PyTreeDef, specs: Sequence[Spec], role: str) -> None:
    leaves = matching_leaves(given, structure, role)
    require_types(specs_of(leaves, structure, role), specs, structure, role)


def require_pair(result: Any, role: str, parts: str) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"{role} must return a pair ({parts}), got {result!r:.200}")
    return result[0], result[1]


def require_callable(name: str, *functions: object) -> None:
    for function in functions:
        if not callable(function):
            raise TypeError(f"{name}: expected a function, got {function!r:.80}")


def flatten(arrays: Any, role: str) -> tuple[list[Any], tree.PyTreeDef, list[Spec]]:
    leaves, structure = tree.flatten(arrays)
    return leaves, structure, [s.abstract for s in specs_of(leaves, structure, role)]


def known(x: Any) -> Any:
    """`x` as data, or None if it is traced and depends on something that is not known."""
    return x.concrete() if isinstance(x, Tracer) else x


def shared_captures(*functions: Traced) -> tuple[list[Array], list[Callable[..., list[Value]]]]:
    """All that the functions capture; and for each, builder code that takes all of that first."""

    def identity(x: Array) -> object:
        return x.value if isinstance(x, Tracer) else id(x)

    captures = {identity(x): x for traced in functions for x in traced.captures}
    places = {key: place for place, key in enumerate(captures)}

    def code(traced: Traced) -> Callable[..., list[Value]]:
        own = [places[identity(x)] for x in traced.captures]
        return lambda *xs: replay(traced.region, [*(xs[i] for i in own), *xs[len(places) :]])

    return list(captures.values()), list(map(code, functions))


def scalar_spec(x: Any, role: str) -> Spec:
    spec = spec_of(x)
    if spec.type.shape:
        raise TypeError(f"{role} must be a scalar, got {spec}")
    return spec
