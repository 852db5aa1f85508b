"""Batching, from function to function. The front end and `stepwell-opt` share it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Region
from xdsl.utils.exceptions import DiagnosticException

from stepwell.dialects.builder import build
from stepwell.dialects.op import Signature
from stepwell.passes.batching.regions import batch, with_batch
from stepwell.passes.batching.rules import Batch
from stepwell.passes.inline import Transform

__all__ = ["Batch", "Vmap", "batch"]


@dataclass(frozen=True)
class Vmap(Transform):
    """Adds a leading axis of `size` to the arguments at positions `args`, and to all results."""

    name = "vmap"
    size: int = 1
    args: tuple[int, ...] = (0,)

    def transform(self, body: Region) -> Region:
        if self.size < 0:
            raise DiagnosticException(f"the size of a batch cannot be {self.size}")
        arguments = Signature.of(body).arguments
        mapped = self.chosen(self.args, arguments)
        types = [with_batch(t, self.size, m) for t, m in zip(arguments, mapped, strict=True)]
        return build(types, lambda *xs: batch(body, Batch(xs, mapped, self.size)).expanded())
