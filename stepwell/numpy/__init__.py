"""NumPy's functions, with the signatures and meanings that `jax.numpy` gives them."""

import typing as _typing

import lazy_loader as _lazy_loader

from stepwell import _collector

with _collector.long_lived():
    from stepwell.frontend.numpy import *  # noqa: F403

if _typing.TYPE_CHECKING:
    from stepwell.numpy import fft as fft
    from stepwell.numpy import linalg as linalg
else:
    __getattr__ = _lazy_loader.attach(__name__, ["fft", "linalg"])[0]

    def __dir__():
        return sorted({*globals(), "fft", "linalg"})
