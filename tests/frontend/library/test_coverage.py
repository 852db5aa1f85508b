"""Every public function of the library has a row in a table, which passes its options."""

import collections
import importlib
import inspect
import operator
from pathlib import Path

import pytest

import stepwell as sw
from tests.frontend.library.cases import COVERED

CORE = ["numpy", "numpy.fft", "numpy.linalg", "lax", "lax.linalg", "ops", "scipy.special"]
MODULES = [*CORE, "nn", "nn.initializers", "random", "image", "profiler"]

EXEMPT = {
    # These say where a result goes, or choose among JAX's own algorithms.
    *("out", "overwrite_input", "device", "kind", "order", "algorithm", "implementation"),
    "use_magma",
    "tol",  # A case has its own.
}


@pytest.fixture(scope="module", autouse=True)
def every_table():
    for path in Path(__file__).parent.glob("test_*.py"):
        importlib.import_module(f"tests.frontend.library.{path.stem}")


def public_functions(module):
    members = inspect.getmembers(operator.attrgetter(module)(sw), inspect.isfunction)
    return {f"{module}.{name}": f for name, f in members if not name.startswith("_")}


def untried_options(function, cases):
    parameters = inspect.signature(function).parameters
    options = {name for name, p in parameters.items() if p.default is not p.empty}
    for case in cases:
        options -= {*case.keywords, *list(parameters)[: len(case.args)]}
    return sorted(options - EXEMPT)


def rows_by_function(module):
    """The cases of each function, under any of its names."""
    rows = collections.defaultdict(list)
    for name, function in public_functions(module).items():
        rows[function] += COVERED[name]
    return rows


@pytest.mark.parametrize("module", MODULES)
def test_every_function_has_a_row(module):
    rows = rows_by_function(module)
    assert [name for name, f in public_functions(module).items() if not rows[f]] == []


@pytest.mark.parametrize("module", CORE)
def test_every_option_is_passed(module):
    untried = {f.__name__: untried_options(f, rows) for f, rows in rows_by_function(module).items()}
    assert {name: options for name, options in untried.items() if options} == {}


@pytest.mark.parametrize("module", MODULES)
def test_every_function_is_documented(module):
    assert [name for name, f in public_functions(module).items() if not f.__doc__] == []
