"""The disk cache: values that are slow to work out, kept from one process to the next.

    name = cache.key("schedule", kernel_text, device.device_kind)
    if (best := cache.get(name)) is None:
        cache.put(name, best := search())

An entry is one file: a checksum of its key and its contents, and then a pickle. It appears by a
rename, so it needs no lock. Whatever goes wrong with an entry, it counts as missing.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import os
import pickle
import sys
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs

DEFAULT_BYTES = 2**30
SHARDS = 16
"""Each has an equal part of the room, so that a write needs to list only one."""
SHARD_ENTRIES = 1024
PACKAGES = ("stepwell.dialects", "stepwell.passes", "stepwell.backends")
"""Their source is part of every key."""

_SUFFIX = ".stepwell"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def directory() -> Path:
    chosen = os.environ.get("STEPWELL_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("stepwell")


def capacity() -> int:
    """The most bytes that the entries may take. Zero turns the cache off."""
    wanted = os.environ.get("STEPWELL_CACHE_BYTES") or str(DEFAULT_BYTES)
    if not wanted.isdecimal():
        raise ValueError(f"STEPWELL_CACHE_BYTES must be a whole number of bytes, not {wanted!r}")
    return int(wanted)


def key(*parts: str | bytes) -> str:
    """A name for what follows from these parts, from Stepwell's source and from its libraries."""
    digest = _COMPILER.copy()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()


def get(key: str) -> Any | None:
    """What was put under a key, unless it is gone, damaged or open to another user."""
    if not capacity():
        return None
    path = _path(key)
    try:
        with path.open("rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            checksum, contents = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, contents):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return pickle.loads(contents)


def put(key: str, value: object) -> None:
    """Keeps a value that can be pickled, in place of those that were least recently used."""
    room = capacity() // SHARDS
    # After an upgrade under a running process, its results may stem from either version.
    if not room or _source_stamps() != _STAMPS:
        return
    path, contents = _path(key), pickle.dumps(value)
    entry = _checksum(key, contents) + contents
    if len(entry) > room:
        return
    try:
        directory().mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        # What a killed writer leaves behind has the suffix too, and is evicted in its turn.
        handle, partial = tempfile.mkstemp(_SUFFIX, "partial-", path.parent)
        with open(handle, "wb") as file:
            file.write(entry)
        os.replace(partial, path)
        _evict(path.parent, room)
    except FileNotFoundError:
        pass  # Another process has evicted it already, or the user is clearing the cache.
    except OSError as error:
        message = f"cannot write to Stepwell's cache in {directory()}: {error.strerror}"
        warnings.warn(f"{message}; STEPWELL_CACHE_DIR moves it", stacklevel=1)


def _path(key: str) -> Path:
    return directory() / f"{int(key, 16) % SHARDS:x}" / f"{key}{_SUFFIX}"


def _checksum(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def _is_private(status: os.stat_result) -> bool:
    """An entry holds code, so nobody else may have been able to write it."""
    return sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def _evict(shard: Path, room: int) -> None:
    entries = []
    for entry in os.scandir(shard):
        if entry.name.endswith(_SUFFIX):
            with contextlib.suppress(FileNotFoundError):
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    for place, (_, size, path) in enumerate(sorted(entries, reverse=True)):
        room -= size
        if room < 0 or place >= SHARD_ENTRIES:
            Path(path).unlink(missing_ok=True)


_SOURCES = [
    path
    for package in PACKAGES
    for folder in importlib.import_module(package).__path__
    for path in sorted(Path(folder).rglob("*.py"))
    if path.is_file()
]


def _source_stamps() -> list[int] | None:
    try:
        return [path.stat().st_ctime_ns for path in _SOURCES]
    except FileNotFoundError:
        return None


_STAMPS = _source_stamps()
_COMPILER = hashlib.sha256(
    repr([sys.version, *map(version, ("ml_dtypes", "numpy", "xdsl"))]).encode()
    + b"\0".join(map(Path.read_bytes, _SOURCES))
)
