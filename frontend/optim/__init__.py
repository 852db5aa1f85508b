"""Optimizers as array code on pytrees, so that a whole training step compiles as one program."""

from stepwell.frontend.optim.losses import *  # noqa: F403
from stepwell.frontend.optim.optimizers import *  # noqa: F403
from stepwell.frontend.optim.schedules import *  # noqa: F403
from stepwell.frontend.optim.transformations import *  # noqa: F403
