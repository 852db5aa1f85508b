"""Loads and stores of registers: as vectors where the lanes are adjacent, else lane by lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from stepwell.dialects import alu, kernel, loops
from stepwell.dialects.builder import Value, emit_all
from stepwell.dialects.kernel.index import Expr
from stepwell.dialects.kernel.layout import Layout
from stepwell.dialects.types import U32, Kind, scalar, type_of, vector
from stepwell.passes.distribution import fragments
from stepwell.passes.distribution.addresses import at_lane, lane_stride
from stepwell.passes.distribution.fragments import Place, lanes_from, places, widen
from stepwell.passes.expand import legal

if TYPE_CHECKING:
    from stepwell.passes.distribution.distributor import Distributor


def load(owner: Distributor, op: kernel.LoadOp, layout: Layout, place: Place) -> Value:
    buffer, dtype = owner.scalar(op.buffer), type_of(op.result).dtype

    def read(address: Expr, mask: Value, lanes: int, _: Place) -> Sequence[Value]:
        index, offset = owner.arithmetic.address(address)
        type = vector(lanes, dtype) if lanes > 1 else scalar(dtype)
        return [kernel.load(buffer, index, mask, type=type, offset=offset)]

    return _access(owner, op, layout, place, read, owner.always)[0]


def copied_load(op: kernel.StoreOp) -> kernel.LoadOp | None:
    """The load whose tile an asynchronous store can take straight from memory."""
    source, (layout,) = op.value.owner, op.layouts.data
    if not op.asynchronous.data or not isinstance(source, kernel.LoadOp):
        return None
    dtype = type_of(op.buffer).dtype
    fits = type_of(source.buffer).dtype == dtype and layout.lanes * dtype.itemsize in (4, 8, 16)
    return source if fits else None


def store(owner: Distributor, op: kernel.StoreOp) -> None:
    (layout,), buffer = op.layouts.data, owner.scalar(op.buffer)
    # Where several threads hold an element, the first of them stores it.
    first = sum(
        (fragments.thread_digit(owner.thread, d) * d.stride for d in layout.thread_digits), Expr()
    )
    is_first = owner.arithmetic.test(first - owner.thread)
    is_argument = op.buffer.owner is owner.op.body.block
    is_read = any(isinstance(use.operation, kernel.LoadOp) for use in op.buffer.uses)
    if is_first.constant is None and is_argument and is_read:
        emit_all(kernel.BarrierOp, [])

    if source := copied_load(op):
        loops.if_(is_first, lambda: _copy(owner, source, op))
        return
    values = owner.fragment(op.value, layout)

    def write(address: Expr, mask: Value, lanes: int, place: Place) -> Sequence[Value]:
        index, offset = owner.arithmetic.address(address)
        value = widen(values.register(layout, place), lanes) if lanes > 1 else values.element(place)
        combine = op.combine.data
        if combine != "set" and not owner.target.has_threads:
            old = kernel.load(buffer, index, mask, type=value.type, offset=offset)
            value, combine = legal(owner.target, alu.COMBINERS[combine], old, value), "set"
        kernel.store(buffer, index, value, mask, offset=offset, combine=combine)
        return []

    for place in places(layout):
        _access(owner, op, layout, place, write, is_first)


def _copy(owner: Distributor, source: kernel.LoadOp, op: kernel.StoreOp) -> Sequence[Value]:
    (layout,), buffers = op.layouts.data, (owner.scalar(op.buffer), owner.scalar(source.buffer))

    def copy(address: Expr, mask: Value, lanes: int, place: Place) -> Sequence[Value]:
        to, to_offset = owner.arithmetic.address(owner.element_expr(op.index, layout, place))
        at, offset = owner.arithmetic.address(address)
        if lanes * buffers[0].dtype.itemsize < 4:
            bits = kernel.load(buffers[1], at, mask, dtype=U32, offset=offset)
            kernel.store(buffers[0], to, bits, offset=to_offset)
        else:
            operands = [buffers[0], to, buffers[1], at, *([] if mask.constant else [mask])]
            emit_all(kernel.CopyAsyncOp, operands, count=lanes, offsets=(to_offset, offset))
        return []

    for place in places(layout):
        # A copy takes a vector only if its lanes are adjacent at both ends.
        ends = ((x, owner.expr(x.index, layout, place, layout.lanes)) for x in (source, op))
        is_run = all(
            at and lane_stride(at) and _is_whole(owner, x, at, layout.lanes) for x, at in ends
        )
        _access(owner, source, layout, place, copy, owner.always, as_vector=is_run)
    return ()


def _access(
    owner: Distributor,
    op: kernel.LoadOp | kernel.StoreOp,
    layout: Layout,
    place: Place,
    touch: Callable[[Expr, Value, int, Place], Sequence[Value]],
    enabled: Value,
    *,
    as_vector: bool = True,
) -> Sequence[Value]:
    """Touches a register's memory. `as_vector` lets one access serve all its lanes."""
    lanes, conditions = layout.lanes, kernel.conjuncts(op.mask) if op.mask else []

    def by_lane() -> Sequence[Value]:
        results: list[Value] = []
        for each in lanes_from(layout, place):
            mask = enabled
            for condition in conditions:
                if isinstance(condition.owner, kernel.TestOp):
                    mask &= owner.arithmetic.test(owner.element_expr(condition, layout, each))
                else:
                    mask &= owner.fragment(condition, layout).element(each)
            results += touch(owner.element_expr(op.index, layout, each), mask, 1, each)
        return [kernel.pack(results)] if results else []

    address = owner.expr(op.index, layout, place, lanes) if lanes > 1 and as_vector else None
    if address is None or not _is_whole(owner, op, address, lanes):
        return by_lane()
    mask, is_uniform = enabled, True
    for condition in conditions:
        if isinstance(condition.owner, kernel.TestOp):
            expr = owner.expr(condition, layout, place, lanes)
            if expr is None or (stride := lane_stride(expr := expr.sign_test())) is None:
                return by_lane()
            mask &= owner.arithmetic.test(at_lane(expr, 0 if stride > 0 else lanes - 1))
            is_uniform &= stride == 0
        elif (value := owner.register(condition, layout, place)).type.kind is Kind.SCALAR:
            mask &= value
        else:
            return by_lane()
    width = lanes if lane_stride(address) else 1
    if is_uniform:
        return touch(at_lane(address, 0), mask, width, place)
    if width == 1:
        return by_lane()

    def widened(values: Sequence[Value]) -> Sequence[Value]:
        return [widen(value, lanes) for value in values]

    return loops.if_(
        mask,
        lambda: touch(at_lane(address, 0), owner.always, lanes, place),
        lambda: widened(by_lane()),
    )


def _is_whole(
    owner: Distributor, op: kernel.LoadOp | kernel.StoreOp, address: Expr, lanes: int
) -> bool:
    """Whether one access can serve all of a register's lanes."""
    stride = lane_stride(address)
    if isinstance(op, kernel.LoadOp) and stride == 0:
        return True
    if isinstance(op, kernel.StoreOp) and op.combine.data != "set" and owner.target.has_threads:
        return False
    is_aligned = not owner.target.aligned_vectors or at_lane(address, 0).is_multiple_of(lanes)
    return stride == 1 and is_aligned
