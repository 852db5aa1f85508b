"""The `cuda` device without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_the_gpu_tests_pass_against_a_stand_in_for_the_driver():
    options = ["-q", "-p", "plugin", "-p", "no:cacheprovider", "--devices=cuda", "-m", "not slow"]
    result = python("-m", "pytest", HERE.parent / "gpu", *options, PYTHONPATH=str(HERE / "host"))
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.slow
def test_pytorch_s_tensors_are_used_in_place():
    result = python(HERE / "host" / "torch_in_place.py")
    assert result.returncode == 0, result.stderr


def test_a_missing_gpu_is_explained():
    script = "from stepwell.backends.devices import get_device; get_device('cuda')"
    result = python("-c", script, CUDA_VISIBLE_DEVICES="")
    assert "DeviceUnavailableError: the cuda device needs an NVIDIA GPU" in result.stderr
