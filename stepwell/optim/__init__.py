"""Optimizers, schedules and losses, with the signatures and meanings of optax."""

from stepwell.frontend.optim import *  # noqa: F403
from stepwell.optim import tree_utils as tree_utils
