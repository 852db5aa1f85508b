"""The `stepwell` command. A subcommand is a row of `COMMANDS`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import NamedTuple

from stepwell.backends.device import DeviceUnavailableError
from stepwell.backends.devices import PLATFORMS, get_device, preferred_device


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


COMMANDS = {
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
