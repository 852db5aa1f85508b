"""`import stepwell` loads nothing until a name is used."""

import subprocess
import sys

import pytest

import stepwell


def test_importing_loads_no_library():
    script = "import sys, stepwell; print({'numpy', 'xdsl', 'ml_dtypes'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.slow
def test_any_name_may_be_the_first_to_be_used():
    script = """
import os, sys, ml_dtypes, xdsl.parser, stepwell
for name in stepwell.__all__:
    if not os.fork():
        getattr(stepwell, name)
        os._exit(0)
    print(name, os.wait()[1], flush=True)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines() == [f"{name} 0" for name in stepwell.__all__]
