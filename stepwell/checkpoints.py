"""Saving and loading any pytree of arrays, as a safetensors file."""

from stepwell.frontend.checkpoints import *  # noqa: F403
