"""Who runs in each target's table, and whose times are compared."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Contender:
    name: str
    command: tuple[str, ...]
    """Starts a worker, given the path of a job."""
    is_ours: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    """Added to the job."""
    environment: dict[str, str] = field(default_factory=dict)


def _python(worker: str) -> tuple[str, ...]:
    return sys.executable, "-m", f"benchmarks.workers.{worker}"


def _stepwell(name: str, device: str, **environment: str) -> Contender:
    environment["STEPWELL_DEVICE"] = device
    return Contender(name, _python("on_stepwell"), is_ours=True, environment=environment)


def _native(platform: str, **environment: str) -> list[Contender]:
    settings = {"platform": platform}
    environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    return [
        Contender(name, _python(f"on_{name}"), settings=settings, environment=environment)
        for name in ("torch", "jax")
    ]


def contenders(target: str, small: bool) -> list[Contender]:
    if target == "cuda":
        return [
            _stepwell("stepwell", "wasm" if small else "cuda"),
            *_native("cpu" if small else "cuda"),
        ]
    return [_stepwell("stepwell", target)]
