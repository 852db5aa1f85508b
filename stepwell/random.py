"""Random numbers, with the signatures and the very numbers of `jax.random`."""

from stepwell.frontend.random import *  # noqa: F403
