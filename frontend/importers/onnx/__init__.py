"""The ONNX importer. `reader` makes a `Graph` of a file, and `Model` runs it as array code."""

from importlib.util import find_spec

if find_spec("onnx") is None:
    raise ModuleNotFoundError(
        "reading ONNX needs the onnx package\n  hint: pip install 'stepwell[onnx]'", name="onnx"
    )

from stepwell.frontend.importers.onnx.backend import Backend as Backend
from stepwell.frontend.importers.onnx.model import Model as Model
from stepwell.frontend.importers.onnx.model import load as load
