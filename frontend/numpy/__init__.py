"""NumPy's functions on Stepwell's arrays, a module for each family. See `frontend.dispatch`."""

from stepwell.frontend.numpy.ufuncs import *  # noqa: F403
