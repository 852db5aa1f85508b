"""Weights that never change are packed as they are loaded, and not again in every call.

A function's `constants` attribute gives a number to each of its first arguments. It promises that
an argument with that number is always the same array, in whatever layout the module asks for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue, Use

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value, build
from stepwell.dialects.kernel.arrangement import Arrangement, Arrangements
from stepwell.dialects.params import Ints
from stepwell.dialects.replay import functions, replace_body, replay
from stepwell.dialects.types import F32, Shape, Type, type_of
from stepwell.passes import contractions
from stepwell.passes.base import TargetPass
from stepwell.passes.schedule.cpu.chunks import LANES
from stepwell.passes.schedule.cpu.panels import FIRST_LEVEL_BYTES
from stepwell.passes.schedule.cpu.products import FEW_ROWS
from stepwell.passes.sizes import ceil_div

_WIDTH = 2 * LANES
"""The columns in the register tile of a product with many rows."""


@dataclass(frozen=True)
class ArrangeConstants(TargetPass):
    """On a CPU, asks for constants in panels if every use of them would pack them so."""

    name = "arrange-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.target.has_threads:
            return
        depths = defaultdict[int, set[int | None]](set)
        for function in functions(op):
            if numbers := _constants(function):
                streamed = contractions.in_attention(function, self.target)
                for x, number in numbers.items():
                    depths[number].update(_packed_depth(use, streamed) for use in x.uses)
        # There is only one copy of a constant, so all its uses must agree.
        agreed = {n: axis for n, own in depths.items() for axis in (0, 1) if own == {axis}}
        arranged: dict[int, Arrangement] = {}
        for function in functions(op):
            numbers = {x: n for x, n in _constants(function).items() if n in agreed}
            if numbers:
                arranged |= {n: _panels(n, type_of(x), agreed[n]) for x, n in numbers.items()}
                _take_panels(function, {x: agreed[n] for x, n in numbers.items()})
        if arranged:
            op.attributes["arrangements"] = Arrangements((*arrangements(op), *arranged.values()))


def arrangements(module: ModuleOp) -> tuple[Arrangement, ...]:
    """What a module's host must do to its constants."""
    asked = module.attributes.get("arrangements")
    return asked.data if isinstance(asked, Arrangements) else ()


def _constants(function: FuncOp) -> dict[SSAValue, int]:
    numbers = function.attributes.get("constants")
    return dict(zip(function.args, numbers.data, strict=False)) if isinstance(numbers, Ints) else {}


def _packed_depth(use: Use, streamed: Set[Operation]) -> int | None:
    """The contracted axis of a matrix, if this use is a product that would pack it."""
    op = use.operation
    if not isinstance(op, tensor.DotOp) or use.index != 1 or op in streamed:
        return None
    type, (rows, columns) = type_of(op.rhs), contractions.problem(op).sides
    is_matrix = type.rank == 2 and len(op.rhs_contract.data) == 1 and type.dtype == F32
    is_large = rows > FEW_ROWS and columns >= 2 * _WIDTH and type.nbytes > FIRST_LEVEL_BYTES
    return op.rhs_contract.data[0] if is_matrix and is_large else None


def _shape(matrix: Type, depth: int) -> Shape:
    return ceil_div(matrix.shape[1 - depth], _WIDTH), matrix.shape[depth], _WIDTH


def _panels(number: int, matrix: Type, depth: int) -> Arrangement:
    strides = matrix.shape[1], 1
    across = strides[1 - depth]
    return Arrangement(number, _shape(matrix, depth), (_WIDTH * across, strides[depth], across))


def _take_panels(function: FuncOp, depths: Mapping[SSAValue, int]) -> None:
    """Takes these arguments as panels. The matrices become views, which fuse away."""

    def taken(x: SSAValue) -> Type:
        return type_of(x).with_shape(_shape(type_of(x), depths[x])) if x in depths else type_of(x)

    def matrix(x: SSAValue, given: Value) -> Value:
        if x not in depths:
            return given
        count, length, _ = given.shape
        padded = tensor.reshape(tensor.move_axis(given, 0, 1), (length, count * _WIDTH))
        columns = type_of(x).shape[1 - depths[x]]
        return tensor.move_axis(tensor.slice_axis(padded, 1, 0, columns), 0, depths[x])

    def body(*given: Value) -> list[Value]:
        return replay(function.body, [*map(matrix, function.args, given)])

    replace_body(function, build([*map(taken, function.args)], body, ReturnOp))
