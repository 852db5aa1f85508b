"""Checks that a wheel, built through the sdist, holds every source file and nothing else."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("dialects", "passes", "backends", "frontend")


def tracked_files() -> list[Path]:
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    return [Path(name) for name in listing.split("\0") if (ROOT / name).is_file()]


def copy(files: list[Path], folder: Path) -> None:
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, folder / file)


def build_wheel(source: Path) -> Path:
    build = subprocess.run([sys.executable, "-m", "build"], cwd=source, capture_output=True)
    if build.returncode:
        sys.exit((build.stdout + build.stderr).decode())
    return next(source.glob("dist/*.whl"))


def wheel_contents(files: list[Path]) -> set[str]:
    """Builds from a copy without the links in stepwell/, which not every clone has."""
    with tempfile.TemporaryDirectory() as folder:
        copy(files, Path(folder))
        with zipfile.ZipFile(build_wheel(Path(folder))) as wheel:
            return {name for name in wheel.namelist() if ".dist-info/" not in name}


def main() -> int:
    files = tracked_files()
    expected = {file.as_posix() for file in files if file.parts[0] == "stepwell"}
    expected |= {f"stepwell/{file.as_posix()}" for file in files if file.parts[0] in FOLDERS}
    built = wheel_contents(files)
    for name in sorted(expected - built):
        print(f"the wheel lacks {name}; see [tool.setuptools] in pyproject.toml")
    for name in sorted(built - expected):
        print(f"the wheel should not hold {name}")
    if built == expected:
        print(f"the wheel holds all {len(built)} source files")
    return int(built != expected)


if __name__ == "__main__":
    sys.exit(main())
