"""Packages that add to the compiler."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from xdsl.passes import ModulePass

from stepwell.backends.targets import Target
from stepwell.dialects.plugins import PluginError, subclasses, with_plugins
from stepwell.passes.registry import PASSES

EXAMPLE = Path(__file__).parents[1] / "examples" / "plugin"


@pytest.mark.slow
def test_the_example_package_installs_and_passes_its_tests(tmp_path):
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    python = [sys.executable, "-m"]
    subprocess.run([*python, "pip", "install", "--no-deps", "--target", site, source], check=True)
    (source / "stepwell_example.py").unlink()
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([*python, "pytest", "-q"], cwd=source, env=environment, check=True)


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("stepwell:missing", "cannot be loaded: AttributeError"),
        ("stepwell:jit", "does not belong among the passes"),
        ("stepwell.passes.simplify:Cse", "is called `cse`, which is taken"),
    ],
)
def test_a_faulty_plugin_is_named(value, complaint, tmp_path, monkeypatch):
    (info := tmp_path / "faulty-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[stepwell.passes]\nmine = {value}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(PluginError, match=f"`mine = {value}` of faulty .*{complaint}"):
        with_plugins({"cse": PASSES[0]}, "passes", subclasses(ModulePass))


def test_a_target_without_architectures_refuses_one():
    with pytest.raises(ValueError, match="the target tiny has no `arch` option"):
        Target("tiny", "dot", record="", printer="").capabilities("large")
