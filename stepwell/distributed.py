"""Computing across the processes that `mpiexec` starts. docs/distributed.md is the guide."""

from stepwell.frontend.distributed.exchanges import *  # noqa: F403
from stepwell.frontend.distributed.job import CommunicationError as CommunicationError
