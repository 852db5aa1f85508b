"""Calling Python from compiled code. Callbacks run in program order, and get NumPy arrays."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwell.backends.device import CALLBACKS, Callback
from stepwell.dialects import tensor
from stepwell.dialects.builder import emit_all
from stepwell.frontend import tree
from stepwell.frontend.array import Array, spec_of, upload
from stepwell.frontend.config import state
from stepwell.frontend.dispatch import bind_all, static_key
from stepwell.frontend.specs import PYTHON_NUMBERS, ShapeDtypeStruct, host_array
from stepwell.frontend.tracing import activated, function_name
from stepwell.frontend.transforms import staging
from stepwell.frontend.transforms.derivatives import Function
from stepwell.passes.sparse import only, present, without

_serials = itertools.count()
_names: dict[Hashable, str] = {}
"""Tracing the same call again gives the same IR, and so finds the same executable."""


def _call(function: Function, results: Any, args: Any, kwargs: Any) -> Any:
    """`results` is a pytree of anything with a shape and a type, or None to ignore the result."""
    staging.require_callable("callback", function)
    leaves, structure = tree.flatten((args, kwargs))
    is_array = [isinstance(x, (Array, np.ndarray, np.generic, *PYTHON_NUMBERS)) for x in leaves]
    arrays, statics = present(only(leaves, is_array)), without(leaves, is_array)
    shapes, result_tree = tree.flatten(results)
    specs = [spec_of(ShapeDtypeStruct(x.shape, x.dtype)) for x in shapes]
    taken, given = tuple(spec_of(x).type for x in arrays), tuple(s.type for s in specs)

    def on_host(*xs: NDArray[Any]) -> Sequence[NDArray[Any]]:
        copies = map(np.array, xs)
        positional, keywords = tree.unflatten(
            structure, [next(copies) if x is None else x for x in statics]
        )
        with activated(None):
            result = function(*positional, **keywords)
        if results is None:
            return []
        staging.require_like(result, result_tree, specs, f"the result of {function_name(function)}")
        return [host_array(x, t.dtype) for x, t in zip(tree.leaves(result), given, strict=True)]

    if state.trace is None:
        outputs = on_host(*(host_array(x, t.dtype) for x, t in zip(arrays, taken, strict=True)))
        return tree.unflatten(result_tree, map(upload, outputs))
    identity = function if isinstance(function, Hashable) else id(function)
    key = (identity, structure, static_key(statics), taken, result_tree, given)
    callee = _names.setdefault(key, f"callback_{next(_serials)}")
    CALLBACKS.setdefault(callee, Callback(on_host, taken, given))
    staged = bind_all(
        lambda *xs: emit_all(tensor.CallbackOp, xs, callee=callee, types=given), arrays
    )
    return tree.unflatten(result_tree, staged)


def pure_callback(
    callback: Function,
    result_shape_dtypes: Any,
    *args: Any,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Any:
    """`callback(*args, **kwargs)`, run on the host. It must return the shapes and types stated.

    Under `vmap` it is called for each item in turn, which gives what any `vmap_method` would.
    It has no derivative, unless `custom_jvp` or `custom_vjp` gives it one.
    """
    return _call(callback, result_shape_dtypes, args, kwargs)


def callback(callback: Function, *args: Any, ordered: bool = False, **kwargs: Any) -> None:
    """Calls `callback(*args, **kwargs)` for its effects, each time the program gets here."""
    _call(callback, None, args, kwargs)


@dataclass(frozen=True)
class _Printer:
    template: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        builtins.print(self.template.format(*args, **kwargs))


def print(fmt: str, *args: Any, ordered: bool = False, **kwargs: Any) -> None:
    """Prints `fmt.format(*args, **kwargs)`, with the arrays' values, as the program runs."""
    _call(_Printer(fmt), None, args, kwargs)
