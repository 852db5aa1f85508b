"""Resizing images, with the signature and meaning of `jax.image`."""

from stepwell.frontend.image import *  # noqa: F403
