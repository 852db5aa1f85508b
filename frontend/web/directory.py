"""Replacing the files of an export, all or none, in a directory that may hold other files."""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

LISTING = "stepwell-files.json"
"""The digest of each file that the last export wrote."""


@contextmanager
def replacing(directory: Path) -> Iterator[Path]:
    """An empty folder, whose files replace the export in `directory` unless there is an error."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=directory) as temporary:
        new, old = Path(temporary, "new"), Path(temporary, "old")
        new.mkdir()
        old.mkdir()
        yield new
        digests = {path.name: _digest(path) for path in sorted(new.iterdir())}
        (new / LISTING).write_text(json.dumps(digests, indent=1) + "\n")
        with ExitStack() as undo:
            for name in _outgoing(directory, digests):
                (directory / name).replace(old / name)
                undo.callback((old / name).replace, directory / name)
            for name in (LISTING, *digests):
                (new / name).replace(directory / name)
                undo.callback((directory / name).unlink)
            undo.pop_all()


def _outgoing(directory: Path, incoming: dict[str, str]) -> list[str]:
    """The files to take away. One that is no longer needed stays if someone has changed it."""
    present = {path.name: path for path in directory.iterdir()}
    written = json.loads(present[LISTING].read_text()) if LISTING in present else {}
    ours = {name for name in written if name in present and present[name].is_file()}
    if foreign := sorted(incoming.keys() & present.keys() - ours):
        raise FileExistsError(
            f"web.export would overwrite {', '.join(foreign)} in {directory}, "
            "which no export wrote\n  hint: give the model a directory of its own"
        )
    outgoing = [x for x in sorted(ours) if x in incoming or _digest(present[x]) == written[x]]
    return outgoing + [LISTING] * (LISTING in present)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
