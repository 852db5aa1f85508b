"""The `kernel` dialect: the code of kernels, at three grains, and the host program around them."""

from stepwell.dialects.kernel.boxes import *  # noqa: F403
from stepwell.dialects.kernel.halves import *  # noqa: F403
from stepwell.dialects.kernel.host import *  # noqa: F403
from stepwell.dialects.kernel.matrices import *  # noqa: F403
from stepwell.dialects.kernel.ops import *  # noqa: F403
from stepwell.dialects.kernel.threads import *  # noqa: F403
from stepwell.dialects.kernel.tiles import *  # noqa: F403
