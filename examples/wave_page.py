"""Exports wave.py to a page, which draws the waves and improves the lens as they pass through it.

python examples/wave_page.py [--size 160] [--out out/wave]
"""

import argparse
import wave
from pathlib import Path

import pages

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import optim, web

STEPS_A_FRAME = 2
optimizer = optim.adam(0.3)


def initial_state(size):
    lens = jnp.zeros((size, size // 4))
    return {"field": wave.still(size), "time": 0, "lens": lens, "moments": optimizer.init(lens)}


def advance(state):
    """The next frame, as the RGBA bytes of an ImageData."""
    speed = wave.speed_of(state["lens"])
    field, _ = wave.simulate(state["field"], speed, STEPS_A_FRAME, state["time"])
    pixels = jnp.pad(
        wave.colours(field.height, speed), ((0, 0), (0, 0), (0, 1)), constant_values=255
    )
    return state | {"field": field, "time": (state["time"] + STEPS_A_FRAME) % wave.PERIOD}, pixels


def splash(state, row, column):
    height, velocity = state["field"]
    drop = 4 * wave.spot(len(height), row, column, radius=3)
    return state | {"field": wave.Field(height + drop, velocity)}, None


def improve(state):
    """One step of Adam, with the gradient taken back through a whole simulation."""
    (value, _), gradient = sw.value_and_grad(wave.brightness, has_aux=True)(state["lens"])
    updates, moments = optimizer.update(-gradient, state["moments"])
    return state | {"lens": optim.apply_updates(state["lens"], updates), "moments": moments}, value


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", default=160, type=int)
    parser.add_argument("--out", default="out/wave", type=Path)
    options = parser.parse_args()

    functions = {
        "advance": web.Function(advance, updates_state=True),
        "splash": web.Function(splash, 0.5, 0.5, updates_state=True),
        "improve": web.Function(improve, updates_state=True),
    }
    web.export(options.out / "model", state=initial_state(options.size), functions=functions)
    pages.publish(options.out, "wave.html")


if __name__ == "__main__":
    main()
