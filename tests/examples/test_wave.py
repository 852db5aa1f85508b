import re

import numpy as np
from PIL import Image

import stepwell as sw
from examples import wave


def test_a_pulse_spreads_as_the_wave_equation_says(device):
    @sw.jit
    def spread():
        start = wave.still(128)._replace(height=wave.spot(128, 0.45, 0.5, radius=8))
        return start, sw.lax.fori_loop(0, 40, lambda _, field: wave.step(field, 0.5), start)

    start, end = sw.device_get(spread())
    numbers = 2 * np.pi * np.fft.fftfreq(128)
    # The membrane is at rest half a step before the first height.
    angles = 0.5 * np.hypot(numbers[:, None], numbers)
    exact = np.fft.ifft2(np.fft.fft2(start.height) * np.cos(40.5 * angles) / np.cos(angles / 2))
    np.testing.assert_allclose(end.height, exact.real, atol=0.02 * abs(exact).max())


def test_the_gradient_is_the_slope_of_the_simulation(device):
    lens, direction = np.random.default_rng(0).normal(size=(2, 40, 10)).astype(np.float32)
    evaluate = sw.jit(sw.value_and_grad(lambda lens: wave.brightness(lens)[0]))
    above, below = (float(evaluate(lens + step * direction)[0]) for step in (0.02, -0.02))
    slope = np.vdot(evaluate(lens)[1], direction)
    np.testing.assert_allclose(slope, (above - below) / 0.04, rtol=0.01)


def test_the_command_brightens_the_focus_and_draws_it(command, tmp_path):
    output = command(wave, "--size", 64, "--iterations", 5, "--out", tmp_path / "wave.png")
    before, after = map(float, re.findall(r"focus ([\d.]+)", output))
    assert after > 2 * before
    with Image.open(tmp_path / "wave.png") as picture:
        slab, lens = np.hsplit(np.asarray(picture, float), 2)
    assert slab.shape == (192, 192, 3)
    assert abs(slab - lens).mean() > 5
