"""TypeScript declarations for an export."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files

from stepwell.frontend.web.functions import Signature
from stepwell.frontend.web.interface import TYPED_ARRAYS, Leaf, Skeleton

_COMMON = (files("stepwell.backends.web") / "model.d.ts").read_text()

RESERVED = frozenset(
    ["then", *re.findall(r"^  (?:readonly )?(\w+)", _COMMON.partition(" BaseModel ")[2], re.M)]
)
"""What a function cannot be called: the model's own members, and what would make it a promise."""

# The words that may name a parameter in Python, but not in a JavaScript module.
_KEYWORDS = re.compile(
    "arguments|case|catch|const|debugger|default|delete|do|enum|eval|export|extends|false|function"
    "|implements|instanceof|interface|let|new|null|package|private|protected|public|static|super"
    "|switch|this|throw|true|typeof|var|void"
)


def declarations(
    functions: Mapping[str, Sequence[Signature]], state: Skeleton, leaves: Sequence[Leaf]
) -> str:
    lines = [
        _COMMON,
        f"export type State = {_type(state, leaves, _array)};\n",
        f"export type StateUpdate = {_type(state, leaves, _host_input, optional=True)};\n",
        "export interface Model extends BaseModel {",
    ]
    for name, signatures in functions.items():
        lines.append(f"  readonly {json.dumps(name)}: {{")
        for signature in signatures:
            lines += _overloads(signature)
        lines.append("  };")
    return "\n".join([*lines, "}\n"])


def _overloads(signature: Signature) -> list[str]:
    parameters = ", ".join(
        f"{_identifier(p['name'], n)}: {_type(p['skeleton'], signature['leaves'], _input)}"
        for n, p in enumerate(signature["parameters"])
    )
    summary = f"({_shapes(signature['leaves'])}) -> ({_shapes(signature['results'])})"
    summary += ". Updates the state." * signature["updatesState"]
    lines = []
    for method, spell in (("", _array), ("onDevice", _device_array)):
        result = _type(signature["result"], signature["results"], spell)
        lines += [f"    /** {summary} */", f"    {method}({parameters}): Promise<{result}>;"]
    return lines


def _shapes(leaves: Sequence[Leaf]) -> str:
    return ", ".join(f"{leaf['dtype']}{leaf['shape']}" for leaf in leaves)


def _identifier(name: str, position: int) -> str:
    is_valid = name.isascii() and name.isidentifier() and not _KEYWORDS.fullmatch(name)
    return name if is_valid else f"${position + 1}"


def _type(
    skeleton: Skeleton, leaves: Sequence[Leaf], spell: Callable[[Leaf], str], optional: bool = False
) -> str:
    if skeleton is None:
        return "null"
    if isinstance(skeleton, int):
        return spell(leaves[skeleton])
    children = skeleton if isinstance(skeleton, list) else skeleton["values"]
    types = [_type(child, leaves, spell, optional) for child in children]
    if isinstance(skeleton, list):
        return f"[{', '.join(type + ' | undefined' * optional for type in types)}]"
    keys = [json.dumps(key) + "?" * optional for key in skeleton["keys"]]
    return f"{{ {'; '.join(f'{key}: {type}' for key, type in zip(keys, types, strict=True))} }}"


def _array(leaf: Leaf) -> str:
    """A result is never in shared memory, which many of the web's functions refuse."""
    return f"{TYPED_ARRAYS[leaf['dtype']]}<ArrayBuffer>"


def _device_array(leaf: Leaf) -> str:
    return f"DeviceArray<{_array(leaf)}>"


def _host_input(leaf: Leaf) -> str:
    options = [TYPED_ARRAYS[leaf["dtype"]], *["Uint8ClampedArray"] * (leaf["dtype"] == "U8")]
    if leaf["length"] == 1 and not leaf["dtype"].endswith("F16"):
        options.append("boolean" if leaf["dtype"] == "BOOL" else "number")
        options += ["bigint"] * (leaf["dtype"] in ("I64", "U64"))
    return " | ".join(options)


def _input(leaf: Leaf) -> str:
    return f"{_host_input(leaf)} | DeviceArray<{TYPED_ARRAYS[leaf['dtype']]}>"
