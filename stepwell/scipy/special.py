"""Special functions, with the signatures and meanings of `jax.scipy.special`."""

from stepwell.frontend.special import *  # noqa: F403
