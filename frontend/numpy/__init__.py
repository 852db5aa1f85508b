"""NumPy's functions on Stepwell's arrays, a module for each family. See `frontend.dispatch`."""

from stepwell.frontend.numpy.creation import *  # noqa: F403
from stepwell.frontend.numpy.datatypes import *  # noqa: F403
from stepwell.frontend.numpy.indexing import *  # noqa: F403
from stepwell.frontend.numpy.products import *  # noqa: F403
from stepwell.frontend.numpy.reductions import *  # noqa: F403
from stepwell.frontend.numpy.shapes import *  # noqa: F403
from stepwell.frontend.numpy.sorting import *  # noqa: F403
from stepwell.frontend.numpy.ufuncs import *  # noqa: F403
