"""Trains a classifier of handwritten digits, shows the code of its step, and exports it to a page.

python examples/digits.py [--device wasm|webgpu|cuda] [--out out]
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pages
from sklearn.datasets import load_digits

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import web
from stepwell.backends.devices import PLATFORMS
from stepwell.backends.targets import TARGETS
from stepwell.passes.pipelines import lower

WIDTHS = (64, 128, 10)
BATCH, HELD_OUT, EPOCHS = 64, 360, 30
LEARNING_RATE, MOMENTUM = 0.1, 0.9


def initial_state(rng):
    layers = [
        {"w": rng.normal(0, (2 / m) ** 0.5, (m, n)).astype("f4"), "b": np.zeros(n, "f4")}
        for m, n in pairwise(WIDTHS)
    ]
    return {"layers": layers, "velocity": sw.tree.map(np.zeros_like, layers)}


def logits(layers, images):
    *hidden, last = layers
    for layer in hidden:
        images = sw.nn.relu(images @ layer["w"] + layer["b"])
    return images @ last["w"] + last["b"]


def predict(state, images):
    return sw.nn.softmax(logits(state["layers"], images))


def cross_entropy(layers, images, labels):
    targets = sw.nn.one_hot(labels, WIDTHS[-1])
    return -jnp.mean(jnp.sum(targets * sw.nn.log_softmax(logits(layers, images)), axis=-1))


def train(state, images, labels):
    """One step of gradient descent with momentum."""
    loss, gradients = sw.value_and_grad(cross_entropy)(state["layers"], images, labels)
    velocity = sw.tree.map(lambda v, g: MOMENTUM * v + g, state["velocity"], gradients)
    layers = sw.tree.map(lambda p, v: p - LEARNING_RATE * v, state["layers"], velocity)
    return {"layers": layers, "velocity": velocity}, loss


step = sw.jit(train, donate_argnums=0)


def load_data(rng):
    """Shuffled images of 8 by 8 pixels from 0 to 1, and their labels. The first are held out."""
    images, labels = load_digits(return_X_y=True)
    order = rng.permutation(len(labels))
    return (images[order] / 16).astype("f4"), labels[order].astype("i4")


def fit(state, images, labels, rng):
    evaluate = sw.jit(predict)
    for epoch in range(1, EPOCHS + 1):
        start, losses = time.perf_counter(), []
        order = rng.permutation(np.arange(HELD_OUT, len(labels)))
        for batch in order[: len(order) // BATCH * BATCH].reshape(-1, BATCH):
            state, loss = step(state, images[batch], labels[batch])
            losses.append(loss)
        loss, seconds = np.mean(sw.device_get(losses)), time.perf_counter() - start
        guesses = np.asarray(evaluate(state, images[:HELD_OUT])).argmax(axis=-1)
        if epoch <= 3 or epoch % 5 == 0:
            note = ", compiling included" if epoch == 1 else ""
            print(
                f"epoch {epoch:2}  loss {loss:.4f}  "
                f"held-out accuracy {np.mean(guesses == labels[:HELD_OUT]):.1%}  "
                f"{1000 * seconds / len(losses):6.2f} ms a step{note}"
            )
    return state


def write_code(out, *arguments):
    """The training step as it was traced, and as each back end prints it."""
    lowered = step.lower(*arguments)
    sources = {"step.mlir": lowered.as_text()}
    for device, name in (("wasm", "step.wat"), ("webgpu", "step.wgsl"), ("cuda", "step.cu")):
        module = lowered.compiler_ir()
        lower(module, TARGETS[device].capabilities())
        sources[name] = TARGETS[device].print(module)
    for name, source in sources.items():
        (out / name).write_text(source)
        print(f"wrote {out / name} ({len(source.splitlines()):,} lines)")


def export_page(site, state, images, labels):
    batch = images[-BATCH:], labels[-BATCH:]
    web.export(
        site / "model",
        state=state,
        functions={
            "predict": web.Function(predict, batch[0]),
            "train": web.Function(train, *batch, updates_state=True),
        },
    )
    np.column_stack([images * 16, labels]).astype("u1").tofile(site / "digits.bin")
    pages.publish(site, "digits.html")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="wasm", choices=PLATFORMS)
    parser.add_argument("--out", default="out", type=Path)
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    images, labels = load_data(rng)
    with sw.default_device(options.device):
        print(f"Training a {'-'.join(map(str, WIDTHS))} network on {sw.devices()[0]}")
        state = fit(initial_state(rng), images, labels, rng)

    site = options.out / "digits"
    site.mkdir(parents=True, exist_ok=True)
    write_code(options.out, state, images[:BATCH], labels[:BATCH])
    export_page(site, state, images, labels)


if __name__ == "__main__":
    main()
