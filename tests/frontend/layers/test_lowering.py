"""What the layers promise about the code that they compile to."""

import numpy as np
import pytest

import stepwell as sw
from stepwell import layers
from stepwell.backends import plan
from stepwell.backends.targets import TARGETS
from stepwell.passes.pipelines import lower

pytestmark = [pytest.mark.parametrize("target", TARGETS), pytest.mark.usefixtures("reference")]

KEY = np.array([0, 1], np.uint32)


def plan_of(lowered, target):
    lower(module := lowered.compiler_ir(), TARGETS[target].capabilities())
    return plan.flatten(module, plan.kernels(module)).plan


@pytest.mark.parametrize("rows", [1, 64])
def test_int8_weights_are_converted_inside_the_product(target, rows):
    layer = sw.eval_shape(lambda: layers.quantize(layers.Linear(768, 3072, key=KEY)))
    x = sw.ShapeDtypeStruct((rows, 768), np.float32)
    compiled = plan_of(sw.jit(type(layer).__call__).lower(layer, x), target)
    # For one row, four cores on Wasm sum a part of the depth each, and a second launch adds up.
    sums = [4, 1] if (target, rows) == ("wasm", 1) else [rows]
    assert [step["op"] for step in compiled["steps"]] == ["launch"] * len(sums)
    assert compiled["allocations"] == [count * 3072 * 4 for count in sums]


def test_a_donated_cache_is_updated_in_place(target):
    def decode(cache, layer, x, position):
        return layer(x, cache=cache, position=position)[::-1]

    layer = sw.eval_shape(lambda: layers.MultiHeadAttention(256, 4, key=KEY, causal=True))
    cache = sw.eval_shape(lambda: layer.empty_cache(1, 1024))
    x = sw.ShapeDtypeStruct((1, 1, 256), np.float32)
    compiled = plan_of(sw.jit(decode, donate_argnums=0).lower(cache, layer, x, 0), target)
    assert compiled["results"][:2] == [0, 1]
    assert {step["op"] for step in compiled["steps"]} == {"launch"}
    assert sum(compiled["allocations"]) < compiled["arguments"][0] / 8
