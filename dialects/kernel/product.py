"""A kernel that only multiplies two matrices, described as a library would be told of it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.irdl import irdl_attr_definition

from stepwell.dialects.kernel.halves import HALVES
from stepwell.dialects.params import Param
from stepwell.dialects.types import F32

ELEMENTS = {"f32": F32, **HALVES}
"""The type of each format that a matrix may have."""


@dataclass(frozen=True)
class Matrix:
    """A batch of matrices in one of the kernel's buffers. Distances are in elements."""

    argument: int
    format: str
    offset: int
    batch_stride: int
    row_stride: int
    column_stride: int

    @property
    def transposed(self) -> Matrix:
        return replace(self, row_stride=self.column_stride, column_stride=self.row_stride)


@dataclass(frozen=True)
class PlainProduct:
    """`result = left @ right`, summed in f32. Without `matrices`, it stands for no product."""

    matrices: tuple[Matrix, ...] = ()
    """The left side, the right side and the result."""
    batch: int = 1
    rows: int = 1
    columns: int = 1
    depth: int = 1
    precision: str = "highest"
    """As in `kernel.contract`."""

    @property
    def transposed(self) -> PlainProduct:
        """The same work, as `result.T = right.T @ left.T`."""
        left, right, result = (matrix.transposed for matrix in self.matrices)
        return replace(self, matrices=(right, left, result), rows=self.columns, columns=self.rows)


@irdl_attr_definition
class ProductParam(Param[PlainProduct]):
    name = "kernel.product"
    HOLDS = PlainProduct
