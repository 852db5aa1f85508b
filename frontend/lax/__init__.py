"""The primitives of `jax.lax`, a module for each family."""

from stepwell.frontend.lax.convolution import *  # noqa: F403
from stepwell.frontend.lax.elementwise import *  # noqa: F403
from stepwell.frontend.lax.slicing import *  # noqa: F403
from stepwell.frontend.lax.structure import *  # noqa: F403
