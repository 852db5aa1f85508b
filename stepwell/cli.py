"""The `stepwell` command. A subcommand is a row of `COMMANDS`."""

from __future__ import annotations

import argparse
import re
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import DiagnosticException, ParseError

from stepwell.backends.device import DeviceUnavailableError
from stepwell.backends.devices import PLATFORMS, get_device, preferred_device
from stepwell.dialects import verifier
from stepwell.dialects.context import parse
from stepwell.frontend.config import current_device, default_device
from stepwell.frontend.importers.errors import UnsupportedOpsError
from stepwell.frontend.web.browser import chromium, serving
from stepwell.frontend.web.verify import TOLERANCE, verify

_MISTAKES = (
    *(DeviceUnavailableError, ModuleNotFoundError, UnsupportedOpsError),
    *(DiagnosticException, ParseError),
    *(IndexError, OSError, OverflowError, TypeError, ValueError),
)
"""What a user's files, arguments or installation can cause. These need no traceback."""


class Command(NamedTuple):
    summary: str
    run: Callable[[argparse.Namespace], int]
    """Returns the exit status."""
    add_arguments: Callable[[argparse.ArgumentParser], None] = lambda parser: None


def _devices(arguments: argparse.Namespace) -> int:
    default, width = preferred_device(), max(map(len, PLATFORMS))
    for platform in PLATFORMS:
        try:
            device = get_device(platform)
            state = device.device_kind + " (default)" * (device is default)
        except DeviceUnavailableError as error:
            state = f"unavailable: {error}"
        print(f"{platform:<{width}}  {state}")
    return 0


def _verify_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="what `web.export` wrote")
    parser.add_argument("--chromium", metavar="PATH", help="the browser, if it is not on the PATH")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=TOLERANCE,
        help="a float's error, as a share of its array's largest element (default: %(default)s)",
    )


def _verify(arguments: argparse.Namespace) -> int:
    failures = 0
    with chromium(arguments.chromium) as browser:
        for passed, message in verify(browser, arguments.directory, arguments.tolerance):
            print(f"{'ok' if passed else 'FAILED':<6}  {message}", flush=True)
            failures += not passed
    return min(failures, 1)


def _serve_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path)
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")


def _serve(arguments: argparse.Namespace) -> int:
    with serving(arguments.directory, port=arguments.port) as address, suppress(KeyboardInterrupt):
        print(f"Serving {arguments.directory} at {address} (Ctrl-C stops)", flush=True)
        threading.Event().wait()
    return 0


def _model_arguments(parser: argparse.ArgumentParser, kinds: str = "an .onnx file") -> None:
    parser.add_argument("model", type=Path, help=kinds)
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="FILE.npy in order, NAME=FILE.npy or FILE.npz"
    )


def _run_arguments(parser: argparse.ArgumentParser) -> None:
    _model_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.npz", help="save the outputs")
    parser.add_argument("--device", help=f"one of {', '.join(PLATFORMS)}")


def _run(arguments: argparse.Namespace) -> int:
    from stepwell.frontend.importers.onnx import load, shell

    model = load(arguments.model)
    with default_device(arguments.device):
        outputs = shell.run(model, shell.read_inputs(model, arguments.inputs))
    for name, array in outputs.items():
        print(f"{name}: {array.dtype}{list(array.shape)}")
        if not arguments.output:
            print(array)
    if arguments.output:
        shell.save(arguments.output, outputs)
    return 0


def _sizes(text: str) -> tuple[str, list[int]]:
    if not (match := re.fullmatch(r"(.+)=(\d+(?:,\d+)*)", text)):
        raise argparse.ArgumentTypeError(f"expected NAME=N or NAME=N,M, got {text!r}")
    return match[1], [int(size) for size in match[2].split(",")]


def _export_arguments(parser: argparse.ArgumentParser) -> None:
    _model_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", required=True)
    _shape_arguments(parser)


def _shape_arguments(parser: argparse.ArgumentParser) -> None:
    repeated = partial(parser.add_argument, action="append", default=[])
    repeated("--dim", type=_sizes, metavar="NAME=N[,M]", help="the sizes of a dynamic dimension")
    repeated("--fix", metavar="NAME=FILE.npy", help="make an input a constant")


def _export(arguments: argparse.Namespace) -> int:
    from stepwell.frontend.importers.onnx import load, shell

    model = load(arguments.model)
    examples, fixed = (shell.read_inputs(model, x) for x in (arguments.inputs, arguments.fix))
    shell.export_model(model, arguments.output, examples, fixed, dict(arguments.dim))
    print(f"Wrote {arguments.output / 'index.js'}")
    return 0


def _explain_arguments(parser: argparse.ArgumentParser) -> None:
    _model_arguments(parser, "an .onnx file, or a file of `tensor` IR")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.html", required=True)
    parser.add_argument("--device", help="wasm, webgpu, cuda, or cuda-interpreted without a GPU")
    _shape_arguments(parser)


def _explained_module(arguments: argparse.Namespace) -> ModuleOp:
    path = arguments.model
    if path.suffix.lower() == ".onnx":
        from stepwell.frontend.importers.onnx import load, shell

        model = load(path)
        examples, fixed = (shell.read_inputs(model, x) for x in (arguments.inputs, arguments.fix))
        return shell.lower_model(model, examples, fixed, dict(arguments.dim))
    if arguments.inputs or arguments.dim or arguments.fix:
        raise ValueError("inputs, --dim and --fix are for ONNX models; IR has its shapes")
    verifier.verify(module := parse(path.read_text("utf-8"), str(path)))
    return module


def _explain(arguments: argparse.Namespace) -> int:
    from stepwell.frontend.inspection.explain import explain

    if arguments.output.exists() and arguments.output.samefile(arguments.model):
        raise ValueError(f"the page would overwrite {arguments.model}")
    with default_device(arguments.device):
        explanation = explain(_explained_module(arguments), current_device(), arguments.model.name)
    explanation.save(arguments.output)
    print(f"Wrote {arguments.output}")
    return 0


COMMANDS = {
    "run": Command("run an ONNX model on arrays in files", _run, _run_arguments),
    "export": Command("compile an ONNX model to an ES module", _export, _export_arguments),
    "explain": Command("write a page on how a program is compiled", _explain, _explain_arguments),
    "verify": Command("run a web export in Chromium, against Python", _verify, _verify_arguments),
    "serve": Command("serve a page with the headers that threads need", _serve, _serve_arguments),
    "devices": Command("list the devices, and how to get those that are missing", _devices),
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="stepwell", description="A tensor compiler for WebAssembly, WebGPU and CUDA."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('stepwell')}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        summary = command.summary
        command.add_arguments(subparsers.add_parser(name, help=summary, description=summary))
    arguments = parser.parse_args(argv)
    try:
        return COMMANDS[arguments.command].run(arguments)
    except _MISTAKES as error:
        print(f"stepwell: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
