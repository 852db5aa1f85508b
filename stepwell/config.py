"""Settings for the whole process."""

from stepwell.frontend.config import update as update
