"""From `tensor` IR to what a device loads, by way of the disk cache."""

from __future__ import annotations

import dataclasses
import os
import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping, Set
from enum import Enum
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from stepwell._collector import collector_paused
from stepwell.backends import cache
from stepwell.backends.device import Device, Executable
from stepwell.backends.progress import progress
from stepwell.dialects.nodes import dismantle
from stepwell.dialects.replay import fingerprint
from stepwell.dialects.tensor import CompositeOp
from stepwell.passes import driver
from stepwell.passes.capabilities import Capabilities

T = TypeVar("T")


class CompilingDevice(Device, Generic[T]):
    """A device that runs generated code."""

    target: Capabilities
    toolchain: str | bytes
    """Stands for all that `build` depends on, apart from the IR and Stepwell's source."""

    @abstractmethod
    def build(self, module: ModuleOp) -> T:
        """All that `load` needs of a lowered module, in a form that can be pickled."""

    @abstractmethod
    def load(self, artifact: T) -> Executable: ...

    def compile(self, module: ModuleOp) -> Executable:
        return self.load(compiled(module, self.target, self.toolchain, self.build))

    def tune(self, module: ModuleOp) -> Executable:
        """The tuned code takes the place in the cache that `compile` looks in."""
        from stepwell.backends.tuning import with_tuner
        from stepwell.passes.pipelines import lowering

        def make() -> T:
            driver.run(module, with_tuner(lowering(self.target), self))
            return self.build(module)

        return self.load(_kept(_key(module, self.target, self.toolchain), make))


def compiled(
    module: ModuleOp, target: Capabilities, toolchain: str | bytes, build: Callable[[ModuleOp], T]
) -> T:
    """What `build` makes of the module once it is lowered. The module is used up."""
    key = _key(module, target, toolchain)
    found: T | None = cache.get(key) if key else None
    return _kept(key, partial(_lower_and_build, module, target, build)) if found is None else found


def _kept(key: str | None, make: Callable[[], T]) -> T:
    artifact = make()
    if key:
        cache.put(key, artifact)
    return artifact


def _lower_and_build(module: ModuleOp, target: Capabilities, build: Callable[[ModuleOp], T]) -> T:
    from stepwell.passes.pipelines import lowering  # With a warm cache, no pass is even imported.

    passes = lowering(target)
    steps = [*(step.name for step in passes), "generate code"]
    with progress(f"Compiling for {target.name}", len(steps)) as begin, collector_paused():
        upcoming = iter(steps)
        begin(next(upcoming))
        driver.run(module, passes, recycle=True, dump=lambda *_: begin(next(upcoming)))
        artifact = build(module)
        dismantle(module.body)
        return artifact


def _key(module: ModuleOp, target: Capabilities, toolchain: str | bytes) -> str | None:
    if not cache.capacity():
        return None
    if any(isinstance(op, CompositeOp) for op in module.walk()):
        return None  # Another package's source says what it means.
    try:
        record = repr(_plain(target))
    except _ForeignError:
        return None
    # Whoever asks for verification should not get code that was made without.
    verified = os.environ.get("STEPWELL_VERIFY", "")
    parts = fingerprint(module.body)
    spelt = {part: str(part) for part in set(parts)}  # Most recur, and printing them is slow.
    return cache.key(
        "program", record, toolchain, verified, "\n".join(map(spelt.__getitem__, parts))
    )


class _ForeignError(Exception):
    """A record holds something that no key can stand for, such as a user's schedule chooser."""


def _plain(x: Any) -> object:
    """Part of a capability record, in a form that is printed alike in every process."""
    if x is None or isinstance(x, int | float | str | bytes | Enum | np.dtype):
        return x
    if isinstance(x, tuple | list):
        return [*map(_plain, x)]
    if isinstance(x, Set):
        return sorted(repr(_plain(item)) for item in x)
    if isinstance(x, Mapping):
        return _plain(list(x.items()))
    if isinstance(x, partial):
        return _plain((x.func, x.args, x.keywords))
    if dataclasses.is_dataclass(x) and not isinstance(x, type):
        return _plain([type(x), *(getattr(x, field.name) for field in dataclasses.fields(x))])
    module, name = getattr(x, "__module__", ""), getattr(x, "__qualname__", "")
    if module.startswith(cache.PACKAGES) and getattr(sys.modules[module], name, None) is x:
        return module, name
    raise _ForeignError
