"""Random numbers as pure functions of a key. The same key gives JAX's numbers, on any device."""

from stepwell.frontend.random.continuous import *  # noqa: F403
from stepwell.frontend.random.discrete import *  # noqa: F403
from stepwell.frontend.random.keys import *  # noqa: F403
