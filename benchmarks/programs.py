"""What is timed, written once against a module `m` with JAX's API: `stepwell` or `jax`.

A step takes its state first, and returns the next state and an output.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

Module: TypeAlias = Any
Array: TypeAlias = Any
Tree: TypeAlias = Any

RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8
NORM_EPSILON = 1e-5


def matmul(m: Module, a: Array, b: Array, *, transposed: str = "") -> Array:
    return (a.mT if "a" in transposed else a) @ (b.mT if "b" in transposed else b)


def dense(m: Module, a: Array, b: Array, bias: Array) -> Array:
    return m.nn.relu(a @ b + bias)


def gelu(m: Module, x: Array, a: Array, b: Array) -> Array:
    return m.nn.gelu(x * a + b)


def softmax(m: Module, x: Array) -> Array:
    return m.nn.softmax(x)


def layer_norm(m: Module, x: Array, scale: Array, bias: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)
    return centred * m.lax.rsqrt(variance + NORM_EPSILON) * scale + bias


def layer_norm_vjp(m: Module, x: Array, scale: Array, bias: Array, cotangent: Array) -> Tree:
    y, pull_back = m.vjp(partial(layer_norm, m), x, scale, bias)
    return y, pull_back(cotangent)


def total(m: Module, x: Array, *, axis: int | None = None) -> Array:
    return x.sum(axis)


def conv(m: Module, x: Array, filters: Array, *, stride: int) -> Array:
    padding = [(filters.shape[-1] // 2,) * 2] * 2
    return m.lax.conv_general_dilated(x, filters, (stride, stride), padding)


def attention(m: Module, q: Array, k: Array, v: Array, **options: Any) -> Array:
    return m.nn.dot_product_attention(q, k, v, is_causal=True, **options)


def mlp_sgd(m: Module, layers: Tree, x: Array, labels: Array) -> Tree:
    loss, gradients = m.value_and_grad(partial(_mlp_loss, m))(layers, x, labels)
    return m.tree.map(lambda p, g: p - RATE * g, layers, gradients), loss


def mlp_adam(m: Module, state: Tree, x: Array, labels: Array) -> Tree:
    return _adam(m, state, lambda layers: _mlp_loss(m, layers, x, labels))


def gpt_adam(m: Module, state: Tree, tokens: Array, labels: Array, *, heads: int) -> Tree:
    def loss(parameters: Tree) -> Array:
        embedding, positions, blocks, norm = parameters
        x = embedding[tokens] + positions
        for block in blocks:
            x = _mix(m, block, x, attention(m, *_project(m, block, x, heads)))
        return _cross_entropy(m, layer_norm(m, x, *norm) @ embedding.T, labels)

    return _adam(m, state, loss)


def gpt_decode(
    m: Module, caches: Tree, parameters: Tree, tokens: Array, position: Array, **options: Any
) -> Tree:
    embedding, positions, blocks, norm = parameters
    x = embedding[tokens] + positions[position]
    lengths = m.numpy.full(len(tokens), position + 1)
    updated = []
    for block, (keys, values) in zip(blocks, caches, strict=True):
        q, k, v = _project(m, block, x, heads=keys.shape[2])
        keys = m.lax.dynamic_update_slice(keys, k, (0, position, 0, 0))
        values = m.lax.dynamic_update_slice(values, v, (0, position, 0, 0))
        updated.append([keys, values])
        y = m.nn.dot_product_attention(q, keys, values, key_value_seq_lengths=lengths, **options)
        x = _mix(m, block, x, y)
    return updated, layer_norm(m, x, *norm) @ embedding.T


def lstm(m: Module, xs: Array, input_weights: Array, hidden_weights: Array, bias: Array) -> Array:
    def cell(carry: Tree, projected: Array) -> Tree:
        h, c = carry
        i, f, g, o = m.lax.split(projected + h @ hidden_weights, [h.shape[1]] * 4, 1)
        c = m.nn.sigmoid(f) * c + m.nn.sigmoid(i) * m.numpy.tanh(g)
        h = m.nn.sigmoid(o) * m.numpy.tanh(c)
        return (h, c), h

    zeros = m.numpy.zeros(xs.shape[1:], xs.dtype)
    return m.lax.scan(cell, (zeros, zeros), xs @ input_weights + bias)[1]


def _linear(x: Array, weights: Array, bias: Array) -> Array:
    return x @ weights + bias


def _cross_entropy(m: Module, logits: Array, labels: Array) -> Array:
    return -m.numpy.take_along_axis(m.nn.log_softmax(logits), labels[..., None], -1).mean()


def _mlp_loss(m: Module, layers: Tree, x: Array, labels: Array) -> Array:
    for layer in layers[:-1]:
        x = dense(m, x, *layer)
    return _cross_entropy(m, _linear(x, *layers[-1]), labels)


def _adam(m: Module, state: Tree, loss_of: Callable[[Tree], Array]) -> Tree:
    parameters, means, squares, count = state
    loss, gradients = m.value_and_grad(loss_of)(parameters)
    count = count + 1
    means = m.tree.map(lambda x, g: BETA1 * x + (1 - BETA1) * g, means, gradients)
    squares = m.tree.map(lambda x, g: BETA2 * x + (1 - BETA2) * g * g, squares, gradients)
    rate, correction = RATE / (1 - BETA1**count), 1 / (1 - BETA2**count)

    def update(parameter: Array, mean: Array, square: Array) -> Array:
        return parameter - rate * mean / (m.numpy.sqrt(square * correction) + EPSILON)

    return [m.tree.map(update, parameters, means, squares), means, squares, count], loss


def _project(m: Module, block: Tree, x: Array, heads: int) -> list[Array]:
    """A transformer block up to its attention: queries, keys and values."""
    norm, qkv = block[:2]
    parts = m.lax.split(_linear(layer_norm(m, x, *norm), *qkv), [x.shape[2]] * 3, 2)
    return [part.reshape(*x.shape[:2], heads, -1) for part in parts]


def _mix(m: Module, block: Tree, x: Array, attended: Array) -> Array:
    """The rest of the block."""
    out, norm, up, down = block[2:]
    x = x + _linear(attended.reshape(x.shape), *out)
    return x + _linear(m.nn.gelu(_linear(layer_norm(m, x, *norm), *up)), *down)
