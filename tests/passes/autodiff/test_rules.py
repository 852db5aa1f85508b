"""Every op's rules against its meaning: differences, the adjoint identity, and a Python loop."""

import itertools

import numpy as np
import pytest

from stepwell.backends.reference.tensors import MEANINGS, run
from stepwell.dialects import alu, tensor, types
from stepwell.dialects.builder import YieldOp, build
from stepwell.dialects.context import dialects
from stepwell.dialects.types import C128, F64, I32
from stepwell.passes.autodiff import linearise, pull_back, with_tangents
from stepwell.passes.autodiff.forward import DUALS
from stepwell.passes.autodiff.tangents import TANGENTS
from stepwell.passes.batching import Batch, batch
from stepwell.passes.batching.regions import REGION_RULES
from stepwell.passes.batching.rules import RULES


def test_every_op_has_every_rule():
    ops = {op for d in dialects() if d.name in ("tensor", "alu") for op in d.operations} - {YieldOp}
    rows = {row.op_type for row in alu.ROWS.values()}
    sources = {alu.ConstantOp, tensor.DenseOp, tensor.IotaOp, tensor.EmptyOp}
    made_by_lowering = {tensor.ForOp, tensor.CounterOp}
    assert ops - rows - set(MEANINGS) == {alu.ConstantOp, tensor.CustomLinearOp}
    assert ops - set(TANGENTS) - set(DUALS) == sources | made_by_lowering
    assert ops - set(RULES) - set(REGION_RULES) == sources | made_by_lowering


def test_every_op_with_a_tangent_rule_has_a_case():
    used = {type(op) for case in CASES.values() for op in traced(case)[0].walk()}
    smooth = {op for op in TANGENTS if not issubclass(op, alu.AluOp) or any(op.ROW.partials)}
    assert smooth - used == {tensor.StopGradientOp}


def floats(*shape):
    return lambda rng: rng.uniform(0.5, 1.5, shape)


def complexes(*shape):
    return lambda rng: np.asarray(floats(*shape)(rng) + 1j * rng.uniform(-1, 1, shape))


def indices(*shape):
    return lambda rng: rng.integers(-1, 5, shape).astype(I32)


def distinct(count):
    return lambda rng: rng.permutation(count + 2)[:count].astype(I32)


def counts(like):
    return tensor.iota(like.shape, 0), tensor.broadcast(tensor.iota((3,), 0), like.shape)


def conv(**options):
    plain = {"strides": (1, 1), "low": (0, 0), "high": (0, 0), "dilations": (1, 1)}
    options = {**plain, "input_dilations": (1, 1), **options}
    return lambda x, f: tensor.conv(x, f, **options), floats(2, 2, 3, 6, 5), floats(2, 4, 3, 3, 2)


def dot(lhs, rhs, *axes):
    return lambda a, b: tensor.dot_general(a, b, *axes), floats(*lhs), floats(*rhs)


def windows(*options):
    return lambda x: tensor.windows(x, *options), floats(7, 6)


def scatter(kind):
    def function(x, updates, i, j):
        return tensor.scatter(x, updates, [i, j], [1, 0], kind)

    return function, floats(4, 5), floats(3, 4, 2, 2), indices(3, 4), indices(3, 4)


CASES = {
    **{
        f"{row.name}-{make.__name__}": (row, *[make(3)] * len(row.partials))
        for row in alu.ROWS.values()
        for kind, make in (("f", floats), ("c", complexes))
        if kind in row.accepts and any(row.partials) and not row.conditions and not row.is_cast
    },
    "select": (lambda i, a, b: alu.select(i > 1, a, b), indices(6), floats(6), floats(6)),
    "to-complex": (lambda x: alu.convert(x, dtype=C128), floats(3)),
    "to-real": (lambda x: alu.convert(x, dtype=F64), complexes(3)),
    "broadcast": (lambda x: tensor.broadcast(x, (2, 3, 1, 4, 1), (1, 3, 4)), floats(3, 1, 1)),
    "reshape": (lambda x: tensor.reshape(tensor.opaque(x), (3, 2)), floats(2, 3)),
    "transpose": (lambda x: tensor.transpose(x, (1, 2, 0)), floats(2, 3, 4)),
    "slice": (lambda x: tensor.slice_(x, (1, 2), (7, 3), (3, 4)), floats(8, 5)),
    "empty-slice": (lambda x: tensor.slice_(x, (1, 2), (1, 3)), floats(8, 5)),
    "reverse": (lambda x: tensor.reverse(x, (1,)), floats(2, 3)),
    "disjoint-windows": windows((2, 2), (2, 4), (1, 2)),
    "overlapping-windows": windows((3, 2), (2, 1), (1, 3)),
    "mixed-windows": windows((1, 6), (3, 1), (2, 1)),
    "pad": (lambda x, f: tensor.pad(x, f, (2, -2), (-1, 1), (1, 2)), floats(3, 4), floats()),
    "pad-nothing": (lambda x, f: tensor.pad(x, f, (2,), (1,), (1,)), floats(0), floats()),
    "concatenate": (lambda *xs: tensor.concatenate(xs, 1), *(floats(2, n) for n in (1, 0, 3))),
    "split": (
        lambda x: (
            tensor.slice_axis(x, 1, 3, 5) * tensor.slice_axis(x, 1, 1, 3)
            + alu.sin(tensor.slice_axis(x, 1, 5, 7)) * tensor.slice_axis(x, 1, 2, 4)
        ),
        floats(2, 8),
    ),
    "gather": (
        lambda x, i, j: tensor.gather(x, [i, j], [2, 0], (1, 3, 2)),
        *(floats(4, 3, 5), indices(2, 3), indices(2, 3)),
    ),
    "one-from-each-row": (
        lambda x, i: tensor.gather(x, [i, *counts(i)], [1, 3, 0], (1, 1, 2, 1)),
        *(floats(3, 4, 2, 2), indices(2, 1, 3)),
    ),
    "diagonal": (
        lambda x: tensor.gather(x, [tensor.iota((3,), 0)] * 2, [0, 1], (1, 1)),
        floats(3, 3),
    ),
    "two-from-each-row": (
        lambda x, i: tensor.gather(x, [tensor.iota(i.shape, 0), i], [0, 1], (1, 1)),
        *(floats(3, 2), indices(3, 2)),
    ),
    "two-gathers": (
        lambda x, i, j: tensor.gather(x, [i], [0], (2,)) * tensor.gather(x, [j], [0], (2,)),
        *(floats(5), indices(), indices()),
    ),
    **{f"scatter-{kind}": scatter(kind) for kind in ("set", "add", "max", "min")},
    **{
        f"unique-scatter-{kind}": (
            lambda x, u, i, kind=kind: tensor.scatter(x, u, [i], [0], kind, unique=True),
            *(floats(4, 2), floats(3, 1, 2), distinct(3)),
        )
        for kind in ("set", "mul")
    },
    **{
        f"reduce-{kind}": (lambda x, kind=kind: tensor.reduce(x, kind, (0, 2)), floats(2, 3, 4))
        for kind in ("add", "mul", "max", "min")
    },
    "pool": (
        lambda x: tensor.reduce(tensor.windows(x, (3, 2), (2, 2), (1, 1)), "max", (2, 3)),
        floats(7, 6),
    ),
    **{
        f"cumulative-{kind}-{back}": (
            lambda x, kind=kind, back=back: tensor.cumulative(x, kind, 1, reverse=back),
            floats(2, 7),
        )
        for kind in ("add", "mul", "max")
        for back in (False, True)
    },
    "sort": (lambda a, b: alu.mul(*tensor.sort([a, b], 0)), floats(5, 2), floats(5, 2)),
    "matmul": dot((2, 3), (3, 4), ((1,), (0,))),
    "outer": dot((2,), (3,), ((), ())),
    "tangled-dot": dot((2, 3, 4, 5, 2), (5, 3, 3, 2, 2), ((3, 0), (0, 3)), ((4, 1), (4, 2))),
    "conv": conv(),
    "strided-conv": conv(strides=(2, 3), low=(1, 0), high=(2, 1), dilations=(1, 2)),
    "transposed-conv": conv(input_dilations=(2, 3), low=(-1, 2), high=(1, -2), strides=(3, 1)),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def types_of(arrays):
    return [types.tensor(x.shape, x.dtype) for x in arrays]


def traced(case):
    function, *makers = case
    rng = np.random.default_rng(0)
    arrays = [np.asarray(make(rng)) for make in makers]
    return build(types_of(arrays), lambda *xs: [function(*xs)]), arrays


def subsets(allowed):
    choices = itertools.product(*[(False, True) if a else (False,) for a in allowed])
    return [choice for choice in choices if any(choice)]


def direction(like, rng):
    noise = rng.normal(size=(2, *like.shape))
    return np.asarray(noise[0] + 1j * noise[1] if like.dtype.kind == "c" else noise[0])


@each_case
def test_tangents_are_differences_and_cotangents_their_adjoints(case):
    region, xs = traced(case)
    rng, count = np.random.default_rng(1), len(xs)
    for perturbed in subsets([x.dtype != I32 for x in xs]):
        steps = [direction(x, rng) if p else 0 for x, p in zip(xs, perturbed, strict=True)]
        ts = list(itertools.compress(steps, perturbed))
        y, tangent = run(with_tangents(region, perturbed), xs + ts)
        ahead, behind = (
            run(region, [np.asarray(x + h * t, x.dtype) for x, t in zip(xs, steps, strict=True)])[0]
            for h in (1e-6, -1e-6)
        )
        np.testing.assert_allclose(tangent, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-7)

        def backward(*values, perturbed=perturbed):
            _, residuals, linear = linearise(region, values[:count], perturbed)
            return pull_back(linear, residuals, values[count:])

        ct = direction(y, rng)
        cts = run(build(types_of([*xs, ct]), backward), [*xs, ct])
        assert types_of(cts) == types_of(ts)
        paired = sum(np.sum(a * b).real for a, b in zip(cts, ts, strict=True))
        assert paired == pytest.approx(np.sum(ct * tangent).real, rel=1e-9)


@each_case
def test_a_batch_is_a_loop(case):
    region, shared = traced(case)
    rng = np.random.default_rng(2)
    for mapped, size in itertools.product(subsets([True] * len(shared)), (3, 0)):
        items = [
            [
                np.asarray(make(rng)) if m else x
                for make, x, m in zip(case[1:], shared, mapped, strict=True)
            ]
            for _ in range(3)
        ]
        xs = [np.stack(x)[:size] if m else x[0] for *x, m in zip(*items, mapped, strict=True)]

        def body(*values, mapped=mapped, size=size):
            return batch(region, Batch(values, mapped, size)).expanded()

        (actual,) = run(build(types_of(xs), body), xs)
        expected = np.stack([run(region, item)[0] for item in items])[:size]
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=1e-12)
