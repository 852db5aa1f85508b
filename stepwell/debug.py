"""Looking at values inside compiled code."""

from stepwell.frontend.inspection.checks import compare_with as compare_with
from stepwell.frontend.transforms.callbacks import callback as callback
from stepwell.frontend.transforms.callbacks import print as print
