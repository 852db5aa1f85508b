"""Trains one network on several processes, each with its share of every batch.

mpiexec -n 2 python examples/data_parallel.py
"""

import numpy as np

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import distributed, layers, optim, random

BATCH, FEATURES, STEPS = 240, 16, 40
OPTIMIZER = optim.sgd(0.1, momentum=0.9)


def loss_of(model, x, y):
    return jnp.mean((sw.vmap(model)(x)[:, 0] - y) ** 2)


@sw.jit(donate_argnums=(0, 1))
def step(model, state, x, y):
    loss, gradients = distributed.all_reduce(sw.value_and_grad(loss_of)(model, x, y), "mean")
    updates, state = OPTIMIZER.update(gradients, state, model)
    return optim.apply_updates(model, updates), state, loss


def main():
    rank, size = distributed.rank(), distributed.size()
    if BATCH % size:
        raise SystemExit(f"{size} processes cannot share a batch of {BATCH} evenly")
    first, second = random.split(random.key(rank))
    model = layers.Sequential(
        layers.Linear(FEATURES, 64, key=first), jnp.tanh, layers.Linear(64, 1, key=second)
    )
    model = distributed.broadcast(model)  # All start from the weights of rank 0.
    state, data = OPTIMIZER.init(model), np.random.default_rng(0)
    for number in range(STEPS):
        x = data.standard_normal((BATCH, FEATURES), np.float32)[rank::size]
        model, state, loss = step(model, state, x, np.sin(x[:, 0]) + x[:, 1] / 2)
        if rank == 0:
            print(f"step {number}: loss {loss:.6f}")


if __name__ == "__main__":
    main()
