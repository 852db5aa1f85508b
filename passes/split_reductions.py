"""Long reductions with few results, as two steps of which the first has many."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value
from stepwell.dialects.replay import functions, replace_op
from stepwell.dialects.types import F32, category, type_of
from stepwell.passes import contractions
from stepwell.passes.base import TargetPass
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.fusion.access import combined_extent
from stepwell.passes.schedule.gpu.blocks import SHORTEST_SIDE, best_split, share
from stepwell.passes.sizes import ceil_div, power_below


@dataclass(frozen=True)
class SplitReductions(TargetPass):
    """Splits the reductions and contractions that would leave most processors idle."""

    name = "split-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            parts = {inner: n for inner in function.walk() if (n := self._parts(inner)) > 1}
            for streamed in contractions.in_attention(function, self.target) if parts else ():
                parts.pop(streamed, None)
            for inner, count in parts.items():
                replace_op(inner, partial(self._split, inner, count))

    def _parts(self, op: Operation) -> int:
        if not isinstance(op, tensor.ReduceOp | tensor.DotOp):
            return 1
        length, results = combined_extent(op), type_of(op.result).size
        if isinstance(op, tensor.ReduceOp):
            is_minor = type_of(op.x).rank - 1 in op.axes.data
            choose = _gpu_parts if self.target.has_threads else _cpu_parts
            return choose(length, results, is_minor, self.target)
        problem = contractions.problem(op)
        if self.target.has_threads:
            if min(problem.sides) < SHORTEST_SIDE:
                return _gpu_parts(length, results, True, self.target)
            return best_split(problem, self.target)[1]
        wide = max(contractions.sides(op), key=lambda side: type_of(side.value).size)
        is_by_rows = min(problem.sides) <= 16 and problem.batch == 1 and wide.is_across
        if is_by_rows and type_of(wide.value).nbytes >= 2**21 and length >= 512:
            return self.target.processors  # Each core then reads whole rows, one after another.
        return length // 2048 if length > 8192 and (min(problem.sides) > 4 or results < 16) else 1

    def _split(self, op: Operation, parts: int, *operands: Value) -> Value:
        if isinstance(op, tensor.ReduceOp):
            return _split_reduction(operands[0], op.kind.data, op.axes.data, parts)
        assert isinstance(op, tensor.DotOp)
        return _split_contraction(op, [*operands], parts, pads=self.target.has_threads)


def _cpu_parts(length: int, results: int, is_minor: bool, target: Capabilities) -> int:
    if not is_minor and results >= 16:
        # Each core takes whole rows, unless they are long enough to be shared out.
        is_large = length * results >= 2**18 and length >= 256 and results < 4096
        return max(length // 4096 if length > 16384 else 1, target.processors if is_large else 1)
    return min(length // 2**15, 64 // results)


def _gpu_parts(length: int, results: int, is_minor: bool, target: Capabilities) -> int:
    blocks, enough = (results, 8192) if is_minor else (ceil_div(results, 16), 1024)
    # A block can go over a part of this length dozens of times before its threads' trips run out.
    fewest = ceil_div(length, 16 * target.max_trips)
    if blocks >= 2 * target.processors or length <= 2 * enough or results * length < 2**17:
        return fewest
    return max(min(ceil_div(16 * target.processors, blocks), 4 * length // enough), fewest)


def _cut(rows: Value, batch: int, parts: int, *, pads: bool = False) -> tuple[Value, Value | None]:
    """[batch..., other..., length] as [batch..., parts, other..., chunk], and what is left over.

    If it `pads` with zeros, nothing is.
    """
    *kept, length = rows.shape
    chunk = share(length, parts) if pads else _chunk(length, parts)
    if pads:
        rows = tensor.pad_axis(rows, 0, len(kept), 0, -length % chunk)
    count, left = divmod(rows.shape[-1], chunk)
    main = tensor.slice_axis(rows, len(kept), 0, count * chunk)
    main = tensor.move_axis(tensor.reshape(main, (*kept, count, chunk)), len(kept), batch)
    return main, tensor.slice_axis(rows, len(kept), count * chunk, length) if left else None


def _chunk(length: int, parts: int) -> int:
    """A round length near `length / parts`, and one that leaves nothing over if there is such."""
    ideal = length // parts
    counts = range(parts, parts // 2, -1)
    exact = (length // n for n in counts if n > 1 and length % (16 * n) == 0)
    unit = power_below(ideal // 16)
    return next(exact, ideal // unit * unit)


def _split_reduction(x: Value, kind: str, axes: tuple[int, ...], parts: int) -> Value:
    main, rest = _cut(contractions.rows_of(x, tensor.free_axes(x.rank, axes), axes), 0, parts)
    total = tensor.reduce(tensor.reduce(main, kind, [main.rank - 1]), kind, [0])
    if rest is None:
        return total
    return alu.COMBINERS[kind](total, tensor.reduce(rest, kind, [rest.rank - 1]))


def _split_contraction(op: tensor.DotOp, operands: list[Value], parts: int, *, pads: bool) -> Value:
    dtype, batch = type_of(op.result).dtype, len(op.lhs_batch.data)
    wide = F32 if category(dtype) == "f" and dtype.itemsize < 4 else dtype
    (left, left_rest), (right, right_rest) = (
        _cut(side.as_rows(x), batch, parts, pads=pads)
        for side, x in zip(contractions.sides(op), operands, strict=True)
    )
    partial_sums = contractions.product(op, left, right, batch + 1, dtype=wide)
    total = tensor.reduce(partial_sums, "add", [batch])
    if left_rest is not None and right_rest is not None:
        total += contractions.product(op, left_rest, right_rest, batch, dtype=wide)
    return alu.convert(total, dtype=dtype)
