"""Forward and reverse mode. Outside `jit`, Python's control flow may look at the values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Region

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.replay import live_ops, replay
from stepwell.dialects.types import category
from stepwell.frontend import tree
from stepwell.frontend.array import Array
from stepwell.frontend.config import state, using
from stepwell.frontend.dispatch import bind
from stepwell.frontend.specs import Spec, as_ints
from stepwell.frontend.tracing import Tracer, function_name, trace
from stepwell.frontend.transforms import staging
from stepwell.frontend.transforms.staging import all_tangents, apply, like, tangent_leaves
from stepwell.passes import autodiff, sparse

Function = Callable[..., Any]


class _Recording:
    """A function traced for differentiation at `primals`."""

    def __init__(self, name: str, fun: Function, primals: Sequence[Any], has_aux: bool) -> None:
        staging.require_callable(name, fun)
        called = function_name(fun)

        def with_aux(*args: Any) -> tuple[Any, Any]:
            if has_aux:
                return staging.require_pair(fun(*args), f"with has_aux, {called}", "result, aux")
            return fun(*args), None

        leaves, self.in_tree, self.inputs = staging.flatten(tuple(primals), f"{name}: an argument")
        with using(differentiation_depth=state.settings.differentiation_depth + 1):
            self.traced = trace(with_aux, primals, name=called, concrete=True)
        self.out_tree = self.traced.result_tree.child(0)
        self.outputs = self.traced.results[: self.out_tree.num_leaves]
        self.operands = [*self.traced.captures, *leaves]
        self.perturbed = [False] * len(self.traced.captures)
        self.perturbed += [tensor.has_tangent(s.type) for s in self.inputs]

    def results(self, arrays: Sequence[Array]) -> tuple[Any, Any, Sequence[Array]]:
        """The function's result and its auxiliary result, which come first; and what follows."""
        count = len(self.traced.results)
        result, aux = self.traced.result_tree.unflatten(like(arrays[:count], self.traced.results))
        return result, aux, arrays[count:]

    def linearise(self) -> tuple[Any, Any, _LinearMap, Sequence[Array]]:
        """The two results, the derivative, and the residuals that it needs."""
        regions: list[Region] = []

        def code(*values: Value) -> list[Value]:
            results, residuals, linear = autodiff.linearise(
                self.traced.region, values, self.perturbed, len(self.outputs)
            )
            regions.append(linear)
            return results + residuals

        result, aux, residuals = self.results(apply(code, self.operands))
        linear = _LinearMap(regions[0], self.in_tree, self.inputs, self.out_tree, self.outputs)
        return result, aux, linear, residuals


@dataclass(frozen=True, eq=False)
class _LinearMap:
    region: Region
    """Maps residuals and the inputs' tangents to the outputs' tangents."""
    in_tree: tree.PyTreeDef
    inputs: Sequence[Spec]
    out_tree: tree.PyTreeDef
    outputs: Sequence[Spec]

    def forward(self, residuals: Sequence[Array], *tangents: Any) -> Any:
        given = tangent_leaves(tangents, self.in_tree, self.inputs, "the tangents")
        results = _run_forward(self.region, [*residuals, *given])
        return self.out_tree.unflatten(all_tangents(results, self.outputs))

    def backward(self, residuals: Sequence[Array], cotangent: Any) -> Any:
        given = tangent_leaves(cotangent, self.out_tree, self.outputs, "the cotangent")
        count = len(residuals)
        results = apply(
            lambda *xs: autodiff.pull_back(self.region, xs[:count], xs[count:]),
            [*residuals, *given],
        )
        return tree.unflatten(self.in_tree, all_tangents(results, self.inputs))


def _run_forward(region: Region, operands: Sequence[Any]) -> list[Array]:
    for op in live_ops(region.block):
        if any(isinstance(inner, tensor.CustomLinearOp) for inner in op.walk()):
            raise TypeError(
                "can't apply forward-mode autodiff (jvp) to a custom_vjp function\n"
                "  hint: use reverse mode, or define the derivative with custom_jvp"
            )
    return apply(lambda *xs: replay(region, xs), operands)


def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)` and its derivative along `tangents`; with `has_aux`, then the aux."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        kinds = f"{type(primals).__name__} and {type(tangents).__name__}"
        raise TypeError(f"jvp: primals and tangents must be tuples or lists, got {kinds}")
    recording = _Recording("jvp", fun, primals, has_aux)
    given = tangent_leaves(tuple(tangents), recording.in_tree, recording.inputs, "jvp: tangents")
    region = autodiff.with_tangents(
        recording.traced.region, recording.perturbed, len(recording.outputs)
    )
    result, aux, rest = recording.results(_run_forward(region, [*recording.operands, *given]))
    tangent = recording.out_tree.unflatten(all_tangents(rest, recording.outputs))
    return (result, tangent, aux) if has_aux else (result, tangent)


def linearize(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and its derivative there as a function that does not run `fun` again."""
    result, aux, linear, residuals = _Recording("linearize", fun, primals, has_aux).linearise()
    derivative = tree.Partial(linear.forward, residuals)
    return (result, derivative, aux) if has_aux else (result, derivative)


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and a function from a cotangent of that to a tuple of the primals'."""
    result, aux, linear, residuals = _Recording("vjp", fun, primals, has_aux).linearise()
    pullback = tree.Partial(linear.backward, residuals)
    return (result, pullback, aux) if has_aux else (result, pullback)


def linear_transpose(fun: Function, *primals: Any) -> Function:
    """The transpose of a linear function. Only the shapes and types of `primals` matter."""
    _, in_tree, inputs = staging.flatten(primals, "linear_transpose: an argument")
    traced = trace(fun, primals)
    count = len(traced.captures)

    def code(*values: Value) -> list[Value]:
        arguments = [*values[:count], *[None] * len(inputs)]
        results = autodiff.split_and_transpose(traced.region, arguments, values[count:])
        return sparse.present(sparse.zero_filled(results[count:], [s.type for s in inputs]))

    def transposed(cotangent: Any) -> Any:
        staging.require_like(cotangent, traced.result_tree, traced.results, "the cotangent")
        return tree.unflatten(in_tree, apply(code, [*traced.captures, *tree.leaves(cotangent)]))

    return transposed


def focus(
    name: str, fun: Function, argnums: int | Sequence[int], args: Sequence[Any], kwargs: Any
) -> tuple[Function, Any]:
    """`fun` as a function of what `argnums` picks (one argument, or a tuple of them), and that."""
    numbers, count = as_ints(argnums), len(args)
    if not all(-count <= number < count for number in numbers):
        raise TypeError(f"{name}: argnums={argnums}, but the call has {count} positional arguments")
    places = [number % count for number in numbers]
    if len(set(places)) < len(places):
        raise ValueError(f"{name}: argnums={argnums} names an argument twice")
    single = not isinstance(argnums, Sequence)

    def focused(chosen: Any) -> Any:
        changes = dict(zip(places, [chosen] if single else chosen, strict=True))
        return fun(*(changes.get(place, x) for place, x in enumerate(args)), **kwargs)

    focused.__name__ = function_name(fun)
    return focused, args[places[0]] if single else tuple(args[place] for place in places)


def require_kinds(name: str, role: str, arrays: Any, accepted: str, holomorphic: bool) -> None:
    """`accepted` lists the categories of element type that will do unless `holomorphic`."""
    for spec in staging.flatten(arrays, f"{name}: an {role}")[2]:
        kind = category(spec.type.dtype)
        if holomorphic and kind != "c":
            raise TypeError(f"{name} with holomorphic=True requires complex {role}s, got {spec}")
        if not holomorphic and kind not in accepted:
            wanted = "real- or complex-valued" if "c" in accepted else "real-valued"
            hint = "pass holomorphic=True, or use vjp or jvp" if kind == "c" else _NOT_FLOAT[role]
            raise TypeError(f"{name} requires {wanted} {role}s, got {spec}\n  hint: {hint}")


_NOT_FLOAT = {
    "input": "write 1.0 for 1, or convert with `.astype(float)`; reverse mode has allow_int=True",
    "output": "integers have no derivative; return them with has_aux=True",
}


def value_and_grad(
    fun: Function,
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """Like `grad`, but the function returns what `fun` does and then the gradient."""
    staging.require_callable("grad", fun)

    @functools.wraps(fun, updated=())
    def with_gradient(*args: Any, **kwargs: Any) -> Any:
        focused, x = focus("grad", fun, argnums, args, kwargs)
        require_kinds("grad", "input", x, "biufc" if allow_int else "fc", holomorphic)
        recording = _Recording("grad", focused, [x], has_aux)
        if not recording.out_tree.is_leaf() or recording.outputs[0].type.shape:
            got = recording.out_tree.unflatten(map(str, recording.outputs))
            raise TypeError(
                f"Gradient only defined for scalar-output functions; {focused.__name__} returned "
                f"{got}\n  hint: sum the result, or use jacrev; return extras with has_aux=True"
            )
        require_kinds("grad", "output", recording.outputs, "f", holomorphic)
        value, aux, linear, residuals = recording.linearise()
        (gradient,) = linear.backward(residuals, np.ones((), value.dtype))
        return (value, aux) if has_aux else value, gradient

    return with_gradient


def grad(
    fun: Function,
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """The gradient of a scalar function by the arguments at `argnums`, which may be pytrees.

    With `has_aux`, `fun` returns a pair (scalar, aux), and the gradient function (gradient, aux).
    """
    both = value_and_grad(fun, argnums, has_aux, holomorphic, allow_int)

    @functools.wraps(fun, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, result = both(*args, **kwargs)
        return (result, value[1]) if has_aux else result

    return gradient


def stop_gradient(x: Any) -> Any:
    """The same pytree, which differentiation treats as a constant."""

    def stop(leaf: Any) -> Any:
        moves = isinstance(leaf, Tracer) and tensor.has_tangent(leaf.type)
        return bind(tensor.stop_gradient, leaf) if moves else leaf

    return tree.map(stop, x)
