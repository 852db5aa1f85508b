"""Running passes. This is the only place that verifies, times and dumps IR between them."""

from __future__ import annotations

import dataclasses
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec
from xdsl.utils.exceptions import DiagnosticException, VerifyException

from stepwell._collector import collector_paused
from stepwell.dialects import verifier
from stepwell.dialects.context import context, to_text
from stepwell.dialects.errors import OpError
from stepwell.dialects.nodes import clone, dismantle
from stepwell.passes.base import TargetPass

AFTER = "stepwell.after"
"""The attribute in which a module holds the last step that a resumable run did to it."""
TARGET = "stepwell.target"
"""The attribute that names the target, from the first step that depends on it."""

REFUSALS = (TypeError, MemoryError, DiagnosticException)
"""What a pass raises to refuse a program."""


class InternalError(RuntimeError):
    """A bug in Stepwell, not in the program that it compiles."""


class Timing(NamedTuple):
    step: str
    seconds: float


def run(
    module: ModuleOp,
    passes: Sequence[ModulePass],
    *,
    resumable: bool = False,
    recycle: bool = False,
    verify: bool | None = None,
    admit: Callable[[ModulePass, ModuleOp], None] | None = None,
    dump: Callable[[str, ModuleOp], None] | None = None,
) -> list[Timing]:
    """Applies passes in place, and returns how long each took.

    A `resumable` run stamps the module after each pass, and skips what the stamp says is done.
    With `recycle`, nobody may hold on to an op: each body that a pass replaces is taken apart.
    `verify` checks the module before and after each pass; by default, if `STEPWELL_VERIFY` is 1.
    `admit` sees the module before each pass, and `dump` after it, with the step's name.

    `REFUSALS` pass through. Any other exception, and invalid IR, becomes an `InternalError`.
    """
    if verify is None:
        verify = os.environ.get("STEPWELL_VERIFY") == "1"
    steps = list(zip(_step_names(passes), passes, strict=True))
    timings = []
    with collector_paused():
        if verify:
            verifier.verify(module)
        for name, step in steps[_steps_done(module, steps) if resumable else 0 :]:
            if admit is not None:
                admit(step, module)
            bodies = [region for op in module.ops for region in op.regions]
            timings.append(Timing(name, _apply(step, module, verify=verify)))
            for body in bodies if recycle else ():
                if body.parent is None:
                    dismantle(body)
            if resumable:
                module.attributes[AFTER] = StringAttr(name)
                if isinstance(step, TargetPass):
                    module.attributes[TARGET] = StringAttr(step.target.name)
            if dump is not None:
                dump(name, module)
    return timings


def stamp(module: ModuleOp, attribute: str) -> str | None:
    """What a resumable run wrote in `AFTER` or `TARGET`."""
    value = module.attributes.get(attribute)
    return value.data if isinstance(value, StringAttr) else None


def _step_names(passes: Sequence[ModulePass]) -> list[str]:
    """A pass's name, with a number from its second use on: `simplify`, `simplify.2`."""
    names = [step.name for step in passes]
    uses = [names[: position + 1].count(name) for position, name in enumerate(names)]
    return [name if use == 1 else f"{name}.{use}" for name, use in zip(names, uses, strict=True)]


def _steps_done(module: ModuleOp, steps: Sequence[tuple[str, ModulePass]]) -> int:
    last, target = stamp(module, AFTER), stamp(module, TARGET)
    if last is None:
        return 0
    for _, step in steps:
        if isinstance(step, TargetPass) and target not in (None, step.target.name):
            raise DiagnosticException(f"this IR is lowered for {target}, not {step.target.name}")
    names = [name for name, _ in steps]
    if last not in names:
        raise DiagnosticException(f"cannot resume after `{last}`, which is not in this pipeline")
    return names.index(last) + 1


def _apply(step: ModulePass, module: ModuleOp, *, verify: bool) -> float:
    # Without a copy, a failed pass still leaves IR that reproduces the failure: a function or a
    # kernel gets its new body only once that is complete.
    before = ModuleOp(clone(module.body), module.attributes) if verify else module
    start = time.perf_counter()
    try:
        step.apply(context(), module)
    except VerifyException as error:
        raise _internal_error(step, before, f"built an invalid op: {error}") from error
    except REFUSALS:
        raise
    except Exception as error:
        raise _internal_error(step, before, f"raised {error!r}") from error
    seconds = time.perf_counter() - start
    if verify:
        try:
            verifier.verify(module)
        except OpError as error:
            raise _internal_error(step, before, f"left invalid IR: {error}") from error
        dismantle(before.body)
    return seconds


def _internal_error(step: ModulePass, module: ModuleOp, what: str) -> InternalError:
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", prefix=f"stepwell-{step.name}-", suffix=".mlir", delete=False
    ) as file:
        # The generic form can be printed even where an op is broken.
        file.write(to_text(module, locations=True, generic=True))
    return InternalError(
        f"internal error: the pass `{step.name}` {what}\n"
        f"  to reproduce it: stepwell-opt {file.name} -p '{_spelling(step)}'"
    )


def _spelling(step: ModulePass) -> ArgSpec:
    """A pass with its options, as the command line takes it."""
    options = {field.name: getattr(step, field.name) for field in dataclasses.fields(step)}
    if isinstance(step, TargetPass):
        options["target"] = step.target.name
    given = {name: value for name, value in options.items() if value is not None}
    return ArgSpec(step.name, {n: v if isinstance(v, tuple) else (v,) for n, v in given.items()})
