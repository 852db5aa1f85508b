"""The back end that `torch.compile` finds as "stepwell". docs/embedding.md is the guide."""

from stepwell.frontend.importers.pytorch.backend import backend as backend
