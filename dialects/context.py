"""The dialects as xDSL knows them, and IR as text."""

from __future__ import annotations

import bisect
import importlib
import inspect
import itertools
import pkgutil
import re
from functools import cache
from io import StringIO
from typing import Any, NoReturn, TypeVar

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

from stepwell.dialects import alu, limits
from stepwell.dialects.plugins import subclasses, with_plugins
from stepwell.dialects.tensor import CompositeOp

T = TypeVar("T")

MAX_NESTING = 100
"""How many ops may enclose an op in IR text, which leaves room for the loops that lowering adds."""

_OP_NAME = re.compile(r"(?<![\w#!@%./])(?:alu|tensor|kernel|scf|func)\.")


def _definitions(base: type[T]) -> list[type[T]]:
    """The subclasses of `base`, anywhere in this package, that give themselves a name."""
    package = importlib.import_module(__name__.rpartition(".")[0])
    members: list[Any] = [
        member
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for member in vars(importlib.import_module(module.name)).values()
        if inspect.isclass(member) and member.__module__ == module.name
    ]
    # `issubclass` would ask each of the many subclasses of an abstract base in turn.
    return [member for member in members if base in member.__mro__ and "name" in vars(member)]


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


@cache
def _extended_context() -> Context:
    """With other packages' composites, which only text has to find by name."""
    extended, own = context().clone(), {op.name: op for op in context().loaded_ops}
    for name, op in with_plugins(own, "composites", subclasses(CompositeOp)).items():
        if name not in own:
            extended.load_op(op)
    return extended


class _Lexer(MLIRLexer):
    # Possessive, because xDSL's own pattern takes exponential time on a string that is left open.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"')

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        # A file name beyond ASCII is printed with escapes, which xDSL would take for raw bytes.
        return Token(MLIRTokenKind.STRING_LIT, super()._lex_string_literal(start_pos).span)


class _Parser(Parser):
    """Locates each op in the text, unless it names a location of its own."""

    def __init__(self, text: str, name: str) -> None:
        super().__init__(_extended_context(), "")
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

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        if self._current_token.kind is MLIRTokenKind.EOF:
            self.raise_error("there is no IR here")
        # Counting names takes a hundredth of the time that parsing the ops would.
        names = _OP_NAME.finditer(self.lexer.input.content)
        if excess := next(itertools.islice(names, limits.MAX_OPS, None), None):
            self.raise_error(limits.TOO_MANY_OPS, excess.start())
        return super().parse_module(allow_implicit_module)

    # With either of these, a few lines could stand for more than memory holds.

    def _parse_alias_def(self) -> NoReturn:
        self.raise_error("aliases are not supported; write the type or attribute where it is used")

    def _parse_builtin_dense_attr(self) -> NoReturn:
        self.raise_error("`dense<...>` is not used here; write `alu.constant` or `tensor.dense`")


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
