"""Repacking: a copy of a large factor, laid out as warpgroup instructions read it fastest."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.kernel import BOX_ALIGNMENT, SWIZZLE_BYTES
from stepwell.dialects.replay import functions, rebuild, replace_body
from stepwell.dialects.types import type_of
from stepwell.passes import contractions
from stepwell.passes.base import TargetPass
from stepwell.passes.schedule.gpu.blocks import SHORTEST_SIDE, best_split, copy_time


@dataclass(frozen=True)
class RepackFactors(TargetPass):
    """Transposes and aligns the factors of tensor-core products, where the copy pays for itself."""

    name = "repack-factors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op) if "wgmma" in self.target.instructions else ():
            dots = [inner for inner in function.walk() if isinstance(inner, tensor.DotOp)]
            chosen: dict[Operation, tuple[bool, ...]] = {
                dot: copies for dot in dots if any(copies := self._copies(dot))
            }
            for streamed in contractions.in_attention(function, self.target) if chosen else ():
                chosen.pop(streamed, None)
            if chosen:
                replace_body(function, rebuild(function.body, partial(_repack, chosen)))

    def _copies(self, op: tensor.DotOp) -> tuple[bool, ...]:
        """Which of the sides to copy."""
        problem = contractions.problem(op)
        if problem.format is None or min(problem.sides) < SHORTEST_SIDE:
            return ()
        types = [*map(type_of, op.operands)]
        awkward = [
            is_awkward or type.shape[-1] * type.dtype.itemsize % BOX_ALIGNMENT > 0
            for is_awkward, type in zip(problem.is_awkward, types, strict=True)
        ]

        def time(copies: tuple[bool, ...]) -> float:
            left, right = (x and not copied for x, copied in zip(awkward, copies, strict=True))
            copying = sum(copy_time(2 * type.nbytes) for type in itertools.compress(types, copies))
            return best_split(problem._replace(is_awkward=(left, right)), self.target)[0] + copying

        options = (
            (False, True) if is_awkward and not contractions.repeats(x) else (False,)
            for is_awkward, x in zip(awkward, op.operands, strict=True)
        )
        return min(itertools.product(*options), key=time)


def _repack(
    chosen: dict[Operation, tuple[bool, ...]], op: Operation, operands: list[Value]
) -> Value | None:
    if op not in chosen:
        return None
    assert isinstance(op, tensor.DotOp)
    factors = []
    for side, x, is_copied in zip(contractions.sides(op), operands, chosen[op], strict=True):
        x = side.as_rows(x)
        x = tensor.pad_axis(x, 0, x.rank - 1, 0, -x.shape[-1] % (SWIZZLE_BYTES // x.dtype.itemsize))
        factors.append(emit(tensor.OpaqueOp, x, stored=True) if is_copied else x)
    return contractions.product(op, factors[0], factors[1], len(op.lhs_batch.data))
