"""NumPy's functions on Stepwell's arrays, a module for each family. See `frontend.dispatch`."""

from stepwell.frontend.numpy.assembly import *  # noqa: F403
from stepwell.frontend.numpy.creation import *  # noqa: F403
from stepwell.frontend.numpy.datatypes import *  # noqa: F403
from stepwell.frontend.numpy.elementary import *  # noqa: F403
from stepwell.frontend.numpy.exchange import *  # noqa: F403
from stepwell.frontend.numpy.floats import *  # noqa: F403
from stepwell.frontend.numpy.functional import *  # noqa: F403
from stepwell.frontend.numpy.indexing import *  # noqa: F403
from stepwell.frontend.numpy.matrices import *  # noqa: F403
from stepwell.frontend.numpy.nans import *  # noqa: F403
from stepwell.frontend.numpy.padding import *  # noqa: F403
from stepwell.frontend.numpy.products import *  # noqa: F403
from stepwell.frontend.numpy.ranges import *  # noqa: F403
from stepwell.frontend.numpy.reductions import *  # noqa: F403
from stepwell.frontend.numpy.searching import *  # noqa: F403
from stepwell.frontend.numpy.sequences import *  # noqa: F403
from stepwell.frontend.numpy.shapes import *  # noqa: F403
from stepwell.frontend.numpy.sorting import *  # noqa: F403
from stepwell.frontend.numpy.statistics import *  # noqa: F403
from stepwell.frontend.numpy.summation import *  # noqa: F403
from stepwell.frontend.numpy.ufuncs import *  # noqa: F403
