"""Primitive operations, with the signatures and meanings of `jax.lax`."""

from stepwell.frontend.lax import *  # noqa: F403
