"""`programs` again, as PyTorch runs them fastest.

Each takes a `compile`, which is `torch.compile` or does nothing, and the inputs. It returns the
function to time, which updates any state in place.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.data import Tree, leaves
from benchmarks.programs import BETA1, BETA2, EPSILON, NORM_EPSILON, RATE

Compile: TypeAlias = Callable[[Any], Any]
Call: TypeAlias = Callable[[], Tree]


def matmul(compile: Compile, a: Tensor, b: Tensor, *, transposed: str) -> Call:
    return partial(torch.matmul, a.mT if "a" in transposed else a, b.mT if "b" in transposed else b)


def dense(compile: Compile, *inputs: Tensor) -> Call:
    return partial(compile(lambda *inputs: _linear(*inputs).relu()), *inputs)


def gelu(compile: Compile, *inputs: Tensor) -> Call:
    return partial(compile(lambda x, a, b: _gelu(x * a + b)), *inputs)


def softmax(compile: Compile, x: Tensor) -> Call:
    return partial(compile(lambda x: x.softmax(-1)), x)


def layer_norm(compile: Compile, *inputs: Tensor) -> Call:
    return partial(compile(_layer_norm), *inputs)


def layer_norm_vjp(compile: Compile, *inputs: Tensor) -> Call:
    def both(x: Tensor, scale: Tensor, bias: Tensor, cotangent: Tensor) -> Tree:
        y, *moments = torch.native_layer_norm(x, scale.shape, scale, bias, NORM_EPSILON)
        backward = torch.ops.aten.native_layer_norm_backward
        return y, backward(cotangent, x, scale.shape, *moments, scale, bias, [True] * 3)

    return partial(compile(both), *inputs)


def total(compile: Compile, x: Tensor, *, axis: int | None = None) -> Call:
    return partial(compile(lambda x: x.sum(axis)), x)


def conv(compile: Compile, x: Tensor, filters: Tensor, *, stride: int) -> Call:
    return partial(functional.conv2d, x, filters, None, stride, filters.shape[-1] // 2)


def attention(compile: Compile, *inputs: Tensor) -> Call:
    return partial(_attention, *inputs)


def attention_cudnn(compile: Compile, *inputs: Tensor) -> Call:
    def call() -> Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return _attention(*inputs)

    return call


def mlp_sgd(compile: Compile, layers: Tree, x: Tensor, labels: Tensor) -> Call:
    parameters = [p.requires_grad_() for p in leaves(layers)]
    loss_of = compile(_mlp_loss)

    def step() -> Tree:
        gradients = torch.autograd.grad(loss := loss_of(layers, x, labels), parameters)
        with torch.no_grad():
            torch._foreach_add_(parameters, gradients, alpha=-RATE)
        return layers, loss.detach()

    return step


def mlp_adam(compile: Compile, state: Tree, x: Tensor, labels: Tensor) -> Call:
    return _adam(state, partial(compile(_mlp_loss), state[0], x, labels))


def gpt_adam(compile: Compile, state: Tree, tokens: Tensor, labels: Tensor, *, heads: int) -> Call:
    def loss(embedding: Tensor, positions: Tensor, blocks: Tree, norm: Tree) -> Tensor:
        x = functional.embedding(tokens, embedding) + positions
        for block in blocks:
            x = _mix(block, x, _attention(*_project(block, x, heads)))
        logits = _layer_norm(x, *norm) @ embedding.T
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())

    return _adam(state, partial(compile(loss), *state[0]))


def gpt_decode(
    compile: Compile, caches: Tree, parameters: Tree, tokens: Tensor, position: Tensor
) -> Call:
    embedding, positions, blocks, norm = parameters
    position = position.reshape(1)

    def step() -> Tensor:
        x = embedding[tokens] + positions[position]
        unseen = torch.arange(len(positions), device=x.device)[:, None] > position
        for block, (keys, values) in zip(blocks, caches, strict=True):
            q, k, v = _project(block, x, heads=keys.shape[2])
            keys[:, position], values[:, position] = k, v
            # For one query, compiled reductions fill the chip and the fused kernels do not.
            scores = (q * keys).sum(-1) * q.shape[-1] ** -0.5
            weights = scores.masked_fill(unseen, -torch.inf).softmax(1)
            x = _mix(block, x, (weights[..., None] * values).sum(1))
        return _layer_norm(x, *norm) @ embedding.T

    compiled = compile(step)
    return lambda: (caches, compiled())


def lstm(compile: Compile, xs: Tensor, inward: Tensor, recurrent: Tensor, bias: Tensor) -> Call:
    @compile  # The cell alone: the unrolled loop takes minutes to compile.
    def cell(projected: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        i, f, g, o = (projected + h @ recurrent).chunk(4, -1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    def call() -> Tensor:
        h, c, outputs = torch.zeros_like(xs[0]), torch.zeros_like(xs[0]), []
        for projected in _linear(xs, inward, bias):
            h, c = cell(projected, h, c)
            outputs.append(h)
        return torch.stack(outputs)

    return call


def lstm_module(
    compile: Compile, xs: Tensor, inward: Tensor, recurrent: Tensor, bias: Tensor
) -> Call:
    module = torch.nn.LSTM(len(inward), len(recurrent), device=xs.device).requires_grad_(False)
    values = (inward.T, recurrent.T, bias, torch.zeros_like(bias))
    for parameter, value in zip(module.parameters(), values, strict=True):
        parameter.copy_(value)
    module.eval()
    return lambda: module(xs)[0]


LIBRARY_CALLS = {"matmul", "conv", "attention"}
"""The programs that are one call of a library, and leave nothing to compile."""


def _linear(x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return functional.linear(x, weights.T, bias)


def _gelu(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


def _layer_norm(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, scale.shape, scale, bias, NORM_EPSILON)


def _attention(*inputs: Tensor) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in inputs)
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)


def _mlp_loss(layers: Tree, x: Tensor, labels: Tensor) -> Tensor:
    for layer in layers[:-1]:
        x = _linear(x, *layer).relu()
    return functional.cross_entropy(_linear(x, *layers[-1]), labels)


def _adam(state: Tree, loss_of: Callable[[], Tensor]) -> Call:
    parameters, means, squares, [count] = map(leaves, state)
    for parameter in parameters:
        parameter.requires_grad_()
    settings = {"lr": RATE, "beta1": BETA1, "beta2": BETA2, "eps": EPSILON, "weight_decay": 0.0}
    update = partial(torch._fused_adam_, **settings, amsgrad=False, maximize=False)

    def step() -> Tree:
        loss = loss_of()
        gradients = [g.contiguous() for g in torch.autograd.grad(loss, parameters)]
        with torch.no_grad():
            update(parameters, gradients, means, squares, [], [count.add_(1)] * len(parameters))
        return state, loss.detach()

    return step


def _project(block: Tree, x: Tensor, heads: int) -> list[Tensor]:
    norm, qkv = block[:2]
    parts = _linear(_layer_norm(x, *norm), *qkv).chunk(3, -1)
    return [part.unflatten(-1, (heads, -1)) for part in parts]


def _mix(block: Tree, x: Tensor, attended: Tensor) -> Tensor:
    out, norm, up, down = block[2:]
    x = x + _linear(attended.reshape(x.shape), *out)
    return x + _linear(_gelu(_linear(_layer_norm(x, *norm), *up)), *down)
