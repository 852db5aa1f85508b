"""The errors that are particular to Stepwell."""

from stepwell.backends.device import DeviceUnavailableError as DeviceUnavailableError
from stepwell.frontend.errors import *  # noqa: F403
