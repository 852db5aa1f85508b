"""Stepwell works where it is installed, with no checkout in reach."""

import site
import subprocess
import sys
import sysconfig
import venv
from functools import partial
from pathlib import Path

import pytest

from tools import check_wheel

output = partial(subprocess.check_output, text=True)


def git_url(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Everything"]):
        output([*git, *command])
    return f"git+{source.as_uri()}"


def environment(folder):
    """The scripts of a new environment that borrows our dependencies, but not our Stepwell.

    An editable installation is a `.pth` file, and one such file does not bring in others.
    """
    venv.create(folder, symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    Path(paths["purelib"], "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    return Path(paths["scripts"])


@pytest.mark.slow
@pytest.mark.parametrize("package", [check_wheel.build_wheel, git_url], ids=["wheel", "git"])
def test_an_installation_runs_the_demo_and_both_commands(package, tmp_path, monkeypatch):
    source, scripts = tmp_path / "source", environment(tmp_path / "environment")
    check_wheel.copy(check_wheel.tracked_files(), source)
    pip = [sys.executable, "-m", "pip", "--python", scripts / "python"]
    output([*pip, "install", "--no-deps", "--ignore-installed", package(source)])
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)

    where = output([scripts / "python", "-c", "import stepwell.passes as p; print(p.__file__)"])
    assert Path(where).is_relative_to(scripts.parent)
    assert "held-out accuracy" in output([scripts / "python", source / "examples/digits.py"])
    verdicts = output([scripts / "stepwell", "verify", "out/digits/model"]).splitlines()
    assert {line.split()[0] for line in verdicts} == {"ok"}
    lower = [scripts / "stepwell-opt", "out/step.mlir", "-p", "lower-to-wgsl", "-t", "wgsl"]
    assert "@compute" in output(lower)
