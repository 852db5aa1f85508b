"""Prints the IR of one step of Adam on a 784-512-512-10 perceptron, for adam_step.mlir."""

from itertools import pairwise

import numpy as np

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import optim

WIDTHS, BATCH = (784, 512, 512, 10), 128
ADAM = optim.adam(1e-3)


def loss(layers, x, labels):
    *hidden, (last_weights, last_bias) = layers
    for weights, bias in hidden:
        x = sw.nn.relu(x @ weights + bias)
    scores = sw.nn.log_softmax(x @ last_weights + last_bias)
    return -jnp.take_along_axis(scores, labels[:, None], axis=1).mean()


@sw.jit(donate_argnums=(0, 1))
def step(layers, state, x, labels):
    value, gradients = sw.value_and_grad(loss)(layers, x, labels)
    updates, state = ADAM.update(gradients, state, layers)
    return optim.apply_updates(layers, updates), state, value


if __name__ == "__main__":
    layers = [(np.zeros((m, n), "f4"), np.zeros(n, "f4")) for m, n in pairwise(WIDTHS)]
    batch = np.zeros((BATCH, WIDTHS[0]), "f4"), np.zeros(BATCH, "i4")
    with sw.default_device("reference"):
        print(step.lower(layers, ADAM.init(layers), *batch).as_text())
