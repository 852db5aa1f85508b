"""Reductions over segments, with the signatures and meanings of `jax.ops`."""

from stepwell.frontend.segments import *  # noqa: F403
