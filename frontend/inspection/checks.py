"""Finding a wrong number: the op that makes a NaN, or at which two devices disagree.

A call runs compiled, as it always does. Only if its results are at fault is it followed again, op
by op, from the same arguments.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue

from stepwell.backends.device import Buffer, Device, Executable
from stepwell.backends.reference.tensors import widened
from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, build, outside
from stepwell.dialects.op import Signature, yielded
from stepwell.dialects.replay import copy, entry, live_ops, rebuild
from stepwell.dialects.types import category, type_of
from stepwell.frontend.config import Compiler, as_device, using
from stepwell.frontend.errors import DeviceMismatchError
from stepwell.frontend.execution import module_of
from stepwell.frontend.inspection.lines import Line, describe
from stepwell.frontend.inspection.stepping import Arrays, Stepper, compute, is_computed


def debug_nans(new_val: bool = True) -> AbstractContextManager[None]:
    """Inside, a result with a NaN raises `FloatingPointError`, which names the op that made it."""
    return using(checker=NANS if new_val else None)


def compare_with(
    device: Device | str = "reference", *, tolerance: float = 1e-4
) -> AbstractContextManager[None]:
    """Inside, all work also runs on `device`, and other results raise `DeviceMismatchError`.

    Floats may differ by `tolerance` times their array's largest finite element.
    """
    if not 0 <= tolerance < np.inf:
        raise ValueError(f"the tolerance must be finite and not negative, got {tolerance}")
    return using(checker=_Agreement(as_device(device), tolerance))


class _Check:
    """A `Checker`."""

    def __call__(self, device: Device, module: ModuleOp, compiler: Compiler) -> Executable:
        body = entry(module).body
        types = Signature.of(body)

        def arrays(buffers: Sequence[Buffer], types: Iterable[Any]) -> Arrays:
            return list(map(device.download, buffers, types))

        if any(isinstance(op, tensor.CallbackOp) and op.results for op in body.walk()):
            # Such a callback can be neither repeated nor left out, so the one run is op by op.
            return lambda buffers: [
                *map(device.upload, self.follow(device, body, arrays(buffers, types.arguments)))
            ]
        # This copy is not given its arguments, which a second run needs.
        executable = compiler(device, module_of(rebuild(body)))
        silent = rebuild(body, lambda op, _: [] if isinstance(op, tensor.CallbackOp) else None)
        verify = self.verifier(device, silent)

        def run(buffers: Sequence[Buffer]) -> Sequence[Buffer]:
            results = executable(buffers)
            verify(lambda: arrays(buffers, types.arguments), arrays(results, types.results))
            return results

        return run

    def verifier(
        self, device: Device, body: Region
    ) -> Callable[[Callable[[], Arrays], Arrays], None]:
        """What takes a way to get a call's arguments, and its results, and raises at a fault."""
        raise NotImplementedError

    def follow(self, device: Device, body: Region, arguments: Arrays) -> Arrays:
        """The results, computed op by op. Raises at a fault."""
        raise NotImplementedError


def _where(op: Operation) -> str:
    line = Line.of(op)
    if line is None:
        return describe(op)
    return f"{describe(op)}\n  at {line}" + (line.text and f"\n    {line.text}")


def _first(mask: NDArray[Any]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape)))


def _sample(op: Operation, operands: Arrays, index: tuple[int, ...]) -> str:
    """What an op computed one element from."""
    if isinstance(op, alu.AluOp):
        return f", from {op.ROW.name}({', '.join(str(x[index]) for x in operands)})"
    infinite = [n for n, x in enumerate(operands) if _is_inexact(x) and np.isinf(x).any()]
    return f"; operand {infinite[0]} holds an infinity" if infinite else ""


def _is_inexact(x: NDArray[Any]) -> bool:
    return category(x.dtype) in "fc"


def _nans(x: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.isnan(x)) if _is_inexact(x) else np.zeros(x.shape, bool)


class _Nans(_Check):
    def verifier(
        self, device: Device, body: Region
    ) -> Callable[[Callable[[], Arrays], Arrays], None]:
        def verify(arguments: Callable[[], Arrays], results: Arrays) -> None:
            if faulty := [n for n, x in enumerate(results) if _nans(x).any()]:
                self.follow(device, body, arguments())
                raise FloatingPointError(
                    f"result {faulty[0]} holds a NaN, but not when the ops run one at a time\n"
                    "  hint: fusion reorders sums and contracts multiplications with additions; "
                    "`debug.compare_with` finds the op at which that starts to matter"
                )

        return verify

    def follow(self, device: Device, body: Region, arguments: Arrays) -> Arrays:
        tracker = _NanTracker(device)
        for value, x in zip(body.block.args, arguments, strict=True):
            if _nans(x).any():
                what = f"argument {value.index}, {x.dtype}{list(x.shape)}"
                message = f"a NaN was already in {what}, at {list(_first(_nans(x)))}"
                tracker.origins[value] = _Origin(-1, message)
        results = Stepper.run(tracker, body, arguments)
        if origin := tracker.earliest(yielded(body)):
            raise FloatingPointError(origin.message)
        return results


NANS = _Nans()


class _Origin(NamedTuple):
    time: int
    message: str


class _NanTracker(Stepper):
    """Knows where each value's NaNs come from, so that one that is masked out gets no blame."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.origins: dict[SSAValue, _Origin | None] = {}
        self.clock = itertools.count()

    def earliest(self, values: Iterable[SSAValue]) -> _Origin | None:
        return min(filter(None, map(self.origins.get, values)), default=None)

    def run(self, region: Region, arguments: Arrays) -> list[NDArray[Any]]:
        op = region.parent_op()
        assert op is not None
        sources = [self.sources(op, x.index - len(arguments)) for x in region.block.args]
        origins = list(map(self.earliest, sources))
        for value, x, origin in zip(region.block.args, arguments, origins, strict=True):
            self.origins[value] = origin if _nans(x).any() else None
        results = super().run(region, arguments)
        if not (isinstance(op, tensor.WhileOp) and region is op.condition):
            for result, last in zip(op.results, yielded(region), strict=True):
                is_stacked = isinstance(op, tensor.ScanOp) and result.index >= op.carries.data
                self.origins[result] = self.earliest([last, result] if is_stacked else [last])
        return results

    def sources(self, op: Operation, position: int) -> list[SSAValue]:
        """What a region's argument, counted from the end, stands for at this step."""
        if isinstance(op, tensor.ScanOp | tensor.WhileOp):
            carry = position + len(op.operands) - op.consts.data
            carries = op.carries.data if isinstance(op, tensor.ScanOp) else len(op.results)
            if 0 <= carry < carries and op.results[carry] in self.origins:
                return [op.results[carry]]
        return [op.operands[position]]

    def step(self, op: Operation, operands: Arrays) -> Arrays:
        for value in op.results:
            self.origins.pop(value, None)
        results = super().step(op, operands)
        for value, x in zip(op.results, results, strict=True):
            nans = _nans(x)
            # A constant is shared among lines, so the op that takes its NaN counts as the origin.
            is_shared = isinstance(op, alu.ConstantOp) and value not in yielded(op.parent_region())  # type: ignore[arg-type]
            if is_shared or not nans.any():
                self.origins[value] = None
            elif not self.origins.get(value):
                inherited = self.earliest(_carriers(op, operands, nans))
                self.origins[value] = inherited or self.blame(op, operands, _first(nans))
        return results

    def blame(self, op: Operation, operands: Arrays, index: tuple[int, ...]) -> _Origin:
        element = f"element {list(index)} is NaN{_sample(op, operands, index)}"
        return _Origin(next(self.clock), f"a NaN is made by {_where(op)}\n  {element}")


def _carriers(op: Operation, operands: Arrays, nans: NDArray[np.bool_]) -> Sequence[SSAValue]:
    """The operands whose NaNs may be those of the result."""
    if not isinstance(op, alu.AluOp):
        return op.operands
    reaching = [nans] * len(operands)
    if op.ROW is alu.select:
        reaching[1:] = nans & operands[0], nans & ~operands[0]
    parts = zip(op.operands, operands, reaching, strict=True)
    return [value for value, x, mask in parts if (_nans(x) & mask).any()]


@dataclass(frozen=True)
class _Agreement(_Check):
    other: Device
    tolerance: float

    def verifier(
        self, device: Device, body: Region
    ) -> Callable[[Callable[[], Arrays], Arrays], None]:
        theirs = _on_host(self.other, rebuild(body))

        def verify(arguments: Callable[[], Arrays], results: Arrays) -> None:
            inputs = arguments()
            if difference := self.difference(device, results, theirs(inputs)):
                self.follow(device, body, inputs)
                raise DeviceMismatchError(self.narrow(device, body, inputs, difference))

        return verify

    def follow(self, device: Device, body: Region, arguments: Arrays) -> Arrays:
        check = self

        class Comparer(Stepper):
            def step(self, op: Operation, operands: Arrays) -> Arrays:
                ours = super().step(op, operands)
                theirs = compute(check.other, op, operands) if is_computed(op) else ()
                if difference := check.difference(device, ours, theirs, op, operands):
                    raise DeviceMismatchError(f"devices disagree at {_where(op)}\n  {difference}")
                return ours

        return Comparer(device).run(body, arguments)

    def narrow(self, device: Device, body: Region, arguments: Arrays, whole: str) -> str:
        """Where every op agrees by itself, finds one that spoils the compiled ops before it."""
        ops = live_ops(body.block)

        @cache
        def after(last: int) -> str:
            if last == len(ops) - 1:
                return whole
            ours, theirs = (_on_host(x, _prefix(body, last + 1)) for x in (device, self.other))
            return self.difference(device, ours(arguments), theirs(arguments))

        if not ops:
            return f"devices disagree on an argument that is returned as it is\n  {whole}"
        last = bisect.bisect_left(range(len(ops)), True, key=lambda last: bool(after(last)))
        return (
            f"devices disagree at {_where(ops[last])}\n  {after(last)}\n"
            "  each op agrees by itself, so either small errors add up or fusion is at fault"
        )

    def difference(
        self,
        device: Device,
        ours: Arrays,
        theirs: Arrays,
        op: Operation | None = None,
        operands: Arrays = (),
    ) -> str:
        """Empty if there is none."""
        for x, y in zip(ours, theirs, strict=False):
            wrong = np.asarray(x != y)
            if _is_inexact(x):
                slack = self.tolerance * np.abs(widened(y)[np.isfinite(y)]).max(initial=0)
                wrong = ~np.isclose(widened(x), widened(y), rtol=0, atol=slack, equal_nan=True)
            if wrong.any():
                index = _first(wrong)
                return (
                    f"{wrong.sum()} of {x.size} elements differ; element {list(index)} is "
                    f"{x[index]!s} on {device.platform} and {y[index]!s} on {self.other.platform}"
                ) + (_sample(op, operands, index) if op else "")
        return ""


def _on_host(device: Device, body: Region) -> Callable[[Arrays], Arrays]:
    """A region as a function of NumPy arrays. It is used up."""
    types = Signature.of(body).results
    with outside(-1):
        executable = device.compile(module_of(body))
    return lambda xs: list(map(device.download, executable([*map(device.upload, xs)]), types))


def _prefix(body: Region, count: int) -> Region:
    """A region's first ops. It yields all that the rest would need of them."""
    ops = live_ops(body.block)
    needed = {*yielded(body), *(x for op in ops[count:] for x in op.operands)}

    def first_ops(*arguments: Value) -> list[Value]:
        values = dict[SSAValue, Value](zip(body.block.args, arguments, strict=True))
        for op in ops[:count]:
            values.update(zip(op.results, copy(op, [values[x] for x in op.operands]), strict=True))
        return [values[x] for op in ops[:count] for x in op.results if x in needed]

    return build([*map(type_of, body.block.args)], first_ops)
