"""The dialects as xDSL knows them, and IR as text."""

from __future__ import annotations

import bisect
import importlib
import inspect
import pkgutil
import re
from functools import cache
from io import StringIO
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, FileLineColLoc, IntAttr, ModuleOp, StringAttr, UnknownLoc
from xdsl.dialects.func import Func
from xdsl.dialects.scf import Scf
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.parser import Parser, ParserState
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind

from stepwell.dialects import alu

T = TypeVar("T")

MAX_NESTING = 100
"""How many ops may enclose an op in IR text."""


def _definitions(base: type[T]) -> list[type[T]]:
    """The subclasses of `base`, anywhere in this package, that give themselves a name."""
    package = importlib.import_module(__name__.rpartition(".")[0])
    return [
        member
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for member in vars(importlib.import_module(module.name)).values()
        if inspect.isclass(member) and member.__module__ == module.name
        if issubclass(member, base) and "name" in vars(member)
    ]


@cache
def dialects() -> tuple[Dialect, ...]:
    """`tensor`, `alu` and `kernel`. Defining an op or an attribute is enough to register it."""
    ops = [op for op in _definitions(Operation) if op is not alu.AluOp]
    ops += [row.op_type for row in alu.ROWS.values()]
    attributes = _definitions(Attribute)

    def members(definitions: list[Any], dialect: str) -> list[Any]:
        return [member for member in definitions if member.name.startswith(f"{dialect}.")]

    names = ("tensor", "alu", "kernel")
    return tuple(Dialect(name, members(ops, name), members(attributes, name)) for name in names)


@cache
def context() -> Context:
    """Our dialects, and those of xDSL's that we use."""
    loaded = Context()
    for dialect in (Builtin, Func, Scf, *dialects()):
        loaded.load_dialect(dialect)
    return loaded


class _Lexer(MLIRLexer):
    # Possessive, because xDSL's own pattern takes exponential time on a string that is left open.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"')

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        # A file name beyond ASCII is printed with escapes, which xDSL would take for raw bytes.
        return Token(MLIRTokenKind.STRING_LIT, super()._lex_string_literal(start_pos).span)


class _Parser(Parser):
    """Locates each op in the text, unless it names a location of its own."""

    def __init__(self, text: str, name: str) -> None:
        super().__init__(context(), "")
        self._parser_state = ParserState(_Lexer(Input(text, name)))
        self.file = StringAttr(name)
        self.line_starts = [0, *(newline.end() for newline in re.finditer("\n", text))]
        self.nesting = 0

    def parse_operation(self) -> Operation:
        start = self.pos
        if self.nesting > MAX_NESTING:
            self.raise_error(f"regions may nest at most {MAX_NESTING} deep")
        self.nesting += 1
        op = super().parse_operation()
        self.nesting -= 1
        if isinstance(op.location, UnknownLoc):
            line = bisect.bisect(self.line_starts, start)
            column = start - self.line_starts[line - 1] + 1
            op.location = FileLineColLoc(self.file, IntAttr(line), IntAttr(column))
        return op


def parse(text: str, name: str = "<string>") -> ModuleOp:
    """The module that `text` holds, not yet verified. Raises `ParseError`, and nothing else."""
    parser = _Parser(text.removeprefix("\ufeff").replace("\r\n", "\n"), name)
    try:
        return parser.parse_module()
    except ParseError:
        raise
    except RecursionError:
        parser.raise_error("this is nested too deeply")
    except Exception as error:
        # xDSL builds ops and attributes as it goes, and their constructors raise what they like.
        parser.raise_error(str(error) or "this is not valid IR")


def to_text(op: Operation, *, locations: bool = False, generic: bool = False) -> str:
    """A module, or any other op, in a form that `parse` reads back."""
    stream = StringIO()
    Printer(stream, print_generic_format=generic, print_debuginfo=locations).print_op(op)
    return stream.getvalue().rstrip("\n") + "\n"
