"""Random programs, rich in what the rules match, give the same bits after simplification."""

import random

import numpy as np
import pytest

from stepwell.dialects import alu, tensor
from stepwell.dialects.types import BF16, DTYPES, F16, F32, F64, I32
from stepwell.passes.decompose import Decompose
from stepwell.passes.simplify import Cse, Dce, Simplify

from ..graphs import (
    GPU,
    assert_same,
    check,
    cond,
    module_of,
    names,
    run,
    sample,
    scan,
    transform,
    while_,
)


class Programs:
    """Each step takes a recent value, and makes a new one from it and from any others."""

    def __init__(self, seed, numbers):
        self.random = random.Random(seed)
        self.numbers = numbers

    def grow(self, values, count, depth=0):
        values = list(values)
        steps = [name for name in dir(self) if name.startswith("step_")]
        for _ in range(count):
            self.values, self.depth = values, depth
            x = self.random.choice(values[-3:])
            step = self.random.choice(steps + ["step_elementwise", "step_broadcast"] * 2)
            y = getattr(self, step)(x)
            if y.type.size <= 600 and y.rank <= 5:
                values.append(y)
        return values

    def ints(self, x, low, high):
        return [self.random.randint(low, high) for _ in x.shape]

    def axes(self, x):
        return [axis for axis in range(x.rank) if self.random.random() < 0.5]

    def number(self):
        return self.random.choice(self.numbers)

    def like(self, x, values=None):
        others = [y for y in values or self.values if y.type is x.type]
        return self.random.choice([*others, alu.constant_like(self.number(), x)])

    def step_elementwise(self, x):
        y, z = self.like(x), self.like(x)
        return self.random.choice(
            [
                lambda: x + -y,
                lambda: x - y,
                lambda: x * y,
                lambda: x / self.random.choice([2, -4, 1]),
                lambda: alu.neg(-x),
                lambda: alu.max_(x, y),
                lambda: alu.select(~(x < y), y, z),
            ]
        )()

    def step_constant(self, x):
        table = np.array([self.number() for _ in range(x.type.size)], x.dtype).reshape(x.shape)
        if x.rank and self.random.random() < 0.4:
            return tensor.iota(x.shape, self.random.randrange(x.rank), x.dtype)
        return self.random.choice([tensor.dense(table), alu.constant_like(self.number(), x)])

    def step_broadcast(self, x):
        rank = x.rank + self.random.randint(0, 2)
        axes = sorted(self.random.sample(range(rank), x.rank))
        shape = [self.random.randint(1, 3) for _ in range(rank)]
        for axis, size in zip(axes, x.shape, strict=True):
            shape[axis] = shape[axis] if size == 1 else size
        return tensor.broadcast(x, shape, axes)

    def step_reshape(self, x):
        shape, rest = [], x.type.size
        for _ in range(self.random.randint(0, 3) if rest else 0):
            shape.append(self.random.choice([d for d in range(1, rest + 1) if rest % d == 0]))
            rest //= shape[-1]
        return tensor.reshape(x, [*shape, rest])

    def step_transpose(self, x):
        return tensor.transpose(x, self.random.sample(range(x.rank), x.rank))

    def step_reverse(self, x):
        return tensor.reverse(x, self.axes(x))

    def step_slice(self, x):
        start = [self.random.randint(0, size // 2) for size in x.shape]
        stop = [min(n, self.random.randint(s + 1, n + 1)) for s, n in zip(start, x.shape)]  # noqa: B905
        return tensor.slice_(x, start, stop, self.ints(x, 1, 2))

    def step_pad(self, x):
        least = -1 if min(x.shape, default=0) > 1 else 0
        low, high = (self.ints(x, least, self.random.randint(0, 2)) for _ in range(2))
        interior = self.ints(x, 0, int(self.random.random() < 0.2))
        return tensor.pad(x, self.random.choice(self.numbers[:2]), low, high, interior)

    def step_concatenate(self, x):
        if not x.rank:
            return x
        axis = self.random.randrange(x.rank)
        cut = self.random.randint(0, x.shape[axis])
        pieces = [
            tensor.slice_axis(x, axis, 0, cut),
            tensor.slice_axis(x, axis, cut, x.shape[axis]),
        ]
        options = [pieces, pieces[::-1], [x, x], [x, self.like(x)], [x, *pieces, x, self.like(x)]]
        return tensor.concatenate(self.random.choice(options), axis)

    def window(self, x):
        axes = self.axes(x) or [0]
        batch = self.random.choice([(), (1,), (2,)])
        starts = [
            tensor.dense(np.array(self.ints(x, -1, 2)[0], I32) * np.ones(batch, I32)) for _ in axes
        ]
        if batch and self.random.random() < 0.3:
            starts[0] += tensor.iota(batch, 0)
        return starts, axes, [self.random.choice([n, n // 2 + n % 2]) for n in x.shape]

    def step_gather(self, x):
        return tensor.gather(x, *self.window(x)) if x.rank else x

    def step_scatter(self, x):
        if not x.rank:
            return x
        starts, axes, sizes = self.window(x)
        updates = tensor.gather(-self.like(x), starts, axes, sizes)
        return tensor.scatter(
            self.like(x), updates, starts, axes, self.random.choice(["set", "max"])
        )

    def step_reduce(self, x):
        kinds = ["max", "min"] + ["add", "mul", "xor", "or"] * (x.dtype == I32)
        return tensor.reduce(x, self.random.choice(kinds), self.axes(x))

    def step_dot(self, x):
        if x.dtype != I32 or x.type.size > 60:
            return x
        perm = self.random.sample(range(x.rank), x.rank)
        paired = self.random.sample(range(x.rank), self.random.randint(0, x.rank))
        cut = self.random.randint(0, len(paired))
        batch, contract = ((axes, map(perm.index, axes)) for axes in (paired[:cut], paired[cut:]))
        product = tensor.dot_general(x, tensor.transpose(self.like(x), perm), contract, batch)
        split = x.rank - len(paired) + cut
        swap = [*range(cut), *range(split, product.rank), *range(cut, split)]
        return self.random.choice([product, tensor.transpose(product, swap)])

    def step_control(self, x):
        if self.depth == 2:
            return x
        depth, consts, carries = self.depth + 1, self.values[-2:], [x, self.like(x)]

        def body(*xs):
            values = self.grow(self.random.sample(xs, len(xs)), 5, depth)
            return [self.like(x, values), self.like(x, values), self.random.choice(values)]

        match self.random.randrange(3):
            case 0:
                length = x.shape[0] if x.rank else self.random.randint(0, 2)
                backwards = self.random.random() < 0.5
                results = scan(body, consts, carries, [x][: x.rank], length, backwards)
            case 1:
                results = while_(
                    lambda *xs: xs[-1] < 2,
                    lambda *xs: [*body(*xs[:-1])[:2], xs[-1] + 1],
                    consts,
                    [*carries, tensor.full((), self.random.randint(0, 2), I32)],
                )[:2]
            case 2:
                index = alu.convert(tensor.reduce(self.like(x), "max", range(x.rank)), dtype=I32)
                results = cond(index, [lambda *xs: body(*xs)[:2]] * 2, *consts, *carries)
        return self.random.choice(results)


@pytest.mark.parametrize("seed", range(80))
def test_random_programs(seed):
    dtype = (I32, F32)[seed % 2]
    numbers = [0, 1, -1, 2, 3] if dtype == I32 else [0.0, -0.0, 1, -1, 2.5, np.inf, -np.inf, np.nan]
    rng = np.random.default_rng(seed)
    arrays = [rng.choice(numbers, shape).astype(dtype) for shape in ((), (3,), (4, 1, 2), (2, 3))]
    for passes in ([Simplify()], [Dce(), Cse(), Decompose(GPU)], [Decompose(GPU), Simplify()]):
        check(passes, lambda *xs: Programs(seed, numbers).grow(xs, 30)[5::3], *arrays)


@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_chains_of_conversions(first):
    numbers = np.array([0, -0.0, 1, -1, 0.6, 200, -200, 257, 2**24 + 1, -(2**40) - 1, 1e30, np.nan])
    x = alu.convert.evaluate(numbers, dtype=first)

    def chains(x):
        return [alu.convert(alu.convert(x, dtype=a), dtype=b) for a in DTYPES for b in DTYPES]

    check([Simplify()], chains, x)


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=str)
def test_divisions_and_powers(dtype):
    x = np.array([0, -0.0, 1, -3, 0.1, 1e-4, 6e4, np.inf, -np.inf, np.nan], dtype)
    divisors = [2.0**k for k in (-149, -127, -126, -24, -15, -14, 3, 14, 15, 126, 127)] + [3, 0]
    check([Simplify()], lambda x: [x / c for c in divisors], x)
    check([Simplify()], lambda x: [alu.pow_(x, n) for n in (-2, 0, 0.5, 1)], x)
    check([Simplify()], lambda x: [alu.pow_(x, n) for n in (3, 4)], x, rtol=2.0**-22)
    # These two are rounded correctly, which NumPy's `power` is not on every processor.
    module = transform(module_of(lambda x: [alu.pow_(x, -1), alu.pow_(x, 2)], x), Simplify())
    with np.errstate(divide="ignore", over="ignore"):
        for actual, wanted in zip(run(module, x), [np.reciprocal(x), x * x], strict=True):
            assert_same(actual, wanted)


def test_sums_of_copies():
    def sums(x):
        copies = tensor.broadcast(x, (7, 3, 5), [1])
        return [tensor.reduce(copies, "add", axes) for axes in ([0], [1], [0, 1], [0, 1, 2])]

    check([Simplify()], sums, sample(np.random.default_rng(0), (3,), F32))


def test_a_long_chain_of_views_and_elementwise_ops_stays_linear():
    def chain(x):
        for _ in range(400):
            x = tensor.reshape(tensor.transpose(abs(x), (1, 0)), (2, 3))
        return x

    module = check([Simplify()], chain, sample(np.random.default_rng(0), (2, 3), F32))
    assert len(names(module)) <= 1201
    assert names(transform(module, Dce())) == names(module)
