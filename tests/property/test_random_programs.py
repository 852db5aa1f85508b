"""Random programs under random schedules. `python -m tests.property` runs any number of them."""

from argparse import Namespace

import numpy as np
import pytest

from stepwell.passes.tiling.reductions import Reductions
from tests.property.checks import MODES, MismatchError, Run, Trial, examine, report, shrink
from tests.property.operations import draw


def check(seeds, device):
    options = Namespace(devices=[device], schedules=MODES, shrink=True)
    failures = [failure for seed in seeds for failure in examine(options, seed)[2]]
    assert not failures, "\n\n".join(failures)


def test_a_device_agrees_with_the_reference(device):
    check(range(14), device.platform)


def test_no_kernel_races_or_leaves_its_buffers():
    check(range(10), "cuda-interpreted")


def test_stages_that_are_misaligned_nested_or_of_a_constant():
    """Seeds whose free schedules have such stages, for as long as schedules are drawn this way."""
    check([29, 608, 1328, 1400, 2408, 2576], "cuda-interpreted")


def test_the_reference_agrees_with_jax():
    check(range(20), "jax")


@pytest.mark.slow
@pytest.mark.parametrize("device_name", ["wasm", "webgpu", "cuda-interpreted", "jax"])
def test_more_programs(device_name):
    check(range(100, 200), device_name)


def test_most_bounds_are_sharp():
    assert np.mean([Trial(draw(seed)).sharpness for seed in range(32)]) > 0.8


def test_a_planted_fault_is_found_and_shrunk_to_a_script(monkeypatch):
    def doubled(reductions, op, operand, fill, bound):
        return reductions.tiler.value(operand, bound) * 2

    monkeypatch.setattr(Reductions, "_padded", doubled)
    run = Run("wasm")
    program = draw(4)
    error = Trial(program).failure(run)
    assert isinstance(error, MismatchError)
    small, error = shrink(program, run, error)
    assert len(small.source.splitlines()) == 3
    with pytest.raises(MismatchError):
        exec(report(small, run, error), {})
