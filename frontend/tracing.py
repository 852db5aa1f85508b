"""Turning a Python function into a closed region, by running it on stand-ins for its arrays.

Whatever else the function reads (a tracer of an enclosing trace, an array on a device, a large
NumPy array) is *captured*: it becomes a leading argument of the region. Weights are never baked in.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from types import FrameType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr, UnknownLoc
from xdsl.ir import Region

from stepwell.dialects import alu, limits, tensor
from stepwell.dialects.builder import Value, build, builder, current_depth
from stepwell.dialects.replay import erase_unused
from stepwell.frontend import errors, tree
from stepwell.frontend.array import Array, spec_of, upload
from stepwell.frontend.config import state
from stepwell.frontend.dtypes import is_inexact
from stepwell.frontend.execution import run_op
from stepwell.frontend.specs import Spec, host_array, host_spec, spec

LARGEST_CONSTANT = 256
"""A NumPy array with more elements than this is captured instead of being written into the IR."""

_REFUSALS: dict[str, tuple[type[Exception], str, str]] = {
    "bool": (
        errors.TracerBoolConversionError,
        "a Python bool",
        "choose with `jnp.where` or `lax.cond`, loop with `lax.while_loop`",
    ),
    "index": (
        errors.TracerIntegerConversionError,
        "a size, an axis or a Python index",
        "compute shapes with Python or NumPy, slice with `lax.dynamic_slice`",
    ),
    "array": (
        errors.TracerArrayConversionError,
        "a NumPy array",
        "call `stepwell.numpy` in place of `numpy`",
    ),
    "int": (errors.ConcretizationTypeError, "a Python int", "convert with `.astype(int)`"),
    "float": (errors.ConcretizationTypeError, "a Python number", "convert with `.astype(float)`"),
}


class Tracer(Array):
    """Stands for an array while a function is traced."""

    __slots__ = ("owner", "value")

    def __init__(self, owner: Trace, value: Value, weak: bool = False) -> None:
        self.owner = owner
        self.value = value
        self.spec = spec(value.type, weak)

    def concrete(self) -> Array | None:
        """The array itself, computed now, if all that it depends on is known."""
        self.require_open()
        return self.owner.evaluate(self.value)

    def unknowns(self) -> set[Value]:
        """The arguments, of this trace and of enclosing ones, that stand in `concrete`'s way."""
        known, found = self.owner.known, set[Value]()
        for value in _ancestors(self.value, lambda value: value not in known):
            if isinstance(outer := known.get(value), Tracer):
                found |= outer.unknowns()
            elif outer is None and value.op is None:
                found.add(value)
        return found

    def elements(self, use: str) -> NDArray[Any]:
        error, role, hint = _REFUSALS[use]
        if (known := self.concrete()) is None:
            raise error(
                f"{self._describe()} cannot be used as {role}: its elements are not known while "
                f"{self.owner.name} is traced\n  hint: {hint}, or make the argument static"
            )
        if use in ("array", "float") and self.owner.carries_derivative(self.value):
            raise error(
                f"{self._describe()} cannot be used as {role}: that would drop its derivative\n"
                f"  hint: {hint}, or return it as an auxiliary result"
            )
        return known.elements(use)

    def require_open(self) -> None:
        if not self.owner.is_open:
            raise errors.UnexpectedTracerError(
                f"{self._describe()} escaped from {self.owner.name}, whose trace has ended\n"
                "  hint: a transformed function must return its arrays, not store them elsewhere"
            )

    def _describe(self) -> str:
        location = self.value.op.location if self.value.op else None
        if not isinstance(location, FileLineColLoc):
            return f"the traced array {self.spec}"
        return f"the traced array {self.spec} from {location.filename.data}:{location.line.data}"

    def __repr__(self) -> str:
        known = self.concrete() if self.owner.is_open and self.owner.differentiated else None
        return f"Traced<{self.spec}>" + ("" if known is None else f" with value {known}")

    def __reduce__(self) -> NoReturn:
        raise errors.ConcretizationTypeError(f"{self._describe()} cannot be pickled")


class Trace:
    """A function that is being traced into the builder's innermost scope."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.block = builder.scopes[-1].block
        self.depth = current_depth()
        self.is_open = True
        self.in_library = False
        """Whether a library function is running, and so has already found the user's line."""
        self.captures: list[Array] = []
        self.known: dict[Value, Any] = {}
        """The arrays that values stand for. One may be a tracer of an enclosing trace."""
        self.differentiated: set[Value] = set()
        """The arguments that are known although they are traced."""
        self._captured: dict[Hashable, Value] = {}
        self._operations = 0

    def count_operation(self) -> None:
        """Stops a Python loop that would go on until memory runs out."""
        self._operations += 1
        if self._operations > limits.MAX_OPS:
            raise ValueError(f"tracing {self.name}: {limits.TOO_MANY_OPS}")

    def lift(self, x: Any) -> Tracer:
        """An array, a NumPy array or a number as a tracer of this trace."""
        if type(x) is Tracer:
            if x.owner is self:
                return x
            x.require_open()
            if x.value.constant is not None:
                return Tracer(self, alu.constant(x.value.constant, x.type), x.spec.weak)
            return Tracer(self, self._capture(x.value, lambda: x), x.spec.weak)
        if isinstance(x, Array):
            return Tracer(self, self._capture(id(x), lambda: x), x.spec.weak)
        described = host_spec(x)
        return self.constant(host_array(x, described.type.dtype), described.weak)

    def constant(self, array: NDArray[Any], weak: bool = False) -> Tracer:
        """Host data of a supported type as a tracer of this trace."""
        if array.size <= LARGEST_CONSTANT:
            return Tracer(self, tensor.dense(array), weak)
        key = (array.dtype, array.shape, array.tobytes())
        return Tracer(self, self._capture(key, lambda: upload(array)), weak)

    def _capture(self, key: Hashable, make: Callable[[], Array]) -> Value:
        if key not in self._captured:
            array = make()
            argument = self.block.insert_arg(array.type.attribute, len(self.captures))
            self._captured[key] = value = Value(argument, array.type, self.depth)
            self.captures.append(array)
            self.known[value] = array
        return self._captured[key]

    def evaluate(self, wanted: Value) -> Array | None:
        """Runs the ops that lead to a value, unless one of them needs an unknown argument."""
        results: dict[object, Any] = {}
        for value in _ancestors(wanted, lambda value: value not in self.known):
            if value in self.known:
                known = self.known[value]
                known = known.concrete() if isinstance(known, Tracer) else known
                if known is None:
                    return None
                results[value.ssa] = known
            elif value.op is None:
                return None
            elif value.ssa not in results:
                computed = run_op(value.op, [results[x.ssa] for x in value.operands])
                results.update(zip(value.op.results, computed, strict=True))
            self.known.setdefault(value, results[value.ssa])
        array: Array = results[wanted.ssa]
        return array

    def carries_derivative(self, value: Value) -> bool:
        def is_smooth(value: Value) -> bool:
            stops = value.op is not None and value.op.name == "tensor.stop_gradient"
            return is_inexact(value.dtype) and not stops

        for source in filter(is_smooth, _ancestors(value, is_smooth)):
            outer = self.known.get(source)
            if source in self.differentiated or (
                isinstance(outer, Tracer) and outer.owner.carries_derivative(outer.value)
            ):
                return True
        return False


def _ancestors(value: Value, look_behind: Callable[[Value], bool]) -> list[Value]:
    """A value and those that it is made from, oldest first."""
    found, pending = {value}, [value]
    while pending:
        if look_behind(latest := pending.pop()):
            pending.extend(set(latest.operands) - found)
            found.update(latest.operands)
    return sorted(found, key=lambda value: value.serial)


@contextmanager
def activated(trace: Trace | None) -> Iterator[None]:
    """Sends operations to `trace`, or runs them at once if it is None."""
    previous, state.trace = state.trace, trace
    try:
        yield
    finally:
        state.trace = previous


@dataclass(frozen=True)
class Traced:
    """A function as IR. The region takes the captures and then the leaves of the arguments."""

    region: Region
    captures: list[Array]
    results: list[Spec]
    result_tree: tree.PyTreeDef

    @property
    def weak(self) -> list[bool]:
        return [result.weak for result in self.results]


def trace(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    *,
    name: str | None = None,
    concrete: bool = False,
) -> Traced:
    """Traces `function(*arguments)`. The arguments are pytrees of anything that has a spec.

    With `concrete`, Python's `if` and `int` may look at what depends on the arguments, as they
    may under `grad`. The region then holds only for arguments that take the same path.
    """
    name = name or function_name(function)
    leaves, structure = tree.flatten(tuple(arguments))
    specs = specs_of(leaves, structure, f"an argument of {name}")
    finished: list[Any] = []

    def body(*values: Value) -> list[Value]:
        current = Trace(name)
        if concrete:
            current.differentiated.update(values)
            for value, x, s in zip(values, leaves, specs, strict=True):
                is_array = isinstance(x, Array)
                current.known[value] = x if is_array else upload(host_array(x, s.type.dtype))
        tracers = [Tracer(current, v, s.weak) for v, s in zip(values, specs, strict=True)]
        try:
            with activated(current):
                outputs, output_tree = tree.flatten(function(*tree.unflatten(structure, tracers)))
            results = specs_of(outputs, output_tree, f"the result of {name}")
            # Rebuilding sorts the dictionaries' keys, so that a plain `unflatten` will do later.
            output_tree = tree.structure(tree.unflatten(output_tree, outputs))
            finished.extend([current.captures, [s.abstract for s in results], output_tree])
            return [current.lift(x).value for x in outputs]
        finally:
            current.is_open = False

    region = build([s.type for s in specs], body)
    erase_unused(region.block)  # Promotion and broadcasting leave the constants that they folded.
    return Traced(region, *finished)


def specs_of(leaves: Sequence[Any], structure: tree.PyTreeDef, role: str) -> list[Spec]:
    """The specs of a pytree's leaves. An error says which leaf is not an array."""
    specs = []
    try:
        for leaf in leaves:
            specs.append(spec_of(leaf))
    except TypeError as error:
        path = tree.keystr(tree.paths(structure)[len(specs)])
        raise TypeError(
            f"{role}{path and ' at '}{path} is not valid: {error}\n"
            "  hint: make an argument static, or register its class with `tree_util`"
        ) from None
    return specs


def function_name(function: Any) -> str:
    """What to call a function in a message. A `partial` goes by the function inside it."""
    inner = getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__))


def user_location() -> LocationAttr:
    """The line that the innermost frame outside Stepwell is running."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").startswith("stepwell."):
        frame = frame.f_back
    return UnknownLoc() if frame is None else _location(frame.f_code.co_filename, frame.f_lineno)


@lru_cache(maxsize=4096)
def _location(filename: str, line: int) -> LocationAttr:
    return FileLineColLoc(StringAttr(filename), IntAttr(line), IntAttr(0))


def from_host(array: NDArray[Any] | np.generic, weak: bool = False) -> Array:
    """Host data of a supported type as an array: a constant under a trace, else an upload."""
    data, current = np.asarray(array), state.trace
    return upload(data, weak) if current is None else current.constant(data, weak)
