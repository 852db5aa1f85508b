"""The `tensor` dialect: pure arrays with static shapes."""

from stepwell.dialects.builder import YieldOp as YieldOp
from stepwell.dialects.tensor.composite import *  # noqa: F403
from stepwell.dialects.tensor.compute import *  # noqa: F403
from stepwell.dialects.tensor.control import *  # noqa: F403
from stepwell.dialects.tensor.derivatives import *  # noqa: F403
from stepwell.dialects.tensor.functions import *  # noqa: F403
from stepwell.dialects.tensor.movement import *  # noqa: F403
