"""A StableHLO module as a function of arrays, or as a module of the `tensor` dialect."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from stepwell._collector import collector_paused
from stepwell.dialects import tensor
from stepwell.dialects.builder import Value, build
from stepwell.dialects.replay import replay
from stepwell.frontend.array import Array
from stepwell.frontend.config import default_device, enable_x64
from stepwell.frontend.execution import module_of
from stepwell.frontend.importers.declared import as_declared
from stepwell.frontend.importers.errors import CorruptModelError, UnsupportedOpsError
from stepwell.frontend.importers.stablehlo import regions, rules, syntax
from stepwell.frontend.importers.stablehlo.regions import Closure
from stepwell.frontend.importers.stablehlo.syntax import Block, Op, known_type, tensor_type
from stepwell.frontend.jit import Lowered, jit
from stepwell.frontend.promotion import convert
from stepwell.frontend.specs import spec

_RULES = rules.RULES | regions.RULES
_CALLS = {"func.call": "callee", "stablehlo.composite": "decomposition"}
_RETURNS = ("func.return", "stablehlo.return")
_MALFORMED = (LookupError, TypeError, ValueError, OverflowError, AttributeError)
"""What reading an op raises if an attribute or an operand is missing or does not fit."""


def _generic(text: str) -> str:
    """The text in MLIR's generic form. Only jaxlib knows every op's own syntax."""
    if not re.search(r"(?m)^\s*(module|func\.func)\b", text):
        return text
    if find_spec("jax") is None:
        raise ModuleNotFoundError(
            "StableHLO in its pretty form is read by JAX: pip install jax\n"
            "  hint: the generic form needs nothing; `--mlir-print-op-generic` writes it"
        )
    from jax.extend.mlir import ir
    from jax.interpreters.mlir import make_ir_context

    try:
        module = ir.Module.parse(text, make_ir_context())
    except ir.MLIRError as error:
        raise CorruptModelError(f"invalid StableHLO: {error}") from None
    return str(module.operation.get_asm(print_generic_op_form=True))


class Module:
    """A parsed module, all of whose ops are supported."""

    def __init__(self, text: str, entry: str = "main") -> None:
        with collector_paused():
            top = syntax.parse(_generic(text.removeprefix("\ufeff")))
        self.entry = entry
        try:
            functions = (op for op in top.walk() if op.name == "func.func")
            self.functions = {op["sym_name"]: op.regions[0] for op in functions}
            unsupported = list(self._unsupported(entry, (), set()))
        except CorruptModelError:
            raise
        except _MALFORMED as error:
            raise CorruptModelError(f"invalid StableHLO: {error!r}") from error
        if unsupported:
            raise UnsupportedOpsError("the StableHLO module", unsupported)
        self.arguments = [tensor_type(type) for type in self.functions[entry].types]

    def _unsupported(self, name: str, callers: tuple[str, ...], seen: set[str]) -> Iterator[str]:
        if name in callers or name not in self.functions or not self.functions[name].ops:
            problem = "calls itself" if name in callers else "is not defined"
            raise CorruptModelError(f"invalid StableHLO: the function @{name} {problem}")
        if name in seen:
            return
        seen.add(name)
        body = self.functions[name]
        yield from (f"an argument of type {type}" for type in body.types if not known_type(type))
        for op in body.walk():
            strange = [type for type in op.types if not known_type(type)]
            if op.name in _CALLS:
                yield from self._unsupported(op[_CALLS[op.name]], (*callers, name), seen)
            elif op.name not in _RETURNS and (key := rules.rule_name(op)) not in _RULES:
                yield " ".join([op.name, *key.split()[1:]])
            elif objection := f"giving {strange[0]}" if strange else regions.objection(op):
                yield f"{op.name} {objection}"

    def apply(self, *arguments: Array) -> list[Array]:
        """Builds the entry function into the current trace, which must have `enable_x64`."""
        with collector_paused():
            return self._call(self.entry, [convert(x, x.dtype) for x in arguments])

    def _call(self, name: str, arguments: Sequence[Array]) -> list[Array]:
        return self._closure(self.functions[name], {})(*arguments)

    def _closure(self, block: Block, outer: Mapping[str, Array]) -> Closure:
        return Closure(block, outer, self._run)

    def _run(self, closure: Closure, arguments: Sequence[Array]) -> Mapping[str, Array]:
        own = dict(zip(closure.block.arguments, arguments, strict=True))
        values: Any = ChainMap(own, closure.outer) if closure.outer else own  # type: ignore[arg-type]
        for op in closure.block.ops:
            try:
                results = self._results(op, [values[name] for name in op.operands], values)
            except CorruptModelError:
                raise
            except _MALFORMED as error:
                raise CorruptModelError(f"invalid StableHLO: {op.name}: {error!r}") from error
            own.update(zip(op.results, results, strict=True))
        return dict(values)

    def _results(self, op: Op, operands: list[Array], values: Mapping[str, Array]) -> list[Array]:
        if op.name in _RETURNS:
            return []
        if op.name in _CALLS:
            results: Any = self._call(op[_CALLS[op.name]], operands)
        else:
            closures = [self._closure(block, values) for block in op.regions]
            results = _RULES[rules.rule_name(op)](op, *closures, *operands)
        arrays = [results] if isinstance(results, Array) else list(results)
        if (types := [x.type for x in arrays]) != [tensor_type(type) for type in op.types]:
            raise TypeError(f"the results are {types}, but are declared as {op.types}")
        return [convert(x, x.dtype) for x in arrays]


class Function:
    """What `load` returns: a function of arrays that returns a tuple of arrays."""

    def __init__(self, module: Module) -> None:
        self.__name__, self.arguments = module.entry, module.arguments
        self._jitted = jit(lambda *xs: tuple(module.apply(*xs)))

    def __call__(self, *arguments: Any) -> tuple[Array, ...]:
        if len(arguments) != len(self.arguments):
            raise TypeError(f"@{self.__name__} takes {self.arguments}, not {len(arguments)} values")
        with enable_x64():
            pairs = enumerate(zip(arguments, self.arguments, strict=True))
            declared = [as_declared(x, type, f"argument {i}") for i, (x, type) in pairs]
            results: tuple[Array, ...] = self._jitted(*declared)
        return results

    def lower(self) -> Lowered:
        with enable_x64():
            lowered: Lowered = self._jitted.lower(*map(spec, self.arguments))
        return lowered


def load(text: str, entry: str = "main") -> Function:
    """A function of a StableHLO module, which works under `jit`, `grad`, `vmap` and `web.export`.

    MLIR's generic form is read without JAX; the pretty form needs it. Raises `UnsupportedOpsError`
    with all the ops that Stepwell lacks, and `CorruptModelError` if the text is not valid.
    """
    return Function(Module(text, entry))


def to_module(text: str) -> ModuleOp:
    """The function `main` in the `tensor` dialect, with its constants written out."""
    function = load(text)
    with default_device("reference"):
        traced = function.lower().traced

    def body(*arguments: Value) -> list[Value]:
        constants = [tensor.dense(np.asarray(x)) for x in traced.captures]
        return replay(traced.region, [*constants, *arguments])

    return module_of(build(function.arguments, body))
