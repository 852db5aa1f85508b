"""A Flax transformer, trained by optax."""

import jax
import numpy as np
import optax
import pytest

import stepwell as sw


@pytest.mark.slow
def test_a_transformer_trains_as_it_does_in_jax(device, assert_same):
    from flax import linen as nn

    class Transformer(nn.Module):
        @nn.compact
        def __call__(self, tokens):
            embed = nn.Embed(101, 32)
            x = embed(tokens) + self.param("positions", nn.initializers.normal(), (12, 32))
            for _ in range(2):
                attention = nn.MultiHeadDotProductAttention(4)
                x += attention(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
                hidden = nn.Dropout(0.1, deterministic=False)(nn.Dense(64)(nn.LayerNorm()(x)))
                x += nn.Dense(32)(nn.gelu(hidden))
            return embed.attend(nn.LayerNorm()(x))

    # The keys' biases have no gradient but rounding noise, which a smaller `eps` would amplify.
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-2, eps=1e-4))
    model, tokens = Transformer(), np.random.default_rng(0).integers(0, 101, (4, 13), np.int32)

    def step(weights, state, key):
        def loss(weights):
            logits = model.apply(weights, tokens[:, :-1], rngs={"dropout": key})
            return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

        value, gradients = jax.value_and_grad(loss)(weights)
        updates, state = optimizer.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state, value, gradients

    weights = jax.jit(model.init)(jax.random.key(0), tokens[:, :-1])
    ours = theirs = (weights, optimizer.init(weights))
    imported, jitted = sw.from_jax(step), jax.jit(step)
    for key in jax.random.split(jax.random.key(1), 3):
        ours, theirs = imported(*ours[:2], key), jitted(*theirs[:2], key)
        assert_same(jax.tree.leaves(ours), theirs, atol=1e-5)
