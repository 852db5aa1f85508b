"""Designs a lens by gradient descent through a simulation of waves, and draws the result.

python examples/wave.py [--size 128] [--iterations 30] [--out out/wave.png]
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import lax, optim

FASTEST, SLOWEST = 0.6, 0.4  # In cells a step. The scheme is stable below 1 / sqrt(2).
PERIOD = 20  # Of the source, in steps.
BORDER = 12  # The cells at each edge that absorb waves.


class Field(NamedTuple):
    """The height of a square membrane, and how much it rose in the last step."""

    height: sw.Array
    velocity: sw.Array


def still(size):
    return Field(jnp.zeros((size, size)), jnp.zeros((size, size)))


def spot(size, row, column, radius=1.5):
    """A bell of `radius` cells, whose centre is given in fractions of the side."""
    cells = jnp.arange(size) + 0.5
    return jnp.exp(-((cells[:, None] - row * size) ** 2 + (cells - column * size) ** 2) / radius**2)


def damping(size):
    cells = jnp.arange(size)
    depth = jnp.maximum(BORDER - jnp.minimum(cells, size - 1 - cells), 0) / BORDER
    return 1 - 0.3 * jnp.maximum(depth[:, None], depth) ** 2


def step(field, speed, force=0.0):
    """One leapfrog step of the wave equation, with a `speed` for all cells or for each."""
    u = jnp.pad(field.height, 1)
    laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * field.height
    velocity = damping(len(laplacian)) * (field.velocity + speed**2 * laplacian + force)
    return Field(field.height + velocity, velocity)


def simulate(field, speed, steps, start=0):
    """Runs a source on the left from time `start`. Returns the field, and each step's height at
    the focus on the right."""
    size = len(field.height)

    def advance(field, time):
        field = step(field, speed, spot(size, 0.5, 0.15) * jnp.sin(2 * np.pi / PERIOD * time))
        return field, field.height[size * 3 // 8, size * 4 // 5]

    return lax.scan(advance, field, start + jnp.arange(steps))


def speed_of(lens):
    """The speed in every cell. `lens[size, size // 4]` sets how dense a strip in the middle is."""
    size, width = lens.shape
    left = (size - width) // 2
    density = jnp.pad(sw.nn.sigmoid(lens), ((0, 0), (left, size - width - left)))
    return FASTEST + (SLOWEST - FASTEST) * density


def brightness(lens):
    """The mean square at the focus over the last two periods, and the field at the end."""
    size = len(lens)
    field, heights = simulate(still(size), speed_of(lens), 2 * size + 2 * PERIOD)
    return jnp.mean(heights[-2 * PERIOD :] ** 2), field


def design(size, iterations):
    """Yields the lens, its brightness and its field, from a plain slab on."""
    optimizer = optim.adam(0.3)

    @sw.jit
    def improve(lens, state):
        (value, field), gradient = sw.value_and_grad(brightness, has_aux=True)(lens)
        updates, state = optimizer.update(-gradient, state)
        return optim.apply_updates(lens, updates), state, value, field

    lens = jnp.zeros((size, size // 4))
    state = optimizer.init(lens)
    for _ in range(iterations + 1):
        better, state, value, field = improve(lens, state)
        yield lens, float(value), field
        lens = better


def colours(height, speed):
    """RGB bytes: crests are red, troughs are blue, and slow cells are dark."""
    wave = jnp.tanh(2 * height)[..., None]
    ink = jnp.where(wave > 0, jnp.asarray([0.2, 0.85, 0.9]), jnp.asarray([0.9, 0.6, 0.2]))
    shade = 1 - 0.4 * (FASTEST - speed[..., None]) / (FASTEST - SLOWEST)
    return (255 * (1 - abs(wave) * ink) * shade).astype(jnp.uint8)


def main():
    from PIL import Image

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", default=128, type=int)
    parser.add_argument("--iterations", default=30, type=int)
    parser.add_argument("--out", default="out/wave.png", type=Path)
    options = parser.parse_args()

    panels = []
    for number, (lens, value, field) in enumerate(design(options.size, options.iterations)):
        if number % 5 == 0 or number == options.iterations:
            print(f"iteration {number:3}  brightness at the focus {value:.4f}")
        if number in (0, options.iterations):
            panels.append(colours(field.height, speed_of(lens)))
    picture = Image.fromarray(np.hstack(panels))
    options.out.parent.mkdir(parents=True, exist_ok=True)
    picture.resize((3 * picture.width, 3 * picture.height)).save(options.out)
    print(f"wrote {options.out}: the slab on the left, and the lens on the right")


if __name__ == "__main__":
    main()
