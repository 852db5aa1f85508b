"""SciPy's functions, with the signatures and meanings that `jax.scipy` gives them."""

from stepwell.scipy import special as special
