"""Times Stepwell beside its peers. docs/benchmarks.md has the method."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path

from benchmarks import report, runner, tables
from benchmarks.contenders import contenders


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("target", choices=tables.TUNED)
    parser.add_argument("--rows", nargs="+")
    parser.add_argument("--peers", nargs="+")
    parser.add_argument("--untuned", action="store_true")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--kernels", action="store_true")
    parser.add_argument("--json", type=Path)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=120)
    options = parser.parse_args()
    rows = (tables.UNTUNED if options.untuned else tables.TUNED)[options.target]
    rows = [row for row in rows if not options.rows or row.name in options.rows]
    chosen = [
        who
        for who in contenders(options.target, options.small)
        if who.is_ours or not options.peers or who.name in options.peers
    ]
    job = {"kernels": options.kernels, "bursts": 7, "burst_seconds": 0.02}
    results = []
    for row in runner.run(
        rows, chosen, runner.Settings(options.small, options.jobs, options.timeout, job)
    ):
        print(report.line(row), flush=True)
        results.append(row)
        if options.json:
            options.json.write_text(json.dumps({"rows": results}))


if __name__ == "__main__":
    main()
