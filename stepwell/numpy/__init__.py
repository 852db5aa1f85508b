"""NumPy's functions, with the signatures and meanings that `jax.numpy` gives them."""

from stepwell.frontend.numpy import *  # noqa: F403
from stepwell.numpy import fft as fft
from stepwell.numpy import linalg as linalg
