"""Names for annotating code that uses Stepwell."""

from stepwell.frontend.array import ArrayLike
from stepwell.frontend.dtypes import DTypeLike

__all__ = ["ArrayLike", "DTypeLike"]
