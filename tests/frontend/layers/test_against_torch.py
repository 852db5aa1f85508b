"""Each layer, and its gradient, against PyTorch's with the same parameters."""

import numpy as np
import pytest

import stepwell as sw
from stepwell import layers
from tests.frontend.library.cases import normal

pytestmark = pytest.mark.slow

KEY = np.array([0, 1], np.uint32)
SEQUENCE, IMAGE, VOLUME = normal(2, 5, 8), normal(2, 4, 7, 6), normal(1, 2, 4, 5, 3)
CONTEXT, SEEN = normal(2, 3, 6), np.array([True, False, True])


def linear(F, p, name, x):
    return F.linear(x, p[f"{name}.weight"].T, p[f"{name}.bias"])


def convolution(name, x, *sizes, **options):
    def theirs(torch, p, x):
        function = getattr(torch.nn.functional, name.lower().replace("trans", "_trans"))
        return function(x, p["weight"], p["bias"], **options)

    return lambda: getattr(layers, name)(*sizes, key=KEY, **options), theirs, x


def functional(name, *args, **options):
    """A function of `torch.nn.functional`, whose keywords name the parameters that it takes."""
    return lambda torch, p, x: getattr(torch.nn.functional, name)(x, *args, **p, **options)


def batch_norm(training):
    def theirs(torch, p, x):
        running = [p[name].detach().clone() for name in ("running_mean", "running_var")]
        return torch.nn.functional.batch_norm(x, *running, p["weight"], p["bias"], training)

    return theirs


def recurrent(name, reverse=False):
    def theirs(torch, p, x):
        module = getattr(torch.nn, name)(8, 3, batch_first=True)
        weights = {
            f"{kind}_{short}_l0": p[f"{part}.{kind}"].t()
            for kind in ("weight", "bias")
            for short, part in (("ih", "input"), ("hh", "hidden"))
        }
        y, state = torch.func.functional_call(module, weights, x.flip(1) if reverse else x)
        return y.flip(1) if reverse else y, sw.tree.map(lambda part: part[0], state)

    return lambda: getattr(layers, name)(8, 3, key=KEY, reverse=reverse), theirs, SEQUENCE


def attention(F, p, x, source, prefix="", **options):
    q, k, v = (
        linear(F, p, prefix + name, y).unflatten(-1, (-1, 2)).transpose(1, 2)
        for name, y in (("query", x), ("key", source), ("value", source))
    )
    y = F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)
    return linear(F, p, prefix + "output", y.transpose(1, 2).flatten(2))


def cross_attention(torch, p, x):
    mask = torch.tensor(SEEN)[None]
    return attention(torch.nn.functional, p, x, torch.tensor(CONTEXT), attn_mask=mask)


def block(torch, p, x):
    F = torch.nn.functional
    y = F.layer_norm(x, [8], p["attention_norm.weight"], p["attention_norm.bias"])
    x = x + attention(F, p, y, y, "attention.", is_causal=True)
    y = F.layer_norm(x, [8], p["mlp_norm.weight"], p["mlp_norm.bias"])
    return x + linear(F, p, "down", F.gelu(linear(F, p, "up", y), approximate="tanh"))


# How to make the layer, PyTorch's function of its parameters and input, the input, and our call.
LAYERS = {
    "embedding": (
        lambda: layers.Embedding(6, 8, key=KEY),
        lambda torch, p, x: p["weight"][[5, 0, 5]] + x[0, :3] + (x @ p["weight"].T).mean(),
        SEQUENCE,
        lambda layer, x: layer(np.array([5, 0, 5])) + x[0, :3] + layer.attend(x).mean(),
    ),
    "conv1d": convolution("Conv1d", SEQUENCE, 5, 3, 3, stride=2, padding=2, dilation=2),
    "conv2d": convolution("Conv2d", IMAGE, 4, 6, (3, 2), padding=(1, 0), groups=2),
    "conv3d": convolution("Conv3d", VOLUME, 2, 3, 2, stride=(1, 2, 1)),
    "transposed1d": convolution("ConvTranspose1d", SEQUENCE, 5, 3, 2, stride=3, output_padding=2),
    "transposed2d": convolution(
        "ConvTranspose2d", IMAGE, 4, 6, (3, 2), stride=2, padding=(1, 2), dilation=(1, 2), groups=2
    ),
    "transposed3d": convolution("ConvTranspose3d", VOLUME, 2, 1, 2, stride=(2, 1, 2)),
    "max_pool": (lambda: layers.MaxPool(3, 2, 1), functional("max_pool2d", 3, 2, 1), IMAGE),
    "avg_pool": (lambda: layers.AvgPool(2, padding=1), functional("avg_pool3d", 2, 2, 1), VOLUME),
    "adaptive_avg": (
        lambda: layers.AdaptiveAvgPool((4, 2)), functional("adaptive_avg_pool2d", (4, 2)), IMAGE
    ),
    "adaptive_max": (
        lambda: layers.AdaptiveMaxPool((3, 8)), functional("adaptive_max_pool2d", (3, 8)), IMAGE
    ),
    "nearest": (lambda: layers.Upsample(3), functional("interpolate", scale_factor=3), SEQUENCE),
    "bilinear": (
        lambda: layers.Upsample((2, 1.5), "linear"),
        functional("interpolate", (14, 9), mode="bilinear"),
        IMAGE,
    ),
    "layer_norm": (lambda: layers.LayerNorm(8), functional("layer_norm", [8]), SEQUENCE),
    "far_from_zero": (lambda: layers.LayerNorm(8), functional("layer_norm", [8]), SEQUENCE + 100),
    "rms_norm": (lambda: layers.RMSNorm(8), functional("rms_norm", [8], eps=1e-6), SEQUENCE),
    "group_norm": (lambda: layers.GroupNorm(2, 4), functional("group_norm", 2), IMAGE),
    "instance_norm": (lambda: layers.InstanceNorm(4), functional("instance_norm"), IMAGE),
    "batch_norm": (lambda: layers.BatchNorm(4), batch_norm(False), IMAGE),
    "batch_norm_training": (
        lambda: layers.BatchNorm(4), batch_norm(True), IMAGE, lambda layer, x: layer.train(x)[0]
    ),
    "lstm": recurrent("LSTM"),
    "gru": recurrent("GRU", reverse=True),
    "cross_attention": (
        lambda: layers.MultiHeadAttention(8, 4, key=KEY, kv_heads=2, context_features=6),
        cross_attention,
        SEQUENCE,
        lambda layer, x: layer(x, CONTEXT, mask=SEEN),
    ),
    "block": (lambda: layers.TransformerBlock(8, 4, key=KEY, causal=True), block, SEQUENCE),
}  # fmt: skip


def weighted_sum(outputs, convert=np.asarray):
    return sum((y * convert(normal(*y.shape, seed=1))).sum() for y in sw.tree.leaves(outputs))


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_agrees_with_torch(device, name):
    import torch

    make, theirs, x, call, *_ = *LAYERS[name], lambda layer, x: layer(x)
    like = sw.eval_shape(make)
    arrays = {k: normal(*p.shape, seed=n) / 2 for n, (k, p) in enumerate(like.parameters().items())}
    arrays = {k: abs(p) if k == "running_var" else p for k, p in arrays.items()}

    def loss(layer, x):
        outputs = call(layer, x)
        return weighted_sum(outputs), outputs

    gradient = sw.jit(sw.grad(loss, (0, 1), has_aux=True))
    (of_layer, of_x), outputs = gradient(sw.checkpoints.restore(like, arrays), x)

    p, tensor = sw.tree.map(lambda x: torch.tensor(x, requires_grad=True), (arrays, x))
    expected = theirs(torch, p, tensor)
    gradients = torch.autograd.grad(
        weighted_sum(expected, torch.tensor), [*p.values(), tensor], materialize_grads=True
    )
    ours, theirs = sw.tree.leaves((outputs, of_layer, of_x)), sw.tree.leaves((expected, gradients))
    for actual, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(actual, wanted.detach(), rtol=1e-4, atol=1e-4, strict=True)
