"""Functions that say how they are to be differentiated.

Outside differentiation they are plain calls. Inside, a rule is traced for one derivative fewer
than its caller, so a rule may call its own function.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Sequence
from contextlib import AbstractContextManager
from types import MethodType
from typing import Any

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value, build, emit_all
from stepwell.dialects.op import Signature
from stepwell.frontend import tree
from stepwell.frontend.array import Array
from stepwell.frontend.config import state, using
from stepwell.frontend.dispatch import bind, bind_all
from stepwell.frontend.specs import Spec, as_ints
from stepwell.frontend.tracing import Traced, Tracer, function_name, trace
from stepwell.frontend.transforms import staging
from stepwell.frontend.transforms.derivatives import Function, focus, stop_gradient
from stepwell.frontend.transforms.staging import all_tangents, require_pair, tangent_leaves


def _one_derivative_fewer() -> AbstractContextManager[None]:
    return using(differentiation_depth=state.settings.differentiation_depth - 1)


def _tangent_specs(specs: Sequence[Spec]) -> list[Spec]:
    return [s for s in specs if tensor.has_tangent(s.type)]


def _zeros(spec: Spec) -> Array:
    return bind(tensor.full, shape=spec.type.shape, number=0, dtype=spec.type.dtype)


class _Call:
    """One call of a custom function: its arguments in two groups, and its body traced."""

    def __init__(self, fun: Function, args: Sequence[Any], static: Sequence[int]) -> None:
        assert state.trace is not None
        self.name = function_name(fun)
        args = [stop_gradient(x) if i in static else x for i, x in enumerate(args)]
        self.static = [args[i] for i in static]
        self.dynamic = [i for i in range(len(args)) if i not in static]
        self.args = args
        role = f"an argument of {self.name}"
        leaves, self.tree, self.specs = staging.flatten(tuple(args[i] for i in self.dynamic), role)
        self.leaves = [state.trace.lift(x) for x in leaves]
        with using(differentiation_depth=0):
            self.body = self.trace(self.focused(fun))

    def focused(self, fun: Function) -> Function:
        """`fun`, which takes all the arguments, as a function of the tuple of dynamic ones."""
        return focus(self.name, fun, self.dynamic, self.args, {})[0]

    def trace(self, function: Function, *more: Any) -> Traced:
        """Traces `function(arguments, *more)`. Python sees the values that it sees here."""

        def with_values(tracers: list[Tracer], *rest: Any) -> Any:
            for tracer, leaf in zip(tracers, self.leaves, strict=True):
                tracer.owner.known[tracer.value] = leaf
            return function(tree.unflatten(self.tree, tracers), *rest)

        return trace(with_values, [self.leaves, *more], name=self.name)

    def result_leaves(self, result: Any, role: str) -> list[Any]:
        staging.require_like(result, self.body.result_tree, self.body.results, role)
        return tree.leaves(result)

    def emit(self, op_type: type[tensor.WrapperOp], *rules: Traced) -> Any:
        functions = (self.body, *rules)
        captures, bodies = staging.shared_captures(*functions)
        own = [Signature.of(f.region).arguments[len(f.captures) :] for f in functions]

        def code(*values: Value) -> list[Value]:
            consts = [x.type for x in captures]
            regions = [build([*consts, *ts], body) for ts, body in zip(own, bodies, strict=True)]
            return emit_all(op_type, values, regions, consts=len(consts))

        results = bind_all(code, [*captures, *self.leaves], self.body.weak)
        return self.body.result_tree.unflatten(results)


class _Custom:
    def __init__(
        self,
        fun: Function,
        nondiff_argnums: Sequence[int] = (),
        nondiff_argnames: Sequence[str] = (),
    ) -> None:
        staging.require_callable(type(self).__name__, fun)
        functools.update_wrapper(self, fun, updated=())
        self.fun = fun
        named = [list(self._signature.parameters).index(name) for name in nondiff_argnames]
        self.nondiff_argnums = sorted({*as_ints(nondiff_argnums), *named})

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.fun, follow_wrapped=True)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not staging.is_differentiating():
            return self.fun(*args, **kwargs)
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if unplaced := kwargs.keys() & bound.kwargs.keys():
            name = function_name(self.fun)
            raise TypeError(f"the rule of {name} cannot take keyword-only {sorted(unplaced)}")
        return self._stage(_Call(self.fun, bound.args, self.nondiff_argnums))

    def _stage(self, call: _Call) -> Any:
        raise NotImplementedError


class custom_jvp(_Custom):
    """A function whose derivative, in both modes, comes from the rule given to `defjvp`."""

    jvp: Function | None = None

    def defjvp(self, jvp: Function) -> Function:
        """`jvp(*nondiff_args, primals, tangents)` returns the result and its tangent."""
        self.jvp = jvp
        return jvp

    def defjvps(self, *jvps: Function | None) -> None:
        """For each argument, `jvp(tangent, result, *primals)` is its term; None stands for zero."""
        if self.nondiff_argnums:
            raise TypeError("defjvps cannot be used with nondiff_argnums; use defjvp")

        def jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            result = self(*primals)
            terms = [f(t, result, *primals) for f, t in zip(jvps, tangents, strict=False) if f]
            terms = terms or [tree.map(lambda y: _zeros(y.spec), result)]
            return result, tree.map(lambda *ts: functools.reduce(operator.add, ts), *terms)

        self.defjvp(jvp)

    def _stage(self, call: _Call) -> Any:
        if (jvp := self.jvp) is None:
            raise AttributeError(f"{call.name} has no derivative yet; give it one with defjvp")
        role = f"the jvp rule of {call.name}"

        def rule(primals: Any, tangents: list[Array]) -> list[Any]:
            given = tree.unflatten(call.tree, all_tangents(tangents, call.specs))
            y, t = require_pair(jvp(*call.static, primals, given), role, "result, tangent")
            body = call.body
            return call.result_leaves(y, f"the result of {role}") + tangent_leaves(
                t, body.result_tree, body.results, f"the tangent from {role}"
            )

        with _one_derivative_fewer():
            traced = call.trace(rule, _tangent_specs(call.specs))
        return call.emit(tensor.CustomJvpOp, traced)


class custom_vjp(_Custom):
    """A function whose reverse-mode derivative comes from the rules given to `defvjp`."""

    fwd: Function | None = None
    bwd: Function | None = None

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` returns the result and any residuals. `bwd(*nondiff_args, residuals,
        cotangent)` returns a tuple with each other argument's cotangent; None stands for zeros.
        """
        self.fwd, self.bwd = fwd, bwd

    def _stage(self, call: _Call) -> Any:
        fwd, bwd, body = self.fwd, self.bwd, call.body
        if fwd is None or bwd is None:
            raise AttributeError(f"{call.name} has no derivative yet; give it one with defvjp")

        def forward(primals: Any) -> tuple[list[Any], Any]:
            role = f"the forward rule of {call.name}"
            y, residuals = require_pair(call.focused(fwd)(primals), role, "result, residuals")
            return call.result_leaves(y, f"the result of {role}"), residuals

        def backward(residuals: Any, cotangents: list[Array]) -> list[Any]:
            cotangent = body.result_tree.unflatten(all_tangents(cotangents, body.results))
            return _cotangent_leaves(bwd(*call.static, residuals, cotangent), call)

        with _one_derivative_fewer():
            first = call.trace(forward)
            residuals = first.result_tree.unflatten(first.results)[1]
            second = trace(backward, [residuals, _tangent_specs(body.results)], name=call.name)
        return call.emit(tensor.CustomVjpOp, first, second)


def _cotangent_leaves(given: Any, call: _Call) -> list[Any]:
    role, count = f"the backward rule of {call.name}", len(call.dynamic)
    if not isinstance(given, tuple | list) or len(given) != count:
        raise TypeError(f"{role} must return a tuple of {count} cotangents, got {given!r:.200}")
    specs = tree.unflatten(call.tree, call.specs)
    leaves, outline = tree.flatten(tuple(given), is_leaf=lambda x: x is None)
    if outline.is_prefix(call.tree):
        pairs = zip(leaves, outline.flatten_up_to(specs), strict=True)
        leaves = [tree.map(_zeros, below) if x is None else x for x, below in pairs]
    filled = outline.unflatten(leaves)
    return tangent_leaves(filled, call.tree, call.specs, f"the cotangents from {role}")
