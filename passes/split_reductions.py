"""Long reductions with few results, as two steps of which the first has many."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.replay import functions, rebuild, replace_body
from stepwell.dialects.types import F32, category, type_of
from stepwell.passes.base import TargetPass
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.gpu.blocks import SHORTEST_SIDE, Problem, ranked
from stepwell.passes.schedule.sizes import ceil_div, power_below, round_up


@dataclass(frozen=True)
class SplitReductions(TargetPass):
    """Splits the reductions and contractions that would leave most processors idle."""

    name = "split-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            if any(self._parts(inner) > 1 for inner in function.walk()):
                replace_body(function, rebuild(function.body, self._split))

    def _parts(self, op: Operation) -> int:
        if not isinstance(op, tensor.ReduceOp | tensor.DotOp):
            return 1
        shape, results = type_of(op.operands[0]).shape, type_of(op.result).size
        axes = op.axes.data if isinstance(op, tensor.ReduceOp) else op.lhs_contract.data
        length, processors = math.prod(shape[axis] for axis in axes), self.target.processors
        if isinstance(op, tensor.DotOp):
            batch = math.prod(shape[axis] for axis in op.lhs_batch.data)
            sides = [type_of(x).size // batch // length for x in op.operands]
            if not self.target.has_threads:
                wide, own = max(
                    (op.lhs, op.lhs_contract),
                    (op.rhs, op.rhs_contract),
                    key=lambda x: type_of(x[0]).size,
                )
                is_by_rows = min(sides) <= 16 and type_of(wide).rank - 1 not in own.data
                if is_by_rows and batch == 1 and type_of(wide).nbytes >= 2**23 and length >= 1024:
                    return processors  # Each core then reads whole rows, one after another.
                return length // 2048 if length > 8192 and (min(sides) > 4 or results < 16) else 1
            if min(sides) >= SHORTEST_SIDE:
                dtype, precision = type_of(op.lhs).dtype, op.precision.data
                format = "bf16" if dtype.itemsize == 2 else precision
                left, right = (
                    type_of(x).rank - 1 not in own.data
                    for x, own in ((op.lhs, op.lhs_contract), (op.rhs, op.rhs_contract))
                )
                coarse = format if category(dtype) == "f" and format != "highest" else None
                problem = Problem(batch, (sides[0], sides[1]), (length,), coarse, (left, right))
                return _best_split(problem, self.target)
        if not self.target.has_threads:
            if len(shape) - 1 not in axes and results >= 16:
                return length // 4096 if length > 16384 else 1
            return min(length // 2**15, 64 // results)
        is_minor = len(shape) - 1 in axes or isinstance(op, tensor.DotOp)
        blocks, enough = (results, 8192) if is_minor else (ceil_div(results, 16), 1024)
        if blocks >= 2 * processors or length <= 2 * enough or results * length < 2**17:
            return 1
        return min(ceil_div(16 * processors, blocks), 4 * length // enough)

    def _split(self, op: Operation, operands: list[Value]) -> Value | None:
        parts = self._parts(op)
        if parts < 2:
            return None
        if isinstance(op, tensor.ReduceOp):
            return _split_reduction(operands[0], op.kind.data, op.axes.data, parts)
        assert isinstance(op, tensor.DotOp)
        return _split_contraction(op, *operands, parts=parts, pads=self.target.has_threads)


@lru_cache(256)
def _best_split(problem: Problem, target: Capabilities) -> int:
    (length,), results = problem.lengths, problem.batch * math.prod(problem.sides)

    def time(parts: int) -> float:
        split = problem._replace(batch=problem.batch * parts, lengths=(_share(length, parts),))
        summing = 3000 + results * parts / 500 if parts > 1 else 0
        # The model is rough, so a split must promise a clear gain.
        return (ranked(split, target)[0].time + summing) * (1.2 if parts > 1 else 1)

    most = min(length // 256, 4 * target.processors * 2**14 // results)
    counts = {*range(1, 17), *(n << k for n in (5, 6, 7, 8) for k in range(2, 7))}
    return min((n for n in sorted(counts) if n <= max(most, 1)), key=time)


def _share(length: int, parts: int) -> int:
    return round_up(ceil_div(length, parts), 32)


def _cut(
    x: Value, axes: tuple[int, ...], first: tuple[int, ...], parts: int, *, pads: bool = False
) -> tuple[Value, Value | None]:
    """`x` as [first..., parts, other..., chunk], and the rest as [first..., other..., rest].

    If it `pads` with zeros, there is no rest.
    """
    others = tensor.free_axes(x.rank, first, axes)
    x = tensor.transpose(x, (*first, *others, *axes))
    kept = x.shape[: x.rank - len(axes)]
    length = math.prod(x.shape[len(kept) :])
    x = tensor.reshape(x, (*kept, length))
    chunk = _share(length, parts) if pads else _chunk(length, parts)
    if pads:
        extra, length = -length % chunk, round_up(length, chunk)
        x = tensor.pad_axis(x, 0, len(kept), 0, extra)
    whole = length // chunk * chunk
    main = tensor.reshape(
        tensor.slice_axis(x, len(kept), 0, whole), (*kept, -(-whole // chunk), chunk)
    )
    rest = tensor.slice_axis(x, len(kept), whole, length) if whole < length else None
    return tensor.move_axis(main, len(kept), len(first)), rest


def _chunk(length: int, parts: int) -> int:
    """A round length near `length / parts`, and one that leaves nothing over if there is such."""
    ideal = length // parts
    counts = range(parts, parts // 2, -1)
    exact = (length // n for n in counts if n > 1 and length % (16 * n) == 0)
    return next(exact, power_below(ideal))


def _split_reduction(x: Value, kind: str, axes: tuple[int, ...], parts: int) -> Value:
    main, rest = _cut(x, axes, (), parts)
    total = tensor.reduce(tensor.reduce(main, kind, [main.rank - 1]), kind, [0])
    if rest is None:
        return total
    return alu.COMBINERS[kind](total, tensor.reduce(rest, kind, [rest.rank - 1]))


def _split_contraction(
    op: tensor.DotOp, lhs: Value, rhs: Value, *, parts: int, pads: bool
) -> Value:
    dtype, batch = type_of(op.result).dtype, len(op.lhs_batch.data)
    wide = F32 if category(dtype) == "f" and dtype.itemsize < 4 else dtype

    def product(x: Value, y: Value, batch: int) -> Value:
        axes = ([x.rank - 1], [y.rank - 1]), (range(batch), range(batch))
        return tensor.dot_general(x, y, *axes, precision=op.precision.data, dtype=wide)

    left, left_rest = _cut(lhs, op.lhs_contract.data, op.lhs_batch.data, parts, pads=pads)
    right, right_rest = _cut(rhs, op.rhs_contract.data, op.rhs_batch.data, parts, pads=pads)
    total = tensor.reduce(product(left, right, batch + 1), "add", [batch])
    if left_rest is not None and right_rest is not None:
        total += product(left_rest, right_rest, batch)
    return alu.convert(total, dtype=dtype)
