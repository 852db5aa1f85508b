"""Layers of neural networks, a module for each family. See `module.Module`."""

from stepwell.frontend.layers.attention import *  # noqa: F403
from stepwell.frontend.layers.dense import *  # noqa: F403
from stepwell.frontend.layers.module import *  # noqa: F403
from stepwell.frontend.layers.normalisation import *  # noqa: F403
from stepwell.frontend.layers.recurrent import *  # noqa: F403
from stepwell.frontend.layers.spatial import *  # noqa: F403
