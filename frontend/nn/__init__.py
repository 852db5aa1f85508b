"""Functions for neural networks, a module for each family."""

from stepwell.frontend.nn.activations import *  # noqa: F403
from stepwell.frontend.nn.attention import *  # noqa: F403
from stepwell.frontend.nn.normalisation import *  # noqa: F403
