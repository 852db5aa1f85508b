"""The manual's Python runs as it stands, and what is generated from the source is current."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tools import write_reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
QUICK = {"README.md", "debugging.md"}


def python_of(page):
    """A page's blocks as one script, each on the lines that it has in the page."""
    parts = re.split(r"(?ms)(?<=^```python\n)(.*?)(?=^```$)", page.read_text(encoding="utf-8"))
    return "".join(part if n % 2 else "\n" * part.count("\n") for n, part in enumerate(parts))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name not in QUICK))
        for page in PAGES
        if python_of(page).strip()
    ],
)
def test_a_pages_python_runs(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(python_of(page), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr


def test_the_reference_is_current():
    written = write_reference.PATH.read_text(encoding="utf-8")
    assert written == write_reference.reference(), "run `python tools/write_reference.py`"
