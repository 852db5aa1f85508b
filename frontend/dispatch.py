"""Applying operations: under a trace they build IR, and otherwise they run a cached executable.

How to write a library function
-------------------------------
Write array code, as a user would, and decorate it with `operation`:

    @operation
    def var(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
        (a,) = promote_inexact(a)
        return mean(square(a - mean(a, axis, keepdims=True)), axis, keepdims=keepdims)

- The annotations say which parameters are *operands*: `Array`, `Array | None`, `Sequence[Array]`
  and `*xs: Array`. Callers may pass numbers, NumPy arrays and lists; the body always sees tracers.
  A Python number arrives as a weak 0-d array, so a new value compiles nothing. A default value
  reaches the body as it is written.
- Every other parameter is *static*. The body sees it as it was passed, and each value has its own
  executable. Make a number an operand unless it decides a shape or which code runs.
- Called outside a trace, the body runs once for each combination of operand types and static
  values, and becomes one fused executable. It returns an array or a pytree of arrays.
- The body cannot look at its operands' elements. A function that must (`nonzero` without a size),
  or that treats a Python number specially (`power`), is a plain function that calls operations.
- `frontend.promotion` has the helpers for types, shapes and axes. Raise `TypeError`, `ValueError`
  or `IndexError`, as JAX does, with the actual shapes.
- `bind` is the way down to the builder: `bind(tensor.reverse, x, axes=(0,))`.
- List the function in its module's `__all__`, and the module in its package's `__init__`.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from enum import Enum
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import Region
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.builder import Value, build, builder
from stepwell.dialects.replay import replay
from stepwell.dialects.types import C128, F32, F64, tensor, type_of
from stepwell.frontend import tree
from stepwell.frontend.array import Array, DeviceArray, library, spec_of
from stepwell.frontend.config import state
from stepwell.frontend.execution import Cache, Program, run
from stepwell.frontend.specs import PYTHON_NUMBERS, host_spec, spec
from stepwell.frontend.tracing import Trace, Traced, Tracer, trace, user_location

R = TypeVar("R")

_NUMBERS = {kind: kind for kind in PYTHON_NUMBERS}


class _Role(Enum):
    STATIC = "static"
    OPERAND = "operand"
    OPERANDS = "operands"

    @staticmethod
    def of(annotation: object) -> _Role:
        choices = str(annotation).split(" | ")
        if "Sequence[Array]" in choices:
            return _Role.OPERANDS
        return _Role.OPERAND if "Array" in choices or annotation is Array else _Role.STATIC


def static_key(x: Any) -> Hashable:
    """A key for a static argument, in which 1, 1.0 and True differ, as do the two zeros."""
    kind: Any = type(x)
    if kind is int or kind is str or x is None:
        return kind, x
    if isinstance(x, tuple | list):
        return kind, *map(static_key, x)
    if isinstance(x, float | complex | np.generic):
        return kind, repr(x)
    if kind is slice:
        return kind, *map(static_key, (x.start, x.stop, x.step))
    if isinstance(x, np.ndarray | Array):
        return kind, x.dtype, x.shape, x.tobytes()
    return (kind, static_key(list(x.items()))) if kind is dict else (kind, x)


class _Parameters:
    """The roles of a library function's parameters."""

    def __init__(self, function: Callable[..., Any]) -> None:
        code, annotations = function.__code__, function.__annotations__
        named = code.co_argcount + code.co_kwonlyargcount
        self.roles = {name: _Role.of(annotations.get(name)) for name in code.co_varnames[:named]}
        self.positional = list(self.roles.values())[: code.co_argcount]
        is_variadic = code.co_flags & inspect.CO_VARARGS
        self.rest = _Role.of(annotations.get(code.co_varnames[named]) if is_variadic else None)

    def map(
        self,
        args: Iterable[Any],
        kwargs: dict[str, Any],
        operand: Callable[[Any], Any],
        static: Callable[[Any], Any] = lambda x: x,
    ) -> tuple[list[Any], dict[str, Any]]:
        """The arguments, with one function applied to each operand and another to the rest."""

        def convert(x: Any, role: _Role) -> Any:
            if role is _Role.STATIC or x is None:
                return static(x)
            return operand(x) if role is _Role.OPERAND else tuple(map(operand, x))

        roles = itertools.chain(self.positional, itertools.repeat(self.rest))
        keywords = {k: convert(x, self.roles.get(k, _Role.STATIC)) for k, x in kwargs.items()}
        return list(map(convert, args, roles)), keywords


def _as_operand(x: Any) -> Any:
    if isinstance(x, Array | float | int | np.ndarray | np.generic | complex):
        return x
    if isinstance(x, list | tuple | range) or hasattr(x, "__array__"):
        return library("asarray")(x)
    return host_spec(x)  # Raises.


def _needs_f64(traced: Traced) -> bool:
    types = [type_of(x) for op in traced.region.walk() for x in op.results]
    return any(t.dtype in (F64, C128) for t in types + [s.type for s in traced.results])


def operation(function: Callable[..., R]) -> Callable[..., R]:
    """Makes array code a library function, as this module's docstring describes."""
    parameters = _Parameters(function)
    programs: Cache[tuple[Program, list[Array], tree.PyTreeDef]] = Cache(512)
    # The fast path is for calls that pass nothing but operands, by position.
    leading = len(list(itertools.takewhile(lambda r: r is _Role.OPERAND, parameters.positional)))

    def staged(current: Trace, args: Iterable[Any], kwargs: dict[str, Any]) -> R:
        location, was_in_library = builder.location, current.in_library
        if not was_in_library:
            current.count_operation()
            builder.location, current.in_library = user_location(), True
        try:
            args, kwargs = parameters.map(args, kwargs, lambda x: current.lift(_as_operand(x)))
            return function(*args, **kwargs)
        except VerifyException as error:
            reason = re.sub(r"^\(C\d+\) ", "", str(error))
            raise TypeError(f"{function.__name__.lstrip('_')}: {reason}") from None
        finally:
            builder.location, current.in_library = location, was_in_library

    def compile_(
        args: Iterable[Any], kwargs: dict[str, Any], operands: Sequence[Any]
    ) -> tuple[Program, list[Array], tree.PyTreeDef]:
        def on_tracers(*tracers: Tracer) -> R:
            remaining: Iterator[Tracer] = iter(tracers)
            assert state.trace is not None
            return staged(state.trace, *parameters.map(args, kwargs, lambda _: next(remaining)))

        traced = trace(on_tracers, operands, name=function.__name__)
        if state.settings.x64 and float in map(type, operands) and not _needs_f64(traced):
            # The floats are only narrowed. The host does that, as a device may have no f64.
            single = spec(tensor((), F32), weak=True)
            operands = [single if type(x) is float else x for x in operands]
            traced = trace(on_tracers, operands, name=function.__name__)
        specs = [spec_of(x) for x in (*traced.captures, *operands)]
        program = Program(traced.region, specs, traced.weak, shared=True)
        return program, traced.captures, traced.result_tree

    def describe(args: Iterable[Any], kwargs: dict[str, Any]) -> tuple[Hashable, list[Any]]:
        operands: list[Any] = []

        def note(x: Any) -> Hashable:
            operands.append(x := _as_operand(x))
            return spec_of(x)

        keys, keywords = parameters.map(args, kwargs, note, static_key)
        return (state.settings, *keys, *keywords.items()), operands

    @functools.wraps(function)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        if (current := state.trace) is not None:
            return staged(current, args, kwargs)
        operands: Sequence[Any] = args
        kinds = [x.spec if type(x) is DeviceArray else _NUMBERS.get(type(x)) for x in args]
        key: Hashable = (*kinds, state.settings)
        if kwargs or len(args) > leading or None in kinds:
            key, operands = describe(args, kwargs)
        if (entry := programs.get(key)) is None:
            key = (key, user_location()) if state.settings.observers else key
            entry = programs.get(key) or programs.add(key, compile_(args, kwargs, operands))
        program, captures, result_tree = entry
        return result_tree.unflatten(program([*captures, *operands] if captures else operands))

    return dispatch


@operation
def _bind(*operands: Array, code: Callable[..., Value], weak: bool | None, params: Any) -> Array:
    return bind(code, *operands, weak=weak, **params)


def bind(
    code: Callable[..., Value], *operands: Any, weak: bool | None = None, **params: Any
) -> Array:
    """Applies builder code, `code(*values, **params)`, to arrays.

    The result is weak if all the operands are, unless `weak` says otherwise. Outside a trace the
    executable is cached on `code`, the parameters and the operands' types.
    """
    current = state.trace
    if current is None or not current.in_library:
        return _bind(*operands, code=code, weak=weak, params=params)
    tracers = [current.lift(x) for x in operands]
    if weak is None:
        weak = bool(tracers) and all(x.spec.weak for x in tracers)
    return Tracer(current, code(*[x.value for x in tracers], **params), weak)


def bind_all(
    code: Callable[..., Sequence[Value]],
    operands: Sequence[Any],
    weak: Sequence[bool] | None = None,
) -> list[Array]:
    """Applies builder code that has several results, and that may be a fresh closure.

    Outside a trace the IR is built on each call, and compiled unless equal IR was before.
    """
    current = state.trace
    if current is None:
        return run(build([spec_of(x).type for x in operands], code), operands, weak)
    location = builder.location
    if not current.in_library:
        builder.location = user_location()
    try:
        results = code(*[current.lift(x).value for x in operands])
    finally:
        builder.location = location
    flags = weak or [False] * len(results)
    return [Tracer(current, value, flag) for value, flag in zip(results, flags, strict=True)]


def call(
    region: Region, operands: Sequence[Any], weak: Sequence[bool] | None = None
) -> list[Array]:
    """Applies a closed region to arrays: inlined under a trace, and as one executable outside."""
    return bind_all(lambda *values: replay(region, values), operands, weak)


def call_traced(traced: Traced, leaves: Sequence[Any]) -> Any:
    """What the traced function returns for arguments with these leaves."""
    results = call(traced.region, [*traced.captures, *leaves], traced.weak)
    return traced.result_tree.unflatten(results)
