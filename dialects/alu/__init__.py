"""The `alu` dialect: elementwise ops, valid on scalars, vectors, tiles and tensors."""

from stepwell.dialects.alu.ops import *  # noqa: F403
from stepwell.dialects.alu.table import *  # noqa: F403
