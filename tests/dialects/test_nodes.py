"""The quick ways to make and read ops agree with xDSL's own."""

import gc
import weakref

from stepwell._collector import collector_paused
from stepwell.dialects import alu, loops, tensor
from stepwell.dialects.builder import build
from stepwell.dialects.nodes import clone, dismantle, ops_of
from stepwell.dialects.types import F32, scalar
from stepwell.dialects.types import tensor as tensor_type


def nested():
    def body(x, y):
        def step(i, total):
            return loops.if_(i < 2, lambda: [total * x + y], lambda: [total - x * x])

        return loops.for_(0, 4, [x + y], step)

    return build([scalar(F32)] * 2, body)


def users(region):
    """For each value in order, which operands of which ops read it."""
    ops = list(region.walk())
    values = [*region.block.args, *(x for op in ops for x in op.results)]
    return [sorted((ops.index(use.operation), use.index) for use in x.uses) for x in values]


def test_built_and_cloned_ops_are_linked_as_xdsl_links_them():
    region = nested()
    theirs = region.clone()
    for ours in (region, clone(region)):
        assert ours.is_structurally_equivalent(theirs)
        assert users(ours) == users(theirs)
        assert ops_of(ours.block) == list(ours.block.ops) == list(reversed(ours.block.ops))[::-1]


def test_xdsl_can_replace_and_erase_what_was_built():
    region = build([tensor_type((3,), F32)] * 2, lambda x, y: [tensor.reverse(alu.exp(x), [0]) * y])
    exp, reverse, product, _ = region.block.ops
    x, y = region.block.args
    exp.result.replace_all_uses_with(y)
    region.block.erase_op(exp)
    assert reverse.x is y
    assert not x.uses
    product.operands = [x, x]
    assert product.inputs == (x, x)
    assert [use.operation for use in y.uses] == [reverse]
    assert users(region) == users(region.clone())


def test_a_dismantled_region_is_freed_without_the_collector():
    with collector_paused():
        region = nested()
        gc.collect()
        ops = [weakref.ref(op) for op in region.walk() if not op.regions]
        dismantle(region)
        del region
        assert [op() for op in ops if op()] == []
