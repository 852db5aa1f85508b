"""`stepwell-opt`: reads IR, runs passes on it, and writes IR or a target's source."""

from __future__ import annotations

import argparse
import codecs
import dataclasses
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from xdsl.dialects.builtin import FileLineColLoc, ModuleOp, TensorType
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError

import stepwell
from stepwell._collector import collector_paused
from stepwell.backends.targets import Target, all_targets, get_target
from stepwell.dialects import kernel, limits, verifier
from stepwell.dialects.context import parse, to_text
from stepwell.dialects.errors import OpError
from stepwell.dialects.plugins import PluginError
from stepwell.frontend.importers.errors import CorruptModelError, UnsupportedOpsError
from stepwell.passes import driver, preconditions
from stepwell.passes.base import TargetPass
from stepwell.passes.pipelines import lowering
from stepwell.passes.registry import all_passes

SEPARATOR = "// -----"
_EXPECTATION = re.compile(r"//\s*expected-error\s*(?:@([+-]\d+|below|above))?\s*\{\{(.*)\}\}")
_STABLEHLO = re.compile(r'(?m)^[^/\n]*= "?(stablehlo|chlo)\.\w')
_IMPORT_ERRORS = (CorruptModelError, UnsupportedOpsError, ModuleNotFoundError)


def _pipelines() -> dict[str, Target]:
    return {target.pipeline: target for target in all_targets().values()}


def _languages() -> dict[str, Target]:
    return {target.language: target for target in all_targets().values()}


class Stage(NamedTuple):
    """One item of `-p`: a pass, or a whole pipeline."""

    passes: Sequence[ModulePass]
    resumable: bool


class Diagnostic(NamedTuple):
    file: str
    line: int | None
    column: int | None
    message: str

    def render(self, name: str, text: str) -> str:
        """The message with its place, and the line of `text` if that is where the place is."""
        if self.line is None or self.column is None:
            return f"{self.file}: error: {self.message}"
        heading = f"{self.file}:{self.line}:{self.column}: error: {self.message}"
        lines = text.split("\n")[self.line - 1 : self.line] if self.file == name else []
        shown = [f"{line}\n{'^':>{self.column}}" for line in lines if 0 < len(line) <= 400]
        return "\n".join([heading, *shown])


def _stage(spec: ArgSpec) -> Stage:
    options: dict[str, Any] = dict(spec.parameters)

    def take(option: str) -> str | None:
        return ",".join(map(str, options.pop(option))) if option in options else None

    if spec.name in _pipelines():
        record = _pipelines()[spec.name].capabilities(take("arch"))
        if options:
            raise ValueError(f"{spec.name} has no option `{next(iter(options))}`")
        return Stage(lowering(record), True)
    if spec.name not in all_passes():
        raise ValueError(f"unknown pass `{spec.name}`; `--help` lists the passes")
    if issubclass(all_passes()[spec.name], TargetPass):
        options["target"] = (get_target(take("target") or "wasm").capabilities(take("arch")),)
    return Stage([all_passes()[spec.name].from_spec(ArgSpec(spec.name, options))], False)


def _stages(text: str) -> list[Stage]:
    try:
        return [_stage(spec) for spec in parse_pipeline(re.sub(r",\s+", ",", text.strip()))]
    except (ArgSpecParseError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _catalogue() -> str:
    lines = ["passes:"]
    for name, known in sorted(all_passes().items()):
        options = " ".join(f"{field.name}=" for field in dataclasses.fields(known))
        summary = (inspect.getdoc(known) or "").partition("\n")[0]
        lines += [f"  {name}{{{options}}}" if options else f"  {name}", f"      {summary}"]
    lines += ["", f"`target` is one of {', '.join(all_targets())}; the default is wasm."]
    lines += ["", "pipelines, which resume IR that was dumped after any of their passes:"]
    lines += [f"  {name}" + "{arch=}" * bool(t.architectures) for name, t in _pipelines().items()]
    return "\n".join(lines)


def _argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="stepwell-opt",
        description="Reads IR, runs passes on it, and writes IR or a target's source.",
        epilog=_catalogue(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("input", nargs="?", default="-", help="IR or StableHLO; by default, standard input")
    add("-o", "--output", default="-", help="where to write; by default, standard output")
    add("-p", "--passes", type=_stages, default=[], help="such as 'grad{wrt=0},simplify'")
    add("-t", "--target", choices=["mlir", *_languages()], default="mlir", help="what to write")
    switches = {
        "--split-input-file": f"treat each part between `{SEPARATOR}` lines by itself",
        "--verify-diagnostics": "succeed if the errors are those that `// expected-error {{text}}` "
        "comments state, on their own line or with `@+1` on the next",
        "--print-ir-after-all": "write the IR after each pass to standard error",
        "--time-passes": "write the time of each pass to standard error",
        "--print-debuginfo": "print the source location of each op",
        "--print-op-generic": "print ops in MLIR's generic form",
    }
    for flag, meaning in switches.items():
        add(flag, action="store_true", help=meaning)
    add("--version", action="version", version=f"%(prog)s {version('stepwell')}")
    return parser


def _admit(module: ModuleOp, stage: Stage) -> None:
    """Refuses valid IR that the passes cannot take."""
    limits.check(module)
    if not stage.resumable or driver.stamp(module, driver.AFTER) is not None:
        return
    for op in module.walk():
        arguments = [x for region in op.regions for block in region.blocks for x in block.args]
        is_tensor_code = all(isinstance(x.type, TensorType) for x in [*op.results, *arguments])
        if not is_tensor_code or op.dialect_name() in ("kernel", "scf"):
            raise OpError(
                op,
                "a pipeline starts from code on tensors, or from IR that it has dumped itself\n"
                f"  hint: name the remaining passes, or the last one done in `{driver.AFTER}`",
            )


def _source(module: ModuleOp, language: str) -> str:
    target = _languages()[language]
    lowered_for = driver.stamp(module, driver.TARGET)
    if lowered_for in all_targets() and lowered_for != target.name:
        raise DiagnosticException(f"this IR is lowered for {lowered_for}, not {target.name}")
    for op in module.walk():
        unfinished = isinstance(op, kernel.KernelOp) and op.form.data != "thread"
        values = [*op.operands, *op.results]
        if unfinished or any(isinstance(value.type, TensorType) for value in values):
            raise OpError(op, f"must be lowered first; add `-p {target.pipeline}`")
    try:
        return target.print(module)
    except driver.REFUSALS:
        raise
    except Exception as error:
        message = f"internal error: the {language} printer raised {error!r}"
        raise driver.InternalError(message) from error


def _process(text: str, name: str, arguments: argparse.Namespace) -> str:
    def show(module: ModuleOp) -> str:
        locations, generic = arguments.print_debuginfo, arguments.print_op_generic
        return to_text(module, locations=locations, generic=generic)

    def dump(step: str, module: ModuleOp) -> None:
        if arguments.print_ir_after_all:
            sys.stderr.write(f"{SEPARATOR}\n// IR after {step}\n{show(module)}")

    module = stepwell.stablehlo.to_module(text) if _STABLEHLO.search(text) else parse(text, name)
    verifier.verify(module)
    timings = []
    for stage in arguments.passes:
        _admit(module, stage)
        timings += driver.run(
            module,
            stage.passes,
            resumable=stage.resumable,
            recycle=True,
            verify=True,
            admit=preconditions.check,
            dump=dump,
        )
    if arguments.time_passes:
        for step, seconds in [*timings, ("total", sum(timing.seconds for timing in timings))]:
            print(f"{1000 * seconds:10.2f} ms  {step}", file=sys.stderr)
    return show(module) if arguments.target == "mlir" else _source(module, arguments.target)


def _diagnostic(error: Exception, name: str) -> Diagnostic:
    if isinstance(error, ParseError):
        start = error.span.get_location()
        return Diagnostic(start.file, start.line, start.col, error.msg)
    if not isinstance(error, OpError):
        return Diagnostic(name, None, None, str(error))
    if isinstance(place := error.op.location, FileLineColLoc):
        return Diagnostic(place.filename.data, place.line.data, place.column.data, error.message)
    return Diagnostic(name, None, None, error.message)


def _surprises(text: str, name: str, found: Diagnostic | None) -> list[Diagnostic]:
    """The differences between the error that was found and those that the comments expect."""
    surprises = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not (comment := _EXPECTATION.search(line)):
            continue
        where, expected = comment.groups("0")
        place = number + int({"below": "+1", "above": "-1"}.get(where, where))
        if found and found.line in (None, place) and expected in found.message:
            found = None
        else:
            message = f"expected an error that says: {expected}"
            surprises.append(Diagnostic(name, number, comment.start() + 1, message))
    return [found, *surprises] if found else surprises


def _parts(text: str) -> Iterator[str]:
    """The parts between separators, each padded so that its lines keep their numbers."""
    lines = 0
    for part in re.split(rf"(?m)^{SEPARATOR}[ \t]*$", text):
        if part.strip():
            yield "\n" * lines + part
        lines += part.count("\n")


def _read(path: str, name: str) -> str:
    with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
        data = file.read(limits.MAX_TEXT_BYTES + 1)
    if len(data) > limits.MAX_TEXT_BYTES:
        raise OSError(f"{name} is too large: IR may take at most {limits.MAX_TEXT_BYTES >> 20} MiB")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise OSError(f"{name} is in UTF-16; save it as UTF-8")
    return re.sub("\r\n?", "\n", data.decode("utf-8-sig", errors="replace"))


def _run(arguments: argparse.Namespace) -> int:
    name = "<stdin>" if arguments.input == "-" else arguments.input
    text = _read(arguments.input, name)
    outputs, failed = [], False
    for part in _parts(text) if arguments.split_input_file else [text]:
        found = None
        try:
            with collector_paused():
                outputs.append(_process(part, name, arguments))
        except (ParseError, *_IMPORT_ERRORS, *driver.REFUSALS) as error:
            found = _diagnostic(error, name)
        errors = _surprises(part, name, found) if arguments.verify_diagnostics else [found]
        for diagnostic in filter(None, errors):
            print(diagnostic.render(name, text), file=sys.stderr)
            failed = True
    output = f"{SEPARATOR}\n".join(outputs)
    if arguments.output == "-":
        sys.stdout.write(output)
    elif not failed:
        Path(arguments.output).write_text(output, encoding="utf-8")
    return int(failed)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(_argument_parser().parse_args(argv))
    except (OSError, PluginError, driver.InternalError) as error:
        print(f"stepwell-opt: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
