"""With `STEPWELL_CUBLAS=1`, cuBLASLt takes over the plain products on which it measures faster."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stepwell.backends import cache, plan
from stepwell.backends.cuda.batch import Batch
from stepwell.backends.cuda.launches import Function, Routine
from stepwell.backends.gpu.device import Command
from stepwell.backends.gpu.pool import Block
from stepwell.dialects import kernel
from stepwell.dialects.kernel.product import ELEMENTS, PlainProduct
from stepwell.dialects.types import Kind, type_of

if TYPE_CHECKING:
    from stepwell.backends.cuda.cublas import Library
    from stepwell.backends.cuda.runtime import CudaDevice

LEAST_WORK = 512**3
"""Multiplications. A smaller product gains more by starting while the kernel before it runs."""
MARGIN = 0.97
"""The library must win by more than noise does."""
_LAUNCHES, _TRIALS = 4, 3


class Problem(NamedTuple):
    """A kernel's product, and the bytes in each of its buffers."""

    product: PlainProduct
    sizes: tuple[int, ...]


class Times(NamedTuple):
    """The seconds that a product takes."""

    generated: float
    library: float

    @property
    def favour_library(self) -> bool:
        return self.library < MARGIN * self.generated


def problem_of(op: kernel.KernelOp) -> Problem | None:
    product, types = op.product.data, [*map(type_of, op.body.block.args)]
    is_large = product.batch * product.rows * product.columns * product.depth >= LEAST_WORK
    if not product.matrices or not is_large or any(x.kind is not Kind.BUFFER for x in types):
        return None
    return Problem(product, tuple(type.nbytes for type in types))


def is_wanted() -> bool:
    wanted = os.environ.get("STEPWELL_CUBLAS") or "0"
    if wanted not in ("0", "1"):
        raise ValueError(f"STEPWELL_CUBLAS must be 0 or 1, got {wanted!r}")
    return wanted == "1"


class Substitutes:
    def __init__(self, device: CudaDevice) -> None:
        self.device = device
        self.times: dict[str, Times] = {}
        """For each kernel that has been compared with the library, by its key in the cache."""
        self._routines: dict[PlainProduct, Routine] = {}

    def choose(
        self, functions: Sequence[Function], problems: Sequence[Problem | None]
    ) -> dict[int, Routine]:
        """What to call in place of some of a program's kernels, by their numbers."""
        if not is_wanted() or not any(problems) or (library := self._library) is None:
            return {}
        return {
            number: routine
            for number, (function, problem) in enumerate(zip(functions, problems, strict=True))
            if problem and (routine := self._if_faster(library, function, problem))
        }

    @cached_property
    def _library(self) -> Library | None:
        try:
            from stepwell.backends.cuda.cublas import Library

            return Library(self.device)
        except (ImportError, RuntimeError) as error:
            warnings.warn(
                "STEPWELL_CUBLAS is 1, but cuBLASLt cannot be loaded, so generated kernels are "
                f"used (pip install 'stepwell[cublas]'): {error}",
                stacklevel=1,
            )
            return None

    def _if_faster(self, library: Library, function: Function, problem: Problem) -> Routine | None:
        from stepwell.backends.cuda import cublas

        device, product = self.device, problem.product
        setting = f"{device.device_kind} {device.toolchain!r} {library.version}"
        key = cache.key("cublas", setting, repr(problem), function.source.text)
        try:
            routine = self._routines.get(product) or cublas.Matmul(library, product)
            self._routines[product] = routine
            if (times := self.times.get(key) or cache.get(key)) is None:
                cache.put(key, times := self._measure(function, routine, problem))
        except (cublas.Error, MemoryError):
            return None  # The library has no algorithm for it, or there is no room for a trial.
        self.times[key] = times
        return routine if times.favour_library else None

    def _measure(self, function: Function, routine: Routine, problem: Problem) -> Times:
        """Both run as graphs, which leaves out the host, and by turns, since clocks drift."""
        device, blocks = self.device, self._scratch(problem)
        views = [plan.View(memory=i, offset=0, bytes=n) for i, n in enumerate(problem.sizes)]
        launch = Command(plan.Launch(op="launch", kernel=0, buffers=views, scalars=[]), [])
        rivals = [Batch(device, [function], x, [launch] * _LAUNCHES) for x in ({}, {0: routine})]
        with device.timed() as spans:
            for batch in rivals * (1 + _TRIALS):
                batch([block.handle for block in blocks], [])
        seconds = [span.seconds / _LAUNCHES for span in spans[len(rivals) :]]
        return Times(min(seconds[::2]), min(seconds[1::2]))

    def _scratch(self, problem: Problem) -> list[Block]:
        """Buffers of noise. On zeros a chip draws less power, and runs at other speeds."""
        noise = np.random.default_rng(0).standard_normal(65_521, np.float32)
        formats = {matrix.argument: matrix.format for matrix in problem.product.matrices}
        patterns = (
            noise.astype(ELEMENTS[formats.get(i, "f32")]) for i in range(len(problem.sizes))
        )
        return [
            self.device.upload_bytes(np.resize(pattern.view(np.uint8), size))
            for pattern, size in zip(patterns, problem.sizes, strict=True)
        ]
