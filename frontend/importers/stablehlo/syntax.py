"""Reads MLIR's generic form into plain records.

The records are read once and thrown away, so they are not xDSL's: its parser is many times slower,
and reads `dense<0xFF800000>` as an integer where it means the bits of -inf. An attribute stays text
until a rule asks for it, so those of unknown dialects do no harm.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from stepwell.dialects.types import DTYPES, DType, Type, category, real_dtype, scalar, tensor
from stepwell.frontend.importers.errors import CorruptModelError

MAX_NESTING = 100

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_SPACE = re.compile(r"(?:\s++|//[^\n]*+)*+")
_DELIMITER = re.compile(rf"{_STRING}|->|[<>\[\]{{}}(),]")
_HEAD = re.compile(r'(?:(%[^="]+)=\s*)?"([\w.$]+)"\s*\(([^()]*)\)')
_ALIAS = re.compile(r"[#!][\w.$]+\s*=[^\n]*")
_LABEL = re.compile(r"\^[\w.$]+")
_NAME = re.compile(r"(%[\w.$-]+)(?:[#:](\d+))?")
_TYPE = re.compile(r"!?[\w.]+(?:<(?:[^<>]++|<[^<>]*+>)*+>)?")
_DTYPES = {str(scalar(dtype)): dtype for dtype in DTYPES}


@dataclass(eq=False)
class Op:
    name: str
    operands: list[str]
    results: list[str]
    types: list[str]
    """Those of the results."""
    attributes: dict[str, str]
    regions: list[Block]

    def __getitem__(self, name: str) -> Any:
        return attribute(self.attributes[name])

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self.attributes else default

    @property
    def type(self) -> Type:
        return tensor_type(self.types[0])


@dataclass(eq=False)
class Block:
    arguments: list[str]
    types: list[str]
    ops: list[Op]

    @property
    def returned(self) -> list[str]:
        return self.ops[-1].operands

    def definition(self, value: str) -> Op | None:
        return next((op for op in self.ops if value in op.results), None)

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


def parse(text: str) -> Block:
    """The ops of a text, which is usually one module."""
    parser = _Parser(text)
    block = parser.block(0)
    if parser.position < len(text):
        parser.fail("an op")
    return block


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.skip_to(0)

    def skip_to(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.position: int = space.end() if space else position

    def fail(self, expected: str) -> NoReturn:
        line = self.text.count("\n", 0, self.position) + 1
        found = self.text[self.position : self.position + 40]
        raise CorruptModelError(f"invalid StableHLO: line {line}: expected {expected} at {found!r}")

    def take(self, token: str) -> bool:
        if found := self.text.startswith(token, self.position):
            self.skip_to(self.position + len(token))
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            self.fail(f"`{token}`")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.skip_to(found.end())
        return found

    def items(self) -> list[str]:
        """The comma-separated texts up to the bracket that closes the one just taken."""
        items, start, depth = [], self.position, 0
        for found in _DELIMITER.finditer(self.text, start):
            first = self.text[found.start()]
            depth += (first in "<[{(") - (first in ">]})")
            if depth < 0 or (depth == 0 and first == ","):
                items.append(self.text[start : found.start()].strip())
                start = found.end()
            if depth < 0:
                self.skip_to(start)
                return list(filter(None, items))
        self.fail("a closing bracket for what starts")

    def entries(self) -> dict[str, str]:
        pairs = (item.partition("=") for item in self.items())
        return {name.strip(): text.strip() for name, _, text in pairs}

    def type(self, text: str | None = None) -> str:
        found = self.match(_TYPE) if text is None else _TYPE.match(text.strip())
        return found[0] if found else self.fail("a type")

    def block(self, depth: int) -> Block:
        if depth > MAX_NESTING:
            self.fail(f"at most {MAX_NESTING} nested regions")
        block = Block([], [], [])
        if self.match(_LABEL):
            for argument in self.items() if self.take("(") else ():
                name, _, type = argument.partition(":")
                block.arguments.append(f"{name.strip()}#0")
                block.types.append(self.type(type))
            self.expect(":")
        while True:
            if head := self.match(_HEAD):
                block.ops.append(self.op(head, depth))
            elif depth or not self.match(_ALIAS):
                return block

    def op(self, head: re.Match[str], depth: int) -> Op:
        results = [f"{x}#{i}" for x, n in _NAME.findall(head[1] or "") for i in range(int(n or 1))]
        operands = [f"{name}#{number or 0}" for name, number in _NAME.findall(head[3])]
        attributes, regions = {}, list[Block]()
        if self.take("<{"):
            attributes = self.entries()
            self.expect(">")
        if self.take("("):
            while not regions or self.take(","):
                self.expect("{")
                regions.append(self.block(depth + 1))
                self.expect("}")
            self.expect(")")
        if self.take("{"):
            attributes |= self.entries()
        self.expect(":")
        self.expect("(")
        self.items()
        self.expect("->")
        types = self.items() if self.take("(") else [self.type()]
        if len(types) != len(results):
            self.fail(f"{len(results)} result types")
        if self.take("loc("):
            self.items()
        return Op(head[2], operands, results, types, attributes, regions)


@cache
def known_type(text: str) -> Type | None:
    """The type that a text names, if it is a tensor of a static shape and of elements we have."""
    found = re.fullmatch(r"tensor<((?:\d+x)*)(.+)>", text)
    if not found or found[2] not in _DTYPES:
        return None
    return tensor(map(int, found[1].split("x")[:-1]), _DTYPES[found[2]])


def tensor_type(text: str) -> Type:
    if (type := known_type(text)) is None:
        raise ValueError(f"{text} is not a supported type")
    return type


def attribute(text: str) -> Any:
    """An attribute as a Python value: a record is a dictionary, and an enumeration its name."""
    if text.startswith("dense<"):
        literal, _, type = text.rpartition(":")
        return _dense(literal.strip()[len("dense<") : -1], tensor_type(type.strip()))
    if found := re.fullmatch(r"(?s)(?:\[|array<\w+:?)(.*)[\]>]", text):
        return tuple(map(attribute, _Parser(found[1] + "]").items()))
    if found := re.fullmatch(r"#stablehlo<\w+ (\w+)>|@?\"(.*)\"|@(.*)", text):
        return found[found.lastindex or 0]
    if found := re.fullmatch(r"(?s)(?:#[\w.]+<|\{)(\s*\w+ =.*|)[>}]", text):
        return {name: attribute(x) for name, x in _Parser(found[1] + "}").entries().items()}
    if found := re.fullmatch(r"(-?\d+)( : u?i\d+)?", text):
        return int(found[1])
    return {"true": True, "false": False}.get(text, text)


def _dense(literal: str, type: Type) -> NDArray[Any]:
    if literal.startswith('"0x'):
        data = np.frombuffer(bytes.fromhex(literal[3:-1]), np.uint8)
        if category(type.dtype) != "b":
            elements = data.view(type.dtype)
        elif data.size == type.size:
            elements = data != 0
        else:  # Older printers pack booleans into bits.
            elements = np.unpackbits(
                data, count=type.size if data.size > 1 else 8, bitorder="little"
            )
            elements = np.resize(elements != 0, type.size)
    else:
        part = real_dtype(type.dtype)
        numbers = [_number(word, part) for word in re.findall(r"[^\s\[\](),]+", literal)]
        elements = np.array(numbers, part).view(type.dtype)
    is_splat = elements.size == 1 != math.prod(type.shape)
    return np.broadcast_to(elements[0], type.shape) if is_splat else elements.reshape(type.shape)


def _number(word: str, dtype: DType) -> Any:
    if word.startswith("0x"):
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)[()]
    if category(dtype) == "f":
        return float(word)
    return word == "true" if word in ("true", "false") else int(word)
