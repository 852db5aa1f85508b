"""What each pass assumes of its input, beyond that it is valid.

A pipeline sees to this itself, so only IR that comes from a user is checked.
"""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from stepwell.dialects import alu, kernel, tensor
from stepwell.dialects.errors import OpError
from stepwell.dialects.replay import functions
from stepwell.dialects.types import Kind, type_of
from stepwell.passes.arrange import ArrangeConstants
from stepwell.passes.base import TargetPass
from stepwell.passes.bufferise import Bufferise
from stepwell.passes.decompose import Decompose
from stepwell.passes.fusion import Fuse
from stepwell.passes.inline import STEERING, Transform
from stepwell.passes.legalise import LegaliseTypes
from stepwell.passes.legalise.sweep import split_types
from stepwell.passes.pairing import PairFactors
from stepwell.passes.quads import QuadFactors
from stepwell.passes.repack import RepackFactors
from stepwell.passes.schedule import trips
from stepwell.passes.schedule.domain import Domain
from stepwell.passes.split_reductions import SplitReductions
from stepwell.passes.tiling import Tile, legality

_ON_TENSORS = (
    *(Transform, Decompose, LegaliseTypes, ArrangeConstants),
    *(QuadFactors, PairFactors, RepackFactors, SplitReductions, Fuse, Bufferise),
)
_DECOMPOSED = (tensor.ConvOp, tensor.CumulativeOp, tensor.ScanOp, tensor.SortOp)
_FUSED = (
    *(alu.AluOp, tensor.IotaOp, tensor.ViewOp, tensor.PadOp, tensor.ConcatenateOp),
    *(tensor.GatherOp, tensor.ScatterOp, tensor.ReduceOp, tensor.DotOp),
)


def check(step: ModulePass, module: ModuleOp) -> None:
    """Raises `OpError` if it is too early or too late for a pass, or a schedule is illegal."""
    kernels = [op for op in module.ops if isinstance(op, kernel.KernelOp)]
    if isinstance(step, Tile):
        for op in kernels:
            if op.form.data == Tile.FORM:
                _check_schedule(op, step)
    if not isinstance(step, _ON_TENSORS):
        return
    for function in functions(module):
        _check_function(function, step)
    if isinstance(step, Bufferise):
        for op in kernels:
            if op.form.data != Tile.FORM:
                raise OpError(op, "`bufferise` must run before `tile`")


def _check_function(function: func.FuncOp, step: ModulePass) -> None:
    for op in function.walk():
        values = op.results if op is not function else function.args
        if any(type_of(x).kind is Kind.BUFFER for x in values):
            raise OpError(op, f"`{step.name}` takes tensors, so it must run before `bufferise`")
        if isinstance(step, TargetPass) and (earlier := next(_missing(step, op), None)):
            raise OpError(op, f"`{step.name}` cannot take this op; run `{earlier}` first")


def _missing(step: TargetPass, op: Operation) -> Iterator[str]:
    """The passes before `step` that would have removed an op."""
    if isinstance(step, Decompose):
        return
    types = [type_of(x) for x in (*op.operands, *op.results)]
    is_computed = isinstance(op, _FUSED)
    if isinstance(op, (func.CallOp, *STEERING)):
        yield "inline"
    if isinstance(op, _DECOMPOSED) or (is_computed and not all(type.size for type in types)):
        yield "decompose"
    if isinstance(step, Fuse) and any(type.dtype in split_types(step.target) for type in types):
        yield "legalise-types"
    is_free = isinstance(op, tensor.ReshapeOp)
    if (
        isinstance(step, Bufferise)
        and (is_computed or isinstance(op, alu.ConstantOp))
        and not is_free
    ):
        yield "fuse"


def _check_schedule(op: kernel.KernelOp, step: Tile) -> None:
    domain, schedule = Domain(op), op.schedule.data
    if domain.extents and not schedule.axes:
        raise OpError(op, "`tile` needs a schedule; pin one, or run `schedule` first")
    try:
        legality.check(domain, schedule, step.target)
    except legality.IllegalScheduleError as error:
        raise OpError(op, f"illegal schedule: {error}") from None
    trips.check(op, step.target)
