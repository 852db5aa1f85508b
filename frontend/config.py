"""Each thread's settings. They are part of every cache key, so changing one never goes stale."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from stepwell.backends.device import Device, Executable
from stepwell.backends.devices import get_device, preferred_device

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from stepwell.frontend.tracing import Trace

Compiler: TypeAlias = Callable[[Device, "ModuleOp"], Executable]
Checker: TypeAlias = Callable[[Device, "ModuleOp", Compiler], Executable]


class Settings(NamedTuple):
    x64: bool = False
    """Whether 64-bit types are kept, and are the defaults, or become their 32-bit namesakes."""
    device: Device | None = None
    """Where uncommitted work runs; None for the machine's preferred device."""
    precision: str = "highest"
    """One of `tensor.PRECISIONS`, for the contractions that name none."""
    differentiation_depth: int = 0
    """How many differentiating transforms enclose the code that is being traced."""
    compiler: Compiler | None = None
    """What stands in for `Device.compile`, as the profiler does."""
    checker: Checker | None = None
    """What has a compiler make an executable, and checks each of its calls."""

    @property
    def observers(self) -> tuple[Compiler | None, Checker | None] | None:
        """None if there are none. They report source lines, so lines must be in keys with them."""
        return (self.compiler, self.checker) if self.compiler or self.checker else None


class _State(threading.local):
    # Class attributes, which a thread sees until it sets its own.
    settings = Settings()
    overrides: Mapping[str, Any] = {}
    trace: Trace | None = None


state = _State()
"""This thread's settings and its innermost trace."""


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Changes fields of `Settings` for this thread."""
    previous = state.overrides
    _override({**previous, **changes})
    try:
        yield
    finally:
        _override(previous)


def tuning() -> AbstractContextManager[None]:
    """Compiles what is called inside with the schedules that measure fastest on its device.

    The results go to the disk cache, where later processes find them without tuning.
    """
    return using(compiler=_tune)


def _tune(device: Device, module: ModuleOp) -> Executable:
    return device.tune(module)


def set_defaults(**changes: Any) -> None:
    """Changes fields of `Settings` for all threads, wherever `using` has not set them."""
    _State.settings = _State.settings._replace(**changes)
    _override(state.overrides)


def _override(overrides: Mapping[str, Any]) -> None:
    state.settings, state.overrides = _State.settings._replace(**overrides), overrides
    if not overrides:
        del state.settings


def unobserved() -> AbstractContextManager[None]:
    """Inside, functions are neither profiled nor checked."""
    return using(compiler=None, checker=None)


def as_device(device: Device | str) -> Device:
    if isinstance(device, Device):
        return device
    if not isinstance(device, str):
        raise TypeError(f"expected a device or the name of one, got {device!r}")
    return get_device("wasm" if device == "cpu" else device)


def current_device() -> Device:
    return state.settings.device or preferred_device()


_PRECISIONS = {
    **dict.fromkeys(("highest", "float32", "default"), "highest"),
    **dict.fromkeys(("tf32", "tensorfloat32", "high", "bfloat16_3x"), "tf32"),
    **dict.fromkeys(("bf16", "bfloat16", "fastest"), "bf16"),
}


def as_precision(precision: object) -> str:
    """The entry of `tensor.PRECISIONS` that a `precision=` argument asks for."""
    if precision is None:
        return state.settings.precision
    if isinstance(precision, tuple | list) and len(precision) == 2:
        return min(map(as_precision, precision), key=("highest", "tf32", "bf16").index)
    name = str(getattr(precision, "name", precision)).lower()
    if name not in _PRECISIONS:
        raise ValueError(f"precision must be one of {', '.join(_PRECISIONS)}; got {precision!r}")
    return _PRECISIONS[name]


def enable_x64(new_val: bool = True) -> AbstractContextManager[None]:
    """Inside, 64-bit types are kept, and Python's numbers are 64 bits wide."""
    return using(x64=bool(new_val))


def default_device(device: Device | str | None) -> AbstractContextManager[None]:
    """Inside, work runs on `device` unless `device_put` committed an operand to another."""
    return using(device=None if device is None else as_device(device))


def default_matmul_precision(precision: object) -> AbstractContextManager[None]:
    """Inside, contractions may round f32 operands to "tensorfloat32" or "bfloat16"."""
    return using(precision=as_precision(precision or "highest"))


def update(name: str, value: Any) -> None:
    """Sets for all threads what the context manager of this name sets for one."""
    change: dict[str, Any]
    match name.removeprefix("jax_"):
        case "enable_x64":
            change = {"x64": bool(value)}
        case "default_device":
            change = {"device": None if value is None else as_device(value)}
        case "default_matmul_precision":
            change = {"precision": as_precision(value or "highest")}
        case "debug_nans":
            from stepwell.frontend.inspection.checks import NANS

            change = {"checker": NANS if value else None}
        case _:
            known = "enable_x64, default_device, default_matmul_precision and debug_nans"
            raise AttributeError(f"unknown setting {name!r}; the settings are {known}")
    set_defaults(**change)
