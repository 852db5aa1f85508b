"""Transposition: one sweep, from last to first, over a function that is linear."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xdsl.ir import Operation, Region, SSAValue

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value, located
from stepwell.dialects.op import yielded
from stepwell.dialects.replay import Values, copy, live_ops, replay
from stepwell.dialects.types import Type, type_of
from stepwell.passes import sparse
from stepwell.passes.autodiff.cotangents import COTANGENTS
from stepwell.passes.autodiff.errors import DerivativeError
from stepwell.passes.autodiff.partial import split
from stepwell.passes.sparse import Sparse, flags, present, spread, without, zero_filled


def transpose(region: Region, arguments: Sparse, cotangents: Sparse) -> Sparse:
    """Builds here the cotangents of the missing arguments, in which the region must be linear.

    Each loop or branch in the region must be wholly known or wholly linear, as `split` leaves it.
    """
    known: Values = {ssa: x for ssa, x in zip(region.block.args, arguments, strict=True) if x}
    linear = []
    for op in live_ops(region.block):
        if all(operand in known for operand in op.operands):
            with located(op.location):
                results = copy(op, [known[operand] for operand in op.operands])
            known.update(zip(op.results, results, strict=True))
        else:
            linear.append(op)

    sums: dict[SSAValue, Value] = {}

    def contribute(values: Sequence[SSAValue], terms: Sparse) -> None:
        for value, term in zip(values, terms, strict=False):
            if term and term.type.size and value not in known:
                sums[value] = _add(sums[value], term) if value in sums else term

    contribute(yielded(region), cotangents)
    for op in reversed(linear):
        cts = [sums.pop(result, None) for result in op.results]
        if any(cts):
            xs = [known.get(operand) for operand in op.operands]
            with located(op.location):
                contribute(op.operands, TRANSPOSES.get(type(op), _single)(op, xs, cts))
    return [sums.get(argument) for argument in region.block.args]


def split_and_transpose(region: Region, arguments: Sparse, cotangents: Sparse) -> Sparse:
    """`transpose`, for any region that is linear in the missing arguments."""
    _, residuals, rest, _ = split(region, arguments, [True] * len(cotangents))
    missing = [x is None for x in arguments]
    results = transpose(rest, [*residuals, *[None] * sum(missing)], cotangents)
    return spread(results[len(residuals) :], missing)


def _add(a: Value, b: Value) -> Value:
    """`a + b`, without building the zeros around what gathers and slices send back."""
    for total, term in ((a, b), (b, a)):
        if isinstance(term.op, tensor.ScatterOp) and term.op.kind.data == "add":
            base, *rest = term.operands
            if base.constant == 0:
                return copy(term.op, [total, *rest])[0]
        if joined := _joined(total, term):
            return joined
    return a + b


def _joined(first: Value, second: Value) -> Value | None:
    """pad(a) + pad(b) -> pad(concatenate(a, b)), if along one axis `b` starts where `a` stops."""
    if not isinstance(first.op, tensor.PadOp) or not isinstance(second.op, tensor.PadOp):
        return None
    (a, a_fill), (b, b_fill), pads = first.operands, second.operands, (first.op, second.op)
    amounts = zip(*(amount.data for pad in pads for amount in (pad.low, pad.high)), strict=True)
    padded = [(axis, edges) for axis, edges in enumerate(amounts) if any(edges)]
    plain = a_fill.constant == b_fill.constant == 0 and not any(any(p.interior.data) for p in pads)
    if not plain or len(padded) != 1:
        return None
    ((axis, (before, a_after, b_before, after)),) = padded
    if min(before, after, a_after, b_before) < 0 or before + a.shape[axis] != b_before:
        return None
    parts = [
        part
        for x in (a, b)
        for part in (
            x.operands if isinstance(x.op, tensor.ConcatenateOp) and x.op.axis.data == axis else [x]
        )
    ]
    return tensor.pad_axis(tensor.concatenate(parts, axis), 0, axis, before, after)


def _single(op: Any, xs: Sparse, cts: Sparse) -> Sparse:
    operands = [x or type_of(operand) for x, operand in zip(xs, op.operands, strict=True)]
    rule = COTANGENTS.get(type(op))
    results = rule(op, *cts, *operands) if rule else None
    if results is None:
        raise DerivativeError(
            op,
            "cannot transpose an op that is not linear in its operands\n"
            "  hint: a custom_jvp rule must be linear in the tangents, and a function given to "
            "linear_transpose in its arguments",
        )
    return results


def _linear_types(values: Sequence[SSAValue], xs: Sparse) -> list[Type | None]:
    return without(map(type_of, values), flags(xs))


def _scan(op: tensor.ScanOp, xs: Sparse, cts: Sparse) -> Sparse:
    """Runs the other way. It carries the carries' cotangents, and sums those of the invariants."""
    consts, carries, sequences = sparse.scan_parts(op, xs)
    first, count = len(consts), len(carries)
    carry_types = [type_of(result) for result in op.results[:count]]
    sums = zero_filled([None] * first, _linear_types(op.operands[:first], consts))

    def body(*values: Value | None) -> Sparse:
        fixed, totals, rest = values[:first], values[first : 2 * first], values[2 * first :]
        items, outputs = rest[count : count + len(sequences)], rest[count + len(sequences) :]
        results = transpose(op.body, [*fixed, *[None] * count, *items], rest[:count] + outputs)
        to_consts, to_carries, to_items = sparse.scan_parts(op, results)
        terms = zip(totals, to_consts, strict=True)
        summed = [_add(total, term) if total and term else total for total, term in terms]
        return [*summed, *zero_filled(to_carries, carry_types), *to_items]

    return sparse.scan(
        consts,
        sums + zero_filled(cts[:count], carry_types),
        [*sequences, *cts[count:]],
        body,
        length=op.length.data,
        reverse=not op.reverse.data,
    )


def _cond(op: tensor.CondOp, xs: Sparse, cts: Sparse) -> Sparse:
    index, *operands = xs
    if index is None:
        return _single(op, xs, cts)
    types, count = _linear_types(op.operands[1:], operands), len(operands)

    def body(branch: Region, *values: Value | None) -> Sparse:
        return zero_filled(transpose(branch, values[:count], values[count:]), types)

    return [None, *sparse.cond(index, [*operands, *cts], [partial(body, b) for b in op.branches])]


def _while(op: tensor.WhileOp, xs: Sparse, cts: Sparse) -> Sparse:
    raise DerivativeError(
        op,
        "reverse-mode differentiation does not work for while_loop, or for fori_loop with bounds "
        "that are not known while tracing: there is no telling how many steps to keep\n"
        "  hint: use scan, or fori_loop with Python integers as bounds, or forward mode",
    )


def _checkpoint(op: tensor.CheckpointOp, xs: Sparse, cts: Sparse) -> Sparse:
    return split_and_transpose(op.body, [x and tensor.opaque(x) for x in xs], cts)


def _custom_linear(op: tensor.CustomLinearOp, xs: Sparse, cts: Sparse) -> Sparse:
    fixed = xs[: op.consts.data]
    if not all(fixed):
        return _single(op, xs, cts)
    results = replay(op.backward, present([*fixed, *zero_filled(cts, map(type_of, op.results))]))
    return [*[None] * len(fixed), *(None if ct.constant == 0 else ct for ct in results)]


TRANSPOSES: dict[type[Operation], Callable[[Any, Sparse, Sparse], Sparse]] = {
    tensor.ScanOp: _scan,
    tensor.CondOp: _cond,
    tensor.WhileOp: _while,
    tensor.CheckpointOp: _checkpoint,
    tensor.CustomLinearOp: _custom_linear,
}
"""`rule(op, xs, cts)`: the operands' cotangents. The linear operands are the gaps in `xs`."""
