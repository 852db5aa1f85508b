"""Lowering keeps a program's meaning at every level, and CUDA's kernels compile and do not race."""

import numpy as np
import pytest

from stepwell.backends.reference import programs
from stepwell.backends.reference.blocks import Checks
from stepwell.backends.reference.interpreted import InterpretedDevice
from stepwell.backends.targets import TARGETS
from stepwell.dialects.types import tensor
from stepwell.passes import driver
from stepwell.passes.pipelines import lowering

from ...specimens import SPECIMENS, traced


class CompilingDevice(InterpretedDevice):
    """Also has NVRTC compile the source of the kernels that it interprets."""

    def compile(self, module):
        compiler = pytest.importorskip("stepwell.backends.cuda.compiler", reason="needs NVRTC")
        executable = super().compile(module)
        assert compiler.compile_program(TARGETS["cuda"].print(module), "sm_90a")[:4] == b"\x7fELF"
        return executable


def assert_close(results, expected, step=""):
    for result, wanted in zip(results, expected, strict=True):
        actual = programs.reinterpret(result, tensor(wanted.shape, wanted.dtype))
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5, err_msg=step)


@pytest.mark.parametrize("name", SPECIMENS)
def test_cuda_compiles_and_computes_what_the_reference_does(name):
    module, arguments = traced(name)
    expected, device = programs.run(module, arguments), CompilingDevice()
    buffers = device.compile(module)([device.upload(array) for array in arguments])
    types = [tensor(array.shape, array.dtype) for array in expected]
    assert_close(map(device.download, buffers, types), expected)


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", SPECIMENS)
def test_every_level_means_the_same(name, target):
    module, arguments = traced(name)
    expected, record = programs.run(module, arguments), TARGETS[target].capabilities()

    def interpret(step, module):
        results = programs.run(module, arguments, Checks(alignment=record.aligned_vectors))
        assert_close(results, expected, step)

    assert driver.run(module, lowering(record), verify=True, dump=interpret)
