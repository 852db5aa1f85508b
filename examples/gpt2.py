"""Continues a text with GPT-2, from its published weights and with a KV cache.

python examples/gpt2.py "The tallest mountain" [--model openai-community/gpt2] [--temperature 0.8]
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import checkpoints, layers, random

END_OF_TEXT = "<|endoftext|>"


class GPT2(layers.Module):
    """The sizes default to those of the model with 124M parameters."""

    def __init__(self, key, vocabulary=50257, context=1024, features=768, heads=12, depth=12):
        token_key, position_key, *keys = random.split(key, depth + 2)
        self.tokens = layers.Embedding(vocabulary, features, key=token_key, stddev=0.02)
        self.positions = layers.Embedding(context, features, key=position_key, stddev=0.01)
        self.blocks = [layers.TransformerBlock(features, heads, key=k, causal=True) for k in keys]
        self.norm = layers.LayerNorm(features)
        self.context = context

    def empty_cache(self, batch, capacity):
        return [block.attention.empty_cache(batch, capacity) for block in self.blocks]

    def extend(self, cache, tokens, position):
        """The features of `tokens[batch, length]`, which follow the `position` in the cache."""
        x = self.tokens(tokens) + self.positions(position + jnp.arange(tokens.shape[1]))
        updated = []
        for block, entries in zip(self.blocks, cache, strict=True):
            x, entries = block(x, cache=entries, position=position)
            updated.append(entries)
        return updated, self.norm(x)

    def __call__(self, tokens):
        """The logits of what follows each of `tokens[batch, length]`."""
        return self.tokens.attend(self.extend(self.empty_cache(*tokens.shape), tokens, 0)[1])


def decode(model, cache, tokens, position):
    """The cache with `tokens[batch, length]` in it from `position` on, and the next logits."""
    cache, features = model.extend(cache, tokens, position)
    return cache, model.tokens.attend(features[:, -1])


def sample(logits, key, temperature):
    """A token for each row of logits. At temperature zero it is the likeliest."""
    return jnp.argmax(logits + temperature * random.gumbel(key, logits.shape), axis=-1)


@sw.jit(donate_argnames="cache")
def step(model, cache, tokens, position, key, temperature):
    cache, logits = decode(model, cache, tokens, position)
    return cache, sample(logits, random.fold_in(key, position), temperature)[:, None]


def generate(model, prompt, count, temperature=0.0, seed=0):
    """Yields the `count` tokens that follow a list of them."""
    capacity = len(prompt) + count
    if not prompt or capacity > model.context:
        raise ValueError(
            f"the prompt ({len(prompt)} tokens) and {count} more must fit in {model.context}, "
            "and the prompt cannot be empty"
        )
    cache, key = model.empty_cache(1, capacity), random.key(seed)
    tokens, position = jnp.asarray([prompt]), 0
    for _ in range(count):
        cache, following = step(model, cache, tokens, position, key, temperature)
        tokens, position = following, position + tokens.shape[1]
        yield tokens.item()


def fetch(name, file):
    """The path of one file of a model, which is a folder or a name on the Hugging Face hub."""
    from huggingface_hub import hf_hub_download

    return Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))


PUBLISHED_NAMES = {
    "wte": "tokens",
    "wpe": "positions",
    "h": "blocks",
    "ln_1": "attention_norm",
    "attn": "attention",
    "ln_2": "mlp_norm",
    "ln_f": "norm",
}


def renamed(published):
    """The published arrays by our names. Queries, keys and values are one matrix there."""
    for name, array in published.items():
        name = name.removeprefix("transformer.")
        name = name.replace("mlp.c_fc", "up").replace("mlp.c_proj", "down")
        name = ".".join(PUBLISHED_NAMES.get(part, part) for part in name.split("."))
        if "c_attn" in name:
            for role, part in zip(("query", "key", "value"), np.split(array, 3, -1), strict=True):
                yield name.replace("c_attn", role), part
        else:
            yield name.replace("c_proj", "output"), array


def load(name):
    """A published model, with its weights on the default device."""
    config = json.loads(fetch(name, "config.json").read_text())
    sizes = [config[size] for size in ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer")]
    like = sw.eval_shape(lambda: GPT2(random.key(0), *sizes))
    arrays = dict(renamed(checkpoints.read(fetch(name, "model.safetensors"))))
    return checkpoints.restore(like, arrays, strict=False)  # The file also holds causal masks.


def main():
    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt")
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub name or a folder")
    parser.add_argument("--tokens", default=40, type=int)
    parser.add_argument("--temperature", default=0.0, type=float)
    parser.add_argument("--seed", default=0, type=int)
    parser.add_argument("--int8", action="store_true", help="quantise the linear layers")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(fetch(options.model, "tokenizer.json")))
    model = layers.quantize(load(options.model)) if options.int8 else load(options.model)
    prompt = tokenizer.encode(options.prompt or END_OF_TEXT).ids
    text, times = DecodeStream(skip_special_tokens=False), []
    print(options.prompt, end="", flush=True)
    for token in generate(model, prompt, options.tokens, options.temperature, options.seed):
        if token == tokenizer.token_to_id(END_OF_TEXT):
            break
        times.append(time.perf_counter())
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print()
    if len(times) > 2:  # The first two tokens wait for the compiler.
        print(f"\n{1000 * np.median(np.diff(times[1:])):.1f} ms a token on {sw.devices()[0]}")


if __name__ == "__main__":
    main()
