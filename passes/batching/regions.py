"""The sweep that batches a region, and the rules for the ops that hold regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Operation, Region, SSAValue

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, build, emit_all
from stepwell.dialects.errors import OpError
from stepwell.dialects.op import Signature, yielded
from stepwell.dialects.replay import copy, replay
from stepwell.dialects.types import Type, type_of
from stepwell.passes import sparse
from stepwell.passes.batching.rules import RULES, Batch
from stepwell.passes.dependence import Dependence
from stepwell.passes.sparse import Flags, only, present

_MAPPED = Dependence()


def batch(region: Region, arguments: Batch) -> Batch:
    """Builds here what a region yields for every item of a batch."""
    size = arguments.size
    mapped: set[SSAValue] = set(present(only(region.block.args, arguments.mapped)))

    def rule(op: Operation, values: list[Value]) -> Sequence[Value]:
        if mapped.isdisjoint(op.operands):
            return copy(op, values)
        xs = Batch(values, [operand in mapped for operand in op.operands], size)
        results = _MAPPED.of(op, xs.mapped)
        mapped.update(present(only(op.results, results)))
        if type(op) in REGION_RULES:
            return REGION_RULES[type(op)](op, xs, results)
        if isinstance(op, tensor.CompositeOp):
            return batch(op.decomposition(), xs).expanded(results)
        if type(op) not in RULES:
            raise OpError(op, "this op cannot be batched")
        if size == 0:
            return [alu.constant(0, with_batch(type_of(result), 0)) for result in op.results]
        return RULES[type(op)](op, xs)

    results = replay(region, arguments.values, rule)
    return Batch(results, [result in mapped for result in yielded(region)], size)


def with_batch(type: Type, size: int, mapped: bool = True) -> Type:
    return type.with_shape((size, *type.shape)) if mapped else type


def _body(
    region: Region, arguments: Flags, results: Flags, size: int
) -> Callable[..., list[Value]]:
    return lambda *values: batch(region, Batch(values, arguments, size)).expanded(results)


def _types(region: Region, mapped: Flags, size: int) -> list[Type]:
    arguments = zip(Signature.of(region).arguments, mapped, strict=True)
    return [with_batch(type, size, here) for type, here in arguments]


def _region(region: Region, arguments: Flags, results: Flags, size: int) -> Region:
    return build(_types(region, arguments, size), _body(region, arguments, results, size))


def _select_items(chosen: Value, x: Value, otherwise: Value) -> Value:
    return alu.select(tensor.broadcast(chosen, x.shape, [0]), x, otherwise)


def _swapped(values: Sequence[Value], mapped: Flags) -> list[Value]:
    """Exchanges the batch axis and the axis of a scan's steps."""
    return [tensor.move_axis(x, 0, 1) if m else x for x, m in zip(values, mapped, strict=True)]


def _scan(op: tensor.ScanOp, xs: Batch, results: Flags) -> Sequence[Value]:
    count, (fixed, _, items) = op.carries.data, sparse.scan_parts(op, xs.mapped)
    mapped = [*fixed, *results[:count], *items]
    consts, carries, sequences = sparse.scan_parts(op, xs.expanded(mapped))
    body = _body(op.body, mapped, results, xs.size)
    ys = present(sparse.scan_like(op, consts, carries, _swapped(sequences, items), body))
    return ys[:count] + _swapped(ys[count:], results[count:])


def _while(op: tensor.WhileOp, xs: Batch, results: Flags) -> Sequence[Value]:
    """If items decide for themselves, the loop runs while any goes on, and the others stay put."""
    consts = op.consts.data
    mapped = [*xs.mapped[:consts], *results]
    operands, step = xs.expanded(mapped), _body(op.body, mapped, results, xs.size)
    (uneven,) = _MAPPED.of_region(op.condition, mapped)
    running = _body(op.condition, mapped, [uneven], xs.size)
    if not uneven:
        return present(sparse.while_(operands[:consts], operands[consts:], running, step))

    def any_running(*values: Value) -> list[Value]:
        return [tensor.reduce(values[-1], "or", [0])]

    def masked_step(*values: Value) -> list[Value]:
        *arguments, active = values
        pairs = zip(step(*arguments), arguments[consts:], strict=True)
        carries = [_select_items(active, new, old) for new, old in pairs]
        return carries + running(*arguments[:consts], *carries)

    carries = operands[consts:] + running(*operands)
    return present(sparse.while_(operands[:consts], carries, any_running, masked_step))[:-1]


def _cond(op: tensor.CondOp, xs: Batch, results: Flags) -> Sequence[Value]:
    """If items choose for themselves, every branch runs, and each item selects its results."""
    index, operands = xs.values[0], xs.part(1)
    if not xs.mapped[0]:
        branches = [_body(branch, operands.mapped, results, xs.size) for branch in op.branches]
        return present(sparse.cond(index, operands.values, branches))
    index, outputs = tensor.clamp(index, 0, len(op.branches) - 1), list[Value]()
    # A branch may have an infinite derivative for the items that do not take it.
    guarded = [tensor.has_tangent(x.type) and x.constant is None for x in operands.values]
    values = operands.expanded(guarded)
    mapped = [a or b for a, b in zip(operands.mapped, guarded, strict=True)]
    for number, branch in enumerate(op.branches):
        taken = alu.eq(index, number)
        arguments = [
            _select_items(taken, x, tensor.stop_gradient(x)) if guard else x
            for x, guard in zip(values, guarded, strict=True)
        ]
        new = _body(branch, mapped, results, xs.size)(*arguments)
        outputs = [_select_items(taken, *pair) for pair in zip(new, outputs or new, strict=True)]
    return outputs


def _checkpoint(op: tensor.CheckpointOp, xs: Batch, results: Flags) -> Sequence[Value]:
    body = _body(op.body, xs.mapped, results, xs.size)
    return present(sparse.checkpoint(xs.values, body, op.saves.data))


def _tangents_mapped(op: tensor.CustomJvpOp | tensor.CustomVjpOp, xs: Batch) -> list[bool]:
    has_tangent = [tensor.has_tangent(x.type) for x in xs.values]
    return present(only(xs.mapped, has_tangent)[op.consts.data :])


def _custom_jvp(op: tensor.CustomJvpOp, xs: Batch, results: Flags) -> Sequence[Value]:
    body = _region(op.body, xs.mapped, results, xs.size)
    arguments = [*xs.mapped, *_tangents_mapped(op, xs)]
    rule = _region(op.rule, arguments, [True] * len(yielded(op.rule)), xs.size)
    return emit_all(tensor.CustomJvpOp, xs.values, [body, rule], **op.params)


def _backward(region: Region, fixed: Flags, results: Flags, size: int) -> Region:
    """Every cotangent is mapped. An operand that the items share gets the sum of theirs."""
    mapped = [*fixed, *[True] * (len(region.block.args) - len(fixed))]

    def body(*values: Value) -> list[Value]:
        cotangents = zip(
            batch(region, Batch(values, mapped, size)).expanded(), results, strict=True
        )
        return [ct if own else tensor.reduce(ct, "add", [0]) for ct, own in cotangents]

    return build(_types(region, mapped, size), body)


def _custom_vjp(op: tensor.CustomVjpOp, xs: Batch, results: Flags) -> Sequence[Value]:
    residuals = _MAPPED.of_region(op.forward, xs.mapped)[len(results) :]
    fixed = [*xs.mapped[: op.consts.data], *residuals]
    regions = [
        _region(op.body, xs.mapped, results, xs.size),
        _region(op.forward, xs.mapped, [*results, *residuals], xs.size),
        _backward(op.backward, fixed, _tangents_mapped(op, xs), xs.size),
    ]
    return emit_all(tensor.CustomVjpOp, xs.values, regions, **op.params)


def _custom_linear(op: tensor.CustomLinearOp, xs: Batch, results: Flags) -> Sequence[Value]:
    consts = op.consts.data
    backward = _backward(op.backward, xs.mapped[:consts], xs.mapped[consts:], xs.size)
    return emit_all(tensor.CustomLinearOp, xs.values, [backward], **op.params)


REGION_RULES: dict[type[Operation], Callable[[Any, Batch, Flags], Sequence[Value]]] = {
    tensor.ScanOp: _scan,
    tensor.WhileOp: _while,
    tensor.CondOp: _cond,
    tensor.CheckpointOp: _checkpoint,
    tensor.CustomJvpOp: _custom_jvp,
    tensor.CustomVjpOp: _custom_vjp,
    tensor.CustomLinearOp: _custom_linear,
}
"""`rule(op, operands, mapped)`: the results, of which those marked in `mapped` have the axis."""
