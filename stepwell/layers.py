"""Layers of neural networks, as modules that are pytrees of their parameters."""

from stepwell.frontend.layers import *  # noqa: F403
