"""Linear algebra, with the signatures and meanings of `jax.numpy.linalg`."""

from stepwell.frontend.linalg.factors import *  # noqa: F403
from stepwell.frontend.linalg.norms import *  # noqa: F403
from stepwell.frontend.linalg.products import *  # noqa: F403
from stepwell.frontend.linalg.solving import *  # noqa: F403
