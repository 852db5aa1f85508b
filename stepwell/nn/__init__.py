"""Functions for neural networks, with the signatures and meanings of `jax.nn`."""

from stepwell.frontend.nn import *  # noqa: F403
from stepwell.nn import initializers as initializers
