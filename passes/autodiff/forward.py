"""Forward mode: one sweep that builds each op and, beside it, its tangent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from xdsl.ir import Operation, Region, SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, build, emit_all
from stepwell.dialects.op import Signature, yielded
from stepwell.dialects.replay import copy, rebuild, replay
from stepwell.dialects.types import type_of
from stepwell.passes import sparse
from stepwell.passes.autodiff.errors import DerivativeError
from stepwell.passes.autodiff.tangents import TANGENTS
from stepwell.passes.dependence import Dependence
from stepwell.passes.sparse import Body, Flags, Sparse, flags, only, present, spread, types_of

Duals: TypeAlias = tuple[Sequence[Value], Sparse]
"""Some values, and their tangents."""


def jvp(region: Region, primals: Sequence[Value], tangents: Sparse) -> Duals:
    """Builds a region here, and returns its results and their tangents. A gap stands for zero."""
    known: dict[SSAValue, Value | None] = dict(zip(region.block.args, tangents, strict=True))

    def rule(op: Operation, xs: list[Value]) -> Sequence[Value]:
        ts = [known.get(operand) for operand in op.operands]
        if not any(ts) or not any(_differentiable(op.results)):
            return copy(op, xs)
        results, result_tangents = DUALS.get(type(op), _single)(op, xs, ts)
        known.update(zip(op.results, result_tangents, strict=True))
        return results

    return replay(region, primals, rule), [known.get(result) for result in yielded(region)]


def with_tangents(region: Region, perturbed: Flags, count: int | None = None) -> Region:
    """`region`, with the perturbed arguments' tangents after its arguments, and those of its
    first `count` results (by default, all) after its results."""
    arguments = Signature.of(region).arguments
    size = len(arguments)

    def body(*values: Value) -> list[Value]:
        results, tangents = jvp(region, values[:size], spread(values[size:], perturbed))
        return [*results, *_explicit(results[:count], tangents[:count])]

    return build([*arguments, *present(only(arguments, perturbed))], body)


def _explicit(primals: Sequence[Value], tangents: Sparse) -> list[Value]:
    """A tangent, be it zero, for each of `primals` that can have one."""
    types = only(types_of(primals), [tensor.has_tangent(x.type) for x in primals])
    return present(sparse.zero_filled(tangents, types))


def _differentiable(values: Sequence[SSAValue]) -> list[bool]:
    return [tensor.has_tangent(type_of(value)) for value in values]


def _perturbs(op: Operation, operands: Flags) -> list[bool]:
    if isinstance(op, tensor.StopGradientOp):
        return [False]
    if isinstance(op, alu.AluOp) and not any(only(op.ROW.partials, operands)):
        return [False]
    return list(operands) if isinstance(op, tensor.SortOp) else _differentiable(op.results)


_PERTURBED = Dependence(_perturbs)


def _single(op: Any, xs: Sequence[Value], ts: Sparse) -> Duals:
    if isinstance(op, tensor.CompositeOp):
        return jvp(op.decomposition(), xs, ts)
    if type(op) not in TANGENTS:
        raise DerivativeError(op, "this op has no derivative")
    (y,) = copy(op, xs)
    return [y], [TANGENTS[type(op)](op, y, xs, ts)]


def _sort(op: tensor.SortOp, xs: Sequence[Value], ts: Sparse) -> Duals:
    """Tangents follow the permutation."""
    shape, axis = xs[0].shape, op.axis.data
    if 0 in shape:
        return xs, ts
    starts = [tensor.iota(shape, along) for along in range(len(shape))]
    *ys, starts[axis] = copy(op, [*xs, starts[axis]])
    moved = [t and tensor.gather(t, starts, range(t.rank), [1] * t.rank) for t in ts]
    return ys, [t and tensor.reshape(t, shape) for t in moved]


# Control flow takes each value followed by its tangent, so every count of operands doubles.


def _paired(xs: Sequence[Value], ts: Sparse, required: Flags | None = None) -> list[Value | None]:
    if required is not None:
        ts = sparse.zero_filled(ts, only(types_of(xs), required[: len(xs)]))
    return [value for pair in zip(xs, ts, strict=True) for value in pair]


def _unpaired(pairs: Sparse) -> Duals:
    return present(pairs[::2]), pairs[1::2]


def _on_pairs(region: Region, perturbed: Flags) -> Body:
    return lambda *pairs: _paired(*jvp(region, *_unpaired(pairs)), perturbed)


def _scan(op: tensor.ScanOp, xs: Sequence[Value], ts: Sparse) -> Duals:
    perturbed = _PERTURBED.of(op, flags(ts))
    consts, carries, items = zip(sparse.scan_parts(op, xs), sparse.scan_parts(op, ts), strict=True)
    operands = _paired(*consts), _paired(*carries, perturbed), _paired(*items)
    return _unpaired(sparse.scan_like(op, *operands, _on_pairs(op.body, perturbed)))


def _while(op: tensor.WhileOp, xs: Sequence[Value], ts: Sparse) -> Duals:
    perturbed, consts = _PERTURBED.of(op, flags(ts)), op.consts.data
    results = sparse.while_(
        _paired(xs[:consts], ts[:consts]),
        _paired(xs[consts:], ts[consts:], perturbed),
        lambda *pairs: replay(op.condition, pairs[::2]),
        _on_pairs(op.body, perturbed),
    )
    return _unpaired(results)


def _cond(op: tensor.CondOp, xs: Sequence[Value], ts: Sparse) -> Duals:
    perturbed = _PERTURBED.of(op, flags(ts))
    branches = [_on_pairs(branch, perturbed) for branch in op.branches]
    return _unpaired(sparse.cond(xs[0], _paired(xs[1:], ts[1:]), branches))


def _checkpoint(op: tensor.CheckpointOp, xs: Sequence[Value], ts: Sparse) -> Duals:
    body = _on_pairs(op.body, _PERTURBED.of(op, flags(ts)))
    return _unpaired(sparse.checkpoint(_paired(xs, ts), body, op.saves.data))


def _argument_tangents(
    op: tensor.CustomJvpOp | tensor.CustomVjpOp, xs: Sequence[Value], ts: Sparse
) -> list[Value]:
    consts = op.consts.data
    reached = _PERTURBED.of_region(op.body, flags(ts[:consts]) + [False] * len(ts[consts:]))
    if any(reached):
        raise DerivativeError(
            op,
            "the function is differentiated with respect to a value that it closes over, which "
            "its rule does not cover\n  hint: pass the value as an argument",
        )
    return _explicit(xs[consts:], ts[consts:])


def _custom_jvp(op: tensor.CustomJvpOp, xs: Sequence[Value], ts: Sparse) -> Duals:
    results, count = replay(op.rule, [*xs, *_argument_tangents(op, xs, ts)]), len(op.results)
    return results[:count], spread(results[count:], _differentiable(op.results))


def _custom_vjp(op: tensor.CustomVjpOp, xs: Sequence[Value], ts: Sparse) -> Duals:
    results, count = replay(op.forward, xs), len(op.results)
    fixed = [*xs[: op.consts.data], *results[count:]]
    operands = fixed + _argument_tangents(op, xs, ts)
    tangents = emit_all(tensor.CustomLinearOp, operands, [rebuild(op.backward)], consts=len(fixed))
    return results[:count], spread(tangents, _differentiable(op.results))


def _refuse(message: str) -> Callable[[Operation, Sequence[Value], Sparse], Duals]:
    def rule(op: Operation, xs: Sequence[Value], ts: Sparse) -> Duals:
        raise DerivativeError(op, message)

    return rule


DUALS: dict[type[Operation], Callable[[Any, Sequence[Value], Sparse], Duals]] = {
    tensor.SortOp: _sort,
    tensor.ScanOp: _scan,
    tensor.WhileOp: _while,
    tensor.CondOp: _cond,
    tensor.CheckpointOp: _checkpoint,
    tensor.CustomJvpOp: _custom_jvp,
    tensor.CustomVjpOp: _custom_vjp,
    tensor.CustomLinearOp: _refuse("a custom_vjp function has no forward-mode derivative"),
    tensor.CallbackOp: _refuse(
        "a callback has no derivative\n  hint: give it one with custom_jvp or custom_vjp"
    ),
}
"""The rules that build an op's results as well as their tangents."""
