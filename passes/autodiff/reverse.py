"""Reverse mode is forward mode, split into what is known and what is linear, then transposed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Region

from stepwell.dialects.builder import Value
from stepwell.dialects.nodes import dismantle
from stepwell.dialects.op import Signature, yielded
from stepwell.passes.autodiff.backward import transpose
from stepwell.passes.autodiff.errors import DerivativeError
from stepwell.passes.autodiff.forward import with_tangents
from stepwell.passes.autodiff.partial import split
from stepwell.passes.sparse import Flags, Sparse, present, zero_filled


class Linearised(NamedTuple):
    results: list[Value]
    residuals: list[Value]
    linear: Region
    """Maps the residuals and the perturbed arguments' tangents to the results' tangents."""


def linearise(
    region: Region, primals: Sequence[Value], perturbed: Flags, count: int | None = None
) -> Linearised:
    """Builds a region here, with all that the derivative of its first `count` results needs."""
    both, size = with_tangents(region, perturbed, count), len(yielded(region))
    deferred = [place >= size for place in range(len(yielded(both)))]
    known, residuals, linear, _ = split(both, [*primals, *[None] * sum(perturbed)], deferred)
    if not all(known[:size]):
        assert both.block.last_op is not None
        message = "a custom_jvp rule returned a primal result that depends on the tangents"
        raise DerivativeError(both.block.last_op, message)
    dismantle(both)
    return Linearised(present(known), residuals, linear)


def pull_back(linear: Region, residuals: Sequence[Value], cotangents: Sparse) -> list[Value]:
    """The cotangents of the arguments that were perturbed, given those of the results."""
    types = Signature.of(linear).arguments[len(residuals) :]
    results = transpose(linear, [*residuals, *[None] * len(types)], cotangents)
    return present(zero_filled(results[len(residuals) :], types))
