"""Arithmetic on pytrees, with the signatures and meanings of `optax.tree_utils`."""

from stepwell.frontend.optim.tree_utils import *  # noqa: F403
