"""Whole derivatives: `jvp` or `vjp`, mapped over a basis."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.types import Shape, Type
from stepwell.frontend import tree
from stepwell.frontend.array import Array, spec_of
from stepwell.frontend.dispatch import bind
from stepwell.frontend.transforms import staging
from stepwell.frontend.transforms.derivatives import Function, focus, jvp, require_kinds, vjp
from stepwell.frontend.transforms.vmap import vmap


def _unit_vectors(*, count: int, start: int, type: Type) -> Value:
    shape = (count, type.size)
    ones = alu.eq(tensor.iota(shape, 0), tensor.iota(shape, 1) + start)
    return tensor.reshape(alu.convert(ones, dtype=type.dtype), (count, *type.shape))


def _block(x: Value, *, axis: int, start: int, type: Type) -> Value:
    shape: Shape = (*x.shape[:axis], *type.shape, *x.shape[axis + 1 :])
    return tensor.reshape(tensor.slice_axis(x, axis, start, start + type.size), shape)


class _Space:
    """The elements of a pytree's leaves, counted as one vector."""

    def __init__(self, arrays: Any) -> None:
        leaves, self.structure = tree.flatten(arrays)
        types = [spec_of(x).type for x in leaves]
        *starts, self.size = accumulate((type.size for type in types), initial=0)
        self.parts = list(zip(starts, types, strict=True))

    def basis(self) -> Any:
        """Every unit vector, along a leading axis."""
        leaves = [bind(_unit_vectors, count=self.size, start=s, type=t) for s, t in self.parts]
        return tree.unflatten(self.structure, leaves)

    def divide(self, x: Array, axis: int) -> Any:
        """The pytree of which `x` has the vector along `axis`."""
        leaves = [bind(_block, x, axis=axis, start=s, type=t) for s, t in self.parts]
        return tree.unflatten(self.structure, leaves)


def jacfwd(
    fun: Function,
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Function:
    """The Jacobian by forward mode, which suits functions with fewer inputs than outputs.

    Each leaf of the result becomes a pytree like the input, of arrays shaped (*output, *input).
    """
    staging.require_callable("jacfwd", fun)

    @functools.wraps(fun, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        focused, x = focus("jacfwd", fun, argnums, args, kwargs)
        require_kinds("jacfwd", "input", x, "f", holomorphic)

        def column(direction: Any) -> tuple[Any, Any]:
            y, tangent, *aux = jvp(focused, [x], [direction], has_aux)
            require_kinds("jacfwd", "output", y, "fc", holomorphic)
            return tangent, aux

        inputs = _Space(x)
        columns, aux = vmap(column, out_axes=(-1, None), axis_size=inputs.size)(inputs.basis())
        result = tree.map(lambda block: inputs.divide(block, block.ndim - 1), columns)
        return (result, *aux) if has_aux else result

    return jacobian


def jacrev(
    fun: Function,
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """Like `jacfwd`, by reverse mode, which suits functions with fewer outputs than inputs."""
    staging.require_callable("jacrev", fun)

    @functools.wraps(fun, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        focused, x = focus("jacrev", fun, argnums, args, kwargs)
        require_kinds("jacrev", "input", x, "biufc" if allow_int else "fc", holomorphic)
        y, pullback, *aux = vjp(focused, x, has_aux=has_aux)
        require_kinds("jacrev", "output", y, "f", holomorphic)
        outputs, (leaves, structure) = _Space(y), tree.flatten(x)

        def row(direction: Any) -> list[Array | None]:
            return [
                ct if isinstance(ct, Array) else None for ct in tree.leaves(pullback(direction))
            ]

        rows = vmap(row, axis_size=outputs.size)(outputs.basis())

        def of_output(start: int, type: Type) -> Any:
            blocks = [
                np.zeros(type.shape + np.shape(leaf), staging.float0)
                if stack is None
                else bind(_block, stack, axis=0, start=start, type=type)
                for stack, leaf in zip(rows, leaves, strict=True)
            ]
            return tree.unflatten(structure, blocks)

        result = tree.unflatten(outputs.structure, [of_output(*part) for part in outputs.parts])
        return (result, *aux) if has_aux else result

    return jacobian


def hessian(
    fun: Function,
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Function:
    """The second derivative, by forward mode over reverse mode."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


jacobian = jacrev
