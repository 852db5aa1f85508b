"""What the passes need to know about a target. Each back end supplies its own records."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from stepwell.dialects.types import DType, Type
from stepwell.passes.sizes import ceil_div

if TYPE_CHECKING:
    from stepwell.dialects.kernel.schedule import Schedule
    from stepwell.passes.schedule.domain import Domain


@dataclass(frozen=True, eq=False, kw_only=True)
class Capabilities:
    name: str

    # Types and arithmetic.
    registers: frozenset[DType]
    """The element types that thread-form values may have. The others are emulated or refused."""
    storage: Mapping[DType, DType]
    """The element type of a buffer, where it is not that of its tensor."""
    native: Callable[[str, DType], bool]
    """Whether the printer's spelling of an `alu` row is right for every operand of this type."""

    # The shape of the machine.
    max_threads: int
    """Threads in a block. A CPU has one: its blocks are chunks of work for a thread pool."""
    subgroup_size: int = 1
    """Threads that can shuffle values among themselves; 1 if none can."""
    processors: int
    """How many blocks can run at once, roughly."""
    shared_bytes: int
    """Shared memory for a block."""
    overlaps_shared: bool = False
    """Whether shared buffers of different phases take the same memory."""
    max_trips: int = 2**63
    """On a GPU, the trips that a thread's loops may take in all."""
    accumulators: int = 8
    """On a CPU, the vectors that the engine keeps in registers through a product's inner loop."""
    unroll: int = 4
    """On a CPU, the steps of that loop that are best written out."""
    defers_arithmetic: bool = False
    """Whether the engine puts every load first and spills, unless the steps are fenced."""
    aligned_vectors: bool = True
    """Whether a vector's address must be a multiple of its size."""
    atomics: frozenset[DType] = frozenset()
    """The buffer element types on which a combining store can be atomic."""

    instructions: frozenset[str] = frozenset()
    """Which it has of `narrow` (with `widen`), `half`, `multiply_pairs`, `multiply_quads`,
    `copy_async`, `copy_box`, `prefetch`, `mma` and `wgmma`."""
    has_blas: bool = False
    """Whether the runtime can give a plain matrix product to a library."""

    # Buffers.
    max_buffers: int
    """Bindings for a kernel."""
    max_binding_bytes: int = 2**63
    """A larger buffer spans several bindings."""
    suballocates: bool = True
    """Whether buffers that are in use together may lie in one arena."""

    propose_schedules: Callable[[Domain, Capabilities], Iterator[Schedule]] = field(repr=False)
    """Schedules for a kernel, the most promising first."""

    @property
    def has_threads(self) -> bool:
        """Whether a block is many threads, as on a GPU, and not one that runs loops."""
        return self.max_threads > 1

    def bindings(self, type: Type) -> int:
        """How many of a kernel's bindings a tensor takes."""
        return ceil_div(type.size * self.stored_as(type.dtype).itemsize, self.max_binding_bytes)

    def stored_as(self, dtype: DType) -> DType:
        return self.storage.get(dtype, dtype)
