"""Who runs for each target, and whose times are compared."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

OURS = "stepwell"


@dataclass(frozen=True)
class Contender:
    name: str
    host: str
    """Where it runs."""
    worker: str
    """A module of `workers`."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Added to its jobs."""
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.name if self.host == "python" else f"{self.name}/{self.host}"


class Comparison(NamedTuple):
    """A table: one of our contenders against the best of some others, by their labels."""

    title: str
    ours: str
    others: tuple[str, ...]
    measure: str = "seconds"


def _stepwell(host: str, device: str, **environment: str) -> Contender:
    return Contender(OURS, host, "on_stepwell", {}, {**environment, "STEPWELL_DEVICE": device})


def _native(platform: str) -> list[Contender]:
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return [
        Contender(name, "python", f"on_{name}", {"platform": platform}, environment)
        for name in ("torch", "jax")
    ]


def _scripts(host: str, device: str, threads: int, *names: str) -> list[Contender]:
    settings = {"host": host, "device": device, "threads": threads}
    return [Contender(name, host, "on_javascript", {**settings, "script": name}) for name in names]


_WEB_PEERS = ("jax-js", "onnxruntime", "tfjs")


def contenders(target: str, small: bool) -> list[Contender]:
    """With `small`, the CPU stands in for CUDA."""
    cuda = "wasm" if small else "cuda"
    return {
        "wasm": [
            *_scripts("node", "wasm", 1, OURS, *_WEB_PEERS),
            *_scripts("chromium", "wasm", 2, OURS, *_WEB_PEERS),
            _stepwell("one-thread", "wasm", STEPWELL_THREADS="1"),
            _stepwell("python", "wasm"),
            *_native("cpu"),
        ],
        "cuda": [_stepwell("python", cuda), *_native("cpu" if small else "cuda")],
        "webgpu": [
            _stepwell("python", "webgpu"),
            _stepwell("web-limits", "webgpu", STEPWELL_WEBGPU_LIMITS="web"),
            _stepwell("cuda", cuda),
            *_scripts("node", "webgpu", 1, OURS, "jax-js"),
            Contender("onnxruntime", "python", "on_onnxruntime"),
        ],
    }[target]


def _beside_web_peers(title: str, host: str) -> Comparison:
    return Comparison(title, f"{OURS}/{host}", tuple(f"{name}/{host}" for name in _WEB_PEERS))


COMPARISONS = {
    "wasm": [
        _beside_web_peers("The export in Node, on one thread", "node"),
        _beside_web_peers("The export in Chromium, on two threads", "chromium"),
        Comparison("wasmtime and Node, on one thread", "stepwell/one-thread", ("stepwell/node",)),
        Comparison("wasmtime on all cores and on one", OURS, ("stepwell/one-thread",)),
        Comparison("wasmtime and native code, on all cores", OURS, ("torch", "jax")),
    ],
    "cuda": [
        Comparison("A warm call", OURS, ("torch", "jax")),
        Comparison("The first call, with empty caches", OURS, ("torch", "jax"), "first_seconds"),
    ],
    "webgpu": [
        Comparison("Kernel time", OURS, ("jax-js/node", "onnxruntime"), "kernel_seconds"),
        Comparison("Wall time", OURS, ("jax-js/node",)),
        Comparison(
            "Kernel time at the web's limits", "stepwell/web-limits", (OURS,), "kernel_seconds"
        ),
        Comparison("Wall time of the export", "stepwell/node", (OURS,)),
        Comparison("Wall time beside CUDA", OURS, ("stepwell/cuda",)),
    ],
}
