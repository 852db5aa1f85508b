"""Finding the kernels that a library's matrix product could stand in for."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import BlockArgument, Operation, SSAValue

from stepwell.dialects import alu, kernel
from stepwell.dialects.kernel.index import Var
from stepwell.dialects.kernel.product import ELEMENTS, Matrix, PlainProduct, ProductParam
from stepwell.dialects.types import F32, DType, type_of
from stepwell.passes.base import KernelPass
from stepwell.passes.schedule.domain import Access, Domain

_FORMATS = {dtype: name for name, dtype in ELEMENTS.items()}


@dataclass(frozen=True)
class MarkProducts(KernelPass):
    """Describes each kernel that only multiplies two matrices, if a library could do so too."""

    name = "mark-products"

    def transform(self, kernel: kernel.KernelOp) -> None:
        if self.target.has_blas and (product := _recognise(kernel)):
            kernel.product = ProductParam(product)


def _recognise(op: kernel.KernelOp) -> PlainProduct | None:
    domain = Domain(op)
    if len(domain.reductions) != 1 or not domain.products:
        return None
    (product,), stores = domain.products, [x for x in domain.accesses if x.is_store]
    contract, row, column, depth = product.op, product.row, product.column, product.depth
    if row is None or column is None or len(stores) != 1 or not _starts_at_zero(contract):
        return None
    batch = [axis for axis in range(len(domain.extents)) if axis not in (row, column, depth)]
    if len(batch) > 1 or contract.axes.data != (depth,):
        return None

    (store,), dtype = stores, type_of(contract.lhs).dtype
    assert isinstance(store.op, kernel.StoreOp)
    stored = _before(alu.bitcast, store.op.value)
    loads: dict[object, Access] = {access.op: access for access in domain.accesses}
    lhs, rhs = (loads.get(_before(alu.bitcast, x).owner) for x in (contract.lhs, contract.rhs))
    is_plain = store.op.combine.data == "set" and _before(alu.convert, stored) is contract.result
    if not (lhs and rhs and is_plain) or type_of(stored).dtype not in (dtype, F32):
        return None
    left = _matrix(domain, lhs, dtype, batch, row, depth)
    right = _matrix(domain, rhs, dtype, batch, depth, column)
    result = _matrix(domain, store, type_of(stored).dtype, batch, row, column)
    if not (left and right and result) or result.argument in (left.argument, right.argument):
        return None
    rows, columns, length = (domain.extents[axis] for axis in (row, column, depth))
    precision = contract.precision.data
    return PlainProduct((left, right, result), domain.size(batch), rows, columns, length, precision)


def _starts_at_zero(op: kernel.ContractOp) -> bool:
    total = op.total.owner
    return isinstance(total, alu.ConstantOp) and not total.number and type_of(op.total).dtype == F32


def _before(row: alu.Row, value: SSAValue) -> SSAValue:
    """The operand of the op that makes a value, if that is of this row; else the value."""
    op = value.owner
    return op.operands[0] if isinstance(op, Operation) and type(op) is row.op_type else value


def _matrix(
    domain: Domain, access: Access, dtype: DType, batch: list[int], row: int, column: int
) -> Matrix | None:
    """What an access reads or writes, if that is whole rows or whole columns, evenly spaced."""
    buffer, axes = access.op.buffer, {*batch, row, column}
    strides = {x.number: weight for x, weight in access.address.terms if isinstance(x, Var)}
    if access.op.mask or len(strides) < len(access.address.terms) or strides.keys() != axes:
        return None
    is_packed = any(
        strides[inner] == 1 and strides[outer] >= domain.extents[inner]
        for inner, outer in ((row, column), (column, row))
    )
    if not is_packed or min(strides.values()) < 0 or dtype not in _FORMATS:
        return None
    if not isinstance(buffer, BlockArgument) or access.itemsize != dtype.itemsize:
        return None
    between, offset = sum(strides[axis] for axis in batch), access.address.offset
    return Matrix(buffer.index, _FORMATS[dtype], offset, between, strides[row], strides[column])
