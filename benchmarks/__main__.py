"""Times Stepwell beside its peers. With no command, on every target that the machine has."""

from __future__ import annotations

import argparse
import datetime
import json
import os
import signal
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from benchmarks import chart, report, runner, tables
from benchmarks.contenders import OURS, contenders
from benchmarks.workloads import Row

QUICK_HOSTS = {"wasm": ["node", "one-thread"], "cuda": ["python"], "webgpu": ["python"]}

CHART: dict[str, Any] = {"type": Path, "metavar": "FILE", "help": "chart the first comparison"}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = top.add_subparsers(dest="command")
    for target in tables.TUNED:
        add = commands.add_parser(target, help=f"time the {target} rows").add_argument
        everyone = contenders(target, small=False)
        peers = ["none", *dict.fromkeys(x.name for x in everyone if x.name != OURS)]
        hosts = [*dict.fromkeys(x.host for x in everyone)]
        add("--rows", nargs="+", help="only the rows, or groups of rows, of these names")
        add("--peers", nargs="+", choices=peers, help="only these peers")
        add("--hosts", nargs="+", choices=hosts, help="only the contenders that run in these")
        add("--quick", action="store_true", help=f"no peers, and hosts {QUICK_HOSTS[target]}")
        add("--untuned", action="store_true", help="odd, skinny, tiny and transposed shapes")
        add("--small", action="store_true", help="miniature shapes, with the CPU in place of CUDA")
        add("--kernels", action="store_true", help="count our launches, and on a GPU time each")
        add("--json", type=Path, metavar="FILE", help="write the results, after every row")
        add("--svg", **CHART)
        add("--jobs", type=int, default=os.cpu_count(), help="processes that compile at once")
        add("--timeout", type=float, default=150, help="seconds to compile a row, or to time it")
    add = commands.add_parser("memory", help="print peak memory beside XLA's").add_argument
    add("--rows", nargs="+", help="only the rows of these names")
    add("--small", action="store_true", help="miniature shapes")
    add = commands.add_parser("render", help="print saved results as Markdown").add_argument
    add("files", nargs="+", type=Path, help="JSON of one table; several are merged")
    add("--svg", **CHART)
    return top


def select(rows: list[Row], names: Collection[str] | None) -> list[Row]:
    known = dict.fromkeys([*(row.name for row in rows), *(row.group for row in rows)])
    if unknown := sorted(set(names or ()) - set(known)):
        sys.exit(f"unknown rows {', '.join(unknown)}; choose from {', '.join(known)}")
    return [row for row in rows if _is_chosen(row.name, names) or _is_chosen(row.group, names)]


def measure(options: argparse.Namespace) -> bool:
    """Whether all of our own results were right."""
    target = options.command
    rows = select((tables.UNTUNED if options.untuned else tables.TUNED)[target], options.rows)
    peers = options.peers or (["none"] if options.quick else None)
    hosts = options.hosts or (QUICK_HOSTS[target] if options.quick else None)
    chosen = [
        x
        for x in contenders(target, options.small)
        if _is_chosen(x.host, hosts) and (x.name == OURS or _is_chosen(x.name, peers))
    ]
    job = {
        "kernels": options.kernels,
        # A Wasm engine needs time to swap in its optimised code.
        "warm_seconds": 0.3 if target == "wasm" and not options.small else 0.05,
        "burst_seconds": 0.002 if options.small else 0.02,
        "bursts": 9,
    }
    settings = runner.Settings(options.small, max(options.jobs, 1), options.timeout, job)
    run: report.Run = {
        "target": target,
        "untuned": options.untuned,
        "small": options.small,
        "date": datetime.date.today().isoformat(),
        "cores": os.cpu_count(),
        "jobs": settings.jobs,
        "rows": [],
    }
    for row in runner.run(rows, chosen, settings):
        print(*report.progress(row), sep="\n", flush=True)
        run["rows"].append(row)
        if options.json:
            options.json.parent.mkdir(parents=True, exist_ok=True)
            options.json.write_text(json.dumps(run, indent=1) + "\n")
    print()
    render(run, options.svg)
    ours = [row["results"][x.label] for row in run["rows"] for x in chosen if x.name == OURS]
    return not any("failure" in way for ways in ours for way in ways)


def render(run: report.Run, svg: Path | None) -> None:
    print(report.markdown(run), flush=True)
    if svg:
        svg.parent.mkdir(parents=True, exist_ok=True)
        svg.write_text(chart.svg(report.tables(run)[0]))


def _is_chosen(name: str, chosen: Collection[str] | None) -> bool:
    return chosen is None or name in chosen


def available_commands() -> Iterator[list[str]]:
    from stepwell.backends.device import DeviceUnavailableError
    from stepwell.backends.devices import get_device

    hardware = []
    for target in tables.TUNED:
        try:
            if get_device(target).is_emulated:
                print(f"{target} is left out: its only adapter is emulated")
            else:
                hardware.append(target)
        except DeviceUnavailableError as error:
            print(f"{target} is left out: {error}")
    for target in hardware:
        hosts = {x.host for x in contenders(target, small=False)} - ({"cuda"} - {*hardware})
        for name, flags in {target: [], f"{target}-untuned": ["--untuned"]}.items():
            files = [f"--{kind}=build/benchmarks/{name}.{kind}" for kind in ("json", "svg")]
            yield [target, *flags, *files, "--hosts", *hosts]
    yield ["memory"]


def execute(arguments: list[str]) -> bool:
    """Whether all of our own results were right."""
    options = parser().parse_args(arguments)
    match options.command:
        case None:
            return all([execute(command) for command in available_commands()])
        case "memory":
            from benchmarks import memory

            print(memory.markdown(select(tables.MEMORY, options.rows), options.small))
        case "render":
            try:
                run = report.merged([json.loads(path.read_text()) for path in options.files])
            except (OSError, ValueError) as error:
                sys.exit(str(error))
            render(run, options.svg)
        case _:
            return measure(options)
    return True


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the workers are stopped.
    sys.exit(not execute(sys.argv[1:]))
