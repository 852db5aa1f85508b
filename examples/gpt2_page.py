"""Exports gpt2.py to a page that continues a text.

python examples/gpt2_page.py [--model openai-community/gpt2] [--int8] [--out out/gpt2]
"""

import argparse
import json
from pathlib import Path

import gpt2
import numpy as np
import pages

from stepwell import layers, random, web

CAPACITY = 256  # In tokens, for the prompt and what follows it.


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub name or a folder")
    parser.add_argument("--int8", action="store_true", help="quantise the linear layers")
    parser.add_argument("--out", default="out/gpt2", type=Path)
    options = parser.parse_args()

    model = layers.quantize(gpt2.load(options.model)) if options.int8 else gpt2.load(options.model)
    capacity = min(CAPACITY, model.context)

    def step(cache, token, position, seed, temperature):
        return gpt2.step(model, cache, token, position, random.key(seed), temperature)

    function = web.Function(step, np.zeros((1, 1), "i4"), 0, 0, 0.0, updates_state=True)
    web.export(
        options.out / "model", state=model.empty_cache(1, capacity), functions={"step": function}
    )
    numbers = json.loads(gpt2.fetch(options.model, "tokenizer.json").read_bytes())["model"]["vocab"]
    vocabulary = {"tokens": sorted(numbers, key=numbers.get), "capacity": capacity}
    (options.out / "vocabulary.json").write_text(json.dumps(vocabulary))
    pages.publish(options.out, "gpt2.html", "tokenizer.js")


if __name__ == "__main__":
    main()
