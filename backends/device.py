"""What the front end needs from a device: memory, and functions compiled from `tensor` IR."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from stepwell.dialects.types import Type

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

Buffer: TypeAlias = Any
"""A device's own handle on a tensor's elements. The memory is freed with the last reference."""

Executable: TypeAlias = Callable[[Sequence[Buffer]], Sequence[Buffer]]
"""Takes a buffer for each argument, and returns one for each result, maybe before it is filled.

Each result is a buffer of its own. Arguments stay unchanged, except those that the function's
`donated` attribute lists by position: the caller gives these up, and passes none of them twice.
"""


class SharedBuffer:
    """Memory that another library also sees, and that is therefore never written in place."""

    __slots__ = ("handle", "owner", "release")

    def __init__(self, handle: int, owner: object, release: Callable[[object], None]) -> None:
        self.handle, self.owner, self.release = handle, owner, release

    def __del__(self) -> None:
        self.release(self.owner)


class DeviceUnavailableError(RuntimeError):
    """The machine lacks a device. The message says how to get it."""


class AllocationError(MemoryError):
    """A device has no room. A call allocates before it starts, so its arguments are intact."""


class Device(ABC):
    platform: str
    """`wasm`, `webgpu`, `cuda` or `reference`."""
    device_kind: str
    """The hardware, in words."""
    id = 0
    is_emulated = False
    """Whether a GPU's work is really done by the CPU."""
    sharing: Any = None
    """What lends buffers to other libraries and borrows theirs, if the device can."""

    @abstractmethod
    def upload(self, array: NDArray[Any]) -> Buffer:
        """A copy of an array, which has a supported element type but any strides."""

    @abstractmethod
    def download(self, buffer: Buffer, type: Type) -> NDArray[Any]:
        """A copy of a buffer's elements, once they are computed."""

    @abstractmethod
    def compile(self, module: ModuleOp) -> Executable:
        """Compiles the function `main`. The module is used up."""

    def tune(self, module: ModuleOp) -> Executable:
        """As `compile`, but with the schedules that measure fastest."""
        return self.compile(module)

    def synchronize(self) -> None:  # noqa: B027
        """Waits for all the work given so far."""

    def __repr__(self) -> str:
        return f"<{self.platform}: {self.device_kind}>"


class Callback(NamedTuple):
    """A host function that `tensor.callback` can name."""

    function: Callable[..., Sequence[NDArray[Any]]]
    arguments: tuple[Type, ...]
    results: tuple[Type, ...]


CALLBACKS: dict[str, Callback] = {}
