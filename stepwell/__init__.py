"""Stepwell: a multi-level tensor compiler with JAX's API."""

import lazy_loader

# The public names are listed in `__init__.pyi`. Add new ones there.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
