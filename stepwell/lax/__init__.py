"""Primitive operations, with the signatures and meanings of `jax.lax`."""

from stepwell.frontend.lax import *  # noqa: F403
from stepwell.frontend.special import erf_inv as erf_inv
from stepwell.frontend.transforms.control import *  # noqa: F403
from stepwell.frontend.transforms.derivatives import stop_gradient as stop_gradient
from stepwell.lax import linalg as linalg
