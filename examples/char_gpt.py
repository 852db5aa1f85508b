"""Trains a small GPT on the characters of a text. Run it again, and it resumes where it stopped.

python examples/char_gpt.py [text.txt] [--steps 1000] [--checkpoint out/char_gpt.safetensors]
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import numpy as np

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import checkpoints, lax, layers, optim, random

BATCH, CONTEXT, SAVE_EVERY = 16, 64, 100
BYTES = 256  # The vocabulary: a text is its UTF-8, so one checkpoint suits any text.
BLOCK = {"heads": 4, "causal": True, "rotary_base": 1000.0, "norm": layers.RMSNorm}

OPTIMIZER = optim.chain(
    optim.clip_by_global_norm(1.0),
    optim.adamw(optim.warmup_cosine_decay_schedule(3e-4, 3e-3, 50, 2000, 3e-4), weight_decay=0.01),
)


class GPT(layers.Module):
    def __init__(self, key, features, depth):
        first, *keys = random.split(key, depth + 1)
        self.embedding = layers.Embedding(BYTES, features, key=first, stddev=0.05)
        self.blocks = [layers.TransformerBlock(features, key=k, **BLOCK) for k in keys]
        self.norm = layers.RMSNorm(features)

    def __call__(self, tokens):
        x = layers.Sequential(self.embedding, *self.blocks, self.norm)(tokens)
        return self.embedding.attend(x)


class State(NamedTuple):
    """All that a checkpoint must hold for training to go on as if it had never stopped."""

    model: GPT
    optimizer: Any
    step: sw.Array


@sw.jit(static_argnames=("features", "depth"))
def initial_state(features, depth):
    model = GPT(random.key(0), features, depth)
    return State(model, OPTIMIZER.init(model), jnp.zeros((), int))


def loss(model, windows):
    logits = model(windows[:, :-1])
    return optim.softmax_cross_entropy_with_integer_labels(logits, windows[:, 1:]).mean()


@sw.jit(donate_argnames="state")
def train(state, text):
    """Draws a batch, takes the gradient, clips it and updates, all as one program."""
    key = random.fold_in(random.key(1), state.step)
    starts = random.randint(key, (BATCH, 1), 0, len(text) - CONTEXT)
    windows = text[starts + jnp.arange(CONTEXT + 1)].astype(int)
    value, gradient = sw.value_and_grad(loss)(state.model, windows)
    updates, optimizer = OPTIMIZER.update(gradient, state.optimizer, state.model)
    return State(optim.apply_updates(state.model, updates), optimizer, state.step + 1), value


def fit(text, steps, path, features=64, depth=2):
    """Trains on bytes until step `steps`, from the checkpoint at `path` if there is one."""
    if len(text) <= CONTEXT:
        raise ValueError(f"the text must be longer than {CONTEXT} bytes, but has {len(text)}")
    if path.exists():
        state = checkpoints.load(path, initial_state.eval_shape(features, depth))
        print(f"resuming from step {state.step} of {path}")
    else:
        state = initial_state(features, depth)
    text = jnp.frombuffer(text, jnp.uint8)
    for step in range(int(state.step) + 1, steps + 1):
        state, value = train(state, text)
        if step % SAVE_EVERY == 0 or step == steps:
            checkpoints.save(path, state)
            print(f"step {step:5}  loss {float(value):.3f}")
    return state


@sw.jit(static_argnames="count")
def write(model, window, key, count):
    """Samples the `count` bytes that follow `window`, in one loop on the device."""

    def advance(window, key):
        token = random.categorical(key, model(window[None])[0, -1] / 0.7)
        return jnp.append(window[1:], token), token

    return lax.scan(advance, window.astype(int), random.split(key, count))[1].astype(jnp.uint8)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", nargs="?", type=Path, help="by default, Python's own manual")
    parser.add_argument("--steps", default=1000, type=int)
    parser.add_argument("--checkpoint", default="out/char_gpt.safetensors", type=Path)
    options = parser.parse_args()

    text = options.text.read_bytes() if options.text else "".join(topics.values()).encode()
    model = fit(text, options.steps, options.checkpoint).model
    sample = write(model, np.frombuffer(text[:CONTEXT], np.uint8), random.key(2), 400)
    print("\n" + (text[:CONTEXT] + np.asarray(sample).tobytes()).decode(errors="replace"))


if __name__ == "__main__":
    main()
