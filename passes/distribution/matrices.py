"""Contractions on tensor cores. A staged factor is read by the instruction that needs it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu, kernel
from stepwell.dialects.builder import Value, emit, emit_all
from stepwell.dialects.kernel.index import ZERO, Expr
from stepwell.dialects.kernel.layout import Layout
from stepwell.dialects.types import U16, U32, type_of
from stepwell.passes.distribution import fragments, memory
from stepwell.passes.distribution.fragments import Fragment, Place, places, widen
from stepwell.passes.expand import halves

if TYPE_CHECKING:
    from stepwell.passes.distribution.distributor import Distributor

_DECODING = (alu.bitcast.op_type, alu.shl.op_type, kernel.WidenOp)


def reads_directly(op: Operation, operand: SSAValue) -> bool:
    is_matrix = isinstance(op, kernel.ContractOp) and op.instruction.data != "outer"
    return is_matrix and operand is not op.operands[2] and _staged(operand) is not None


def _staged(value: SSAValue) -> kernel.LoadOp | None:
    """The load from shared memory that a factor is, or is decoded from."""
    op = value.owner
    while isinstance(op, _DECODING):
        op = op.operands[0].owner
    if not isinstance(op, kernel.LoadOp) or not isinstance(op.buffer.owner, kernel.SharedOp):
        return None
    return op if op is value.owner or type_of(op.buffer).dtype == U16 else None


def contract(owner: Distributor, op: kernel.ContractOp) -> Fragment:
    layout, format = op.layouts.data[2], op.precision.data
    total = owner.fragment(op.total, layout)
    sums = {place: widen(total.register(layout, place), 2) for place in places(layout)}
    left, right = sorted(
        (_Factor(owner, op, side) for side in (0, 1)), key=lambda x: x.across == layout.vector_axis
    )

    def pair(rows: int, columns: int) -> list[Place]:
        """The two registers of one 16 by 8 sum."""
        return [left.place(2 * rows + half, {right.across: 2 * columns}) for half in (0, 1)]

    def update(
        op_type: type[kernel.MmaOp | kernel.WarpgroupMmaOp],
        factors: list[Value],
        at: list[Place],
        **params: object,
    ) -> None:
        results = emit_all(op_type, [*factors, *(sums[x] for x in at)], (), format=format, **params)
        sums.update(zip(at, results, strict=True))

    steps = range(type_of(op.lhs).shape[left.depth] // kernel.instruction_depth(format))
    if op.instruction.data == "wgmma":
        lefts = [left.matrix(k) if left.load else (left.quarters(0, k), ()) for k in steps]
        at = [place for columns in range(right.count) for place in pair(0, columns)]
        for k, (operands, stride) in enumerate(lefts):
            matrix, own = right.matrix(k)
            update(kernel.WarpgroupMmaOp, matrix + operands, at, strides=own + stride)
        return Fragment(layout, sums)
    for k in steps:
        for columns in range(right.count):
            words = [right.word(columns, 2 * k + half) for half in (0, 1)]
            for rows in range(left.count // 2):
                update(kernel.MmaOp, left.quarters(rows, k) + words, pair(rows, columns))
    return Fragment(layout, sums)


def settle(owner: Distributor, op: kernel.SettleOp) -> Fragment:
    (sums,) = owner.fragments[op.inputs[0]].values()
    registers = emit_all(kernel.SettleOp, list(sums.registers.values()), **op.params)
    return Fragment(sums.layout, dict(zip(sums.registers, registers, strict=True)))


class _Factor:
    """One side of a contraction: `count` registers of 8 rows across, each some words deep."""

    def __init__(self, owner: Distributor, op: kernel.ContractOp, side: int) -> None:
        self.owner, self.value, self.format = owner, op.operands[side], op.precision.data
        self.layout: Layout = op.layouts.data[side]
        (self.depth,) = op.axes.data
        self.across = next(a for a, d in enumerate(self.layout.axes) if d and a != self.depth)
        self.count = self.layout.registers[self.across]
        self.load = _staged(self.value)
        self.register, self.four = cache(self._register), cache(self._four)

    def place(self, across: int, others: Mapping[int, int]) -> Place:
        given = {self.across: across, **others}
        return tuple(given.get(axis, 0) for axis in range(len(self.layout.axes)))

    def quarters(self, rows: int, step: int) -> list[Value]:
        """The words that one instruction takes of a left factor."""
        return [self.word(2 * rows + i % 2, 2 * step + i // 2) for i in range(4)]

    def word(self, across: int, deep: int) -> Value:
        if self.format == "tf32":
            # Both factors give a thread's two neighbours in turn, so the order along K agrees.
            element = kernel.extract(self.register(across, deep // 2), deep % 2)
            return alu.bitcast(element, dtype=U32)
        if self.load:
            return self.four(across // 2, deep // 2)[across % 2 + 2 * (deep % 2)]
        pair = halves.unrounded(self.register(across, deep), kernel.HALVES[self.format])
        lanes = (kernel.extract(pair, lane) for lane in (0, 1))
        return emit(kernel.NarrowOp, *lanes, format=self.format)

    def _register(self, across: int, deep: int) -> Value:
        place = self.place(across, {self.depth: 2 * deep})
        if self.load:
            return memory.load(self.owner, self.load, self.layout, place)
        return self.owner.register(self.value, self.layout, place)

    def _four(self, across: int, deep: int) -> list[Value]:
        thread, is_transposed = self.owner.thread, self._is_transposed()
        row = self._first_row(thread // 32 * 32) + 16 * across + thread // 8 % 2 * 8
        k = thread // 16 % 2 * 8 + 16 * deep
        at = (row, k + thread % 8) if is_transposed else (row + thread % 8, k)
        index, offset = self.owner.arithmetic.address(self._address(*at))
        operands = [self._memory(), index]
        return emit_all(kernel.LoadMatricesOp, operands, offset=offset, transposed=is_transposed)

    def matrix(self, step: int) -> tuple[list[Value], tuple[int, ...]]:
        """The place of a warpgroup instruction's factor, and its stride."""
        row = self._first_row(self.owner.thread // 128 * 128)
        at = self._address(row, Expr(step * kernel.instruction_depth(self.format)))
        piece = self._address(Expr(kernel.SWIZZLE_BYTES // 2), ZERO) - self._address(ZERO, ZERO)
        stride = (piece.offset or 1) if self._is_transposed() else 0
        return [self._memory(), self.owner.arithmetic.scalar(at)], (stride,)

    def _memory(self) -> Value:
        assert self.load is not None
        return self.owner.scalar(self.load.buffer)

    def _first_row(self, thread: Expr) -> Expr:
        return fragments.coordinate(self.layout.axes[self.across], thread, ZERO)

    def _is_transposed(self) -> bool:
        return self._address(ZERO, Expr(1)) - self._address(ZERO, ZERO) != Expr(1)

    def _address(self, across: Expr, deep: Expr) -> Expr:
        def leaf(value: SSAValue) -> Expr:
            if isinstance(value.owner, kernel.IotaOp):
                return across if type_of(value).shape[self.across] > 1 else deep
            return self.owner.element_expr(value)

        assert self.load is not None
        return kernel.expression(self.load.index, leaf)
