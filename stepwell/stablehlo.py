"""Reading StableHLO. docs/embedding.md is the guide."""

from stepwell.frontend.importers.stablehlo.load import load as load
from stepwell.frontend.importers.stablehlo.load import to_module as to_module
