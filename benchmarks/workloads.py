"""The rows of each table: a program, and the shapes of its inputs."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks import data
from benchmarks.data import Integers, Normal, Tree, map_tree

TOLERANCES = {"f32": 1e-4, "tf32": 1e-2, "f16": 5e-3, "bf16": 5e-2, "int8": 0.1}
"""The relative error above which a result is wrong, and its time does not count.

In a quantised model, one rounding that goes the other way sets off more. Moving MiniLM's biases by
a millionth moves its result by 0.06, while leaving the quantisation out moves it by 0.23.
"""


@dataclass(frozen=True)
class Workload:
    program: str
    """The name of a function in `programs`, and of its counterpart in each peer's programs.

    Or it is "onnx", and `options` has the `path` of a model and the `names` of its inputs.
    """
    inputs: Tree
    options: dict[str, Any] = field(default_factory=dict)
    has_state: bool = False
    """Whether the first input is donated, and replaced by the first result."""
    flops: int = 0
    """Given where arithmetic bounds the time."""
    traffic: int = 0
    """The elements that must be read and written, given where memory bounds the time."""
    precision: str = "f32"

    @property
    def is_narrow(self) -> bool:
        return self.precision in ("f16", "bf16")

    def arrays(self) -> Tree:
        return data.generate(self.inputs, bf16=self.is_narrow)


def matmul(m: int, k: int, n: int, batch: int = 0, transposed: str = "") -> Workload:
    lead = (batch,) if batch else ()
    a = Normal((*lead, k, m) if "a" in transposed else (*lead, m, k))
    b = Normal((*lead, n, k) if "b" in transposed else (*lead, k, n), k**-0.5)
    flops = 2 * max(batch, 1) * m * k * n
    return Workload("matmul", [a, b], {"transposed": transposed}, flops=flops)


def matvec(k: int, n: int) -> Workload:
    return replace(matmul(1, k, n), flops=0, traffic=k * n)


def dense(m: int, k: int, n: int) -> Workload:
    return Workload("dense", [Normal((m, k)), *_linear(k, n)], flops=2 * m * k * n)


def gelu(rows: int, columns: int) -> Workload:
    inputs = [Normal((rows, columns)), *_norm(columns)]
    return Workload("gelu", inputs, traffic=2 * rows * columns)


def gelu_flat(size: int) -> Workload:
    return Workload("gelu", [Normal((size,))] * 3, traffic=4 * size)


def softmax(rows: int, columns: int) -> Workload:
    return Workload("softmax", [Normal((rows, columns))], traffic=2 * rows * columns)


def layer_norm(rows: int, columns: int) -> Workload:
    return replace(gelu(rows, columns), program="layer_norm")


def layer_norm_vjp(rows: int, columns: int) -> Workload:
    x = Normal((rows, columns))
    return Workload("layer_norm_vjp", [x, *_norm(columns), x], traffic=4 * rows * columns)


def total(size: int) -> Workload:
    return Workload("total", [Normal((size,), mean=0.1)], traffic=size)


def column_sums(rows: int, columns: int) -> Workload:
    return Workload("total", [Normal((rows, columns))], {"axis": 0}, traffic=rows * columns)


def conv(batch: int, channels: int, side: int, features: int, window: int, stride: int) -> Workload:
    filters = Normal((features, channels, window, window), channels**-0.5 / window)
    inputs = [Normal((batch, channels, side, side)), filters]
    flops = 2 * batch * features * len(range(0, side, stride)) ** 2 * channels * window**2
    return Workload("conv", inputs, {"stride": stride}, flops=flops)


def attention(batch: int, heads: int, length: int, depth: int) -> Workload:
    flops = 2 * batch * heads * length**2 * depth
    return Workload("attention", [Normal((batch, length, heads, depth))] * 3, flops=flops)


def mlp_sgd(batch: int, *widths: int) -> Workload:
    layers = [_linear(*pair) for pair in itertools.pairwise(widths)]
    inputs = [layers, Normal((batch, widths[0])), Integers((batch,), widths[-1])]
    return Workload("mlp_sgd", inputs, has_state=True)


def mlp_adam(batch: int, *widths: int) -> Workload:
    layers, *rest = mlp_sgd(batch, *widths).inputs
    return Workload("mlp_adam", [_adam(layers), *rest], has_state=True)


def gpt_adam(layers: int, heads: int, depth: int, words: int, batch: int, length: int) -> Workload:
    tokens = Integers((batch, length), words)
    state = _adam(_gpt(layers, heads * depth, words, length))
    return Workload("gpt_adam", [state, tokens, tokens], {"heads": heads}, has_state=True)


def gpt_decode(layers: int, heads: int, depth: int, words: int, batch: int, cache: int) -> Workload:
    caches = [[Normal((batch, cache, heads, depth))] * 2] * layers
    parameters = _gpt(layers, heads * depth, words, cache)
    tokens, middle = Integers((batch, 1), words), Integers((), cache // 2 + 1, cache // 2)
    return Workload("gpt_decode", [caches, parameters, tokens, middle], has_state=True)


def lstm(steps: int, batch: int, width: int) -> Workload:
    weights, bias = _linear(width, 4 * width)
    return Workload("lstm", [Normal((steps, batch, width)), weights, weights, bias])


def minilm(batch: int, length: int, file: str) -> Workload:
    from huggingface_hub import hf_hub_download

    shape = (batch, length)
    inputs = {
        "input_ids": Integers(shape, 30000, 1000),
        "attention_mask": Integers(shape, 2, 1),
        "token_type_ids": Integers(shape, 1),
    }
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")
    return Workload("onnx", [*inputs.values()], {"path": path, "names": [*inputs]})


def _linear(inputs: int, outputs: int) -> Tree:
    return [Normal((inputs, outputs), inputs**-0.5), Normal((outputs,), 0.1)]


def _norm(width: int) -> Tree:
    return [Normal((width,), 0.1, mean=1.0), Normal((width,), 0.1)]


def _gpt(layers: int, width: int, words: int, length: int) -> Tree:
    attend = [_norm(width), _linear(width, 3 * width), _linear(width, width)]
    feed = [_norm(width), _linear(width, 4 * width), _linear(4 * width, width)]
    embeddings = [Normal((count, width), width**-0.5) for count in (words, length)]
    return [*embeddings, [attend + feed] * layers, _norm(width)]


def _adam(parameters: Tree) -> Tree:
    """Means start at zero, so that after one step they show the gradients' errors in full."""

    def filled(value: float) -> Tree:
        return map_tree(lambda leaf: Normal(leaf.shape, 0.0, value), parameters)

    return [parameters, filled(0.0), filled(1e-6), Normal((), 0.0)]


class Row:
    """A named workload. Rows of one `group` have a geometric mean of their own."""

    def __init__(
        self,
        name: str,
        group: str,
        make: Callable[..., Workload],
        *sizes: int,
        precision: str = "f32",
        **options: str,
    ) -> None:
        self.name, self.group, self.precision = name, group, precision
        self.make, self.sizes, self.options = make, sizes, options

    def workload(self, small: bool) -> Workload:
        """With `small`, a miniature that tries the machinery and measures nothing of worth."""
        sizes = self.sizes
        if small:
            sizes = (min(sizes[0], 2), *(min(size, 8 + size % 5) for size in sizes[1:]))
        return replace(self.make(*sizes, **self.options), precision=self.precision)
