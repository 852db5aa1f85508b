"""What a warm call costs on tiny arrays, beside JAX on the CPU.

    python -m benchmarks.dispatch [--device wasm]

The output is a Markdown table.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import stepwell as sw
from benchmarks.side_by_side import markdown_head, markdown_row, warm_seconds


def calls(m: Any) -> dict[str, Callable[[], Any]]:
    """Each call, for `stepwell` or `jax` as `m`."""
    jnp, host = m.numpy, np.arange(8, dtype=np.float32)
    x, matrix = jnp.asarray(host), jnp.eye(8)
    layers = {f"layer{n}": {"w": x + n, "b": x - n} for n in range(10)}
    fused = m.jit(lambda x, y: x * y + 1)
    scaled = m.jit(lambda x, by: x * by, static_argnames="by")
    halved = m.jit(lambda tree: m.tree.map(lambda x: x / 2, tree))
    return {
        "`jit`, two arrays": lambda: fused(x, x),
        "`jit`, an array and a number": lambda: fused(x, 2.0),
        "`jit`, a NumPy array": lambda: fused(x, host),
        "`jit`, a static keyword": lambda: scaled(x, by=2),
        "`jit`, 20 arrays in and out": lambda: halved(layers),
        "`x + y`": lambda: x + x,
        "`x * 2.0`": lambda: x * 2.0,
        "`jnp.sin(x)`": lambda: jnp.sin(x),
        "`a @ x`": lambda: matrix @ x,
        "`x.sum()`": lambda: x.sum(),
        "`a.sum(axis=0)`": lambda: matrix.sum(axis=0),
        "`x.reshape(2, 4)`": lambda: x.reshape(2, 4),
        "`x[3]`": lambda: x[3],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="wasm")
    device = parser.parse_args().device
    jax.config.update("jax_platforms", "cpu")
    print(markdown_head("call", f"{device}, µs", "JAX, µs", "ratio"))
    with sw.default_device(device):
        theirs = calls(jax)
        for name, call in calls(sw).items():
            ours, peer = warm_seconds({sw: call, jax: theirs[name]}, bursts=31)
            print(
                markdown_row(name, f"{ours * 1e6:.1f}", f"{peer * 1e6:.1f}", f"{ours / peer:.2f}")
            )


if __name__ == "__main__":
    main()
