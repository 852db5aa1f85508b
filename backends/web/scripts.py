"""The loader's sources as a page downloads them: what all back ends need is one file."""

from __future__ import annotations

import re
from importlib.resources import files

RUNTIME = "runtime.js"

_PARTS = ("arrays.js", "files.js", "session.js", "model.js")
"""In the order in which they need each other. No two may declare the same name."""


def script(name: str) -> str:
    """A script without its comments and indentation. None has a string that looks like either."""
    if name == RUNTIME:
        return re.sub(r"(?m)^import .*\n", "", "".join(map(script, _PARTS)))
    source = (files("stepwell.backends.web") / name).read_text()
    for part in _PARTS:
        source = source.replace(f'from "./{part}"', f'from "./{RUNTIME}"')
    lines = (re.sub(r"(^| )//.*", "", line).strip() for line in source.splitlines())
    return "".join(f"{line}\n" for line in lines if line)
