"""The `stepwell` command. A subcommand is a row of `COMMANDS`."""

from __future__ import annotations

import argparse
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from stepwell.backends.device import DeviceUnavailableError
from stepwell.backends.devices import PLATFORMS, get_device, preferred_device
from stepwell.frontend.web.browser import chromium, serving
from stepwell.frontend.web.verify import TOLERANCE, verify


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


COMMANDS = {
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
    except (DeviceUnavailableError, OSError, ValueError) as error:
        print(f"stepwell: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
