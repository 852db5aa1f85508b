"""What an importer raises when it cannot take a program."""

from __future__ import annotations

from collections.abc import Iterable


class UnsupportedOpsError(NotImplementedError):
    """A program uses ops that Stepwell lacks. `ops` has all of them, sorted."""

    def __init__(self, source: str, ops: Iterable[str]) -> None:
        self.source, self.ops = source, sorted(set(ops))
        super().__init__(source, self.ops)

    def __str__(self) -> str:
        return "\n  ".join([f"{self.source} uses ops that are not supported:", *self.ops])


class CorruptModelError(ValueError):
    """A file or a text is not a valid program of its format."""
