"""Matrix products and determinants."""

from __future__ import annotations

from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.importers.onnx.values import (
    Rules,
)
from stepwell.frontend.linalg.solving import det


def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
    broadcast: int = 0,
) -> Array:
    def scaled(x: Array, factor: float) -> Array:
        return x if factor == 1 else x * factor

    result = scaled((a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b), alpha)
    return (result if c is None or beta == 0 else result + scaled(c, beta)).astype(a.dtype)


RULES: Rules = {
    "Det": det,
    "Einsum": lambda *xs, equation: jnp.einsum(equation.replace(" ", ""), *xs).astype(xs[0].dtype),
    "Gemm": gemm,
    "MatMul": jnp.matmul,
}
