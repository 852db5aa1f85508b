"""The compiler as a library, which imports no runtime. docs/embedding.md is the guide."""

from stepwell.backends.library import BufferLayout as BufferLayout
from stepwell.backends.library import Compilation as Compilation
from stepwell.backends.library import build_module as build_module
from stepwell.backends.library import compile as compile
from stepwell.backends.targets import Target as Target
from stepwell.backends.targets import all_targets as all_targets
from stepwell.dialects import alu as alu
from stepwell.dialects import tensor as tensor
from stepwell.dialects import types as types
from stepwell.dialects.builder import Value as Value
from stepwell.dialects.builder import emit as emit
from stepwell.dialects.context import parse as parse
from stepwell.dialects.context import to_text as to_text
from stepwell.dialects.op import require as require
from stepwell.dialects.plugins import PluginError as PluginError
from stepwell.dialects.replay import rebuild as rebuild
from stepwell.dialects.tensor import CompositeOp as CompositeOp
from stepwell.frontend.dispatch import bind as bind
from stepwell.passes.base import FunctionPass as FunctionPass
from stepwell.passes.capabilities import Capabilities as Capabilities
from stepwell.passes.driver import run as run
from stepwell.passes.pipelines import lowering as lowering
from stepwell.passes.registry import all_passes as all_passes
