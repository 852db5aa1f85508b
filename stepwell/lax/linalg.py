"""Factorisations, with the signatures and meanings of `jax.lax.linalg`."""

from stepwell.frontend.linalg.primitives import *  # noqa: F403
