"""Products of pairs and of quads are exact, as the interpreters give their meaning."""

import numpy as np
import pytest

import stepwell as sw
from stepwell.backends.reference import programs
from stepwell.backends.reference.blocks import Checks
from stepwell.backends.wasm.capabilities import V8_VNNI
from stepwell.dialects.context import parse
from stepwell.passes import driver
from stepwell.passes.pipelines import lowering

from ..small_products import PRODUCTS, arguments


@pytest.mark.parametrize("last", ["pair-factors", "fuse", "plan-memory"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_packed_products_are_exact(name, last):
    (function, *_, has_quads), arrays = PRODUCTS[name], arguments(name)
    module, passes = parse(sw.jit(function).lower(*arrays).as_text()), lowering(V8_VNNI)
    driver.run(module, passes[: [x.name for x in passes].index(last) + 1])
    assert ("quads" if has_quads else "pairs") in str(module)
    (actual,) = programs.run(module, arrays, Checks(alignment=False))
    expected = function(*arrays)
    np.testing.assert_array_equal(actual.view(expected.dtype).ravel(), expected.ravel())
