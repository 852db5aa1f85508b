"""The part of a GPU runtime that does not depend on the driver: transfers, and following a plan."""

from __future__ import annotations

import math
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from stepwell.backends import forks, plan
from stepwell.backends.compilation import CompilingDevice
from stepwell.backends.device import CALLBACKS, Buffer, DeviceUnavailableError, Executable
from stepwell.backends.gpu.pool import Block, Pool, size_class
from stepwell.backends.plan import Artifact, Kernel, Step
from stepwell.dialects.types import DType, Type, category
from stepwell.passes.capabilities import Capabilities

Bytes: TypeAlias = NDArray[np.uint8]

Action: TypeAlias = Callable[[list[int], list[int]], None]
"""Does some of a plan's steps, given the handle of each memory and the value of each scalar."""

BATCH_COMMANDS = 4096
"""The most launches and copies that a loop adds to one submission or graph."""


class Command(NamedTuple):
    """A launch or a copy, out of loops that were unrolled."""

    step: plan.Launch | plan.Copy
    scalars: list[tuple[int, int]]
    """For each scalar that the kernel takes, its number and what to add to its value."""


class Span(NamedTuple):
    """How long the device worked on something."""

    name: str
    seconds: float


class Stopwatch(NamedTuple):
    """A timing in progress. A batch adds to `laps` a name, and a function that gives seconds."""

    each_launch: bool
    laps: list[tuple[str, Callable[[], float]]]


class _Forked(NamedTuple):
    """Takes the place of a device's lock in a forked child, where the driver would hang."""

    platform: str

    def __enter__(self) -> None:
        raise DeviceUnavailableError(
            f"the {self.platform} device was opened before this process was forked, and its driver "
            "does not survive that\n  hint: start processes with "
            "`multiprocessing.get_context('spawn')`, or use the wasm device in them"
        )

    def __exit__(self, *_: object) -> None:
        pass


class GpuDevice(CompilingDevice[Artifact[Kernel]]):
    """A device with one queue of work, which runs behind the caller."""

    def __init__(self, target: Capabilities, toolchain: str) -> None:
        """`toolchain` stands for whatever else decides what `build_kernels` makes."""
        self.target, self.toolchain = target, toolchain
        self.pool = Pool(self.create_memory, self.destroy_memories)
        self.lock: AbstractContextManager[object] = threading.RLock()
        """Held around every use of the driver."""
        forks.in_child(partial(setattr, self, "lock", _Forked(self.platform)))
        self.stopwatch: Stopwatch | None = None

    @abstractmethod
    def create_memory(self, nbytes: int) -> int:
        """The handle of new memory. Raises `MemoryError` if there is no room."""

    @abstractmethod
    def destroy_memories(self, handles: list[int]) -> None:
        """Frees memory, which the work given so far may still use."""

    @abstractmethod
    def write(self, handle: int, offset: int, data: Bytes) -> None:
        """Queues a copy of what `data`, which is not empty, holds now."""

    @abstractmethod
    def read(self, handle: int, offset: int, into: Bytes) -> None:
        """Waits for the work given so far, and fills `into`, which is not empty."""

    @abstractmethod
    def build_kernels(self, module: ModuleOp) -> list[Kernel]:
        """What `load_kernels` needs to know of each kernel of a lowered module."""

    @abstractmethod
    def load_kernels(self, kernels: list[Kernel]) -> Callable[[list[Command]], Action]:
        """Prepares kernels, and returns what makes one batch out of commands that use them."""

    def upload(self, array: NDArray[Any]) -> Buffer:
        return self.upload_bytes(self._encode(array))

    def upload_bytes(self, data: Bytes) -> Block:
        with self.lock:
            [block] = self.pool.take([size_class(data.size)])
            if data.size:
                self.write(block.handle, 0, data)
        return block

    def download(self, buffer: Buffer, type: Type) -> NDArray[Any]:
        with self.lock:
            return self._fetch(buffer.handle, 0, type)

    def build(self, module: ModuleOp) -> Artifact[Kernel]:
        return plan.flatten(module, self.build_kernels(module))

    def load(self, artifact: Artifact[Kernel]) -> Executable:
        with self.lock:
            return _Program(self, artifact)

    @contextmanager
    def timed(self, *, each_launch: bool = False) -> Iterator[list[Span]]:
        """Times, by the device's own clock, the compiled functions that are called inside.

            with device.timed() as spans:
                step(state, batch)
            seconds = sum(span.seconds for span in spans)

        The list is filled at the end. It has a span for each batch of launches, from the start of
        the first to the end of the last; most calls are one batch. With `each_launch`, kernels run
        apart, which is slower, and each launch has a span with its kernel's name.
        """
        spans: list[Span] = []
        with self.lock:
            outer = self.stopwatch
            self.stopwatch = stopwatch = Stopwatch(each_launch, [])
            try:
                yield spans
            finally:
                self.stopwatch = outer
            spans += [Span(name, seconds()) for name, seconds in stopwatch.laps]

    def call_back(self, step: plan.Callback, handles: list[int]) -> None:
        function, arguments, results = CALLBACKS[step["callee"]]
        places = [(handles[view["memory"]], view["offset"]) for view in step["buffers"]]
        inputs = [self._fetch(*place, type) for place, type in zip(places, arguments, strict=False)]
        outputs = zip(places[len(inputs) :], results, function(*inputs), strict=True)
        for place, type, output in outputs:
            if type.size:
                self.write(*place, self._encode(np.asarray(output, type.dtype).reshape(type.shape)))

    def _encode(self, array: NDArray[Any]) -> Bytes:
        """An array as its buffer holds it."""
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        elements, stored = (
            np.ascontiguousarray(array, dtype).ravel(),
            self.target.stored_as(dtype),
        )
        if stored != dtype:
            elements = elements.view(_bits(dtype)).astype(stored)
        return elements.view(np.uint8)

    def _fetch(self, handle: int, offset: int, type: Type) -> NDArray[Any]:
        elements = np.empty(type.size, self.target.stored_as(type.dtype))
        if type.size:
            self.read(handle, offset, elements.view(np.uint8))
        if elements.dtype != type.dtype:
            elements = elements.astype(_bits(type.dtype), copy=False).view(type.dtype)
        return elements.reshape(type.shape)


def _bits(dtype: DType) -> DType:
    """The type whose values widen to what is stored for `dtype`."""
    return np.dtype(f"u{dtype.itemsize}") if category(dtype) == "f" else dtype


class _Program:
    """An `Executable`. The steps between two waits for the device go to it as one batch."""

    def __init__(self, device: GpuDevice[Kernel], artifact: Artifact[Kernel]) -> None:
        self.device, self.plan = device, artifact.plan
        self.sizes = [size_class(nbytes) for nbytes in self.plan["allocations"]]
        self.constants = [
            device.upload_bytes(np.frombuffer(c, np.uint8)) for c in artifact.constants
        ]
        self.make_batch = device.load_kernels(artifact.kernels)
        self.run = self.sequence(self.plan["steps"])

    def __call__(self, arguments: Sequence[Block]) -> list[Block]:
        if len(arguments) != len(self.plan["arguments"]):
            raise TypeError(f"expected {len(self.plan['arguments'])} buffers, got {len(arguments)}")
        with self.device.lock:
            blocks = [*arguments, *self.device.pool.take(self.sizes), *self.constants]
            self.run([block.handle for block in blocks], self.plan["scalars"].copy())
        return [blocks[memory] for memory in self.plan["results"]]

    def run_at(self, arguments: list[int], results: Sequence[int]) -> None:
        """Runs on the caller's memory, given by its handles. No argument may be donated."""
        given = dict(zip(self.plan["results"], results, strict=True))
        others = {m: size for m, size in enumerate(self.sizes, len(arguments)) if m not in given}
        with self.device.lock:
            blocks = self.device.pool.take(others.values())
            given.update(zip(others, [block.handle for block in blocks], strict=True))
            handles = [*arguments, *map(given.__getitem__, sorted(given))]
            self.run(handles + [x.handle for x in self.constants], self.plan["scalars"].copy())

    def sequence(self, steps: list[Step]) -> Action:
        actions: list[Action] = []
        for batched, group in groupby(steps, lambda step: _length([step]) <= BATCH_COMMANDS):
            if not batched:
                actions += map(self.host_step, group)
            elif commands := list(_unroll(list(group), {})):
                actions.append(self.make_batch(commands))

        def run(handles: list[int], scalars: list[int]) -> None:
            for action in actions:
                action(handles, scalars)

        return actions[0] if len(actions) == 1 else run

    def host_step(self, step: Step) -> Action:
        device = self.device
        match step["op"]:
            case "for":
                return self.loop(step)
            case "while":
                test, body = self.sequence(step["test"]), self.sequence(step["body"])

                def run(handles: list[int], scalars: list[int]) -> None:
                    test(handles, scalars)
                    while scalars[step["scalar"]]:
                        body(handles, scalars)
                        test(handles, scalars)

            case "if":
                then, otherwise = self.sequence(step["then"]), self.sequence(step["otherwise"])

                def run(handles: list[int], scalars: list[int]) -> None:
                    (then if scalars[step["scalar"]] else otherwise)(handles, scalars)

            case "read":

                def run(handles: list[int], scalars: list[int]) -> None:
                    view = step["buffer"]
                    data = np.empty(view["bytes"], np.uint8)
                    device.read(handles[view["memory"]], view["offset"], data)
                    number = int.from_bytes(data.tobytes(), "little", signed=step["signed"])
                    scalars[step["scalar"]] = int(number >= step["threshold"])

            case "callback":

                def run(handles: list[int], scalars: list[int]) -> None:
                    device.call_back(step, handles)

        return run

    def loop(self, step: plan.For) -> Action:
        """A loop that is too long for one batch, or that waits for the device."""
        counter, trips = step["scalar"], range(step["start"], step["stop"])
        stride = max(1, int(BATCH_COMMANDS // max(_length(step["body"]), 1)))
        whole = len(trips) // stride * stride

        def several(count: int) -> Action:
            """So many trips, from the counter's present value on."""
            return self.sequence([{**step, "start": 0, "stop": count}])

        body = self.sequence(step["body"]) if stride == 1 else several(stride)
        rest = several(len(trips) - whole)

        def run(handles: list[int], scalars: list[int]) -> None:
            for scalars[counter] in trips[:whole:stride]:
                body(handles, scalars)
            scalars[counter] = trips.start + whole
            rest(handles, scalars)

        return run


def _length(steps: list[Step]) -> float:
    """How many commands some steps unroll to; infinite if the host has to take part."""
    length = 0.0
    for step in steps:
        if step["op"] != "for":
            length += 1 if step["op"] in ("launch", "copy") else math.inf
        elif step["stop"] > step["start"]:
            length += (step["stop"] - step["start"]) * _length(step["body"])
    return length


def _unroll(steps: list[Step], trips: dict[int, int]) -> Iterator[Command]:
    for step in steps:
        if step["op"] == "for":
            for trip in range(step["start"], step["stop"]) if step["body"] else ():
                yield from _unroll(step["body"], {**trips, step["scalar"]: trip})
        elif step["op"] == "launch":
            yield Command(step, [(scalar, trips.get(scalar, 0)) for scalar in step["scalars"]])
        elif step["op"] == "copy":
            yield Command(step, [])
