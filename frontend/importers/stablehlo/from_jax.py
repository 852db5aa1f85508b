"""`from_jax`: JAX traces and differentiates a function, and Stepwell compiles and runs it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from stepwell.dialects.types import DType
from stepwell.frontend.array import Array
from stepwell.frontend.config import enable_x64
from stepwell.frontend.execution import Cache
from stepwell.frontend.importers.declared import as_declared
from stepwell.frontend.importers.stablehlo.load import Module
from stepwell.frontend.jit import jit
from stepwell.frontend.numpy.exchange import from_dlpack
from stepwell.frontend.promotion import convert
from stepwell.frontend.specs import as_ints
from stepwell.frontend.tracing import Tracer

_PLATFORM = "tpu"
"""For this platform JAX emits plain StableHLO, where for others it calls LAPACK or cuSOLVER."""


def from_jax(fun: Callable[..., Any], *, donate_argnums: int | Sequence[int] = ()) -> Any:
    """A JAX function as one that Stepwell compiles, on its first call with each kind of arguments.

    Arguments and results are JAX's pytrees. A leaf may be an array of JAX, NumPy or Stepwell, or a
    number; the results' leaves are Stepwell's arrays, except that typed random keys stay JAX's. The
    types are those that JAX would use. Stepwell's arrays among the donated arguments are deleted.
    """
    import jax

    compiled: Cache[_Specialised] = Cache(256)
    donated = as_ints(donate_argnums)

    def describe(x: Any) -> Hashable:
        if isinstance(x, Array):
            return x.shape, x.dtype, x.weak_type
        abstract = jax.typeof(x)
        return abstract.shape, abstract.dtype, abstract.weak_type

    @functools.wraps(fun, updated=())
    def imported(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        kinds = list(map(describe, leaves))
        key = (structure, jax.config.jax_enable_x64, *kinds)
        entry = compiled.get(key) or compiled.add(key, _Specialised(fun, structure, kinds, donated))
        return entry(leaves)

    return imported


class _Specialised:
    def __init__(
        self, fun: Callable[..., Any], structure: Any, kinds: list[Any], donated: Sequence[int]
    ) -> None:
        import jax

        stand_ins = [jax.ShapeDtypeStruct(s, dtype, weak_type=weak) for s, dtype, weak in kinds]
        args, kwargs = structure.unflatten(stand_ins)
        traced = jax.jit(fun, keep_unused=True, donate_argnums=donated).trace(*args, **kwargs)
        lowered = traced.lower(lowering_platforms=(_PLATFORM,))
        module = Module(lowered.compiler_ir().operation.get_asm(print_generic_op_form=True))
        results, self.result_tree = jax.tree.flatten(traced.out_info)
        self.arguments = module.arguments
        self.keys = {i: x for i, x in enumerate(results) if _is_key(x.dtype)}

        def main(*xs: Array) -> list[Array]:
            pairs = zip(module.apply(*xs), results, strict=True)
            return [convert(x, x.dtype, result.weak_type) for x, result in pairs]

        given_up = [i for i, x in enumerate(jax.tree.leaves(lowered.args_info)) if x.donated]
        self.jitted = jit(main, donate_argnums=given_up)

    def __call__(self, leaves: list[Any]) -> Any:
        with enable_x64():
            arguments = [
                x if isinstance(x, Array) and x.type is t else as_declared(_own(x), t, "a leaf")
                for x, t in zip(leaves, self.arguments, strict=True)
            ]
            results = self.jitted(*arguments)
        for position, key in self.keys.items():
            results[position] = _as_key(results[position], key.dtype)
        return self.result_tree.unflatten(results)


def _is_key(dtype: DType) -> bool:
    import jax

    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


def _own(x: Any) -> Any:
    """A leaf in a form that Stepwell takes. On a GPU, that shares the memory of JAX's array."""
    import jax

    if not isinstance(x, jax.Array):
        return x
    x = jax.random.key_data(x) if _is_key(x.dtype) else x
    return from_dlpack(x) if x.device.platform == "gpu" else np.asarray(x)


def _as_key(data: Array, dtype: Any) -> Any:
    import jax

    if isinstance(data, Tracer):
        return data
    return jax.random.wrap_key_data(np.asarray(data), dtype=dtype)
