"""Stepwell: a multi-level tensor compiler with JAX's API."""

from stepwell import errors as errors
from stepwell import numpy as numpy
from stepwell import tree as tree
from stepwell import tree_util as tree_util
from stepwell import typing as typing
from stepwell.backends.device import Device as Device
from stepwell.frontend import config as config
from stepwell.frontend.array import Array as Array
from stepwell.frontend.config import default_device as default_device
from stepwell.frontend.config import default_matmul_precision as default_matmul_precision
from stepwell.frontend.config import enable_x64 as enable_x64
from stepwell.frontend.jit import eval_shape as eval_shape
from stepwell.frontend.jit import jit as jit
from stepwell.frontend.placement import block_until_ready as block_until_ready
from stepwell.frontend.placement import default_backend as default_backend
from stepwell.frontend.placement import device_get as device_get
from stepwell.frontend.placement import device_put as device_put
from stepwell.frontend.placement import devices as devices
from stepwell.frontend.placement import ensure_compile_time_eval as ensure_compile_time_eval
from stepwell.frontend.specs import ShapeDtypeStruct as ShapeDtypeStruct
