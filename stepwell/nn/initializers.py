"""Initial values for parameters, with the signatures and meanings of `jax.nn.initializers`."""

from stepwell.frontend.nn.initializers import *  # noqa: F403
