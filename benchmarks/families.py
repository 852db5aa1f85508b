"""Every family of the library beside JAX on the CPU: eager and jitted, small and large.

    python -m benchmarks.families [--device wasm] [--large-only] [WORD ...]

The output is a Markdown table of the rows whose names hold any of the words. A ratio is Stepwell's
time over JAX's. Growth is the time on the large input over that on a tenth of the elements, for
Stepwell, for JAX, and by the algorithm's count of operations; the first two also show the input
outgrowing a cache. Each result is checked against JAX's.
"""

from __future__ import annotations

import argparse
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

import stepwell as sw
from benchmarks.side_by_side import markdown_head, markdown_row, warm_seconds

SMALL = 256
"""The number of elements of a small input."""

rng = np.random.default_rng(0)


def vector(n: int) -> list[Any]:
    return [rng.standard_normal(n, np.float32)]


def matrix(n: int) -> list[Any]:
    return [rng.standard_normal((math.isqrt(n),) * 2, np.float32)]


def rows(n: int) -> list[Any]:
    return [rng.standard_normal((n // 64, 64), np.float32)]


def definite(n: int) -> list[Any]:
    (a,) = matrix(n)
    return [a @ a.T / len(a) + np.eye(len(a), dtype=np.float32)]


def indexed(make: Callable[[int], list[Any]]) -> Callable[[int], list[Any]]:
    """An array, and as many random indices as it has rows."""

    def inputs(n: int) -> list[Any]:
        (x,) = make(n)
        return [x, rng.integers(0, len(x), len(x), np.int32)]

    return inputs


def images(n: int) -> list[Any]:
    side = math.isqrt(n // 32)
    return [
        rng.standard_normal(shape, np.float32) for shape in [(1, 32, side, side), (32, 32, 3, 3)]
    ]


def signal(length: Callable[[int], int]) -> Callable[[int], list[Any]]:
    return lambda n: [vector(2 * length(n))[0].view(np.complex64)]


def prime_from(n: int) -> int:
    return next(p for p in range(n, 2 * n) if all(p % d for d in range(2, math.isqrt(p) + 1)))


def keyed(n: int) -> list[Any]:
    """A key, and an array whose shape is the sample's."""
    return [np.array([0, 7], np.uint32), *vector(n)]


def pool(m: Any, x: Any, start: float, combine: Any) -> Any:
    return m.lax.reduce_window(x, start, combine, (1, 1, 3, 3), (1, 1, 2, 2), "SAME")


def linear(n: int) -> float:
    return n


def n_log_n(n: int) -> float:
    return n * math.log(n)


def cubic(n: int) -> float:
    """In the side of a matrix."""
    return float(n**1.5)


@dataclass(frozen=True)
class Family:
    name: str
    program: Callable[..., Any]
    """`program(m, *inputs)`, for `stepwell` or `jax` as `m`."""
    inputs: Callable[[int], list[Any]]
    """Makes inputs of about so many elements."""
    large: int = 4_000_000
    work: Callable[[int], float] = linear
    checked: Callable[[Any], Any] = lambda result: result
    """The part of a result that is unique."""


def factorisation(name: str, program: Any, inputs: Any = matrix, **options: Any) -> Family:
    return Family(name, program, inputs, 512 * 512, cubic, **options)


FAMILIES = [
    Family("x * x + 1", lambda m, x: x * x + 1, vector),
    Family("exp", lambda m, x: m.numpy.exp(x), vector),
    Family("tanh", lambda m, x: m.numpy.tanh(x), vector),
    Family("sin", lambda m, x: m.numpy.sin(x), vector),
    Family("transpose", lambda m, x: x.T, matrix),
    Family("sum, all", lambda m, x: abs(x).sum(), matrix),
    Family("sum, axis 0", lambda m, x: x.sum(0), matrix),
    Family("sum, axis 1", lambda m, x: x.sum(1), matrix),
    Family("max, axis 0", lambda m, x: x.max(0), matrix),
    Family("max, axis 1", lambda m, x: x.max(1), matrix),
    Family("argmax, axis 1", lambda m, x: x.argmax(1), matrix),
    Family("var, axis 1", lambda m, x: x.var(1), matrix),
    Family("sort", lambda m, x: m.numpy.sort(x), vector, 1_000_000, n_log_n),
    Family("argsort, rows of 64", lambda m, x: m.numpy.argsort(x), rows, 1_000_000),
    Family("top_k, 8 of each row", lambda m, x: m.lax.top_k(x, 8), matrix, 1_000_000),
    Family("searchsorted", lambda m, x: m.numpy.searchsorted(m.numpy.arange(len(x)), x * 99),
           vector, 1_000_000, n_log_n),
    Family("cumsum", lambda m, x: x.cumsum(), vector),
    Family("cumsum, axis 0", lambda m, x: x.cumsum(0), matrix),
    Family("cumsum, axis 1", lambda m, x: x.cumsum(1), matrix),
    Family("gather, elements", lambda m, x, i: x[i], indexed(vector)),
    Family("gather, rows", lambda m, x, i: x[i], indexed(rows)),
    Family("scatter add, elements", lambda m, x, i: x.at[i].add(x), indexed(vector)),
    Family("scatter add, rows", lambda m, x, i: x.at[i].add(x), indexed(rows)),
    Family("conv 3x3, 32 channels", lambda m, x, w: m.lax.conv(x, w, (1, 1), "SAME"), images,
           1_000_000),
    Family("max pool", lambda m, x, _: pool(m, x, -np.inf, m.lax.max), images),
    Family("sum pool", lambda m, x, _: pool(m, x, 0.0, m.lax.add), images),
    Family("fft", lambda m, x: m.numpy.fft.fft(x), signal(int), 10 << 16, n_log_n),
    Family("fft, prime length", lambda m, x: m.numpy.fft.fft(x), signal(prime_from), 200_000,
           n_log_n),
    Family("rfft, rows of 64", lambda m, x: m.numpy.fft.rfft(x), rows, 1_000_000),
    factorisation("cholesky", lambda m, a: m.numpy.linalg.cholesky(a), definite),
    factorisation("lu", lambda m, a: m.lax.linalg.lu(a), definite),
    factorisation("solve", lambda m, a: m.numpy.linalg.solve(a, a[0]), definite),
    factorisation("inv", lambda m, a: m.numpy.linalg.inv(a), definite),
    factorisation("qr", lambda m, a: m.numpy.linalg.qr(a), definite),
    factorisation("eigh", lambda m, a: m.numpy.linalg.eigh(a), checked=lambda r: r[0]),
    factorisation("svd", lambda m, a: m.numpy.linalg.svd(a), checked=lambda r: r[1]),
    Family("random uniform", lambda m, key, x: m.random.uniform(key, x.shape), keyed),
    Family("random normal", lambda m, key, x: m.random.normal(key, x.shape), keyed),
    Family("random permutation", lambda m, key, x: m.random.permutation(key, x), keyed, 400_000,
           n_log_n),
]  # fmt: skip


def measure(family: Family, size: int, *, jit: bool) -> list[float]:
    """Stepwell's time and JAX's."""
    inputs, calls = family.inputs(size), {}
    for m in (sw, jax):
        program = functools.partial(family.program, m)
        calls[m] = functools.partial(m.jit(program) if jit else program, *m.device_put(inputs))
    ours, theirs = (m.tree.leaves(family.checked(call())) for m, call in calls.items())
    for x, y in zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True):
        if not np.linalg.norm(x - y) <= 1e-3 * np.linalg.norm(y):
            raise AssertionError(f"{family.name} differs from JAX on {size} elements")
    return warm_seconds(calls, bursts=5)


def row(family: Family, large_only: bool) -> str:
    ours, theirs = measure(family, family.large, jit=True)
    our_tenth, their_tenth = measure(family, family.large // 10, jit=True)
    expected = family.work(family.large) / family.work(family.large // 10)
    others = [] if large_only else [(family.large, False), (SMALL, True), (SMALL, False)]
    pairs = [(ours, theirs), *(measure(family, size, jit=jit) for size, jit in others)]
    return markdown_row(
        family.name,
        f"{family.large:,}",
        f"{ours * 1e3:.1f}",
        f"{ours / our_tenth:.0f} / {theirs / their_tenth:.0f} / {expected:.0f}",
        *(f"{a / b:.2f}" for a, b in pairs),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--device", default="wasm")
    parser.add_argument("--large-only", action="store_true", help="only large inputs, jitted")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    ratios = ["large, jit", "large, eager", "small, jit", "small, eager"]
    ratios = ratios[:1] if options.large_only else ratios
    print(markdown_head("family", "elements", "ms", "growth: ours / JAX / count", *ratios))
    with sw.default_device(options.device):
        for family in FAMILIES:
            if any(word in family.name for word in options.words):
                print(row(family, options.large_only), flush=True)


if __name__ == "__main__":
    main()
