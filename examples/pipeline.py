"""Trains one network whose layers are shared out among several processes.

mpiexec -n 2 python examples/pipeline.py

A batch goes through in pieces, so that all the stages work at once. Only the forward pass is
written here: `grad` sends the gradients back along the pipeline.
"""

import numpy as np

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import distributed, lax, layers, optim, random

DEPTH, WIDTH, PIECES, PIECE, STEPS = 4, 16, 4, 32, 40
OPTIMIZER = optim.sgd(0.3, momentum=0.9)


def loss_of(stage, xs, ys):
    """The loss on the last process, and zero on the others."""
    rank, last = distributed.rank(), distributed.size() - 1

    def piece(batch):
        x, y = batch
        if rank > 0:
            x = distributed.receive(x, rank - 1, after=stage)
        for layer in stage:
            x = x + jnp.tanh(layer(x))
        return jnp.mean((x - y) ** 2) if rank == last else distributed.send(x, rank + 1)

    return lax.map(piece, (xs, ys)).mean()


@sw.jit(donate_argnums=(0, 1))
def step(stage, state, xs, ys):
    loss, gradients = sw.value_and_grad(loss_of)(stage, xs, ys)
    updates, state = OPTIMIZER.update(gradients, state, stage)
    return optim.apply_updates(stage, updates), state, loss


def main():
    rank, size = distributed.rank(), distributed.size()
    if size > DEPTH:
        raise SystemExit(f"{DEPTH} layers cannot keep {size} processes busy")
    own = range(rank * DEPTH // size, (rank + 1) * DEPTH // size)
    stage = [layers.Linear(WIDTH, WIDTH, key=random.key(depth)) for depth in own]
    state, data = OPTIMIZER.init(stage), np.random.default_rng(0)
    for number in range(STEPS):
        xs = data.standard_normal((PIECES, PIECE, WIDTH), np.float32)
        stage, state, loss = step(stage, state, xs, xs + np.sin(xs[..., ::-1]))
        if rank == size - 1:
            print(f"step {number}: loss {loss:.6f}")


if __name__ == "__main__":
    main()
