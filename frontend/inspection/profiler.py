"""Timing each kernel. Under the profiler, functions are compiled again with a clock.

That compilation passes by the disk cache, whose entries hold for a program on any source lines.
"""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from stepwell.backends.device import Buffer, Device, Executable
from stepwell.backends.gpu.device import GpuDevice
from stepwell.backends.gpu.printer import entry_name
from stepwell.backends.wasm.runtime import WasmDevice
from stepwell.frontend.config import set_defaults
from stepwell.frontend.inspection.lowering import Lowering, target_of
from stepwell.frontend.inspection.profile import KernelProfile, Profile


class _Session(NamedTuple):
    profile: Profile
    folder: Path | None


_sessions: list[_Session] = []
"""The one in progress, if any."""


def start_trace(
    log_dir: os.PathLike[str] | str | None,
    create_perfetto_link: bool = False,
    create_perfetto_trace: bool = False,
    profiler_options: None = None,
) -> None:
    """Times every kernel that runs, in any thread, until `stop_trace`.

    Unless `log_dir` is None, a trace that Perfetto opens is written there, whatever
    `create_perfetto_trace` says. There is no link to it, and there are no options.
    """
    if create_perfetto_link or profiler_options is not None:
        raise NotImplementedError(
            "the profiler has no `create_perfetto_link` and no `profiler_options`\n"
            "  hint: open the trace's file in Perfetto"
        )
    if _sessions:
        raise RuntimeError("the profiler is already running; call `stop_trace` first")
    folder = None
    if log_dir is not None:
        # Made now, so that a bad path is refused before the work is done.
        (runs := Path(log_dir, "plugins", "profile").absolute()).mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y_%m_%d_%H_%M_%S_"), dir=runs))
    _sessions.append(_Session(Profile(), folder))
    set_defaults(compiler=_compile)


def stop_trace() -> Profile:
    """Ends what `start_trace` began, writes the trace, and returns what was measured."""
    if not _sessions:
        raise RuntimeError("the profiler is not running; call `start_trace` first")
    set_defaults(compiler=None)
    profile, folder = _sessions.pop()
    if folder is not None:
        profile.save(folder / "perfetto_trace.json.gz")
    return profile


@contextmanager
def trace(
    log_dir: os.PathLike[str] | str | None = None,
    create_perfetto_link: bool = False,
    create_perfetto_trace: bool = False,
    profiler_options: None = None,
) -> Iterator[Profile]:
    """Runs its block between `start_trace` and `stop_trace`."""
    start_trace(log_dir, create_perfetto_link, create_perfetto_trace, profiler_options)
    try:
        yield _sessions[0].profile
    finally:
        stop_trace()


def _record(kernel: KernelProfile, start: float, seconds: float) -> None:
    for session in _sessions[:]:
        session.profile.add(kernel, start, seconds)


def _compile(device: Device, module: ModuleOp) -> Executable:
    if not isinstance(device, WasmDevice | GpuDevice):
        raise ValueError(f"the {device.platform} device is an interpreter, and has no clock")
    kernels = Lowering(module, target_of(device)).kernels
    rows = [KernelProfile(k.op.symbol.data, device.platform, k.lines, *k.work) for k in kernels]
    copy = KernelProfile("copy", device.platform)
    if isinstance(device, GpuDevice):
        named = {entry_name(kernel.op): row for kernel, row in zip(kernels, rows, strict=True)}
        return _timed(device, device.load(device.build(module)), named | {"copy": copy})
    return device.load_timed(
        module, lambda n, start, end: _record(copy if n is None else rows[n], start, end - start)
    )


def _timed(device: GpuDevice[Any], plain: Executable, rows: dict[str, KernelProfile]) -> Executable:
    """A GPU tells how long each launch took, so they are laid end to end from the call on."""

    def run(arguments: Sequence[Buffer]) -> Sequence[Buffer]:
        with device.timed(each_launch=True) as spans:
            start = time.perf_counter()
            results = plain(arguments)
        for name, seconds in spans:
            if name in rows:  # A callback may run a function that is not profiled.
                _record(rows[name], start, seconds)
            start += seconds
        return results

    return run
