"""Exporting to browsers and Node. docs/web.md is the guide."""

from stepwell.frontend.web.export import export as export
from stepwell.frontend.web.functions import Function as Function
