"""The index simplifier against brute force: every expression at every point of its domain."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import ModuleOp

from stepwell.dialects import kernel
from stepwell.dialects.context import parse, to_text
from stepwell.dialects.kernel import index
from stepwell.dialects.kernel.index import LIMIT, Expr, Var
from stepwell.dialects.replay import trace
from stepwell.dialects.types import I32, scalar

NUMPY = {"floordiv": np.floor_divide, "mod": np.mod, "min": np.minimum, "max": np.maximum}
VARIABLES = 3

# The rules fire on common factors, so most numbers share some.
sizes = st.sampled_from([1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 12, 16, 24])
weights = st.builds(int.__mul__, sizes, st.sampled_from([1, 1, 1, -1]))
offsets = st.integers(-20, 20)
ranges = st.tuples(st.sampled_from([0, 0, 0, -7, -1, 2, 8]), sizes)
domains = st.lists(ranges, min_size=VARIABLES, max_size=VARIABLES)


def _digits(x, base, upper, weight, gap):
    """Digits of one number, weighted so that they may or may not join again."""
    high = ("floordiv", x, base) if upper == 1 else ("mod", ("floordiv", x, base), upper)
    return ("add", ("mul", high, weight * base + gap), ("mul", ("mod", x, base), weight))


trees = st.recursive(
    st.tuples(st.just("var"), st.integers(0, VARIABLES - 1)),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from(["add", "sub"]), inner, inner),
        st.tuples(st.just("add"), st.tuples(st.just("mul"), inner, weights), inner),
        st.tuples(st.just("mul"), inner, weights),
        st.tuples(st.sampled_from(["shift", "min", "max"]), inner, offsets),
        st.tuples(st.sampled_from(["floordiv", "mod"]), inner, sizes),
        st.tuples(st.sampled_from(["floordiv", "mod"]), inner, sizes),
        st.builds(_digits, inner, sizes, sizes, weights, st.sampled_from([0, 0, 0, 1])),
    ),
    max_leaves=6,
)


def compute(tree, leaves):
    """A tree's value, on expressions or on arrays."""
    operator, *operands = tree
    if operator == "var":
        return leaves[operands[0]]
    x, y = (compute(part, leaves) if isinstance(part, tuple) else part for part in operands)
    if operator in NUMPY:
        return index.apply(operator, x, y) if isinstance(x, Expr) else NUMPY[operator](x, y)
    return x - y if operator == "sub" else x * y if operator == "mul" else x + y


def variables(domain):
    return [index.of(Var(n, low, low + size - 1)) for n, (low, size) in enumerate(domain)]


def points(domain):
    return np.meshgrid(*(np.arange(low, low + size) for low, size in domain), indexing="ij")


def values(expr, grid):
    return np.broadcast_to(expr.evaluate(lambda var: grid[var.number], NUMPY), grid[0].shape)


def assert_means(expr, expected, grid):
    np.testing.assert_array_equal(values(expr, grid), expected, err_msg=repr(expr))
    assert expr.low <= expected.min() and expected.max() <= expr.high, expr


def check(tree, domain):
    grid = points(domain)
    expr, expected = compute(tree, variables(domain)), compute(tree, grid)
    assert_means(expr, expected, grid)
    np.testing.assert_array_equal(values(expr.sign_test(), grid) >= 0, expected >= 0)
    for divisor in (2, 3, 4):
        assert not expr.is_multiple_of(divisor) or not (expected % divisor).any()


@settings(max_examples=400, deadline=None, derandomize=True)
@given(trees, domains)
def test_values_and_ranges(tree, domain):
    check(tree, domain)


@pytest.mark.slow
@settings(max_examples=5000, deadline=None, derandomize=True)
@given(trees, domains)
def test_values_and_ranges_at_length(tree, domain):
    check(tree, domain)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(trees, st.lists(trees, min_size=VARIABLES, max_size=VARIABLES), domains)
def test_substitution(tree, replacements, domain):
    unknowns = [Var(n, -LIMIT, LIMIT - 1) for n in range(VARIABLES)]
    general = compute(tree, [index.of(unknown) for unknown in unknowns])
    grid, leaves = points(domain), variables(domain)
    mapping = {u: compute(r, leaves) for u, r in zip(unknowns, replacements, strict=True)}
    expected = compute(tree, [compute(replacement, grid) for replacement in replacements])
    assert_means(general.substitute(mapping), expected, grid)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(trees, domains)
def test_a_formula_reads_back_as_it_was_printed(tree, domain):
    def body(*arguments):
        bounds = zip(arguments, domain, strict=True)
        leaves = [kernel.variable(x, low, low + size - 1) for x, (low, size) in bounds]
        return [kernel.index_value(compute(tree, leaves))]

    text = to_text(ModuleOp([trace("f", [scalar(I32)] * VARIABLES, body)]))
    assert to_text(parse(text)) == text


def test_every_small_division_of_a_sum():
    domain = [(0, 4), (-1, 3)]
    grid, leaves = points(domain), variables(domain)
    numbers = itertools.product((-4, 1, 2, 6), (-1, 1, 3), (-3, 0, 5), (2, 4, 6), (2, 3))
    for a, b, c, first, second in numbers:
        total = ("shift", ("add", ("mul", ("var", 0), a), ("mul", ("var", 1), b)), c)
        for inner, outer in itertools.product(("floordiv", "mod"), repeat=2):
            tree = (outer, (inner, total, first), second)
            assert_means(compute(tree, leaves), compute(tree, grid), grid)


@pytest.mark.parametrize("shape", [(7,), (3, 4), (2, 1, 5), (4, 6, 8), (2, 3, 5, 7), (1, 50257, 3)])
def test_reshaping_there_and_back_leaves_nothing(shape):
    (position,) = variables([(0, math.prod(shape))])
    assert index.flatten(index.unflatten(position, shape), shape) == position
    coordinates = tuple(variables([(0, size) for size in shape]))
    assert index.unflatten(index.flatten(coordinates, shape), shape) == coordinates
