"""`jit`: tracing a function once for each kind of arguments, and running it as one executable."""

from __future__ import annotations

import functools
import inspect
import io
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from types import MethodType
from typing import TYPE_CHECKING, Any, TypeAlias

from optree import tree_flatten
from xdsl.dialects.builtin import ModuleOp
from xdsl.printer import Printer

from stepwell._collector import collector_paused
from stepwell.backends.device import Device
from stepwell.dialects.nodes import clone
from stepwell.dialects.replay import rebuild
from stepwell.frontend import tree
from stepwell.frontend.array import Array, DeviceArray, spec_of
from stepwell.frontend.config import current_device, state, using
from stepwell.frontend.dispatch import call_traced, static_key
from stepwell.frontend.execution import Cache, Program, committed_device, module_of
from stepwell.frontend.specs import ShapeDtypeStruct, Spec, as_ints
from stepwell.frontend.tracing import Traced, Tracer, function_name, specs_of, trace

if TYPE_CHECKING:
    from stepwell.frontend.inspection.explain import Explanation

Numbers: TypeAlias = int | Sequence[int] | None
Names: TypeAlias = str | Iterable[str] | None
Keywords: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class _Selection:
    """Some of a function's parameters, whether they are passed by position or by name."""

    numbers: frozenset[int]
    names: frozenset[str]

    @staticmethod
    def of(function: Callable[..., Any], option: str, numbers: Numbers, names: Names) -> _Selection:
        chosen = set(() if numbers is None else as_ints(numbers))
        named = {names} if isinstance(names, str) else set(names or ())
        if not chosen and not named:
            return _Selection(frozenset(), frozenset())
        parameters = inspect.signature(function).parameters
        kinds = {p.kind for p in parameters.values()}
        positional = [name for name, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        count, unknown = len(positional), list[object]()
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            unknown += sorted(number for number in chosen if not -count <= number < count)
            chosen = {number + count * (number < 0) for number in chosen}
        if inspect.Parameter.VAR_KEYWORD not in kinds:
            unknown += sorted(named - parameters.keys())
        if unknown:
            signature = f"{function_name(function)}({', '.join(parameters)})"
            raise ValueError(f"jit: {signature} has no {option} arguments {unknown}")
        both = [(i, name) for i, name in enumerate(positional) if i in chosen or name in named]
        return _Selection(
            frozenset(chosen.union(i for i, _ in both)), frozenset(named.union(n for _, n in both))
        )

    def __bool__(self) -> bool:
        return bool(self.numbers or self.names)

    def within(self, args: Sequence[Any], kwargs: Keywords) -> dict[int | str, Any]:
        """The selected arguments of a call, by position or name."""
        count = len(args)
        numbers = sorted(n % count for n in self.numbers if -count <= n < count)
        names = sorted(self.names & kwargs.keys())
        return {**{n: args[n] for n in numbers}, **{name: kwargs[name] for name in names}}


def _replaced(
    args: Sequence[Any], kwargs: Keywords, changes: dict[int | str, Any]
) -> tuple[tuple[Any, ...], Keywords]:
    positional = tuple([changes.get(number, x) for number, x in enumerate(args)])
    return positional, {name: changes.get(name, x) for name, x in kwargs.items()}


class Jitted:
    """A function that `jit` returned."""

    def __init__(self, function: Callable[..., Any], static: _Selection, donated: _Selection):
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._static = static or None
        self._donated = donated
        self._programs: Cache[tuple[Program, list[Array], tree.PyTreeDef]] = Cache(256)
        self._traces: Cache[Traced] = Cache(256)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        static: Hashable = None
        dynamic: Any = (args, kwargs) if kwargs else args
        if self._static is not None:
            static, dynamic = self._split(args, kwargs)
        leaves: list[Any]
        leaves, structure = tree_flatten(dynamic, namespace=tree.NAMESPACE)
        try:
            specs = [x.spec if type(x) is DeviceArray else spec_of(x) for x in leaves]
        except TypeError:
            self._trace(args, kwargs)  # Raises, and says which argument is at fault.
            raise
        if state.trace is not None:
            key = (state.settings, static, not kwargs, structure, *[s.abstract for s in specs])
            return call_traced(self._traces.get(key) or self._remember(key, args, kwargs), leaves)
        key = (state.settings, static, not kwargs, structure, *specs)
        entry = self._programs.get(key)
        if entry is None:
            traced = self._trace(args, kwargs)
            program = _compile(traced, specs, self._donations(traced, args, kwargs))
            entry = self._programs.add(key, (program, traced.captures, traced.result_tree))
        program, captures, result_tree = entry
        return result_tree.unflatten(program(captures + leaves if captures else leaves))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<jit of {self._function!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function is pickled by name, which now stands for this and not for it."""
        module = inspect.getmodule(self._function)
        name = getattr(self, "__qualname__", "")
        if getattr(module, name, None) is self:
            return name
        return Jitted, (self._function, self._static, self._donated)

    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """The function as IR, for arguments like these. `ShapeDtypeStruct`s will do."""
        traced = self._trace(args, kwargs)
        _, dynamic = self._split(args, kwargs)
        leaves, structure = tree.flatten(dynamic)
        donated = self._donations(traced, args, kwargs)
        return Lowered(traced, [spec_of(x) for x in leaves], structure, donated)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """A page that shows how the function is compiled for arguments like these. Nothing runs."""
        from stepwell.frontend.inspection.explain import explain

        lowered = self.lower(*args, **kwargs)
        specs = [*(x.spec for x in lowered.traced.captures), *lowered.arguments]
        device = committed_device(specs) or current_device()
        return explain(lowered.compiler_ir(), device, function_name(self._function))

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.lower(*args, **kwargs).out_info

    def clear_cache(self) -> None:
        self._programs.clear()
        self._traces.clear()

    def _statics(self, args: Sequence[Any], kwargs: Keywords) -> dict[int | str, Any]:
        return self._static.within(args, kwargs) if self._static else {}

    def _split(self, args: Sequence[Any], kwargs: Keywords) -> tuple[Hashable, Any]:
        """A key for the static arguments, and the others with None in place of those."""
        static = self._statics(args, kwargs)
        for place, x in static.items():
            try:
                hash(x)
            except TypeError:
                raise ValueError(
                    f"static argument {place!r} of {function_name(self._function)} must be "
                    f"hashable, got {x!r:.80}\n  hint: pass a tuple or a number, or trace it"
                ) from None
        key = tuple([(place, static_key(x)) for place, x in static.items()])
        return key, _replaced(args, kwargs, dict.fromkeys(static))

    @collector_paused()
    def _trace(self, args: Sequence[Any], kwargs: Keywords) -> Traced:
        static = self._statics(args, kwargs)
        args, kwargs = _replaced(args, kwargs, dict.fromkeys(static))

        def with_statics(*dynamic: Any) -> Any:
            positional, keywords = _replaced(dynamic[:-1], dynamic[-1], static)
            return self._function(*positional, **keywords)

        return trace(with_statics, (*args, kwargs), name=function_name(self._function))

    def _remember(self, key: Hashable, args: Sequence[Any], kwargs: Keywords) -> Traced:
        """A trace for inlining. One that captured a tracer holds only for the trace in progress."""
        traced = self._trace(args, kwargs)
        if any(isinstance(x, Tracer) for x in traced.captures):
            return traced
        return self._traces.add(key, traced)

    def _donations(self, traced: Traced, args: Sequence[Any], kwargs: Keywords) -> list[int]:
        """The positions of the donated leaves among the region's arguments."""
        if not self._donated:
            return []
        donated = self._donated.within(args, kwargs)
        args, kwargs = self._split(args, kwargs)[1]
        places = [*enumerate(args), *sorted(kwargs.items())]
        flags = [place in donated for place, x in places for _ in tree.leaves(x)]
        return [len(traced.captures) + i for i, flag in enumerate(flags) if flag]


def _compile(traced: Traced, specs: Sequence[Spec], donated: Sequence[int]) -> Program:
    operands = [*(x.spec for x in traced.captures), *specs]
    return Program(traced.region, operands, traced.weak, donated=donated)


@dataclass(frozen=True)
class Lowered:
    """A function traced for certain arguments. `main` takes its captures, then their leaves."""

    traced: Traced
    arguments: list[Spec]
    argument_tree: tree.PyTreeDef
    """The structure of `(args, kwargs)`, with None in place of each static argument."""
    donated: list[int]

    def compiler_ir(self) -> ModuleOp:
        """A fresh module in the `tensor` dialect."""
        return module_of(rebuild(self.traced.region), self.donated)

    def as_text(self, *, debug_info: bool = False) -> str:
        """The module as text; with `debug_info`, each op has the line that made it."""
        text = io.StringIO()
        Printer(text, print_debuginfo=debug_info).print_op(self.compiler_ir())
        return text.getvalue() + "\n"

    @property
    def out_info(self) -> Any:
        """The result, with a `ShapeDtypeStruct` for each array."""
        return self.traced.result_tree.unflatten(
            ShapeDtypeStruct(s.type.shape, s.type.dtype, weak_type=s.weak)
            for s in self.traced.results
        )

    def compile(self) -> Compiled:
        program = self.program()
        return Compiled(self, program.device, {state.settings.observers: program})

    @collector_paused()
    def program(self) -> Program:
        traced = replace(self.traced, region=clone(self.traced.region))
        # Whatever was lowered for, a call may pass arrays from any device or from the host.
        specs = [s if s.committed else s.abstract for s in self.arguments]
        program = _compile(traced, specs, self.donated)
        program.is_resident = False
        return program


@dataclass(frozen=True)
class Compiled:
    """An executable for one kind of arguments. A call leaves out the static ones."""

    lowered: Lowered
    device: Device
    programs: dict[Hashable, Program]
    """The function is compiled again when it is first profiled or checked."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        lowered = self.lowered
        leaves, structure = tree.flatten((args, kwargs))
        given = specs_of(leaves, structure, "an argument")
        paths = [path[2:] for path in tree.paths(structure)]
        same_tree = paths == [path[2:] for path in tree.paths(lowered.argument_tree)]
        if not same_tree or [s.type for s in given] != [s.type for s in lowered.arguments]:
            expected = lowered.argument_tree.unflatten(map(str, lowered.arguments))
            actual = structure.unflatten(map(str, given))
            raise TypeError(f"compiled for the arguments {expected}, but called with {actual}")
        if (program := self.programs.get(state.settings.observers)) is None:
            with using(device=self.device):
                program = self.programs[state.settings.observers] = lowered.program()
        results = program([*lowered.traced.captures, *leaves])
        return lowered.traced.result_tree.unflatten(results)


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: Numbers = None,
    static_argnames: Names = None,
    donate_argnums: Numbers = None,
    donate_argnames: Names = None,
    inline: bool = False,
) -> Any:
    """Compiles `fun` on its first call with each combination of shapes and types.

    A static argument is any hashable value; each one gets its own executable. A donated argument's
    memory may be reused for the results, and the array is deleted. Under another transform the
    function is always inlined, whatever `inline` says.
    """

    def decorate(fun: Callable[..., Any]) -> Jitted:
        if not callable(fun):
            raise TypeError(f"jit: expected a function, got {fun!r:.80}")
        static = _Selection.of(fun, "static", static_argnums, static_argnames)
        donated = _Selection.of(fun, "donated", donate_argnums, donate_argnames)
        if both := (static.numbers & donated.numbers) or (static.names & donated.names):
            raise ValueError(f"jit: arguments {list(both)} cannot be both static and donated")
        return Jitted(fun, static, donated)

    return decorate if fun is None else decorate(fun)


def eval_shape(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The shapes and types of `fun(*args, **kwargs)`, found without computing anything."""
    return jit(fun).eval_shape(*args, **kwargs)
