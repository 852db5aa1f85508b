"""The base of every Stepwell op: one syntax, and one type rule for builder and verifier.

op ::= name operand, ... (param=value)* (`:` result-type, ...)? region*
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, cast

from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import BaseAttr, OptPropertyDef
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, Pure
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.nodes import Node
from stepwell.dialects.params import Param
from stepwell.dialects.types import Type, type_of

if TYPE_CHECKING:
    from stepwell.dialects.builder import Value


def require(condition: object, message: str, *details: object) -> None:
    """States one of an op's constraints. The details are formatted only when it fails."""
    if not condition:
        raise VerifyException(message.format(*details))


class Signature(NamedTuple):
    """The types that a single-block region takes and yields."""

    arguments: tuple[Type, ...]
    results: tuple[Type, ...]

    @staticmethod
    def of(region: Region) -> Signature:
        arguments = tuple(map(type_of, region.block.args))
        return Signature(arguments, tuple(map(type_of, yielded(region))))


def yielded(region: Region) -> Sequence[SSAValue]:
    """The operands of a single-block region's terminator."""
    terminator = region.block.last_op
    return () if terminator is None else terminator.operands


class Op(Node):
    """An op whose properties are `Param`s and whose result types follow from `infer`."""

    DERIVED: ClassVar[tuple[str, ...]] = ()
    """Parameters read off the results: the first's `shape`, `dtype` or `type`, or all `types`."""

    @staticmethod
    def infer(*operands: Any, **params: Any) -> Type | Sequence[Type]:
        """The result types, given the operands' types; raises if a constraint is broken.

        An op with regions also receives their `Signature`s, as `bodies`.
        """
        raise NotImplementedError

    @staticmethod
    def fold(*operands: Any, **params: Any) -> Value | None:
        """An existing value or a constant that equals the result, if one is evident."""
        return None

    @property
    def params(self) -> dict[str, Any]:
        """The parameters as Python values, ready to be passed to `emit` again."""
        params: dict[str, Any] = {}
        for name, param in self.properties.items():
            params[name] = param.data  # type: ignore[attr-defined]
        for name in self.DERIVED:
            if name == "types":
                params[name] = tuple(map(type_of, self.results))
            else:
                type = type_of(self.results[0])
                params[name] = type if name == "type" else getattr(type, name)
        return params

    def verify_(self) -> None:
        params = self.params
        if self.regions:
            params["bodies"] = [Signature.of(region) for region in self.regions]
        inferred = self.infer(*map(type_of, self.operands), **params)
        expected = [inferred] if isinstance(inferred, Type) else list(inferred)
        actual = [type_of(result) for result in self.results]
        require(actual == expected, "expected result types {}, got {}", expected, actual)

    def print(self, printer: Printer) -> None:
        printed = self.print_operands(printer)
        for name, (_, default) in param_definitions(type(self)).items():
            param = self.properties.get(name, default)
            if param != default and name not in printed:
                printer.print_string(f" {name}=")
                cast(Param[Any], param).print_bare(printer)
        if self.results:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region)

    def print_operands(self, printer: Printer) -> Sequence[str]:
        """Prints what follows the op's name, and returns the parameters that this covered."""
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_ssa_value)
        return ()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        operands = cls.parse_operands(parser, properties)
        definitions = param_definitions(cls)
        while name := parser.parse_optional_keyword_in(definitions):
            parser.parse_punctuation("=")
            param_type = definitions[name][0]
            properties[name] = param_type(param_type.parse_bare(parser))
        for name, (_, default) in definitions.items():
            if default is not None:
                properties.setdefault(name, default)
        types: list[Attribute] = []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        regions = []
        while cls.get_irdl_definition().regions and (region := parser.parse_optional_region()):
            regions.append(region)
        return cls.create(
            operands=operands, result_types=types, properties=properties, regions=regions
        )

    @classmethod
    def parse_operands(cls, parser: Parser, properties: dict[str, Attribute]) -> list[SSAValue]:
        """The inverse of `print_operands`; adds the parameters that it meets to `properties`."""
        if not cls.get_irdl_definition().operands:
            return []
        first, rest = partial(parse_optional_operand, parser), partial(parse_operand, parser)
        return parser.parse_optional_undelimited_comma_separated_list(first, rest) or []


def parse_optional_operand(parser: Parser) -> SSAValue | None:
    """An operand is written without its type, so it must be defined before it is used."""
    if (operand := parser.parse_optional_unresolved_operand()) is None:
        return None
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"{operand.span.text} is not defined at this point", operand.span)
    return values[operand.index]


def parse_operand(parser: Parser) -> SSAValue:
    return parser.expect(partial(parse_optional_operand, parser), "expected an operand")


@cache
def param_definitions(op_type: type[Op]) -> dict[str, tuple[type[Param[Any]], Attribute | None]]:
    """The attribute class and the default of each of an op's parameters, in declared order."""
    definitions = {}
    for name, definition in op_type.get_irdl_definition().properties.items():
        assert isinstance(definition.constr, BaseAttr)
        assert not isinstance(definition, OptPropertyDef), "give the parameter a default instead"
        definitions[name] = (definition.constr.attr, definition.default_value)
    return definitions


@cache
def is_pure(op_type: type[Operation]) -> bool:
    return op_type.has_trait(Pure)


@cache
def _only_reads(op_type: type[Operation]) -> bool:
    return is_pure(op_type) or op_type.has_trait(MemoryReadEffect)


def has_effects(op: Operation) -> bool:
    """Whether an op must stay even when nothing uses its results."""
    if not op.regions:
        return not _only_reads(type(op))
    return any(
        has_effects(inner)
        for region in op.regions
        for block in region.blocks
        for inner in block.ops
        if inner is not block.last_op
    )
