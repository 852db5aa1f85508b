"""Every pass that `stepwell-opt` offers. Its `--help` shows the first line of each docstring."""

from __future__ import annotations

from xdsl.passes import ModulePass

PASSES: list[type[ModulePass]] = []
