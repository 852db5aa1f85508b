"""How far a right result may lie from the reference's: a running error analysis of traced IR.

Each element has a radius, which grows by what docs/numerics.md allows each op and by the op's
conditioning. At radius 0 the result must match to the sign of zero. Where rounding could tip a
comparison, a pole or an overflow, the radius is infinite and the element is not compared.
"""

import itertools
from typing import NamedTuple

import ml_dtypes
import numpy as np

from stepwell.backends.reference import tensors
from stepwell.backends.reference.tensors import widened
from stepwell.dialects import alu, tensor
from stepwell.dialects.op import yielded
from stepwell.dialects.types import category, type_of

TINY = float(np.finfo(np.float32).tiny)
ULPS = 8
"""Above every figure that docs/numerics.md lists for a function."""
ROUNDED_ONCE = {"add", "sub", "mul", "fma", "convert"}
UNROUNDED = {"neg", "sign", "floor", "ceil", "trunc", "round", "max", "min", "rem", "bitcast"}
UNROUNDED |= {"complex", "real", "imag", "conj"}
FACTOR_BITS = {"tf32": 10, "f16": 10, "bf16": 7}


class Ball(NamedTuple):
    centre: np.ndarray
    radius: np.ndarray

    def __getitem__(self, index):
        return Ball(self.centre[index], self.radius[index])

    def contains(self, x, *, signed_zeros=True):
        """For each element of `x`, whether it is a right result."""
        is_near = _distance(x, self.centre) <= self.radius
        if signed_zeros and category(x.dtype) == "f":
            is_zero = (self.radius == 0) & (self.centre == 0)
            is_near &= ~is_zero | (np.signbit(x) == np.signbit(self.centre))
        return is_near


def exact(x):
    return Ball(x, np.zeros(x.shape))


def run(region, arguments, *, for_jax=False):
    """What a region yields.

    JAX takes more liberties. It keeps sums and activations in 16 bits where Stepwell's trace
    widens them, so any op may round to the program's coarsest float. And it turns a product with
    a mask into a selection, so zero times NaN may be zero. Its sigmoid in f16 ends early, where
    `exp(-x)` overflows.
    """
    values = [*region.block.args, *(x for op in region.walk() for x in op.results)]
    floats = {type_of(x).dtype for x in values if category(type_of(x).dtype) == "f"}
    coarsest = max((float(ml_dtypes.finfo(x).eps) for x in floats), default=0)
    with np.errstate(all="ignore"):
        return _Analysis(for_jax, coarsest * for_jax, _may_attend(region)).run(region, *arguments)


def _may_attend(region):
    kinds = [type(op) for op in region.walk()]
    return alu.exp.op_type in kinds and kinds.count(tensor.DotOp) > 1


def _is_inexact(x):
    return category(x.dtype) in "fc"


def _distance(x, y):
    if not _is_inexact(y):
        return np.where(x == y, 0, np.inf)
    with np.errstate(all="ignore"):
        x, y = widened(x), widened(y)
        return np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, _or_unknown(np.abs(x - y)))


def _or_unknown(radius):
    return np.where(np.isnan(radius), np.inf, radius)


def _unknown_where(condition, radius):
    return np.where(condition, np.inf, radius)


def _rounding(y, radius, least_eps, ulps=1):
    """Grows a radius by two roundings, the reference's and the device's, and by an underflow."""
    info, size = ml_dtypes.finfo(y.dtype), np.abs(widened(y)) + radius
    grown = (
        radius
        + np.maximum(ulps * float(info.eps), least_eps) * size
        + max(TINY, float(info.smallest_subnormal))
    )
    grown = _unknown_where(size + grown > float(info.max), grown)
    return np.where(np.isfinite(y), grown, radius)


def _corners(x):
    if not _is_inexact(x.centre) or not x.radius.any():
        return [widened(x.centre)]
    steps = (1, -1) if category(x.centre.dtype) == "f" else (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j)
    centre = widened(x.centre)
    return [np.where(x.radius > 0, centre + step * x.radius, centre) for step in steps]


def _may_be_zero(x):
    return (x.radius > 0) & ~(np.abs(widened(x.centre)) > x.radius)


def _is_monotonic(name, a, b=None, *_):
    """Whether an op takes its extremes over the operands' intervals at their ends."""
    match name:
        case "eq" | "ne" if _is_inexact(a.centre):
            return ~_may_be_zero(Ball(widened(a.centre) - widened(b.centre), a.radius + b.radius))
        case "div":
            return ~_may_be_zero(b)
        case "pow" | "atan2":
            return ~_may_be_zero(a)
        case "tan":
            return ~_may_be_zero(Ball(np.cos(widened(a.centre)), a.radius))
        case "sin" | "cos":
            return a.radius < 1
        case "rem":
            return a.radius + b.radius == 0
        case "bitcast":
            return (a.radius == 0) & ~np.isnan(a.centre)
    return True


def _elementwise(row, y, xs, least_eps):
    if row is alu.select:
        return _unknown_where(xs[0].radius > 0, np.where(xs[0].centre, xs[1].radius, xs[2].radius))
    radius = _unknown_where(np.logical_not(_is_monotonic(row.name, *xs)), np.zeros(y.shape))
    for x in xs:
        radius = _unknown_where(np.isinf(x.radius), radius)
    if row is alu.bitcast or not any(map(_is_inexact, [y, *(x.centre for x in xs)])):
        return radius
    wide = widened(y).dtype
    true = row.evaluate(*(widened(x.centre) for x in xs), dtype=wide)
    if any(x.radius.any() for x in xs):
        for corner in itertools.product(*map(_corners, xs)):
            radius = np.maximum(radius, _distance(row.evaluate(*corner, dtype=wide), true))
        if row is alu.convert and y.dtype == bool:
            radius = _unknown_where(_may_be_zero(xs[0]), radius)
    if not _is_inexact(y):
        return radius
    # A fused or a wider operation would not overflow, and complex infinities follow no one rule.
    is_complex = any(category(x.centre.dtype) == "c" for x in xs)
    radius = _unknown_where(~np.isfinite(y) & (np.isfinite(true) | is_complex), radius)
    is_unsure = np.logical_or.reduce([x.radius > 0 for x in xs])
    if row.name in UNROUNDED or (row is alu.abs_ and not is_complex):
        return np.where(is_unsure & (y == 0), np.maximum(radius, TINY), radius)
    if row.name in ROUNDED_ONCE and not is_complex:
        is_exact = ~is_unsure & (true == y) & (y.dtype != np.float64)
        is_exact &= _coarsened(exact(y), -np.log2(least_eps or 2.0**-52)).radius == 0
        return np.where(is_exact, radius, _rounding(y, radius, least_eps))
    ulps = ULPS if ml_dtypes.finfo(y.dtype).bits > 16 else 2
    if row is alu.exp:  # A softmax may scale the exponent, to take a power of two.
        ulps = ulps + np.minimum(np.abs(widened(xs[0].centre)), 128) * (ulps == ULPS)
    return _rounding(y, radius, least_eps, ulps)


def _with_flushing(y, radius):
    if not _is_inexact(y):
        return radius
    size = np.abs(widened(y))
    return np.where((size > 0) & (size < TINY), np.maximum(radius, TINY), radius)


def _coarsened(x, bits):
    """A factor whose significand may be cut to so many bits."""
    centre = widened(x.centre)
    is_kept = (np.frexp(centre)[0] * 2 ** (bits + 1) % 1 == 0) & (x.radius == 0)
    lost = np.where(is_kept | ~np.isfinite(centre), 0, (np.abs(centre) + x.radius) * 2.0**-bits)
    return Ball(x.centre, x.radius + lost)


def _quantum(x):
    """A power of two that divides every element, or 0 if only a very small one does."""
    return next((q for q in (1, 2**-2, 2**-4, 2**-8) if not np.fmod(x, q).any()), 0)


class _Analysis:
    def __init__(self, for_jax, least_eps, may_attend):
        self.for_jax, self.least_eps, self.may_attend = for_jax, least_eps, may_attend

    def run(self, region, *arguments):
        values = dict(zip(region.block.args, arguments, strict=True))
        for op in list(region.block.ops)[:-1]:
            xs = [values[operand] for operand in op.operands]
            results = self.control(op, xs) if op.regions else self.compute(op, xs)
            values.update(zip(op.results, results, strict=True))
        return [values[result] for result in yielded(region)]

    def control(self, op, xs):
        def unless(doubt, results):
            return [Ball(x.centre, _unknown_where(doubt, x.radius)) for x in results]

        first, last = op.regions[0], op.regions[-1]
        if isinstance(op, tensor.CondOp):
            branch = op.regions[int(np.clip(xs[0].centre, 0, len(op.regions) - 1))]
            return unless(xs[0].radius > 0, self.run(branch, *xs[1:]))
        if not isinstance(op, tensor.WhileOp | tensor.ScanOp):
            return self.run(first, *xs)
        consts, state = xs[: op.consts.data], xs[op.consts.data :]
        if isinstance(op, tensor.WhileOp):
            while (test := self.run(first, *consts, *state)[0]).centre and not test.radius:
                state = self.run(last, *consts, *state)
            return unless(test.radius > 0, state)
        count = op.carries.data
        state, sequences = state[:count], state[count:]
        stacks = [exact(np.zeros(t.shape, t.dtype)) for t in map(type_of, op.results[count:])]
        for step in range(op.length.data)[:: -1 if op.reverse.data else 1]:
            results = self.run(first, *consts, *state, *(x[step, ...] for x in sequences))
            state = results[:count]
            for stack, item in zip(stacks, results[count:], strict=True):
                stack.centre[step], stack.radius[step] = item
        return state + stacks

    def compute(self, op, xs):
        ys = tensors.evaluate(op, [x.centre for x in xs])
        if isinstance(op, tensor.SortOp):
            radii = self.sorted(op, xs)
        elif isinstance(op, alu.AluOp):
            radii = [_elementwise(op.ROW, ys[0], xs, self.least_eps)]
            if self.for_jax and op.ROW is alu.mul:
                is_masked = (xs[0].centre == 0) | (xs[1].centre == 0)
                radii = [_unknown_where(is_masked & np.isnan(ys[0]), radii[0])]
            if self.for_jax and op.ROW is alu.logistic and self.least_eps >= 2**-10:
                radii = [np.maximum(radii[0], 2**-15)]
        else:
            radii = [self.structural(op, ys[0], xs) if xs else np.zeros(ys[0].shape)]
        return [
            Ball(np.asarray(y), np.asarray(_with_flushing(y, _or_unknown(radius))))
            for y, radius in zip(ys, radii, strict=True)
        ]

    def sorted(self, op, xs):
        """The first key moves no further than its elements do. The others may move anywhere."""
        axis, keys = op.axis.data, op.keys.data
        most = [
            np.broadcast_to(x.radius.max(axis, keepdims=True, initial=0), x.radius.shape)
            for x in xs
        ]
        return [most[0], *(_unknown_where(sum(most[:keys]) > 0, each) for each in most[1:])]

    def structural(self, op, y, xs):
        count = {tensor.GatherOp: 1, tensor.ScatterOp: 2}.get(type(op), len(xs))
        data, starts, params = xs[:count], xs[count:], dict(op.params)
        if any(x.radius.any() for x in starts):
            return np.full(y.shape, np.inf)
        kind = params.get("kind", "add" if "precision" in params else "set")
        if "dtype" in params:
            params["dtype"] = np.dtype(np.float64)

        def apply(arrays, **changes):
            indices = (x.centre for x in starts)
            arrays = (np.asarray(x, np.float64) for x in arrays)
            return np.asarray(tensors.MEANINGS[type(op)](*arrays, *indices, **params | changes))

        def summed(arrays):
            return apply(arrays, **({"kind": "add"} if "kind" in params else {}))

        def is_reached(marks):
            return np.isnan(summed(np.where(mark, np.nan, 1) for mark in marks))

        if kind == "set":
            return apply(x.radius for x in data)
        radius = _unknown_where(is_reached(np.isinf(x.radius) for x in data), np.zeros(y.shape))
        if not _is_inexact(y):
            return radius
        if kind in ("max", "min"):
            for ends in zip(*((c[0], c[-1]) for c in map(_corners, data)), strict=True):
                radius = np.maximum(radius, _distance(apply(ends), y))
            return radius
        if (bits := FACTOR_BITS.get(params.get("precision"))) and category(y.dtype) == "f":
            data = [_coarsened(x, bits) for x in data]

        sizes = [np.nan_to_num(np.abs(widened(x.centre)), posinf=0) for x in data]
        grown = [size + x.radius for size, x in zip(sizes, data, strict=True)]
        least, most = apply(sizes), apply(grown)
        info = ml_dtypes.finfo(y.dtype)
        eps = max(min(float(info.eps), 2.0**-23), self.least_eps)  # Halves are summed in f32.
        terms = summed(np.ones(x.shape) for x in sizes) + 1
        error = most - least + terms * (eps * most + TINY)
        if kind == "mul":  # In some order of the factors, a part of the product may not fit.
            extremes = apply(np.maximum(x, 1) for x in grown) / apply(
                np.where(x > 0, np.minimum(x, 1), 1) for x in sizes
            )
            radius = _unknown_where(~(extremes < 1 / float(info.tiny)), radius)
        is_doubtful = is_reached(map(_may_be_zero, data)) | (category(y.dtype) == "c")
        if self.may_attend and isinstance(op, tensor.DotOp):
            # Attention takes nothing from a masked position, even if it is not finite.
            is_doubtful |= apply(np.isfinite(x.centre) for x in data) > 0
        radius = _unknown_where((most > float(info.max)) | (is_doubtful & ~np.isfinite(y)), radius)
        quanta = [_quantum(x) for x in sizes]
        quantum = np.prod(quanta) if "precision" in params else min(quanta)
        is_exact = (most == least) & (most * eps < quantum) & (kind == "add")
        is_exact &= (y != 0) & (y.dtype.kind != "c") & (most * float(info.eps) < quantum)
        rounded = _rounding(y, np.maximum(radius, _or_unknown(error)), self.least_eps)
        return np.where(is_exact | ~np.isfinite(y), radius, rounded)
