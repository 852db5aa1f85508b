"""Running ONNX models. docs/onnx.md is the guide."""

from typing import TYPE_CHECKING, Any

from stepwell.frontend.importers.errors import CorruptModelError as CorruptModelError
from stepwell.frontend.importers.errors import UnsupportedOpsError as UnsupportedOpsError

if TYPE_CHECKING:
    from stepwell.frontend.importers.onnx import Backend as Backend
    from stepwell.frontend.importers.onnx import Model as Model
    from stepwell.frontend.importers.onnx import load as load


def __getattr__(name: str) -> Any:
    """The onnx package is optional, so it is not imported until one of these is used."""
    if name not in ("Backend", "Model", "load"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from stepwell.frontend.importers import onnx

    return getattr(onnx, name)
