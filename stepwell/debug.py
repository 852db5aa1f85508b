"""Looking at values inside compiled code."""

from stepwell.frontend.transforms.callbacks import callback as callback
from stepwell.frontend.transforms.callbacks import print as print
