"""Writes docs/reference.md from the docstrings and definitions of the ops and passes."""

import dataclasses
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from xdsl.ir import Dialect
from xdsl.irdl import OptionalDef, VariadicDef

from stepwell.backends.targets import TARGETS
from stepwell.dialects import alu
from stepwell.dialects.context import dialects
from stepwell.dialects.op import Op, param_definitions
from stepwell.passes.fusion.reasons import Reason
from stepwell.passes.pipelines import lowering
from stepwell.passes.registry import PASSES

PATH = Path(__file__).parents[1] / "docs" / "reference.md"

INTRODUCTION = """\
# Dialects and passes

`python tools/write_reference.py` writes this page from the source.

An op is written `name operands parameter=value : result types`, and then come its regions. Below,
`...` marks any number of operands or regions, and `?` what may be left out. The verifier's messages
cite the numbered constraints. A few ops have a shorter form, as in `kernel.load %b[%i]`."""

CATEGORIES = {"b": "bool", "i": "signed", "u": "unsigned", "f": "float", "c": "complex"}


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def prose(definition: type) -> str:
    """A docstring, with its constraints as a list."""
    return re.sub(r"(?m)^\(C\d+\)", r"- \g<0>", inspect.getdoc(definition) or "")


def signature(op: type[Op]) -> str:
    def named(prefix: str, parts: Iterable[tuple[str, object]]) -> list[str]:
        def mark(part: object) -> str:
            return "?" if isinstance(part, OptionalDef) else "..." * isinstance(part, VariadicDef)

        return [f"{prefix}{name}{mark(part)}" for name, part in parts]

    definition, params = op.get_irdl_definition(), param_definitions(op)
    words = [
        op.name,
        ", ".join(named("%", definition.operands)),
        *(f"{name}={'?' * (default is not None)}" for name, (_, default) in params.items()),
        *(f"{{{region}}}" for region in named("", definition.regions)),
    ]
    return " ".join(filter(None, words))


def dialect_sections(dialect: Dialect) -> Iterator[str]:
    yield f"## The `{dialect.name}` dialect"
    rows = {row.op_type: row for row in alu.ROWS.values()}
    if own := [rows[op] for op in dialect.operations if op in rows]:
        yield prose(alu.AluOp)
        yield table(
            ["op", "operands", "element types"],
            (
                [f"`alu.{row.name}`", str(len(row.partials)), kinds]
                for row in own
                for kinds in [", ".join(CATEGORIES[letter] for letter in row.accepts)]
            ),
        )
    for op in sorted(set(dialect.operations) - rows.keys(), key=lambda op: op.name):
        yield from (f"### `{op.name}`", f"`{signature(op)}`", prose(op))


def pass_sections() -> Iterator[str]:
    steps = ", ".join(f"`{step.name}`" for step in lowering(TARGETS["wasm"].capabilities()))
    pipelines = ", ".join(f"`{target.pipeline}`" for target in TARGETS.values())
    yield "## Passes"
    yield "`stepwell-opt -p 'name{option=value},name'` runs passes in turn."
    yield f"The pipelines {pipelines} all run these, in this order: {steps}."
    for step in sorted(PASSES, key=lambda step: step.name):
        yield from (f"### `{step.name}`", prose(step))
        if options := [f"`{field.name}`" for field in dataclasses.fields(step)]:
            yield f"Options: {', '.join(options)}."
    yield "## Why fusion stores a value"
    yield table(["reason", "meaning"], ([f"`{why.name}`", why.value] for why in Reason))


def reference() -> str:
    sections = [section for dialect in dialects() for section in dialect_sections(dialect)]
    return "\n\n".join([INTRODUCTION, *sections, *pass_sections()]) + "\n"


if __name__ == "__main__":
    PATH.write_text(reference(), encoding="utf-8")
