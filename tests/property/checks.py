"""Running a program on a device, or in JAX, and comparing the results with the reference's."""

import re
import traceback
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

import stepwell as sw
import stepwell.numpy
from stepwell.backends.devices import get_device
from stepwell.backends.reference.interpreted import InterpretedDevice
from stepwell.backends.targets import get_target
from stepwell.dialects.context import parse
from stepwell.dialects.replay import entry
from tests.property import bounds
from tests.property.operations import draw
from tests.property.programs import Program, bind
from tests.property.schedules import chooser

MODES = ("first", "proposed", "free")


class Run(NamedTuple):
    """Where and how a program runs. `jax` and `sm_80-interpreted` count as devices."""

    device: str
    schedules: str = "first"
    seed: int = 0


class MismatchError(AssertionError):
    pass


class Trial:
    """A program, with what the reference makes of it."""

    def __init__(self, program):
        self.program, self.arguments = program, program.arguments()

    def jit(self, library):
        program = self.program
        donated = [i for i, name in enumerate(program.parameters) if name in program.donated]
        f = bind(program.source, library)["program"]
        return library.jit(f, donate_argnums=donated if library is sw else ())

    @cached_property
    def text(self):
        with sw.enable_x64(self.program.x64), sw.default_device("reference"):
            return self.jit(sw).lower(*self.arguments).as_text()

    def enclose(self, **options):
        body = entry(parse(self.text)).body
        return bounds.run(body, map(bounds.exact, self.arguments), **options)

    @cached_property
    def expected(self):
        return self.enclose()

    @property
    def sharpness(self):
        """The share of a result's elements that are bounded to a tenth of their usual size."""
        shares = []
        for centre, radius in (x for x in self.expected if x.centre.size):
            sizes = np.abs(np.nan_to_num(centre.astype(np.float64), posinf=0, neginf=0))
            shares.append(np.mean(radius <= 0.1 * np.maximum(sizes, np.median(sizes)) + 1e-30))
        return float(np.mean(shares)) if shares else 1.0

    def applies_to(self, device):
        """WebGPU has no f64, and JAX's own attention refuses f16 and takes f64's softmax in f32.

        JAX's derivatives of `softplus`, and of a scatter's `min` and `max`, cancel unlike ours.
        """
        if device == "jax":
            source = self.program.source
            if re.search(r"softplus|]\.(min|max)\(", source) and re.search("jvp|vjp|grad", source):
                return False
            has_attention = "dot_product_attention" in source
            return not (has_attention and ("xf16" in self.text or "f64" in self.text))
        return not (device.startswith("webgpu") and "f64" in self.text)

    def check(self, run):
        if run.device == "jax":
            import jax

            with jax.enable_x64(self.program.x64), jax.default_device(jax.devices("cpu")[0]):
                try:
                    actual = jax.block_until_ready(self.jit(jax)(*self.arguments))
                except jax.errors.JaxRuntimeError as error:
                    if str(error).startswith("UNIMPLEMENTED"):  # Such as some products of bf16.
                        return None
                    raise
            return _compare(actual, self.enclose(for_jax=True), signed_zeros=False)
        with _scheduling(run) as device, sw.default_device(device), sw.enable_x64(self.program.x64):
            return _compare(self.jit(sw)(*sw.device_put(self.arguments)), self.expected)

    def failure(self, run):
        """The exception that a run raises, if any."""
        try:
            return self.check(run) if self.applies_to(run.device) else None
        except Exception as error:
            return error


@cache
def _device(name):
    target = name.removesuffix("-interpreted")
    if target in (name, "cuda"):
        return get_device(name)
    arch = target if target.startswith("sm_") else None
    return InterpretedDevice(get_target("cuda" if arch else target).capabilities(arch))


@contextmanager
def _scheduling(run):
    device = _device(run.device)
    if run.schedules == "first":
        yield device
        return
    target = device.target
    propose = chooser(run.schedules, run.seed, target.propose_schedules)
    device.target = replace(target, propose_schedules=propose)
    try:
        yield device
    finally:
        device.target = target


def _compare(results, balls, **options):
    for number, (x, ball) in enumerate(zip(map(np.asarray, results), balls, strict=True)):
        y = ball.centre
        if (x.shape, x.dtype) != (y.shape, y.dtype):
            raise MismatchError(f"result {number} is {x.dtype}{x.shape}, not {y.dtype}{y.shape}")
        if len(wrong := np.argwhere(~ball.contains(x, **options))):
            at = tuple(wrong[0].tolist())
            raise MismatchError(
                f"result {number} is wrong in {len(wrong)} of {x.size} places: "
                f"at {at} it is {x[at]}, not {y[at]} ± {ball.radius[at]:.3g}"
            )


def shrink(program, run, error):
    """A program that fails in the same way, from which nothing more can be cut."""
    while True:
        for candidate in program.simpler():
            if len(candidate.source) < len(program.source) or candidate.donated < program.donated:
                found = Trial(candidate).failure(run)
                if type(found) is type(error):
                    program, error = candidate, found
                    break
        else:
            return program, error


def report(program, run, error):
    """A script that fails as the run did. It is to be run from the repository's root."""
    cause = error.__cause__ or error
    frames = [] if isinstance(error, MismatchError) else traceback.format_tb(cause.__traceback__)
    summary = "".join([*frames[-3:], f"{type(error).__name__}: {error}"[:1000]]).splitlines()
    inputs = [f"    {program.inputs[name]},  # {name}" for name in program.parameters]
    donated = sorted(program.donated.intersection(program.parameters))
    return "\n".join(
        [
            *(f"# {line}" for line in summary),
            "from tests.property.checks import Run, replay",
            "from tests.property.programs import Input",
            f'source = """\n{program.source}\n"""',
            "inputs = [",
            *inputs,
            "]",
            f"replay(source, inputs, {run}, donated={donated}, x64={program.x64})",
        ]
    )


def replay(source, inputs, run, donated=(), x64=False):
    """Checks a program that `report` has printed."""
    Trial(Program.parse(source, inputs, donated, x64)).check(run)


def examine(options, seed):
    """The devices that ran a seed's program, how sharp its bounds are, and its failures."""
    try:
        trial = Trial(draw(seed))
        sharpness = trial.sharpness
    except Exception:
        return [], 0, [f"# seed {seed} has no reference result\n{traceback.format_exc(-3)}"]
    devices, failures = [*filter(trial.applies_to, options.devices)], []
    for device in devices:
        mode = options.schedules[seed % len(options.schedules)]
        run = Run(device) if device in ("jax", "reference") else Run(device, mode, seed)
        if error := trial.failure(run):
            program = trial.program
            if options.shrink:
                program, error = shrink(program, run, error)
            failures.append(f"# seed {seed} on {device}\n{report(program, run, error)}")
    return devices, sharpness, failures
