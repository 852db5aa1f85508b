"""Fourier transforms, with the signatures and meanings of `jax.numpy.fft`."""

from stepwell.frontend.fft import *  # noqa: F403
